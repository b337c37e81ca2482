package scheduler

import (
	"slices"

	"github.com/muster/muster/internal/state"
)

// A booking must come out of the room that is guaranteed to nobody, unless it is for queues, whose own guarantees it may be.

func besideGuarantees(r *state.Reservation) bool { return !r.Buffer && len(r.Queues) == 0 }

// beyondGuarantees reports whether no guarantee covers any of a victim.
func beyondGuarantees(v victim) bool {
	for q := v.user.queue; q.parent != nil; q = q.parent {
		if !q.taken.Minus(q.guarantee).Covers(v.size(nil)) {
			return false
		}
	}
	return true
}

// crowded returns a booking that would have to take guaranteed room if a need that may not be evicted started now, or nil.
func (p *pass) crowded(u *user, nd *need) *state.Reservation {
	if nd.evictable || p.root.asked == (state.Resources{}) {
		return nil
	}
	_, fromPool := u.limit(nd.total)
	for r := range p.state.Reservations() {
		from := clearFrom(p.state, r)
		if !besideGuarantees(r) || from <= p.now || from >= nd.until(p.now) {
			continue
		}
		left := p.pool.Beyond(p.root.asked)
		for o := range p.state.Reservations() {
			if besideGuarantees(o) && o.Start <= r.Start && shelters(o, r.Start) {
				left = left.Minus(totalOf(o.Rooms))
			}
		}
		for stays := range p.runs.All() {
			if !stays.evictable && stays.end > from && stays.reservation == "" && stays.user.queue.yieldsTo(p.root) {
				left = left.Minus(stays.amount)
			}
		}
		if !left.Covers(fromPool.Min(wherever(p.root.asked))) {
			return r
		}
	}
	return nil
}

// clearGuarantees evicts for a booking that is about to start in room which idle guarantees were counting on.
func (p *pass) clearGuarantees(r *state.Reservation) {
	if !besideGuarantees(r) || clearFrom(p.state, r) > p.now || r.Start < p.now || p.root.asked == (state.Resources{}) {
		return
	}
	var victims []victim
	p.afterLeaving(func() {
		t := &trial{pass: p, at: r.Start}
		defer t.rollBack(0)
		lacks := func() state.Resources { return state.Resources{}.Beyond(p.unguaranteed()).Min(totalOf(r.Rooms)) }
		if lacks() == (state.Resources{}) {
			return
		}
		for _, v := range t.victimsAmong(slices.Collect(p.runs.All()), beyondGuarantees) {
			if v.size(nil).Min(lacks()) != (state.Resources{}) && beyondGuarantees(v) {
				t.add(v)
			}
		}
		victims = slices.Clone(t.victims)
	})
	p.evictForBooking(r, victims)
}
