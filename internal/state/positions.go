package state

import (
	"iter"
	"slices"
	"sort"
)

// Positions is a set of task positions, as sorted runs. Arrays run in order,
// so a million tasks take a few runs.
type Positions []Run

// Run is the positions from From up to, and not including, To.
type Run struct {
	_        struct{} `cbor:",toarray"`
	From, To int
}

// firstEndingAfter is the index of the first run that holds p or lies beyond it.
func (s Positions) firstEndingAfter(p int) int {
	return sort.Search(len(s), func(i int) bool { return s[i].To > p })
}

// Has reports whether p is in the set.
func (s Positions) Has(p int) bool {
	i := s.firstEndingAfter(p)
	return i < len(s) && s[i].From <= p
}

// Len is the number of positions.
func (s Positions) Len() (n int) {
	for _, r := range s {
		n += r.To - r.From
	}
	return n
}

// All yields the positions in rising order. The set must not change meanwhile.
func (s Positions) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, r := range s {
			for p := r.From; p < r.To; p++ {
				if !yield(p) {
					return
				}
			}
		}
	}
}

// Add puts p in the set.
func (s *Positions) Add(p int) { s.addRun(Run{From: p, To: p + 1}) }

func (s *Positions) addRun(r Run) {
	first := s.firstEndingAfter(r.From - 1)
	last := first
	for ; last < len(*s) && (*s)[last].From <= r.To; last++ {
		r.From, r.To = min(r.From, (*s)[last].From), max(r.To, (*s)[last].To)
	}
	*s = slices.Replace(*s, first, last, r)
}

// Remove takes p out, and reports whether it was there.
func (s *Positions) Remove(p int) bool {
	if !s.Has(p) {
		return false
	}
	i := s.firstEndingAfter(p)
	rest := []Run{{From: (*s)[i].From, To: p}, {From: p + 1, To: (*s)[i].To}}
	*s = slices.Replace(*s, i, i+1, slices.DeleteFunc(rest, func(r Run) bool { return r.From == r.To })...)
	return true
}

// union merges sets in one sweep; adding their runs one by one could take quadratic time.
func union(sets ...Positions) (all Positions) {
	runs := slices.Concat(sets...)
	slices.SortFunc(runs, func(a, b Run) int { return a.From - b.From })
	for _, r := range runs {
		all.addRun(r)
	}
	return all
}
