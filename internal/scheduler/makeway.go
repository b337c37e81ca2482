package scheduler

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// MakesRoom reports whether a task of a job would start if a running one were gone, and would not otherwise.
// With anyway, the second part is not asked. Like an [Explainer], it may be used only between passes,
// and known is false until the next has worked out the holds for the nodes and reservations as they are.
func (sch *Scheduler) MakesRoom(job api.JobID, leaving state.TaskRef, anyway bool) (makes, known bool) {
	if sch.last.layoutAfter != sch.layout {
		sch.stale = true
		return false, false
	}
	p, j, r := sch.last, sch.state.Job(job), sch.runs[taskKey{leaving.Job, leaving.Position}]
	nd, u := p.needOf(j, entry{}), p.queues[j.Spec.Queue].user(j.Owner.UID)
	v := view{inside: p.state.Booking(j.Spec.Reservation), overPromises: true, overBuffers: !r.host.open, evicted: true}
	starts := func() bool {
		sk := p.sketchFor(p.now, v)
		has := func(h *host) bool {
			if !h.open || nd.suits(&h.node) != fits {
				return false
			}
			room := p.room(h, nd, p.now, v).Covers(nd.parts[0].costOn(&h.node))
			if j.Spec.Scavenges() {
				room, _ = p.takesScavenger(h, nd.total)
				room = room || r.doomed && h == r.host
			}
			return room && sk.try(nd, nd.parts[0], &h.node) == fits
		}
		if !j.Spec.Scavenges() && p.limitInside(v.inside, u, nd.total).reason != "" {
			return false
		}
		found := has(r.host)
		p.withRoom(state.Resources{}, func(h *host) bool {
			found = found || has(h)
			return !found
		})
		return found
	}
	p.bound()
	p.afterLeaving(func() {
		if anyway || !starts() && len(j.Claims) == 0 {
			t := &trial{pass: p}
			t.add(victim{run: r, all: []*run{r}})
			makes = starts()
			t.rollBack(0)
		}
	})
	return makes, true
}
