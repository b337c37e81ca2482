package scheduler

import (
	"slices"

	"github.com/muster/muster/internal/state"
)

// takesLast reports whether a victim is, in its domain, the last of what a need must be near.
func (t *trial) takesLast(nd *need, v victim) bool {
	for i := range nd.rules {
		if nd.rules[i].kind != sought {
			continue
		}
		c := t.crowd(&nd.rules[i].crowdOf)
		for _, r := range v.all {
			d, stays := c.members[r], false
			if d == nil {
				continue
			}
			for o := range d.weights {
				if stays = !o.doomed && !slices.Contains(v.all, o); stays {
					break
				}
			}
			if !stays {
				return true
			}
		}
	}
	return false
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
func (t *trial) untangle(p part, on shortfall, victims []victim) (_ []victim, enough bool) {
	nd, h, mark, may := t.class.need, on.host, len(t.victims), t.may
	defer t.placed.reconsider()
	defer t.rollBack(mark)
	seats := func() bool { return t.placed.reconsider().try(nd, p, &h.node) == fits }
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
		return freed.Covers(on.lacks) && seats()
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
			if victims = append(victims, v); seats() {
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
