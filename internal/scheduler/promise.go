package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A promise gives the first job of a leaf that does not fit the earliest room that time limits
// make sure of. Where they make sure of none, at is never, and room is gathered for it from now on.
type promise struct {
	job   api.JobID
	need  *need
	user  *user
	shape *shape
	at    state.Time
	rooms []state.Room
	// spare is what tasks that outlast from may still take of the room that is guaranteed to nobody.
	from  state.Time
	spare state.Resources
}

// mayBePromised reports whether a class is within its limits, and would fit once the jobs ahead of it had ended.
func (p *pass) mayBePromised(c *class) bool {
	if l, _ := c.user.limit(c.need.total); p.state.Policy.Backfill == api.BackfillGreedy || c.need.joins || l.reason != "" {
		return false
	}
	if c.layout != p.layout {
		c.possible, c.layout = c.queue().ceiling.Covers(c.need.total) && p.inEmptyPool(c.need, false) != nil, p.layout
	}
	return c.possible
}

// inEmptyPool places a need as if only standing reservations took room. With nearest, it prefers the nodes that lack least.
func (p *pass) inEmptyPool(nd *need, nearest bool) []state.NodeID {
	var offers []offer
	smallest := nd.smallest()
	p.openHosts(nd, func(h *host) bool {
		room := h.node.Capacity()
		for _, held := range h.holds {
			if held.reservation != nil && held.until == never && (held.from <= p.now || !nd.evictable) {
				room = room.Minus(held.amount)
			}
		}
		if room.Covers(smallest) {
			offers = append(offers, offer{h.id, room})
		}
		return nearest || len(nd.parts) > 1 || len(offers) == 0
	})
	if !nearest {
		return nd.arrange(offers)
	}
	ready := map[state.NodeID]float64{}
	for _, o := range offers {
		ready[o.node] = fraction(p.roomAt(p.hosts[o.node], p.now, view{}), o.room.Min(nd.total))
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(ready[b.node], ready[a.node]) })
	if nodes := nd.fill(offers); nodes != nil {
		return nodes
	}
	return nd.arrange(offers)
}

// fraction is how much of an amount there is, in the resource of which there is least.
func fraction(has, amount state.Resources) float64 {
	least := 1.0
	for k := range state.Kinds {
		if amount.Of(k) > 0 {
			least = min(least, float64(has.Of(k))/float64(amount.Of(k)))
		}
	}
	return least
}

// promise gives a class its leaf's promise. The room is looked for only when another task could take some.
func (p *pass) promise(c *class) {
	q, stored := c.queue(), p.state.Queue(c.queue().name)
	q.promise = &promise{job: c.first.job, need: c.need, user: c.user, shape: c.shape, spare: state.NoLimit}
	p.promises = append(p.promises, q.promise)

	record := state.Promise{Queue: q.name, Job: c.first.job}
	record.Gathering = len(p.leaves) > 1 && (stored.Promised == record.Job && stored.Gathering || p.capacity.Plus(p.stranded).CPUs > p.root.booked.CPUs)
	if !record.Gathering && !q.keepsPromises() {
		record.Job = 0
	}
	if stored.Promised != record.Job || stored.Gathering != record.Gathering {
		p.do(&record)
	}
}

func (p *pass) settlePromises() {
	for ; p.settled < len(p.promises); p.settled++ {
		pr := p.promises[p.settled]
		_, fromPool := pr.user.limit(pr.need.total)
		var nodes []state.NodeID
		if nodes, pr.at, pr.spare = p.earliest(pr, fromPool); nodes == nil {
			nodes, pr.at, pr.spare = p.inEmptyPool(pr.need, true), never, p.unguaranteed()
		}
		pr.rooms, pr.spare, pr.from = pr.need.rooms(nodes), pr.spare.Minus(fromPool), pr.at
		if pr.at == never {
			pr.from = p.now
		}
		for _, room := range pr.rooms {
			h, held := p.hosts[room.Node], hold{from: pr.from, until: pr.need.until(pr.at), amount: room.Amount, job: pr.job}
			for _, ahead := range h.holds {
				// It cannot start before a job that is promised the same room.
				if pr.at == never && ahead.reservation == nil && !h.node.Capacity().Minus(ahead.amount).Covers(room.Amount) {
					held.from = max(held.from, ahead.from)
				}
			}
			p.hold(h, held)
		}
	}
}

// spares reports whether a need leaves each promised job the room that is guaranteed to nobody.
func (p *pass) spares(u *user, nd *need) bool {
	_, fromPool := u.limit(nd.total)
	until := nd.until(p.now)
	return !slices.ContainsFunc(p.promises[:p.settled], func(pr *promise) bool { return until > pr.from && !pr.spare.Covers(fromPool) })
}

func (p *pass) spend(u *user, nd *need) {
	_, fromPool := u.limit(nd.total)
	for _, pr := range p.promises[:p.settled] {
		if nd.until(p.now) > pr.from {
			pr.spare = pr.spare.Minus(fromPool)
		}
	}
}

// A search walks forward in time, through the ends of tasks and of holds.
type search struct {
	*pass
	*promise
	// hosts would have room for a part but for holds, and sum is their room. changed lists those that have gained some since the last look.
	hosts, changed []*host
	sum            state.Resources
}

func (s *search) gain(h *host, amount state.Resources) {
	if h.walk != s.walks {
		h.walk, h.gained, h.listed = s.walks, h.free, false
	}
	switch h.gained = h.gained.Plus(amount); {
	case h.listed:
		s.sum = s.sum.Plus(amount)
	case h.open && h.gained.Covers(s.shape.amount) && s.need.suits(&h.node) == fits:
		h.listed, s.hosts, s.sum = true, append(s.hosts, h), s.sum.Plus(h.gained)
	default:
		return
	}
	if len(s.changed) == 0 || s.changed[len(s.changed)-1] != h {
		s.changed = append(s.changed, h)
	}
}

func (s *search) look(at state.Time) []state.NodeID {
	if len(s.changed) == 0 || !s.sum.Covers(s.need.total) {
		return nil
	}
	hosts := s.changed
	if s.changed = nil; len(s.need.parts) > 1 {
		hosts = s.hosts
	}
	offers := make([]offer, len(hosts))
	for i, h := range hosts {
		if offers[i] = (offer{h.id, h.gained}); len(h.holds) > 0 {
			offers[i].room = s.room(h, s.need, at, view{})
		}
	}
	return s.need.arrange(offers)
}

// earliest finds where and when a promised job fits at the latest, and what is guaranteed to nobody then.
func (p *pass) earliest(pr *promise, fromPool state.Resources) (nodes []state.NodeID, at state.Time, unguaranteed state.Resources) {
	p.walks++
	s, unguaranteed := search{pass: p, promise: pr}, p.unguaranteed()
	p.candidates(pr.shape, func(h *host) bool {
		s.gain(h, state.Resources{})
		return true
	})
	holdEnds := p.holdEnds()
	runs := p.byEnd.Iter()
	defer runs.Release()
	for more := runs.First(); nodes == nil && (more || len(holdEnds) > 0); {
		if at = never; more {
			at = runs.Item().end
		}
		if len(holdEnds) > 0 {
			at = min(at, holdEnds[0].at)
		}
		at = max(at, p.now+1) // some are overdue
		for ; more && runs.Item().end <= at; more = runs.Next() {
			r := runs.Item()
			if s.gain(r.host, r.amount); unguaranteed != state.NoLimit && r.user.queue.yieldsTo(pr.user.queue) {
				unguaranteed = unguaranteed.Plus(r.amount)
			}
		}
		for ; len(holdEnds) > 0 && holdEnds[0].at <= at; holdEnds = holdEnds[1:] {
			s.gain(holdEnds[0].host, state.Resources{})
		}
		if unguaranteed.Covers(fromPool) {
			nodes = s.look(at)
		}
	}
	return nodes, at, unguaranteed
}

// yieldsTo reports whether room that it frees is surely open to another leaf, and not kept by a guarantee.
func (q *queue) yieldsTo(o *queue) bool {
	for top := q.meets(o); q != top; q = q.parent {
		if q.guarantee != (state.Resources{}) {
			return false
		}
	}
	return true
}

type holdEnd struct {
	at   state.Time
	host *host
}

func (p *pass) holdEnds() (ends []holdEnd) {
	for _, h := range p.held {
		for _, held := range h.holds {
			if held.until != never {
				ends = append(ends, holdEnd{held.until, h})
			}
		}
	}
	slices.SortFunc(ends, func(a, b holdEnd) int { return cmp.Compare(a.at, b.at) })
	return ends
}
