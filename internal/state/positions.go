package state

import (
	"iter"
	"math"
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

// Len is the number of positions.
func (r Run) Len() int { return r.To - r.From }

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
func (s *Positions) Add(p int) {
	runs := *s
	switch i := runs.firstEndingAfter(p - 1); {
	case i == len(runs) || runs[i].From > p+1:
		*s = slices.Insert(runs, i, Run{From: p, To: p + 1})
	case runs[i].To > p:
		runs[i].From = min(runs[i].From, p)
	case i+1 < len(runs) && runs[i+1].From == p+1:
		runs[i].To = runs[i+1].To
		*s = slices.Delete(runs, i+1, i+2)
	default:
		runs[i].To++
	}
}

// Remove takes p out, if it is there.
func (s *Positions) Remove(p int) {
	if runs := *s; len(runs) > 0 && runs[0].From == p && runs[0].To > p+1 {
		runs[0].From++
		return
	}
	s.removeAll(one(p))
}

func one(p int) Positions { return Positions{{From: p, To: p + 1}} }

// rework replaces the runs that o touches, and leaves the others where they are.
// So a change costs its own size, and never one shift of the whole set for each position.
func (s *Positions) rework(o Positions, change func(touched Positions) Positions) {
	if len(o) == 0 {
		return
	}
	first := s.firstEndingAfter(o[0].From - 1)
	last := first + sort.Search(len(*s)-first, func(i int) bool { return (*s)[first+i].From > o[len(o)-1].To })
	*s = slices.Replace(*s, first, last, change((*s)[first:last])...)
}

func (s *Positions) addAll(o Positions) {
	s.rework(o, func(touched Positions) Positions { return union(touched, o) })
}

func (s *Positions) removeAll(o Positions) {
	s.rework(o, func(touched Positions) Positions {
		gaps, from := make(Positions, 0, len(o)+1), -1
		for _, r := range o {
			gaps, from = append(gaps, Run{From: from, To: r.From}), r.To
		}
		return touched.common(append(gaps, Run{From: from, To: math.MaxInt}))
	})
}

// common is the positions in both sets. It is quickest with the smaller as s.
func (s Positions) common(o Positions) (both Positions) {
	for _, r := range s {
		for i := o.firstEndingAfter(r.From); i < len(o) && o[i].From < r.To; i++ {
			both = append(both, Run{From: max(r.From, o[i].From), To: min(r.To, o[i].To)})
		}
	}
	return both
}

func union(sets ...Positions) (all Positions) {
	runs := slices.Concat(sets...)
	slices.SortFunc(runs, func(a, b Run) int { return a.From - b.From })
	for _, r := range runs {
		if last := len(all) - 1; last >= 0 && r.From <= all[last].To {
			all[last].To = max(all[last].To, r.To)
		} else {
			all = append(all, r)
		}
	}
	return all
}

// translate gives the positions in one array of the indexes that s stands for in another, where it has them.
func (s Positions) translate(from, to Array) (translated Positions) {
	if from.SameIndexes(to.Array) {
		return s
	}
	for p := range s.All() {
		if q, has := to.Position(from.Index(p)); has {
			translated.Add(q)
		}
	}
	return translated
}

// all is every position of an array.
func (a Array) all() Positions { return Positions{{To: a.Len()}} }
