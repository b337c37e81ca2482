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
	job      api.JobID
	priority int
	need     *need
	user     *user
	shape    *shape
	at       state.Time
	rooms    []state.Room
	// spare is what tasks that outlast from may still take of the room that is guaranteed to nobody.
	from  state.Time
	spare state.Resources
}

// mayBePromised reports whether a class would fit, and be within its limits, once the jobs ahead of it had ended.
func (p *pass) mayBePromised(c *class) bool {
	if p.state.Policy.Backfill == api.BackfillGreedy || c.need.joins || c.beyondLimit() || !p.couldStart(c) {
		return false
	}
	late := *c.need // by the time that it starts, it may outlast any headroom
	late.limit = 0
	return p.encroaches(c, &late) == nil
}

func (c *class) beyondLimit() bool {
	if !c.queue().limited {
		return false
	}
	l, _ := c.user.limit(c.need.total)
	return l.reason != ""
}

// reach is the most that a leaf could hold beside guarantees and standing reservations.
func (p *pass) reach(q *queue) state.Resources {
	left := p.pool.Minus(p.oversold).Minus(q.elsewhere).Minus(p.standing)
	if q.elsewhere != (state.Resources{}) { // or else the nodes tell what services leave
		for _, o := range p.leaves {
			if o.yieldsTo(q) {
				left = left.Minus(o.endless)
			}
		}
	}
	return q.ceiling.Min(left.Max(q.guarantee))
}

// lasting is a node's room for a need once all has ended that ever does.
func (p *pass) lasting(h *host, nd *need) state.Resources {
	room := h.size.Minus(h.endless.costOn(&h.node))
	for _, held := range h.holds {
		if held.reservation != nil && held.until == never && (held.from <= p.now || !nd.evictable) {
			room = room.Minus(held.amount)
		}
	}
	return room.Minus(p.mustStay(h, nd))
}

// mustStay is the least that stays on a node for a need to be near it, where no other node has that.
func (p *pass) mustStay(h *host, nd *need) (cost state.Resources) {
	for i := range nd.rules {
		r := &nd.rules[i]
		if r.kind != sought {
			continue
		}
		value, _ := r.domainOf(&h.node)
		d, least := p.crowd(&r.crowdOf).domains[value], state.NoLimit
		if d == nil || d.sum == 0 || int(d.sum) > len(h.runs) {
			continue
		}
		for member := range d.weights {
			if least = least.Min(member.cost()); member.host != h || member.endless {
				least = state.Resources{}
			}
		}
		cost = cost.Max(least)
	}
	return cost
}

// inEmptyPool places a need as if only services and standing reservations took room. With nearest, it prefers the nodes that lack least.
func (p *pass) inEmptyPool(nd *need, nearest bool) []state.NodeID {
	var offers []offer
	smallest, sk := nd.smallest(), p.sketch(mayEnd)
	p.openHosts(nd, func(h *host) bool {
		o := offer{node: &h.node, room: p.lasting(h, nd)}
		if o.room.Covers(smallest) && (len(nd.parts) > 1 || o.covers(nd.parts[0]) && sk.try(nd, nd.parts[0], o.node) == fits) {
			offers = append(offers, o)
		}
		return nearest || len(nd.parts) > 1 || len(offers) == 0
	})
	if !nearest {
		return nd.arrange(offers, sk)
	}
	whole := nd.whole()
	for i, o := range offers {
		offers[i].score = fraction(p.roomAt(p.hosts[o.node.ID], p.now, view{}), o.room.Min(whole.costOn(o.node)))
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(b.score, a.score) })
	if nodes := nd.fill(offers, sk); nodes != nil {
		return nodes
	}
	for i := range offers {
		offers[i].score = 0
	}
	return nd.arrange(offers, sk)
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
	q := c.queue()
	q.promise = &promise{job: c.first.job, priority: c.first.priority, need: c.need, user: c.user, shape: c.shape, spare: state.NoLimit}
	p.promises = append(p.promises, q.promise)
	p.record(q, c.first.job)
}

// record stores which job of a leaf keeps its place in the passes to come.
func (p *pass) record(q *queue, job api.JobID) {
	if p.yielded[p.promisedClass(q)] != 0 { // it may have yielded only because its place came first, and would then get that back
		return
	}
	stored := p.state.Queue(q.name)
	record, gathering := state.Promise{Queue: q.name, Job: job}, stored.Gathering != 0
	record.Gathering = len(p.leaves) > 1 && (stored.Promised == record.Job && gathering || p.capacity.Plus(p.stranded).CPUs > p.root.booked.CPUs)
	if !record.Gathering && !q.keepsPromises() {
		record.Job = 0
	}
	if stored.Promised != record.Job || gathering != record.Gathering {
		p.do(&record)
		// One that gathers comes earlier in the next pass.
		p.rearranged = p.rearranged || p.contended && (record.Gathering || gathering) || q.limited
	}
}

func (p *pass) settlePromises() {
	for ; p.settled < len(p.promises); p.settled++ {
		pr := p.promises[p.settled]
		_, fromPool := pr.user.limit(pr.need.total)
		var nodes []state.NodeID
		nodes, pr.at, pr.spare = p.earliest(pr, fromPool)
		gone := p.gone(pr.at, view{})
		if pr.from = pr.at; nodes == nil {
			pr.from, pr.at, pr.spare = p.now, never, p.unguaranteed()
			nodes, gone = p.gather(pr.need, pr.shape)
		}
		pr.rooms, pr.spare = p.rooms(pr.need, nodes), pr.spare.Minus(fromPool)
		all := hold{from: pr.from, until: pr.need.until(pr.at), job: pr.job, queue: pr.user.queue}
		all.pledges = p.pledge(all, pr.need, nodes, gone)
		for _, room := range pr.rooms {
			h, held := p.hosts[room.Node], all
			if held.amount = room.Amount; pr.at == never {
				held.amount = held.amount.Beyond(p.freedFirst(pr.need, h, gone))
			}
			for _, ahead := range h.holds {
				// It cannot start before a job that is promised the same room.
				if pr.at == never && ahead.reservation == nil && !h.size.Minus(ahead.amount).Covers(room.Amount) {
					held.from = max(held.from, ahead.from)
				}
			}
			p.hold(h, held)
		}
	}
}

// harmed returns a promise that a need would break wherever it ran, or nil: by taking the last of the
// room that is guaranteed to nobody, or by putting the promised job beyond a limit, which would cost it the promise.
func (p *pass) harmed(u *user, nd *need) *promise {
	if p.settled == 0 {
		return nil
	}
	_, fromPool := u.limit(nd.total)
	u.take(nd.total)
	defer u.take(negative(nd.total))
	for _, pr := range p.promises[:p.settled] {
		if l, _ := pr.user.limit(pr.need.total); l.reason != "" && u.queue.within(l.queue) || nd.until(p.now) > pr.from && !pr.spare.Covers(fromPool) {
			return pr
		}
	}
	return nil
}

func (p *pass) spend(c *class, nd *need) {
	for _, h := range p.headroomsOver(c, nd) {
		h.spare = h.spare.Minus(nd.total)
	}
	_, fromPool := c.user.limit(nd.total)
	for _, pr := range p.promises[:p.settled] {
		if nd.until(p.now) > pr.from {
			pr.spare = pr.spare.Minus(fromPool)
		}
	}
}
