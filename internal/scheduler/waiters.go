package scheduler

import (
	"slices"
	"sort"
)

// waiters holds one user's classes in order. Most walks along it look for a few shapes among hundreds,
// so the shapes' numbers lie apart from the rest, where they take a tenth of the memory.
type waiters struct {
	// None of the stretches is empty.
	stretches []stretch
}

type stretch struct {
	// shapes repeats that of each waiter, and last the last waiter.
	shapes  []int32
	waiters []waiter
	last    waiter
}

// longestStretch bounds what an insertion moves.
const longestStretch = 64

func (l *waiters) empty() bool { return len(l.stretches) == 0 }

func (l *waiters) first() waiter { return l.stretches[0].waiters[0] }

// find returns the place of a waiter, or that which it would get. The line must not be empty.
func (l *waiters) find(w waiter) (number, at int) {
	number = sort.Search(len(l.stretches)-1, func(i int) bool { return !l.stretches[i].last.before(w) })
	in := l.stretches[number].waiters
	return number, sort.Search(len(in), func(i int) bool { return !in[i].before(w) })
}

func (l *waiters) add(w waiter) {
	if l.empty() {
		l.stretches = append(l.stretches, stretch{[]int32{int32(w.shape)}, []waiter{w}, w})
		return
	}
	number, at := l.find(w)
	s := &l.stretches[number]
	s.shapes, s.waiters = slices.Insert(s.shapes, at, int32(w.shape)), slices.Insert(s.waiters, at, w)
	if s.last = s.waiters[len(s.waiters)-1]; len(s.waiters) < longestStretch {
		return
	}
	const half = longestStretch / 2
	rest := stretch{append(make([]int32, 0, longestStretch), s.shapes[half:]...), append(make([]waiter, 0, longestStretch), s.waiters[half:]...), s.last}
	*s = stretch{s.shapes[:half], slices.Delete(s.waiters, half, longestStretch), s.waiters[half-1]}
	l.stretches = slices.Insert(l.stretches, number+1, rest)
}

// remove takes out one that is there.
func (l *waiters) remove(w waiter) {
	number, at := l.find(w)
	s := &l.stretches[number]
	if s.shapes, s.waiters = slices.Delete(s.shapes, at, at+1), slices.Delete(s.waiters, at, at+1); len(s.waiters) == 0 {
		l.stretches = slices.Delete(l.stretches, number, number+1)
	} else if at == len(s.waiters) {
		s.last = s.waiters[at-1]
	}
}

// walk visits, in order, the waiters whose shapes are among some, until visit returns false. nil stands for all.
func (l *waiters) walk(among bitset, visit func(waiter) bool) {
	for i := range l.stretches {
		s := &l.stretches[i]
		for at, shape := range s.shapes {
			if (among == nil || among.has(int(shape))) && !visit(s.waiters[at]) {
				return
			}
		}
	}
}
