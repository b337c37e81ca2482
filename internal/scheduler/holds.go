package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A hold keeps a cost on a node for a span of time, for a reservation or a job.
type hold struct {
	from, until state.Time
	amount      state.Resources
	reservation *state.Reservation
	job         api.JobID
	queue       *queue // of a promise
	// claim tells room that evictions are freeing from room that is only promised.
	claim bool
	// inside is the reservation whose room a claim is part of.
	inside  *state.Reservation
	pledges []*pledge
}

// A mark is the room that is left on a node at a time.
type mark struct {
	at   state.Time
	room state.Resources
}

// A view is how one asker sees the holds. The zero view is that of an ordinary start.
type view struct {
	// inside is a reservation whose room is the asker's. It gives way only to other reservations.
	inside *state.Reservation
	// behind is what is kept there for a job that is ahead of the asker.
	behind *gathering
	// overPromises and overBuffers pass those over, but for the promises made within the queue bound.
	overPromises, overBuffers bool
	bound                     *queue
	// asOf, if set, is the start of a booking. Only the reservations that are in force then count, and shelter their tasks.
	asOf state.Time
	// evicted counts as gone the runs that are leaving, or doomed.
	evicted bool
	// late is set where the need may start only once the grace of its victims is over.
	late bool
	// cleared counts as gone all that may be evicted, as they will be for a booking.
	cleared bool
}

func (v view) heeds(h hold) bool {
	switch r := h.reservation; {
	case r == nil:
		return v.inside == h.inside && (h.claim || !v.overPromises || v.bound != nil && h.queue.within(v.bound))
	case r == v.inside, v.asOf != 0 && (v.asOf < r.Start || h.until <= v.asOf):
		return false
	case r.Buffer: // one that has been used must not refill from a booking
		return !v.overBuffers && (v.inside == nil || v.inside.Buffer)
	}
	return true
}

// shelters reports whether a reservation, which may be nil, keeps its tasks from being evicted at a time.
func shelters(r *state.Reservation, at state.Time) bool {
	return r != nil && (r.End == 0 || r.End > at)
}

// booking is the reservation in whose room a run lies, or nil. One that has only taken the name of the run's own is none.
func (r *run) booking() *state.Reservation {
	for _, held := range r.host.holds {
		if b := held.reservation; b != nil && b.Name == r.reservation && !b.Buffer {
			return b
		}
	}
	return nil
}

func (p *pass) hold(h *host, held hold) {
	if len(h.holds) == 0 {
		h.heldAt, p.held = len(p.held), append(p.held, h)
	}
	h.holds, h.marks = append(h.holds, held), h.marks[:0]
	p.openGap(h)
}

// gone says which runs have gone by a time, in a view. It is nil if none has.
func (p *pass) gone(at state.Time, v view) func(*run) bool {
	if at <= p.now && !v.evicted && !v.cleared {
		return nil
	}
	return func(r *run) bool {
		return at > p.now && r.end <= at || v.evicted && (r.leaving || r.doomed) ||
			v.cleared && (r.leaving || r.evictable && !shelters(r.booking(), v.asOf))
	}
}

// roomAt is what a node will have free at a time, by time limits and holds. It is negative where more is held than that.
func (p *pass) roomAt(h *host, at state.Time, v view) state.Resources {
	if h.marked != p.now {
		h.marks, h.marked = h.marks[:0], p.now
	}
	if v == (view{}) {
		for _, m := range h.marks {
			if m.at == at {
				return m.room
			}
		}
	}
	room, gone := h.free, p.gone(at, v)
	if gone != nil {
		for _, r := range h.runs {
			if gone(r) {
				room = room.Plus(r.cost())
			}
		}
	}
	for _, held := range h.holds {
		if held.from <= at && at < held.until && v.heeds(held) {
			room = room.Minus(h.unused(held, gone))
		}
	}
	if v == (view{}) && len(h.holds) > 0 && len(h.marks) <= len(h.holds) {
		h.marks = append(h.marks, mark{at, room})
	}
	return room
}

// roomOf is a reservation's room on the node, as a hold.
func (h *host) roomOf(r *state.Reservation, room state.Room) hold {
	return hold{amount: h.node.Reserved(room.Amount), reservation: r}
}

// unused is the part of a hold that its reservation's own tasks do not fill.
func (h *host) unused(held hold, gone func(*run) bool) state.Resources {
	if held.reservation == nil || held.reservation.Buffer {
		return held.amount
	}
	var used state.Resources
	for _, r := range h.runs {
		if r.reservation == held.reservation.Name && (gone == nil || !gone(r)) {
			used = used.Plus(r.cost())
		}
	}
	return held.amount.Beyond(used)
}

// room is what a need that starts at a time can have on a node for as long as it may run.
func (p *pass) room(h *host, nd *need, start state.Time, v view) state.Resources {
	room := p.roomAt(h, start, v).Min(p.roomLater(h, nd, start, v))
	if v.inside == nil {
		return room
	}
	for _, held := range h.holds {
		if held.reservation == v.inside {
			return room.Min(p.ownRoom(h, held, nd, v))
		}
	}
	return state.Resources{}
}

// hasRoomOn reports whether a leaf's need could start now on some nodes, which must exist.
func (p *pass) hasRoomOn(leaf *queue, nd *need, nodes []state.NodeID, v view) bool {
	return !slices.ContainsFunc(p.rooms(nd, nodes), func(room state.Room) bool { return !p.room(p.hosts[room.Node], nd, p.now, v).Covers(room.Amount) }) &&
		p.sketchNow(leaf, nd, v).seatAll(nd, nodes, nil)
}

// roomLater is the least that the holds which begin while it may run would leave it.
func (p *pass) roomLater(h *host, nd *need, start state.Time, v view) state.Resources {
	room, until := state.NoLimit, nd.until(start)
	for _, held := range h.holds {
		from := held.from
		if v.late && held.reservation != nil {
			from = from.Add(-p.state.Policy.Grace)
		}
		switch later := v; {
		case held.from <= start || from >= until || !v.heeds(held):
		case held.reservation == nil:
			room = room.Min(p.roomAt(h, held.from, v))
		case held.reservation.Buffer:
		case !nd.evictable || shelters(v.inside, held.reservation.Start): // any other can be evicted in time
			later.cleared, later.overPromises, later.overBuffers, later.bound, later.asOf = true, true, true, nil, held.reservation.Start
			room = room.Min(p.roomAt(h, held.from, later))
		}
	}
	return room
}

// roomFor is the room of a leaf's need that starts now. What is guaranteed to a queue cannot be promised outside it.
func (p *pass) roomFor(leaf *queue, h *host, nd *need, v view) state.Resources {
	room := p.room(h, nd, p.now, v)
	if v != (view{}) || p.root.kept == p.root.taken {
		return room
	}
	for q, more := leaf, nd.total; q != p.root; q = q.parent {
		more = q.passedOn(more)
		if covered := wherever(nd.total).Minus(wherever(more)); covered != (state.Resources{}) {
			room = room.Max(p.room(h, nd, p.now, view{overPromises: true, bound: q}).Min(covered))
		}
	}
	return room
}
