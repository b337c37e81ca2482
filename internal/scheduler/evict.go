package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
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

// A plan is whom to evict so that a need fits, and where it then goes.
type plan struct {
	victims []victim
	rooms   []state.Room
}

// A trial tries evictions out in the queues' books, and takes them back.
type trial struct {
	*pass
	powers
	class   *class
	victims []victim
	// doomed lists, for each victim, the runs that it added.
	doomed [][]*run
}

// mayEvict is a quick test of whether a plan is worth looking for.
func (p *pass) mayEvict(c *class, with powers) bool {
	q := c.queue()
	if c.need.joins {
		return false
	}
	if with.preempt && q.running > 0 && p.lowestPriority(q) < c.first.priority {
		return true
	}
	if with.reclaim && p.root.running > q.running {
		p.divide()
		return q.deserved.Covers(q.taken.Plus(c.need.total)) || len(p.leaving) > 0
	}
	return false
}

// lowestPriority is that of the tasks that ran in a leaf when the pass first asked.
func (p *pass) lowestPriority(q *queue) int {
	if p.lowest == nil {
		p.lowest = map[*queue]int{}
		for _, r := range p.runs {
			priority := p.state.Job(r.job).Spec.Priority
			if old, seen := p.lowest[r.user.queue]; r.evictable && (!seen || priority < old) {
				p.lowest[r.user.queue] = priority
			}
		}
	}
	if priority, some := p.lowest[q]; some {
		return priority
	}
	return api.MaxPriority
}

// plan finds the least that will do for a class, or nil if nothing will, or nothing is needed.
func (p *pass) plan(c *class, with powers) (found *plan) {
	if !p.mayEvict(c, with) {
		return nil
	}
	p.divide()
	// What only a promise keeps from starting takes no victim.
	if p.hasRoom(c.shape) && p.fullLimit(c.user, c.need.total).reason == "" && p.place(c.need, c.shape, view{overPromises: true}) != nil {
		return nil
	}
	p.afterLeaving(func() {
		t := &trial{pass: p, powers: with, class: c}
		defer t.rollBack(0)
		if nodes := t.freeNodes(); nodes != nil && t.freeLimits() {
			rooms := c.need.rooms(nodes)
			t.prune(rooms)
			found = &plan{slices.Clone(t.victims), rooms}
		}
	})
	return found
}

// victimOf says what would go with a run, if it may be evicted by anybody.
func (p *pass) victimOf(r *run) (v victim, ok bool) {
	if !r.evictable || r.leaving || r.doomed || r.reservation != "" && p.state.Reservation(r.reservation) != nil {
		return v, false
	}
	j := p.state.Job(r.job)
	v = victim{run: r, all: []*run{r}, priority: j.Spec.Priority, extra: j.Spec.Gang != nil && j.CanSpare(r.position)}
	if j.Spec.Gang != nil && !v.extra {
		v.all = nil
		for t := range j.Tasks(api.Running) {
			if member := p.runs[taskKey{r.job, t.Position}]; !member.leaving {
				v.all = append(v.all, member)
			}
		}
	}
	return v, true
}

// size adds up what would really go, on one node or, for nil, on all.
func (v victim) size(on *host) (sum state.Resources) {
	for _, r := range v.all {
		if !r.doomed && (on == nil || r.host == on) {
			sum = sum.Plus(r.amount)
		}
	}
	return sum
}

// victimsAmong lists the victims among some runs, those to go first at the front.
func (p *pass) victimsAmong(runs []*run, may func(victim) bool) (victims []victim) {
	gangs := map[api.JobID]int{}
	for _, r := range runs {
		if i, listed := gangs[r.job]; listed && !p.state.Job(r.job).CanSpare(r.position) {
			if r.position < victims[i].position {
				victims[i].run = r
			}
		} else if v, ok := p.victimOf(r); ok && may(v) {
			if len(v.all) > 1 {
				gangs[r.job] = len(victims)
			}
			victims = append(victims, v)
		}
	}
	slices.SortFunc(victims, func(a, b victim) int {
		return cmp.Or(compareBools(b.extra, a.extra), cmp.Compare(a.priority, b.priority), compareAmounts(a.size(nil), b.size(nil)),
			cmp.Compare(b.started, a.started), b.compare(a.taskKey))
	})
	return victims
}

// may holds a victim against the rules, with the books as the trial has left them.
func (t *trial) may(v victim) bool {
	taker, theirs := t.class.queue(), v.user.queue
	if theirs == taker {
		return t.preempt && v.priority < t.class.first.priority
	}
	top, size := taker.meets(theirs), v.size(nil)
	if !t.reclaim || !taker.deserves(t.class.need.total, top) {
		return false
	}
	for q := theirs; q != nil; q = q.parent {
		if q.rules.Unreclaimable && !taker.within(q) {
			return false
		}
	}
	for q := theirs; q != top; q = q.parent {
		// It must hold some of what the queue has too much of, and leave the queue its guarantee.
		if q.taken.Beyond(q.deserved).Min(size) == (state.Resources{}) || !q.taken.Minus(q.guarantee).Covers(size) {
			return false
		}
	}
	return true
}

func (t *trial) add(v victim) {
	var added []*run
	for _, r := range v.all {
		if !r.doomed {
			r.doomed, added = true, append(added, r)
			r.user.take(negative(r.amount))
		}
	}
	t.victims, t.doomed = append(t.victims, v), append(t.doomed, added)
}

// rollBack keeps the first n victims.
func (t *trial) rollBack(n int) {
	for _, r := range slices.Concat(t.doomed[n:]...) {
		r.doomed = false
		r.user.take(r.amount)
	}
	t.victims, t.doomed = t.victims[:n], t.doomed[:n]
}

// A cost orders sets of victims: the least work is lost first.
type cost struct {
	size     state.Resources
	whole    int // victims that are not extras
	priority int
	started  state.Time
}

func costOf(victims []victim) (c cost) {
	c.priority, c.started = -api.MaxPriority, never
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

// freeNodes finds a node for each part, the largest first, where the fewest have to go.
func (t *trial) freeNodes() []state.NodeID {
	nd, v := t.class.need, view{overPromises: true, evicted: true}
	nodes, given := make([]state.NodeID, len(nd.parts)), map[*host]state.Resources{}
	for _, i := range nd.largestFirst() {
		var best *host
		var bestVictims []victim
		t.openHosts(nd, func(h *host) bool {
			amount := given[h].Plus(nd.parts[i].amount)
			if _, used := given[h]; used && nd.apart || !h.node.Capacity().Min(t.roomLater(h, nd, t.now, v)).Covers(amount) {
				return true
			}
			lacks := amount.Beyond(t.roomAt(h, t.now, v)).Min(wherever(amount))
			if lacks == (state.Resources{}) {
				best, bestVictims = h, nil
				return false
			}
			if victims, enough := t.cheapestOn(h, lacks, t.may); enough && (best == nil || costOf(victims).less(costOf(bestVictims))) {
				best, bestVictims = h, victims
			}
			return true
		})
		if best == nil {
			return nil
		}
		for _, victim := range bestVictims {
			t.add(victim)
		}
		nodes[i], given[best] = best.id, given[best].Plus(nd.parts[i].amount)
	}
	return nodes
}

// wherever is no limit on the resources of which there is some, and none of the others.
func wherever(r state.Resources) state.Resources {
	return state.Each(func(k state.Resource) int64 { return min(r.Of(k), 1) * state.Unbounded })
}

// freeLimits adds victims until the class is within its limits.
func (t *trial) freeLimits() bool {
	c := t.class
	l := t.fullLimit(c.user, c.need.total)
	if l.reason == "" {
		return true
	}
	var runs []*run
	for _, r := range t.runs {
		runs = append(runs, r)
	}
	for _, v := range t.victimsAmong(runs, t.may) {
		helps := v.size(nil).Of(l.resource) > 0 && v.user.queue.within(l.queue) && (l.reason != api.ReasonUserLimit || v.user.uid == c.user.uid)
		if helps && t.may(v) {
			t.add(v)
			if l = t.fullLimit(c.user, c.need.total); l.reason == "" {
				return true
			}
		}
	}
	return false
}

// prune spares each victim without which the rooms are free, and the limits kept, all the same.
func (t *trial) prune(rooms []state.Room) {
	c := t.class
	for i := len(t.victims) - 1; i >= 0 && len(t.victims) > 1; i-- {
		tail := slices.Clone(t.victims[i:])
		t.rollBack(i)
		for _, v := range tail[1:] {
			t.add(v)
		}
		needed := t.fullLimit(c.user, c.need.total).reason != "" || slices.ContainsFunc(rooms, func(room state.Room) bool {
			return !t.roomAt(t.hosts[room.Node], t.now, view{overPromises: true, evicted: true}).Covers(room.Amount)
		})
		// A queue's own victim may be what keeps it within its share.
		needed = needed || slices.ContainsFunc(t.victims, func(v victim) bool {
			return v.user.queue != c.queue() && !c.queue().deserves(c.need.total, c.queue().meets(v.user.queue))
		})
		if needed {
			t.rollBack(i)
			for _, v := range tail {
				t.add(v)
			}
		}
	}
}
