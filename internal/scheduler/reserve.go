package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// clearFrom is when a reservation's room must begin to empty, so that it is free at its start.
func clearFrom(s *state.State, r *state.Reservation) state.Time {
	if r.Buffer {
		return r.Start
	}
	return r.Start.Add(-s.Policy.Grace)
}

// nextReservationTurn is the first time after another at which a reservation begins to clear, or starts; or 0.
func (sch *Scheduler) nextReservationTurn(after state.Time) (next state.Time) {
	for r := range sch.state.Reservations() {
		for _, at := range []state.Time{clearFrom(sch.state, r), r.Start} {
			if at > after {
				next = state.Sooner(next, at)
			}
		}
	}
	return next
}

func (sch *Scheduler) hasReservations() bool {
	for range sch.state.Reservations() {
		return true
	}
	return false
}

// idleReserved is what the reservations in force keep unused on the nodes that are ready.
func (sch *Scheduler) idleReserved() (idle state.Resources) {
	for r := range sch.state.Reservations() {
		for _, room := range r.Rooms {
			if h := sch.hosts[room.Node]; h != nil && h.node.State() == api.NodeReady && clearFrom(sch.state, r) <= sch.now {
				idle = idle.Plus(h.node.Amount(h.unused(h.roomOf(r, room), nil)))
			}
		}
	}
	return idle
}

// holdReservations moves slots off nodes that have failed or are drained, and holds every room.
func (p *pass) holdReservations() {
	for _, r := range slices.Collect(p.state.Reservations()) {
		if moved := relocate(p.state, r, p.now); moved != nil {
			p.do(moved)
			r = p.state.Reservation(r.Name)
		}
		for _, room := range r.Rooms {
			h := p.hosts[room.Node]
			if h == nil {
				continue
			}
			held := h.roomOf(r, room)
			held.from, held.until = clearFrom(p.state, r), cmp.Or(r.End, never)
			held.pledges = p.pledgeSlots(h, held)
			if p.hold(h, held); held.from <= p.now && h.open {
				if p.reserved = p.reserved.Plus(h.node.Amount(h.unused(held, nil))); r.End == 0 {
					p.standing = p.standing.Plus(room.Amount)
				}
			}
		}
	}
}

// clearReservations evicts what stands in the room of a booking that is about to start, or has.
func (p *pass) clearReservations() {
	for _, h := range p.held {
		for _, held := range h.holds {
			if held.from <= p.now && !held.reservation.Buffer {
				p.clearFor(held.reservation, h)
			}
		}
	}
	for r := range p.state.Reservations() {
		p.clearGuarantees(r)
	}
}

func (p *pass) clearFor(r *state.Reservation, h *host) {
	t := &trial{pass: p, at: max(p.now, r.Start)}
	lacks := state.Resources{}.Beyond(p.roomAt(h, p.now, view{overBuffers: true, evicted: true, asOf: t.at}))
	if lacks != (state.Resources{}) {
		var victims []victim
		var enough bool
		p.afterLeaving(func() { victims, enough = t.cheapestOn(h, lacks, beyondGuarantees) })
		if !enough {
			victims, _ = t.cheapestOn(h, lacks, func(victim) bool { return true })
		}
		p.evictForBooking(r, victims)
	}
	t.clearSlots(h)
	victims := slices.Clone(t.victims)
	t.rollBack(0)
	p.evictForBooking(r, victims)
}

func (p *pass) evictForBooking(r *state.Reservation, victims []victim) {
	for _, v := range victims {
		p.do(&state.Evict{Job: v.job, Position: v.position, Message: "evicted for reservation " + r.Name, Cause: state.ForReservation})
		p.rearranged = true
	}
}

// startInReservations starts the jobs that name a reservation, and the displaced tasks that a buffer has room for.
func (p *pass) startInReservations() {
	if len(p.special) == 0 || len(p.held) == 0 {
		return
	}
	p.gatherings = map[string]*gathering{}
	looks := map[string]int{}
	for line := slices.Collect(maps.Keys(p.special)); len(line) > 0 && p.goesOn(); {
		c := slices.MinFunc(line, func(a, b *class) int { return a.first.compare(b.first) })
		own := p.state.Booking(c.reservation)
		open := own != nil && own.Start <= p.now
		served := p.startInside(c) || open && p.evictFor(c)
		if !served || c.tasks == 0 {
			line = slices.DeleteFunc(line, func(o *class) bool { return o == c })
		}
		switch {
		case served || !open:
		case c.beyondLimit():
			p.keepHeadroom(c)
		case p.gatherings[own.Name] == nil && looks[own.Name] < mostHeld && p.couldStart(c):
			looks[own.Name]++
			p.gatherInside(own, c)
		}
	}
}

func (p *pass) startInside(c *class) bool {
	withinLimits := func(nd *need) bool {
		l, _ := c.user.limit(nd.total)
		return l.reason == "" && p.encroaches(c, nd) == nil
	}
	try := func(r *state.Reservation) bool {
		return r.Start <= p.now && p.hasRoom(c.shape) && p.startAs(c, p.viewInside(r, c), withinLimits)
	}
	if own := p.state.Booking(c.reservation); own != nil {
		return try(own)
	}
	for r := range p.state.Reservations() {
		if c.displaced && r.Buffer && (len(r.Queues) == 0 || r.ForQueue(c.queue().name)) && try(r) {
			return true
		}
	}
	return false
}

// refillBuffers moves a slot that has been used to wherever one is free. Until then it gathers where it is.
func (p *pass) refillBuffers() {
	for _, r := range slices.Collect(p.state.Reservations()) {
		if !r.Buffer || r.Start > p.now || p.rearranged {
			continue
		}
		slot, rooms, moved := r.SlotRequest(), roomsByNode(r.Rooms), map[*host]int{}
		nd := &need{}
		for _, room := range r.Rooms {
			from := p.hosts[room.Node]
			if from == nil {
				continue
			}
			have := room.Amount.Holds(slot)
			missing := have - min(have, p.room(from, nd, p.now, view{inside: r}).Holds(from.node.Reserved(slot)))
			p.withRoom(slot, func(to *host) bool {
				if n := min(missing, p.room(to, nd, p.now, view{}).Holds(to.node.Reserved(slot))-moved[to]); n > 0 && to != from && !to.node.Bursts() {
					rooms[from.id], rooms[to.id] = rooms[from.id].Minus(slot.Times(n)), rooms[to.id].Plus(slot.Times(n))
					moved[to], missing = moved[to]+n, missing-n
				}
				return missing > 0
			})
		}
		if len(moved) > 0 {
			p.do(withRooms(r, rooms))
			p.rearranged, p.budget = true, 0 // the holds of this pass are out of date
		}
	}
}

func roomsByNode(rooms []state.Room) map[state.NodeID]state.Resources {
	byNode := map[state.NodeID]state.Resources{}
	for _, room := range rooms {
		byNode[room.Node] = room.Amount
	}
	return byNode
}

func withRooms(r *state.Reservation, rooms map[state.NodeID]state.Resources) *state.Reservation {
	moved := *r
	moved.Rooms = nil
	for _, id := range slices.Sorted(maps.Keys(rooms)) {
		if rooms[id] != (state.Resources{}) {
			moved.Rooms = append(moved.Rooms, state.Room{Node: id, Amount: rooms[id]})
		}
	}
	return &moved
}
