package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A gathering keeps room inside a reservation for the first of its jobs that does not fit, by the rules of [headroom].
type gathering struct {
	entry
	// at is when time limits leave it the rooms, or never.
	at    state.Time
	rooms map[state.NodeID]state.Resources
}

// viewInside is how a class sees its reservation.
func (p *pass) viewInside(r *state.Reservation, c *class) view {
	if g := p.gatherings[r.Name]; g != nil && g.compare(c.first) < 0 {
		return view{inside: r, behind: g}
	}
	return view{inside: r}
}

// arrangeInside places a need in what a reservation would have left if only some of its tasks stayed.
func (p *pass) arrangeInside(r *state.Reservation, nd *need, stays func(*run) bool) []state.NodeID {
	var offers []offer
	for _, room := range r.Rooms {
		h := p.hosts[room.Node]
		if h == nil || !h.open || nd.suits(&h.node) != fits {
			continue
		}
		left := h.unused(h.roomOf(r, room), func(o *run) bool { return !o.endless && !stays(o) })
		if r.Slot.Mem == 0 {
			left.Mem = h.node.Mem
		}
		offers = append(offers, offer{node: &h.node, room: left})
	}
	return nd.arrange(offers, p.sketch(goneInside(r, stays)))
}

func goneInside(r *state.Reservation, stays func(*run) bool) func(*run) bool {
	return func(o *run) bool { return !o.endless && (o.reservation != r.Name || !stays(o)) }
}

// gatherInside keeps room for a class that has not started, if the ends of the reservation's own tasks will give it some.
func (p *pass) gatherInside(r *state.Reservation, c *class) {
	if p.state.Policy.Backfill == api.BackfillGreedy || c.need.joins || p.arrangeInside(r, c.need, func(*run) bool { return true }) != nil {
		return
	}
	var ends []state.Time
	for _, room := range r.Rooms {
		if h := p.hosts[room.Node]; h != nil {
			for _, o := range h.runs {
				if o.reservation == r.Name && o.end != never {
					ends = append(ends, max(o.end, p.now+1))
				}
			}
		}
	}
	slices.Sort(ends)
	by := func(at state.Time) []state.NodeID {
		return p.arrangeInside(r, c.need, func(o *run) bool { return o.end > at })
	}
	first, _ := slices.BinarySearchFunc(ends, true, func(at state.Time, _ bool) int { return compareBools(by(at) != nil, true) })
	g := &gathering{entry: c.first, at: never}
	stays := func(o *run) bool { return !o.leaving && !p.passed(o, g.entry, o.user.queue) } // here priorities compare across queues
	pledged := hold{from: p.now, until: never, job: g.job, queue: c.queue(), inside: r}
	if first < len(ends) {
		g.at, pledged.from, stays = ends[first], ends[first], func(o *run) bool { return o.end > ends[first] }
	}
	nodes := p.arrangeInside(r, c.need, stays)
	if nodes == nil {
		return
	}
	g.rooms, p.gatherings[r.Name] = roomsByNode(p.rooms(c.need, nodes)), g
	if pledged.pledges = p.pledge(pledged, c.need, nodes, goneInside(r, stays)); len(pledged.pledges) > 0 {
		for _, room := range p.rooms(c.need, nodes) {
			p.hold(p.hosts[room.Node], pledged)
		}
	}
}

// ownRoom is what a need that starts now can have of the hold of the reservation that it is in.
func (p *pass) ownRoom(h *host, held hold, nd *need, v view) state.Resources {
	gone := func(r *run) bool { return v.evicted && (r.leaving || r.doomed) }
	own := h.unused(held, gone)
	if g := v.behind; g != nil && (g.at == never || nd.until(p.now) > g.at) {
		own = own.Min(h.unused(held, func(r *run) bool { return gone(r) || g.at != never && r.end <= g.at }).Minus(g.rooms[h.id]))
	}
	for _, claim := range h.holds {
		if claim.inside == v.inside {
			own = own.Minus(claim.amount)
		}
	}
	if v.inside.Slot.Mem == 0 { // it names no memory, so it sets no limit on that
		own.Mem = state.Unbounded
	}
	return own
}

// limitInside is [pass.fullLimit] in a reservation, which may be nil. Its room is beyond the reach of the pool's guarantees.
func (p *pass) limitInside(r *state.Reservation, u *user, amount state.Resources) barrier {
	if r == nil {
		return p.fullLimit(u, amount)
	}
	l, _ := u.limit(amount)
	return l
}
