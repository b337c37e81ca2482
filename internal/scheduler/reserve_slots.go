package scheduler

import (
	"slices"

	"github.com/muster/muster/internal/state"
)

// mostSlots bounds the slots of one reservation that are kept whole on one node.
const mostSlots = 64

// unusedSlots stands for each slot of a hold that its reservation's tasks leave, where its amounts could be free and yet be of no use: in the rests of
// shared GPUs, or across NUMA nodes. It returns the need of one, and their number.
func (p *pass) unusedSlots(h *host, held hold, gone func(*run) bool) (*need, int) {
	r := held.reservation
	if r.WholeNodes() {
		return nil, 0
	}
	nd := (&need{who: who{spec: &state.Spec{}}}).single(0, r.SlotRequest())
	if !nd.intricate(&h.node) {
		return nil, 0
	}
	unused := h.unused(held, gone)
	if r.Slot.Mem == 0 { // it sets no limit on that
		unused.Mem = state.Unbounded
	}
	return nd, min(unused.Holds(h.node.Reserved(nd.total)), mostSlots)
}

// pledgeSlots keeps other tasks from breaking up a hold's slots.
func (p *pass) pledgeSlots(h *host, held hold) (pledges []*pledge) {
	nd, slots := p.unusedSlots(h, held, nil)
	gone := func(r *run) bool { return r.leaving }
	if held.from > p.now {
		gone = p.gone(held.from, view{cleared: true, asOf: held.reservation.Start})
	}
	for range slots {
		p.pledged, pledges = true, append(pledges, &pledge{held, nd, []state.NodeID{h.id}, gone})
	}
	return pledges
}

// clearSlots adds the victims that have broken up the slots of the reservations on a node, if that mends them.
func (t *trial) clearSlots(h *host) {
	gone := t.gone(t.now, view{evicted: true})
	broken := func() (n int) {
		sk := t.sketch(gone)
		for _, held := range h.holds {
			if r := held.reservation; r != nil && !r.Buffer && r.Start <= t.at && t.at < held.until {
				nd, slots := t.unusedSlots(h, held, gone)
				for range slots {
					if sk.seat(nd, nd.parts[0], &h.node) != fits {
						n++
					}
				}
			}
		}
		return n
	}
	with := func(victims []victim) int {
		t.rollBack(0)
		for _, v := range victims {
			t.add(v)
		}
		return broken()
	}
	if broken() == 0 {
		return
	}
	victims := t.victimsAmong(h.runs, func(victim) bool { return true })
	least := with(victims)
	for i := len(victims) - 1; i >= 0; i-- {
		if fewer := slices.Concat(victims[:i], victims[i+1:]); with(fewer) <= least {
			victims = fewer
		}
	}
	with(victims)
}
