package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// A plan is whom to evict so that a need fits, and where it then goes.
type plan struct {
	victims []victim
	nodes   []state.NodeID
}

// A trial tries evictions out in the queues' books, and takes them back.
type trial struct {
	*pass
	powers
	class *class
	only  []*host
	// view is how the class sees the holds, and at is when the room is wanted, if that is not now.
	view    view
	at      state.Time
	victims []victim
	// placed has the seats of the parts that have nodes; so has cleared, in which all has gone that may.
	placed, cleared *sketch
	// doomed lists, for each victim, the runs that it added.
	doomed [][]*run
}

// mayEvict is a quick test of whether a plan is worth looking for.
func (p *pass) mayEvict(c *class, with powers) bool {
	q := c.queue()
	if c.need.joins {
		return false
	}
	if with.preempt && q.running > 0 && p.lowestPriority(q) < c.first.priority && !p.state.Job(c.first.job).Spec.Notice {
		return true
	}
	if with.reclaim && p.root.running > q.running {
		p.divide()
		return q.deserved.Covers(q.taken.Minus(p.leavingIn(q)).Plus(c.need.total))
	}
	return false
}

func (p *pass) leavingIn(leaf *queue) (sum state.Resources) {
	for u, amount := range p.leaving {
		if u.queue == leaf {
			sum = sum.Plus(amount)
		}
	}
	return sum
}

// lowestPriority is that of the tasks that ran in a leaf when the pass first asked.
func (p *pass) lowestPriority(q *queue) int {
	if p.lowest == nil {
		p.lowest = map[*queue]int{}
		for r := range p.runs.All() {
			priority := p.state.Job(r.job).Spec.Priority
			if old, seen := p.lowest[r.user.queue]; r.evictable && (!seen || priority < old) {
				p.lowest[r.user.queue] = priority
			}
		}
	}
	if priority, some := p.lowest[q]; some {
		return priority
	}
	return limit.Priority
}

// plan finds the least that will do for a class, or nil if nothing will, or nothing is needed.
func (p *pass) plan(c *class, with powers) (found *plan) {
	if !p.mayEvict(c, with) {
		return nil
	}
	p.divide()
	p.settlePromises()
	p.headroomsOver(c, c.need) // which must be worked out before a trial changes the books
	if r := p.state.Booking(c.reservation); r != nil {
		return p.planInside(c, r, with)
	}
	// What only a promise keeps from starting takes no victim.
	if p.hasRoom(c.shape) && p.fullLimit(c.user, c.need.total).reason == "" && p.place(c.need, c, view{overPromises: true}) != nil {
		return nil
	}
	// A task of its own queue would only reclaim in its turn.
	if reclaim := (powers{reclaim: true}); with.preempt && with.reclaim && p.mayEvict(c, reclaim) {
		if found = p.try(c, reclaim); found != nil || !p.mayEvict(c, powers{preempt: true}) {
			return found
		}
	}
	return p.try(c, with)
}

// try looks for a plan on all nodes or, for a gang whose members must be near each other, in one domain after another.
func (p *pass) try(c *class, with powers) *plan {
	keys := p.sketch(nil).gathersBy(c.need)
	if keys == nil || len(c.need.parts) == 1 {
		return p.tryOn(c, with, nil)
	}
	var hosts []*host
	p.openHosts(c.need, func(h *host) bool {
		hosts = append(hosts, h)
		return true
	})
	slices.Reverse(hosts) // the domains with the emptiest nodes first
	domains := byDomain(hosts, keys, func(h *host) *state.Node { return &h.node })
	for _, domain := range domains[:min(len(domains), mostCompared)] {
		if found := p.tryOn(c, with, domain); found != nil {
			return found
		}
	}
	return nil
}

// tryOn looks for a plan on some nodes or, for nil, on all.
func (p *pass) tryOn(c *class, with powers, only []*host) (found *plan) {
	t := &trial{pass: p, powers: with, class: c, only: only, view: view{overPromises: true, evicted: true, late: true}}
	// It may pass the job that its own queue has promised room only if that could preempt it in turn.
	if pr := c.queue().promise; pr != nil && pr.job != c.first.job && (!with.preempt || !c.evictable || c.first.priority >= pr.priority) {
		t.view.bound = c.queue()
	}
	p.afterLeaving(func() {
		defer t.rollBack(0)
		before := c.queue().taken
		nodes := t.freeNodes()
		if nodes == nil || !t.freeLimits() {
			return
		}
		t.prune(nodes)
		if t.invitesReclaim(before) || t.shrinksShare(nodes) {
			return
		}
		// Room that is coming free anyway is first for those who are promised it.
		if len(t.victims) > 0 && t.free(nodes, t.view) || t.free(nodes, view{evicted: true}) && p.harmed(c.user, c.need) == nil && p.encroaches(c, c.need) == nil {
			found = &plan{slices.Clone(t.victims), nodes}
		}
	})
	return found
}

// planInside is the plan of a class in a reservation, which belongs to no queue's share: there it only preempts.
func (p *pass) planInside(c *class, r *state.Reservation, with powers) (found *plan) {
	if !with.preempt || r.Start > p.now || !c.beyondLimit() && p.place(c.need, c, view{inside: r}) != nil {
		return nil
	}
	t := &trial{pass: p, powers: powers{preempt: true}, class: c, view: p.viewInside(r, c)}
	t.view.evicted = true
	p.afterLeaving(func() {
		defer t.rollBack(0)
		nodes := t.freeNodes()
		if nodes == nil || !t.freeLimits() {
			return
		}
		if t.prune(nodes); t.free(nodes, t.view) && (len(t.victims) > 0 || p.encroaches(c, c.need) == nil) {
			found = &plan{slices.Clone(t.victims), nodes}
		}
	})
	return found
}

// invitesReclaim reports whether a preemption would grow its queue beyond its share while another waits for its
// own. That one would evict the taker, the victim would reclaim its room, and so on for ever.
func (t *trial) invitesReclaim(before state.Resources) bool {
	c, own := t.class, t.class.queue()
	if !t.state.Policy.Reclaim || !c.evictable || !slices.ContainsFunc(t.victims, func(v victim) bool { return v.user.queue == own }) {
		return false
	}
	growth := own.taken.Plus(c.need.total).Beyond(before)
	for q := own; q != t.root; q = q.parent {
		beyond := q.taken.Plus(c.need.total).Beyond(q.deserved).Min(growth)
		if beyond != (state.Resources{}) && slices.ContainsFunc(q.parent.children, func(o *queue) bool { return o != q && o.hasEntitledWork() }) {
			return true
		}
	}
	return false
}

// hasEntitledWork reports whether a leaf at or beneath it has a task waiting that is within its share.
func (q *queue) hasEntitledWork() bool {
	return slices.ContainsFunc(q.children, (*queue).hasEntitledWork) ||
		slices.ContainsFunc(q.classes, func(c *class) bool { return q.deserved.Covers(q.taken.Plus(c.need.total)) })
}

func (t *trial) free(nodes []state.NodeID, v view) bool {
	return t.hasRoomOn(t.class.queue(), t.class.need, nodes, v)
}

// may holds a victim against the rules, with the books as the trial has left them.
func (t *trial) may(v victim) bool {
	taker, theirs := t.class.queue(), v.user.queue
	// What a taker must be near stays, or it would evict in vain, again and again.
	if t.takesLast(t.class.need, v) || slices.ContainsFunc(t.ruling, func(pl *pledge) bool { return pl.claim && t.takesLast(pl.need, v) }) {
		return false
	}
	if theirs == taker {
		return t.preempt && v.priority < t.class.first.priority && !t.state.Job(t.class.first.job).Spec.Notice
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
		if q.taken.Beyond(q.deserved).Min(size) == (state.Resources{}) || !q.keepsGuarantee(size) {
			return false
		}
	}
	return true
}

// makesRoom is may, for a victim whose room the class could use: inside a reservation, that of its own tasks.
func (t *trial) makesRoom(v victim) bool {
	return (t.view.inside == nil || v.reservation == t.view.inside.Name) && t.may(v)
}

// keepsGuarantee reports whether losing an amount leaves it at or above its guarantee, in each resource in which it
// is there now. Else a generous guarantee of memory, say, would shield any number of borrowed CPUs.
func (q *queue) keepsGuarantee(loss state.Resources) bool {
	for k := range state.Kinds {
		if above := q.taken.Of(k) - q.guarantee.Of(k); above >= 0 && above < loss.Of(k) {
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

// mostCompared bounds the nodes whose victims are weighed against each other for one part, or a large gang would hold up the leader.
const mostCompared = 32

// A shortfall is what a node lacks for a part.
type shortfall struct {
	host  *host
	lacks state.Resources
	// none is set if the part fits as it is.
	none bool
}

// freeNodes finds a node for each part, the largest first, where the fewest have to go.
func (t *trial) freeNodes() []state.NodeID {
	nd := t.class.need
	nodes, given := make([]state.NodeID, len(nd.parts)), map[*host]state.Resources{}
	t.placed, t.cleared = t.sketchFor(t.now, t.view), t.sketch(t.mayGo)
	for _, i := range nd.largestFirst() {
		best, victims := t.cheapestOf(i, t.shortfalls(i, given))
		if best == nil {
			return nil
		}
		for _, v := range victims {
			t.add(v)
		}
		if t.placed.reconsider().seat(nd, nd.parts[i], &best.node) != fits {
			return nil
		}
		for _, s := range t.placed.seats[len(t.cleared.seats):] {
			t.cleared.push(s)
		}
		t.cleared.reconsider()
		nodes[i], given[best] = best.id, given[best].Plus(nd.parts[i].costOn(&best.node))
	}
	return nodes
}

// shortfalls lists the nodes that could take a part beside those given to them, the nearest first. It stops at one that lacks nothing.
func (t *trial) shortfalls(i int, given map[*host]state.Resources) []shortfall {
	nd, wanted, all := t.class.need, wherever(t.class.need.parts[i].amount), t.scratch[:0]
	look := func(h *host) bool {
		before, used := given[h]
		amount := before.Plus(nd.parts[i].costOn(&h.node))
		if used && nd.apart || !h.size.Min(t.roomLater(h, nd, t.now, t.view)).Covers(amount) {
			return true
		}
		room := t.roomAt(h, t.now, t.view)
		if t.view.inside != nil {
			room = t.room(h, nd, t.now, t.view)
		}
		lacks := amount.Beyond(room).Min(wanted)
		fitsNow := lacks == state.Resources{} && t.placed.try(nd, nd.parts[i], &h.node) == fits
		all = append(all, shortfall{h, lacks, fitsNow})
		return !fitsNow
	}
	if t.only == nil {
		t.openHosts(nd, look)
	}
	for _, h := range t.only {
		if nd.suits(&h.node) == fits {
			look(h)
		}
	}
	slices.SortStableFunc(all, func(a, b shortfall) int {
		return cmp.Or(compareBools(b.none, a.none), compareAmounts(a.lacks, b.lacks))
	})
	t.scratch = all
	return all
}

func (t *trial) cheapestOf(i int, nodes []shortfall) (best *host, bestVictims []victim) {
	var least cost
	nd := t.class.need
	for compared := 0; len(nodes) > 0 && compared < mostCompared; nodes = nodes[1:] {
		h := nodes[0].host
		if nodes[0].none {
			return h, nil
		}
		tangled := nd.intricate(&h.node) || t.placed.watched(nd, &h.node)
		if tangled && t.cleared.try(nd, nd.parts[i], &h.node) != fits { // no eviction would do
			continue
		}
		var victims []victim
		enough := nodes[0].lacks == state.Resources{}
		if !enough {
			victims, enough = t.cheapestOn(h, nodes[0].lacks, t.makesRoom)
		}
		if enough && tangled {
			victims, enough = t.untangle(nd.parts[i], nodes[0], victims)
		}
		if enough {
			if compared++; best == nil || costOf(victims).less(least) {
				best, bestVictims, least = h, victims, costOf(victims)
			}
		}
	}
	return best, bestVictims
}

// wherever is no limit on the resources of which there is some, and none of the others.
func wherever(r state.Resources) state.Resources {
	return state.Each(func(k state.Resource) int64 { return min(r.Of(k), 1) * state.Unbounded })
}

// freeLimits adds victims until the class is within its limits.
func (t *trial) freeLimits() bool {
	c := t.class
	l := t.limitInside(t.view.inside, c.user, c.need.total)
	if l.reason == "" {
		return true
	}
	for _, v := range t.victimsAmong(slices.Collect(t.runs.All()), t.may) {
		helps := v.size(nil).Of(l.resource) > 0 && v.user.queue.within(l.queue) && (l.reason != api.ReasonUserLimit || v.user.uid == c.user.uid)
		if helps && t.may(v) {
			t.add(v)
			if l = t.limitInside(t.view.inside, c.user, c.need.total); l.reason == "" {
				return true
			}
		}
	}
	return false
}

// prune spares each victim without which the nodes have room, and the limits kept, all the same.
func (t *trial) prune(nodes []state.NodeID) {
	c := t.class
	for i := len(t.victims) - 1; i >= 0 && len(t.victims) > 1; i-- {
		tail := slices.Clone(t.victims[i:])
		t.rollBack(i)
		for _, v := range tail[1:] {
			t.add(v)
		}
		needed := t.limitInside(t.view.inside, c.user, c.need.total).reason != "" || !t.free(nodes, t.view)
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
