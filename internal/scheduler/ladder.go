package scheduler

import (
	"slices"
	"sort"

	"github.com/muster/muster/internal/state"
)

// A ladder tells, for 64 shapes and one resource, which of them an amount is enough for. Its rungs rise.
type ladder []rung

// A rung has a bit for each shape that asks for at most its amount.
type rung struct {
	amount int64
	shapes uint64
}

// above is the place of the first rung that is higher than an amount.
func (l ladder) above(amount int64) int {
	return sort.Search(len(l), func(i int) bool { return l[i].amount > amount })
}

func (l ladder) within(amount int64) uint64 {
	if i := l.above(amount); i > 0 {
		return l[i-1].shapes
	}
	return 0
}

func (l *ladder) add(bit uint64, amount int64) {
	i := l.above(amount - 1)
	if i == len(*l) || (*l)[i].amount != amount {
		*l = slices.Insert(*l, i, rung{amount, l.within(amount)})
	}
	for ; i < len(*l); i++ {
		(*l)[i].shapes |= bit
	}
}

func (l *ladder) remove(bit uint64, amount int64) {
	at := l.above(amount - 1)
	for i := at; i < len(*l); i++ {
		(*l)[i].shapes &^= bit
	}
	if (*l)[at].shapes == l.within(amount-1) {
		*l = slices.Delete(*l, at, at+1)
	}
}

// coveredBy is one word of the set of shapes for which some room has the amounts.
func (x *shapeIndex) coveredBy(room state.Resources, word int) uint64 {
	l := &x.ladders[word]
	return l[state.CPUs].within(max(int64(room.CPUs), 0)) & l[state.Mem].within(max(int64(room.Mem), 0)) & l[state.GPUs].within(max(int64(room.GPUs), 0))
}
