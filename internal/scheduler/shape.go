package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// A shape is the least that a node must have free, and be, for the classes that share it.
type shape struct {
	shapeKey
	selectors []api.Selector
	classes   int
	// A parked shape can fit only on the nodes that have gained room since, which woken lists.
	parked bool
	woken  []*host
	// witness is a node on which it fitted when last asked.
	witness *host
	slot    int // in shapeIndex.parked
}

type shapeKey struct {
	amount  state.Resources
	require string
	burst   bool
	// request is that of a single task. It is zero for a gang, whose parts may differ.
	request fit.Request
}

type shapeIndex struct {
	shapes map[shapeKey]*shape
	parked []*shape
}

func newShapeIndex() shapeIndex { return shapeIndex{shapes: map[shapeKey]*shape{}} }

// maxWoken is the number of nodes past which the index is quicker than a list.
const maxWoken = 32

func (x *shapeIndex) shapeOf(nd *need) *shape {
	key := shapeKey{amount: nd.smallest(), require: nd.require, burst: nd.spec.Placing.Burst}
	if nd.each == nil {
		key.request = nd.requestAt(nd.parts[0].first)
		key.request.Limited = false // which keeps it from no node
	}
	if x.shapes[key] == nil {
		x.shapes[key] = &shape{shapeKey: key, selectors: nd.selectors}
	}
	return x.shapes[key]
}

func (x *shapeIndex) dropShape(s *shape) {
	if s.classes--; s.classes == 0 {
		x.unpark(s)
		delete(x.shapes, s.shapeKey)
	}
}

func (x *shapeIndex) unpark(s *shape) {
	if !s.parked {
		return
	}
	last := x.parked[len(x.parked)-1]
	x.parked[s.slot], last.slot = last, s.slot
	x.parked, s.parked, s.woken = x.parked[:len(x.parked)-1], false, nil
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

// wake lets the parked shapes that now fit on a node look there.
func (sch *Scheduler) wake(h *host) {
	for _, s := range slices.Backward(sch.parked) {
		if sch.Probes++; !s.fitsOn(h) || slices.Contains(s.woken, h) {
			continue
		}
		if s.woken = append(s.woken, h); len(s.woken) > maxWoken {
			sch.unpark(s)
		}
	}
}

// candidates yields the nodes that have room for a shape, whatever is held there: the fullest first, or the emptiest.
func (sch *Scheduler) candidates(s *shape, emptiest bool, visit func(*host) bool) {
	if !s.parked {
		scan := sch.withRoom
		if emptiest {
			scan = sch.withMostRoom
		}
		scan(s.amount, func(h *host) bool { return !s.fitsOn(h) || visit(h) })
		return
	}
	sch.Probes += len(s.woken)
	s.woken = slices.DeleteFunc(s.woken, func(h *host) bool { return !s.fitsOn(h) })
	slices.SortFunc(s.woken, func(a, b *host) int { return a.indexed().compare(b.indexed()) })
	if emptiest {
		slices.Reverse(s.woken)
	}
	for _, h := range s.woken {
		if !visit(h) {
			return
		}
	}
}

// hasRoom reports whether a shape has any candidate, and parks it if not.
func (sch *Scheduler) hasRoom(s *shape) bool {
	if s.parked && len(s.woken) == 0 {
		return false
	}
	if s.witness != nil && s.fitsOn(s.witness) {
		return true
	}
	s.witness = nil
	sch.candidates(s, false, func(h *host) bool {
		s.witness = h
		return false
	})
	if s.witness == nil && !s.parked {
		s.parked, s.slot, sch.parked = true, len(sch.parked), append(sch.parked, s)
	}
	return s.witness != nil
}
