package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// seats reports whether a need's part fits on a node, beside those of its parts that have nodes.
func (t *trial) seats(nd *need, nodes []state.NodeID, i int, h *host) bool {
	sk := t.sketchFor(t.now, t.view)
	only := &h.node
	if nd.ruled() {
		only = nil
	}
	return sk.seatAll(nd, nodes, only) && sk.try(nd, nd.parts[i], &h.node) == fits
}

// tangled reports whether amounts may not be all that a need lacks on a node.
func (t *trial) tangled(nd *need, h *host) bool {
	return nd.intricate(&h.node) || t.watched(nd, h)
}

// mayGo reports whether a run has gone, or could be a victim.
func (t *trial) mayGo(r *run) bool {
	if r.leaving || r.doomed {
		return true
	}
	v, ok := t.victimOf(r)
	return ok && t.may(v)
}

// untangle returns the victims without whom a part of the class's need fits on a node. It starts from some that free the amounts which it lacks.
func (t *trial) untangle(nodes []state.NodeID, i int, on shortfall, victims []victim) (_ []victim, enough bool) {
	nd, h, mark, may := t.class.need, on.host, len(t.victims), t.may
	defer t.rollBack(mark)
	suffice := func(victims []victim) bool {
		var freed state.Resources
		t.rollBack(mark)
		for _, v := range victims {
			if !may(v) {
				return false
			}
			if t.makesRoom(v) {
				freed = freed.Plus(v.size(h))
			}
			t.add(v)
		}
		return freed.Covers(on.lacks) && t.seats(nd, nodes, i, h)
	}
	if suffice(victims) {
		return victims, true
	}
	runs := slices.DeleteFunc(t.minded(nd, &h.node), func(r *run) bool { return r.host == h })
	t.rollBack(mark)
	candidates := t.victimsAmong(append(runs, h.runs...), may)
	victims = slices.Clone(victims)
	for _, v := range victims {
		t.add(v)
	}
	for _, v := range candidates {
		if !v.doomed && may(v) {
			t.add(v)
			if victims = append(victims, v); t.seats(nd, nodes, i, h) {
				enough = true
				break
			}
		}
	}
	for i := len(victims) - 2; i >= 0 && enough; i-- {
		if fewer := slices.Concat(victims[:i], victims[i+1:]); suffice(fewer) {
			victims = fewer
		}
	}
	// One victim further back may do alone, and cost less.
	for _, v := range candidates[:min(len(candidates), 2*mostCompared)] {
		t.rollBack(mark)
		if alone := []victim{v}; (!enough || costOf(alone).less(costOf(victims))) && suffice(alone) {
			victims, enough = alone, true
		}
	}
	return victims, enough
}

// clearGPUs adds the fractions that keep the reservations on a node from having their GPUs whole, those of the least shared first.
func (t *trial) clearGPUs(h *host) {
	gone, wanted := t.gone(t.now, view{evicted: true}), 0
	for _, held := range h.holds {
		if r := held.reservation; r != nil && !r.Buffer && r.Start <= t.at && t.at < held.until {
			wanted += int(h.unused(held, gone).GPUs / api.GPU)
		}
	}
	if wanted == 0 {
		return
	}
	sharers := make([][]*run, len(h.node.GPUs))
	for _, r := range h.runs {
		for gpu := range r.grant.GPUs.All() {
			if r.grant.Share < fit.Whole && gpu < len(sharers) && h.node.GPUs[gpu].Fault == "" && !gone(r) {
				sharers[gpu] = append(sharers[gpu], r)
			}
		}
	}
	slices.SortStableFunc(sharers, func(a, b []*run) int { return len(a) - len(b) })
	for _, runs := range sharers {
		stays := func(r *run) bool {
			_, ok := t.victimOf(r)
			return !ok && !r.doomed
		}
		if wholeGPUs(&h.node, t.sketch(gone).taken(&h.node)) < wanted && !slices.ContainsFunc(runs, stays) {
			for _, v := range t.victimsAmong(runs, func(victim) bool { return true }) {
				t.add(v)
			}
		}
	}
}
