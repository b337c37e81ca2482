package volcano

import (
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// phrase is text of which parts may be known only when a task starts.
type phrase []part

// part is one of three: text, the value of a variable that the pool sets, or the output of a line of shell that this package has written.
type part struct {
	text, variable, shell string
}

func literal(text string) phrase { return phrase{{text: text}} }

func valueOf(variable string) phrase { return phrase{{variable: variable}} }

// static returns the text, if all of it is known.
func (p phrase) static() (string, bool) {
	var text strings.Builder
	for _, part := range p {
		if part.variable != "" || part.shell != "" {
			return "", false
		}
		text.WriteString(part.text)
	}
	return text.String(), true
}

func (p phrase) size() (n api.Size) {
	for _, part := range p {
		n += api.Size(1 + len(part.text) + len(part.variable) + len(part.shell))
	}
	return n
}

// quoted is one word of /bin/sh, in which the text stays text.
func (p phrase) quoted() string {
	var word strings.Builder
	for _, part := range p {
		switch {
		case part.variable != "":
			word.WriteString(`"$` + part.variable + `"`)
		case part.shell != "":
			word.WriteString(`"$(` + part.shell + `)"`)
		default:
			word.WriteString("'" + strings.ReplaceAll(part.text, "'", `'\''`) + "'")
		}
	}
	if word.Len() == 0 {
		return "''"
	}
	return word.String()
}

// environment is the variables of a container so far.
type environment struct {
	values map[string]phrase
	// grown is how much their references have added.
	grown api.Size
}

// expand replaces $(NAME) as Kubernetes does: a name that is not set stays as it is, and $$ is a dollar.
func (e *environment) expand(f field) (p phrase) {
	var text strings.Builder
	flush := func() {
		if text.Len() > 0 {
			p = append(p, part{text: text.String()})
		}
		text.Reset()
	}
	rest := f.text()
	closes := strings.Contains(rest, ")")
	for {
		before, after, found := strings.Cut(rest, "$")
		if text.WriteString(before); !found {
			flush()
			return p
		}
		var name, beyond string
		refers := closes && strings.HasPrefix(after, "(")
		if refers {
			name, beyond, refers = strings.Cut(after[1:], ")")
			closes = refers
		}
		switch value, set := e.values[name]; {
		case !refers:
			text.WriteByte('$')
			rest = strings.TrimPrefix(after, "$")
			continue
		case !set:
			text.WriteString("$(" + name + ")")
		case e.grown+value.size() > limit.Command: // each could double the one before
			f.refuse("with their references written out, the variables are larger than the limit, %s", api.Size(limit.Command))
			return nil
		default:
			flush()
			e.grown, p = e.grown+value.size(), append(p, value...)
		}
		rest = beyond
	}
}
