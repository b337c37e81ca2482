package api

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/limit"
)

// Labels are the key-value pairs by which nodes and jobs are selected.
type Labels map[string]string

const (
	labelKey   = `[A-Za-z0-9](?:[A-Za-z0-9._/-]*[A-Za-z0-9])?`
	labelValue = `(?:[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?)?`
	maxLabel   = 253
)

var (
	validKey   = lazyRegexp(`^` + labelKey + `$`)
	validValue = lazyRegexp(`^` + labelValue + `$`)
	// The three forms of a term, each with the comma that may follow it.
	setTerm     = lazyRegexp(`^\s*(` + labelKey + `)\s+(in|notin)\s*\(([^()]*)\)\s*(?:,|$)`)
	compareTerm = lazyRegexp(`^\s*(` + labelKey + `)\s*(==|=|!=)\s*(` + labelValue + `)\s*(?:,|$)`)
	existsTerm  = lazyRegexp(`^\s*(!?)\s*(` + labelKey + `)\s*(?:,|$)`)
)

// Validate checks that every label can be named in a selector.
func (l Labels) Validate() error {
	if len(l) > limit.Labels {
		return fmt.Errorf("%d labels are too many; the limit is %d", len(l), limit.Labels)
	}
	for _, key := range sortedKeys(l) {
		if len(key) > maxLabel || !validKey().MatchString(key) {
			return fmt.Errorf("label key %s must be up to %d letters and digits, with . _ - or / between them", quote(key), maxLabel)
		}
		if value := l[key]; len(value) > maxLabel || !validValue().MatchString(value) {
			return fmt.Errorf("value %s of label %s must be up to %d letters and digits, with . _ or - between them", quote(value), key, maxLabel)
		}
	}
	return nil
}

// Selector chooses objects by their labels, written as in Kubernetes:
// "zone=a,model in (a100,h100),!spot". The zero Selector matches everything.
type Selector struct {
	terms []term
}

type term struct {
	key    string
	values []string // nil: any value
	negate bool
}

// ParseSelector reads a [Selector].
func ParseSelector(s string) (Selector, error) {
	const maxSelector = 64 << 10
	if len(s) > maxSelector {
		return Selector{}, fmt.Errorf("the selector is %d bytes long; the limit is %d", len(s), maxSelector)
	}
	var sel Selector
	for rest := strings.TrimSpace(s); rest != ""; {
		t, length := parseTerm(rest)
		if length == 0 {
			return Selector{}, fmt.Errorf("cannot read the selector at %s: write key=value, key!=value, key in (a,b), key notin (a,b), key or !key", quote(rest))
		}
		if sel.terms = append(sel.terms, t); len(sel.terms) > limit.Labels {
			return Selector{}, fmt.Errorf("the selector has more than %d terms", limit.Labels)
		}
		rest = rest[length:]
	}
	if n := len(sel.String()); n > maxSelector { // or it could be written and not read again
		return Selector{}, fmt.Errorf("the selector is %d bytes long when written out; the limit is %d", n, maxSelector)
	}
	return sel, nil
}

// parseTerm reads the term at the start of s. A length of 0 means that there is none.
func parseTerm(s string) (t term, length int) {
	if m := setTerm().FindStringSubmatch(s); m != nil {
		values := strings.Split(m[3], ",")
		for i, v := range values {
			if values[i] = strings.TrimSpace(v); values[i] == "" || !validValue().MatchString(values[i]) {
				return term{}, 0
			}
		}
		return term{m[1], values, m[2] == "notin"}, len(m[0])
	}
	if m := compareTerm().FindStringSubmatch(s); m != nil {
		return term{m[1], []string{m[3]}, m[2] == "!="}, len(m[0])
	}
	if m := existsTerm().FindStringSubmatch(s); m != nil {
		return term{m[2], nil, m[1] == "!"}, len(m[0])
	}
	return term{}, 0
}

// Matches reports whether labels satisfy every term.
func (s Selector) Matches(labels Labels) bool {
	for _, t := range s.terms {
		value, has := labels[t.key]
		if has = has && (t.values == nil || slices.Contains(t.values, value)); has == t.negate {
			return false
		}
	}
	return true
}

// IsZero reports whether s matches everything.
func (s Selector) IsZero() bool { return len(s.terms) == 0 }

func (s Selector) String() string {
	parts := make([]string, len(s.terms))
	for i, t := range s.terms {
		parts[i] = t.String()
	}
	return strings.Join(parts, ",")
}

func (t term) String() string {
	not, in := "", "in"
	if t.negate {
		not, in = "!", "notin"
	}
	switch len(t.values) {
	case 0:
		return not + t.key
	case 1:
		return t.key + not + "=" + t.values[0]
	}
	return t.key + " " + in + " (" + strings.Join(t.values, ",") + ")"
}

// MarshalText writes what [Selector.String] does.
func (s Selector) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what [ParseSelector] does.
func (s *Selector) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSelector(string(text))
	return err
}
