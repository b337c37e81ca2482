package scheduler

import (
	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// A shape is the least that a node must have free, and be, for the classes that share it.
type shape struct {
	shapeKey
	parking
	gap
	selectors []api.Selector
	// number is its place in the shapeIndex, and leaves counts its classes in each leaf.
	number, classes int
	leaves          map[*queue]int
	// timed holds those of its classes that stand in a line and have a time limit, the shortest first.
	timed *btree.BTreeG[timedClass]
	// runnable says whether any node is of a kind and size for it, as of the layout counted.
	runnable bool
	counted  int
	// home is the node on which one of its classes was last found to fit in an empty pool.
	home *host
}

type shapeKey struct {
	amount  state.Resources
	require string
	burst   bool
	// request is that of a single task. It is zero for a gang, whose parts may differ.
	request fit.Request
}

// shapeIndex numbers the shapes, so that sets of them are bits, and all can be held against a node in one sweep.
type shapeIndex struct {
	shapes   map[shapeKey]*shape
	numbered []*shape
	outlines []outline
	// ladders has those of each word of a set.
	ladders [][state.Kinds]ladder
	// vacant lists the numbers that no shape has.
	vacant []int
}

// An outline is what a sweep needs of a shape: its amount, and the shortest limit of its classes, or never.
type outline struct {
	amount   state.Resources
	shortest state.Time
}

func newShapeIndex() shapeIndex { return shapeIndex{shapes: map[shapeKey]*shape{}} }

func (sch *Scheduler) shapeOf(nd *need) *shape {
	key := shapeKey{amount: nd.smallest(), require: nd.require, burst: nd.spec.Placing.Burst}
	if nd.each == nil {
		key.request = nd.requestAt(nd.parts[0].first)
		key.request.Limited = false // which keeps it from no node
	}
	s := sch.shapes[key]
	if s != nil {
		return s
	}
	s = &shape{shapeKey: key, selectors: nd.selectors, number: len(sch.numbered), leaves: map[*queue]int{}}
	if last := len(sch.vacant) - 1; last >= 0 {
		s.number, sch.vacant = sch.vacant[last], sch.vacant[:last]
	} else {
		sch.numbered, sch.outlines = append(sch.numbered, nil), append(sch.outlines, outline{})
	}
	sch.shapes[key], sch.numbered[s.number], sch.outlines[s.number] = s, s, outline{key.amount, never}
	if sch.awake.add(s.number); s.number/64 == len(sch.ladders) {
		sch.ladders = append(sch.ladders, [state.Kinds]ladder{})
	}
	for k := range state.Kinds {
		sch.ladders[s.number/64][k].add(1<<(s.number%64), key.amount.Of(k))
	}
	return s
}

func (sch *Scheduler) dropShape(s *shape) {
	if s.classes--; s.classes > 0 {
		return
	}
	delete(sch.shapes, s.shapeKey)
	for k := range state.Kinds {
		sch.ladders[s.number/64][k].remove(1<<(s.number%64), s.amount.Of(k))
	}
	sch.awake.remove(s.number)
	sch.woken.remove(s.number)
	sch.gapped.remove(s.number)
	sch.doubted.remove(s.number)
	sch.numbered[s.number], sch.outlines[s.number], sch.vacant = nil, outline{state.NoLimit, never}, append(sch.vacant, s.number)
	if s.parked, s.number = false, -1; len(sch.shapes) == 0 {
		sch.numbered, sch.outlines, sch.vacant = sch.numbered[:0], sch.outlines[:0], sch.vacant[:0]
	}
}

func (s *shape) fitsOn(h *host) bool {
	n := &h.node
	if !h.open || !h.free.Covers(n.Cost(s.amount, s.request.CPUs)) || !s.suits(n) {
		return false
	}
	if s.request.GPUs == 0 && max(s.request.Policy, n.NUMAPolicy) <= fit.BestEffort {
		return true
	}
	_, obstacle := n.Machine().Check(n.Taken, s.request)
	return obstacle == fit.Fits
}

func (s *shape) suits(n *state.Node) bool {
	return matchesAll(s.selectors, n) && (s.burst || !n.Bursts())
}
