package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// A victim is a run, with all that would go with it: the rest of a gang that cannot spare it.
type victim struct {
	*run
	all      []*run
	priority int
	// extra marks a member that its gang can spare.
	extra bool
}

// victimOf says what would go with a run, if it may be evicted by anybody.
func (t *trial) victimOf(r *run) (v victim, ok bool) {
	if !r.evictable || r.leaving || r.doomed {
		return v, false
	}
	if booking := r.booking(); booking != t.view.inside && shelters(booking, t.at) {
		return v, false
	}
	j := t.state.Job(r.job)
	v = victim{run: r, all: []*run{r}, priority: j.Spec.Priority, extra: j.Spec.Gang != nil && j.CanSpare(r.position)}
	if r.supposed != nil && !v.extra {
		v.all = r.supposed
	} else if j.Spec.Gang != nil && !v.extra {
		v.all = nil
		for task := range j.Tasks(api.Running) {
			if member := t.runs.Get(r.job, task.Position); !member.leaving {
				v.all = append(v.all, member)
			}
		}
	}
	return v, true
}

// size adds up what would really go: the cost on one node or, for nil, the amount on all.
func (v victim) size(on *host) (sum state.Resources) {
	for _, r := range v.all {
		if !r.doomed && on == nil {
			sum = sum.Plus(r.amount)
		} else if !r.doomed && r.host == on {
			sum = sum.Plus(r.cost())
		}
	}
	return sum
}

// victimsAmong lists the victims among some runs, those to go first at the front.
func (t *trial) victimsAmong(runs []*run, may func(victim) bool) (victims []victim) {
	gangs := map[api.JobID]int{}
	for _, r := range runs {
		if i, listed := gangs[r.job]; listed && !t.state.Job(r.job).CanSpare(r.position) {
			if r.position < victims[i].position {
				victims[i].run = r
			}
		} else if v, ok := t.victimOf(r); ok && may(v) {
			if len(v.all) > 1 {
				gangs[r.job] = len(victims)
			}
			victims = append(victims, v)
		}
	}
	slices.SortFunc(victims, func(a, b victim) int {
		return cmp.Or(compareBools(b.spec.Scavenges(), a.spec.Scavenges()), compareBools(b.extra, a.extra), cmp.Compare(a.priority, b.priority), compareAmounts(a.size(nil), b.size(nil)),
			cmp.Compare(b.started, a.started), b.key().compare(a.key()))
	})
	return victims
}

// A cost orders sets of victims: the least work is lost first.
type cost struct {
	size     state.Resources
	whole    int // victims that are not extras
	priority int
	started  state.Time
}

func costOf(victims []victim) (c cost) {
	c.priority, c.started = -limit.Priority, never
	counted := map[*run]bool{}
	for _, v := range victims {
		for _, r := range v.all {
			if !counted[r] && !r.doomed {
				counted[r], c.size = true, c.size.Plus(r.amount)
			}
		}
		if c.priority, c.started = max(c.priority, v.priority), min(c.started, v.started); !v.extra {
			c.whole++
		}
	}
	return c
}

func (c cost) less(o cost) bool {
	return cmp.Or(cmp.Compare(c.size.GPUs, o.size.GPUs), cmp.Compare(c.size.CPUs, o.size.CPUs), compareBools(c.whole > 0, o.whole > 0),
		cmp.Compare(c.priority, o.priority), cmp.Compare(c.whole, o.whole), cmp.Compare(o.started, c.started)) < 0
}

// cheapestOn returns the victims that free an amount that a node lacks, by may's rules.
func (t *trial) cheapestOn(h *host, lacks state.Resources, may func(victim) bool) (best []victim, enough bool) {
	candidates, mark := t.victimsAmong(h.runs, may), len(t.victims)
	var freed []state.Resources
	var sum state.Resources
	for _, v := range candidates {
		if size := v.size(h); !sum.Covers(lacks) && size.Min(lacks.Beyond(sum)) != (state.Resources{}) && may(v) {
			t.add(v)
			best, freed, sum = append(best, v), append(freed, size), sum.Plus(size)
		}
	}
	t.rollBack(mark)
	enough = sum.Covers(lacks)
	for i := len(best) - 1; i >= 0 && enough; i-- {
		if sum.Minus(freed[i]).Covers(lacks) {
			best, sum = slices.Delete(best, i, i+1), sum.Minus(freed[i])
		}
	}
	// One victim further back may do alone, and cost less.
	for _, v := range candidates {
		if alone := []victim{v}; v.size(h).Covers(lacks) && (!enough || costOf(alone).less(costOf(best))) {
			best, enough = alone, true
		}
	}
	return best, enough
}
