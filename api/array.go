package api

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/limit"
)

// Array is the indexes of a job's independent tasks, and how many may run at
// once: "1-1000%50", "0,5,10-90:10". The zero Array is a job of one task, whose index is 0.
//
// The position of a task is its place among the indexes in rising order, from 0.
type Array struct {
	parts []arrayPart
	// Limit is the most tasks that run at once; 0 is no limit.
	Limit int
}

type arrayPart struct {
	first, last, step int
	position          int // of first
}

func (p arrayPart) len() int { return (p.last-p.first)/p.step + 1 }

var arrayPartSyntax = lazyRegexp(`^(\d+)(?:\s*-\s*(\d+)(?:\s*:\s*(\d+))?)?$`)

// ParseArray reads an [Array].
func ParseArray(s string) (Array, error) {
	var a Array
	list, atOnce, limited := strings.Cut(s, "%")
	if limited {
		n, err := strconv.ParseUint(strings.TrimSpace(atOnce), 10, 31)
		if a.Limit = int(n); err != nil || n == 0 {
			return Array{}, fmt.Errorf("array %s: after %% comes how many tasks may run at once, at least 1", quote(s))
		}
	}
	if n := strings.Count(list, ",") + 1; n > limit.ArrayParts {
		return Array{}, fmt.Errorf("the array has %d parts; the limit is %d", n, limit.ArrayParts)
	}
	for text := range strings.SplitSeq(list, ",") {
		part, err := parseArrayPart(strings.TrimSpace(text))
		if err != nil {
			return Array{}, fmt.Errorf("array %s: %w", quote(s), err)
		}
		a.parts = append(a.parts, part)
	}
	slices.SortFunc(a.parts, func(p, q arrayPart) int { return cmp.Compare(p.first, q.first) })
	for i := 1; i < len(a.parts); i++ {
		before := a.parts[i-1]
		if a.parts[i].first <= before.last {
			return Array{}, fmt.Errorf("array %s: the parts %s and %s overlap", quote(s), before, a.parts[i])
		}
		a.parts[i].position = before.position + before.len()
	}
	if a.Len() > limit.ArrayTasks {
		return Array{}, fmt.Errorf("array %s has %d tasks; the limit is %d", quote(s), a.Len(), limit.ArrayTasks)
	}
	return a, nil
}

func parseArrayPart(text string) (arrayPart, error) {
	m := arrayPartSyntax().FindStringSubmatch(text)
	if m == nil {
		return arrayPart{}, fmt.Errorf("cannot read %s: write indexes as 7, 1-100 or 0-90:10, with commas between", quote(text))
	}
	var numbers [3]int
	for i, digits := range []string{m[1], cmp.Or(m[2], m[1]), cmp.Or(m[3], "1")} {
		n, err := strconv.ParseUint(digits, 10, 31)
		if err != nil {
			return arrayPart{}, fmt.Errorf("%s is above the limit of an index, %d", quote(digits), limit.Index)
		}
		numbers[i] = int(n)
	}
	p := arrayPart{first: numbers[0], last: numbers[1], step: numbers[2]}
	if p.last < p.first || p.step == 0 {
		return arrayPart{}, fmt.Errorf("%s holds no index: a range rises, by a step of at least 1", text)
	}
	p.last -= (p.last - p.first) % p.step
	return p, nil
}

// IsZero reports whether the job is no array.
func (a Array) IsZero() bool { return len(a.parts) == 0 }

// Len is the number of tasks.
func (a Array) Len() int {
	if a.IsZero() {
		return 1
	}
	last := a.parts[len(a.parts)-1]
	return last.position + last.len()
}

// Index is the index of the task at a position below Len.
func (a Array) Index(position int) int {
	if a.IsZero() {
		return 0
	}
	p := a.parts[sort.Search(len(a.parts), func(i int) bool { return a.parts[i].position > position })-1]
	return p.first + (position-p.position)*p.step
}

// Position is the inverse of [Array.Index]. It reports whether the array has the index.
func (a Array) Position(index int) (int, bool) {
	if a.IsZero() {
		return 0, index == 0
	}
	i := sort.Search(len(a.parts), func(i int) bool { return a.parts[i].last >= index })
	if i == len(a.parts) || index < a.parts[i].first {
		return 0, false
	}
	p := a.parts[i]
	return p.position + (index-p.first)/p.step, (index-p.first)%p.step == 0
}

// SameIndexes reports whether two arrays list their indexes alike.
func (a Array) SameIndexes(o Array) bool { return slices.Equal(a.parts, o.parts) }

// Indexes is the array without its limit.
func (a Array) Indexes() string {
	parts := make([]string, len(a.parts))
	for i, p := range a.parts {
		parts[i] = p.String()
	}
	return strings.Join(parts, ",")
}

func (a Array) String() string {
	if a.Limit > 0 {
		return a.Indexes() + "%" + strconv.Itoa(a.Limit)
	}
	return a.Indexes()
}

func (p arrayPart) String() string {
	switch {
	case p.first == p.last:
		return strconv.Itoa(p.first)
	case p.step == 1:
		return fmt.Sprintf("%d-%d", p.first, p.last)
	}
	return fmt.Sprintf("%d-%d:%d", p.first, p.last, p.step)
}

// MarshalText writes what [Array.String] does.
func (a Array) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what [ParseArray] does, or nothing.
func (a *Array) UnmarshalText(text []byte) (err error) {
	if *a = (Array{}); len(text) > 0 {
		*a, err = ParseArray(string(text))
	}
	return err
}

// UnmarshalJSON reads a JSON string, or a number for a single index.
func (a *Array) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, a) }
