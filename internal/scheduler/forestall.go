package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// forestalled reports whether a need should leave some nodes to a job that waits, and notes that job: one that would evict it
// as soon as it started, or that is within its share, fits now, and would then have to evict.
func (p *pass) forestalled(c *class, nd *need, nodes []state.NodeID) bool {
	takers := p.takers(c, nd)
	if len(takers) == 0 {
		return false
	}
	ready := map[*class]bool{}
	for _, o := range takers {
		ready[o] = o.queue() != c.queue() && p.hasRoom(o.shape) && p.allows(o, o.need) && p.place(o.need, o, view{}) != nil
	}
	runs := p.suppose(c, nd, nodes)
	defer p.unsuppose(runs)
	var hosts []*host
	for _, room := range p.rooms(nd, nodes) {
		hosts = append(hosts, p.hosts[room.Node])
	}
	evicts := func(taker *class, only []*host) bool {
		found := p.tryOn(taker, p.powers(), only)
		if found == nil || ready[taker] || p.state.Policy.Backfill == api.BackfillGreedy { // which keeps no room idle
			return found != nil && ready[taker] && len(found.victims) > 0
		}
		return slices.ContainsFunc(found.victims, func(v victim) bool { return v.supposed != nil })
	}
	for _, taker := range takers {
		// A look at those nodes alone spares most the search through all.
		if len(taker.need.parts) == 1 && !taker.beyondLimit() && !evicts(taker, hosts) {
			continue
		}
		if evicts(taker, nil) {
			if p.yielded == nil {
				p.yielded = map[*class]api.JobID{}
			}
			p.yielded[c] = taker.first.job
			return true
		}
	}
	return false
}

// takers lists the first few classes that might evict a need once it ran. One that has itself yielded is none, or both could wait for ever.
func (p *pass) takers(c *class, nd *need) (takers []*class) {
	on, own := p.powers(), c.queue()
	if !nd.evictable || on == (powers{}) {
		return nil
	}
	borrows := on.reclaim && p.contended && p.wouldBorrow(own, nd)
	for _, q := range p.leaves {
		if q != own && !borrows || q == own && !on.preempt {
			continue
		}
		for _, o := range q.classes {
			may := q == own && o.first.priority > c.first.priority || q != own && q.deserved.Covers(q.taken.Minus(p.leavingIn(q)).Plus(o.need.total))
			if may && (q == own || p.getsTurn(o)) && !o.need.joins && p.yielded[o] == 0 && p.state.Booking(o.reservation) == nil {
				takers = append(takers, o)
			}
		}
	}
	slices.SortFunc(takers, func(a, b *class) int { return a.first.compare(b.first) })
	takers = takers[:min(len(takers), mostCompared)]
	for _, o := range takers {
		p.divide()
		p.headroomsOver(o, o.need) // both must be worked out before the books change
	}
	return takers
}

// getsTurn reports whether no job of its leaf can shut a class out, as the first does under backfill: none.
func (p *pass) getsTurn(c *class) bool {
	q := c.queue()
	return p.state.Policy.Backfill != api.BackfillNone || len(q.heap) > 0 && q.heap[0] == c || q.promise != nil && q.promise.job == c.first.job
}

// suppose enters a need's tasks as runs, as far as a trial looks. Nothing but a trial may follow until unsuppose.
func (p *pass) suppose(c *class, nd *need, nodes []state.NodeID) []*run {
	j, seats := p.state.Job(c.first.job), p.seatsOf(c.queue(), nd, nodes, view{})
	runs := make([]*run, len(seats))
	p.sortedHosts() // now, or it would file these nodes by room that they only seem to lack
	for i, s := range seats {
		h := p.hosts[s.node.ID]
		r := &run{supposed: runs, grant: s.grant, counted: s.counted(), runFacts: runFacts{
			who: whoIs(j), position: s.position, host: h, user: c.user, amount: nd.amountAt(s.position), owned: s.grant.CPUs.Len(),
			started: p.now, end: nd.until(p.now), evictable: true,
		}}
		if j.Spec.Gang == nil {
			r.position = p.next(j, c.first)
		}
		p.runs.Add(r.job, r.position, r)
		runs[i], h.runs, h.marks = r, append(h.runs, r), h.marks[:0]
		h.free, h.node.Taken = h.free.Minus(r.cost()), h.node.Taken.With(r.grant)
		p.enterCrowds(r)
		c.user.take(r.amount)
	}
	return runs
}

func (p *pass) unsuppose(runs []*run) {
	for _, r := range runs {
		h := r.host
		h.runs, h.free, h.node.Taken, h.marks = h.runs[:len(h.runs)-1], h.free.Plus(r.cost()), h.node.Taken.Without(r.grant), h.marks[:0]
		p.runs.Remove(r.job, r.position)
		p.leaveCrowds(r)
		r.user.take(negative(r.amount))
	}
}
