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
	class    *class
	// number is that of its shape. remote is set if it may wait for what runs on other nodes than its own: by a rule, or a guarantee.
	number int
	remote bool
	need   *need
	user   *user
	shape  *shape
	at     state.Time
	rooms  []state.Room
	// spare is what tasks that outlast from may still take of the room that is guaranteed to nobody.
	from  state.Time
	spare state.Resources
	// hosts are those of its rooms. If it is not settled, they are where it looks first.
	hosts []*host
	// lifted is set while it has no holds, and is not among the promises of its pass.
	lifted bool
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

// lastingOffers yields what some nodes or, for nil, all would offer a need if only services and standing reservations took room.
func (p *pass) lastingOffers(nd *need, only []*host, visit func(*host, offer) bool) {
	smallest := nd.smallest()
	p.openAmong(only, nd, func(h *host) bool {
		o := offer{node: &h.node, room: p.lasting(h, nd)}
		return !o.room.Covers(smallest) || visit(h, o)
	})
}

// inEmptyPool places a need as if only services and standing reservations took room.
func (p *pass) inEmptyPool(nd *need) []state.NodeID {
	var offers []offer
	sk := p.sketch(mayEnd)
	p.lastingOffers(nd, nil, func(_ *host, o offer) bool {
		if len(nd.parts) > 1 || o.covers(nd.parts[0]) && sk.try(nd, nd.parts[0], o.node) == fits {
			offers = append(offers, o)
		}
		return len(nd.parts) > 1 || len(offers) == 0
	})
	return nd.arrange(offers, sk)
}

// fitsEmptyPool reports whether inEmptyPool finds a class room. Most single tasks fit where the last of their shape did.
func (p *pass) fitsEmptyPool(c *class) bool {
	nd, s := c.need, c.shape
	if h := s.home; h != nil && h.open && len(nd.parts) == 1 && nd.suits(&h.node) == fits {
		if o := (offer{node: &h.node, room: p.lasting(h, nd)}); o.covers(nd.parts[0]) && p.sketch(mayEnd).try(nd, nd.parts[0], o.node) == fits {
			return true
		}
	}
	nodes := p.inEmptyPool(nd)
	if nodes != nil {
		s.home = p.hosts[nodes[0]]
	}
	return nodes != nil
}

// nearestRoom is inEmptyPool, on some nodes or on all, but prefers those that lack least.
func (p *pass) nearestRoom(nd *need, only []*host) []state.NodeID {
	var offers []offer
	whole, sk := nd.whole(), p.sketch(mayEnd)
	p.lastingOffers(nd, only, func(h *host, o offer) bool {
		o.score = fraction(p.roomAt(h, p.now, view{}), o.room.Min(whole.costOn(o.node)))
		switch {
		case len(nd.parts) > 1:
			offers = append(offers, o)
		case (offers == nil || o.score > offers[0].score) && o.covers(whole) && sk.try(nd, whole, o.node) == fits:
			offers = append(offers[:0], o)
		}
		return true
	})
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
	q.promise = &promise{job: c.first.job, priority: c.first.priority, class: c, number: c.shape.number, remote: c.need.ruled(), need: c.need, user: c.user, shape: c.shape, spare: state.NoLimit}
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
		// One that gathers comes earlier in the next whole pass.
		p.rearranged = p.rearranged || p.resumed == 0 && (p.contended && (record.Gathering || gathering) || q.limited)
	}
}

func (p *pass) settlePromises() {
	for ; p.settled < len(p.promises); p.settled++ {
		pr := p.promises[p.settled]
		nodes, gone := p.findRoom(pr)
		pr.rooms, pr.hosts, p.sparing = p.rooms(pr.need, nodes), nil, p.sparing || pr.spare.Min(plenty) != plenty
		all := hold{from: pr.from, until: pr.need.until(pr.at), job: pr.job, queue: pr.user.queue}
		all.pledges = p.pledge(all, pr.need, nodes, gone)
		for _, room := range pr.rooms {
			h, held := p.hosts[room.Node], all
			pr.hosts = append(pr.hosts, h)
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

// plenty is more than all tasks together could take from what has no limit.
var plenty = state.Resources{CPUs: state.Unbounded / 2, Mem: state.Unbounded / 4, GPUs: state.Unbounded / 2}

// findRoom sets a promise's times, and returns its nodes and the runs for which it waits there.
func (p *pass) findRoom(pr *promise) (nodes []state.NodeID, gone func(*run) bool) {
	_, fromPool := pr.user.limit(pr.need.total)
	pr.remote = pr.need.ruled() || !p.unguaranteed().Covers(fromPool)
	for only := p.shortlist(pr); ; only = nil {
		nodes, pr.at, pr.spare = p.earliest(pr, fromPool, only)
		if pr.from, gone = pr.at, p.gone(pr.at, view{}); nodes == nil {
			pr.from, pr.at, pr.spare = p.now, never, p.unguaranteed()
			nodes, gone = p.gather(pr.need, pr.shape, only)
		}
		if nodes != nil || only == nil {
			pr.spare = pr.spare.Minus(fromPool)
			return nodes, gone
		}
	}
}

// harmed returns a promise that a need would break wherever it ran, or nil: by taking the last of the
// room that is guaranteed to nobody, or by putting the promised job beyond a limit, which would cost it the promise.
func (p *pass) harmed(u *user, nd *need) *promise {
	if p.settled == 0 || !p.sparing && !u.queue.limited {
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
	if !p.sparing {
		return
	}
	_, fromPool := c.user.limit(nd.total)
	for _, pr := range p.promises[:p.settled] {
		if nd.until(p.now) > pr.from {
			pr.spare = pr.spare.Minus(fromPool)
		}
	}
}
