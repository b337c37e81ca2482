package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// MakeWay finds the least of some running tasks, the first by preference, without which a task of a job would start, and the room that it would
// then have. It returns none if that is no help, or not needed. Like an [Explainer], it may be used only between passes,
// and known is false until the next has worked out the holds for the nodes and reservations as they are.
func (sch *Scheduler) MakeWay(job api.JobID, candidates []state.TaskRef) (leaving []state.TaskRef, room state.Room, known bool) {
	p, j := sch.last, sch.state.Job(job)
	if p.layoutAfter != p.layout {
		sch.stale = true
		return nil, room, false
	}
	t := &trial{pass: p, view: view{inside: p.state.Booking(j.Spec.Reservation), overPromises: true, evicted: true}}
	nd, u := p.needOf(j, entry{}), p.queues[j.Spec.Queue].user(j.Owner.UID)
	without := func(refs []state.TaskRef) *host {
		defer t.rollBack(0)
		for _, ref := range refs {
			r := p.runs.Get(ref.Job, ref.Position)
			t.add(victim{run: r, all: []*run{r}})
		}
		if !j.Spec.Scavenges() && p.limitInside(t.view.inside, u, nd.total).reason != "" {
			return nil
		}
		return t.bestHost(nd)
	}
	p.bound()
	p.afterLeaving(func() {
		if len(j.Claims) > 0 || without(candidates) == nil || without(nil) != nil {
			return
		}
		enough, _ := slices.BinarySearchFunc(candidates, true, func(last state.TaskRef, _ bool) int {
			return compareBools(without(candidates[:slices.Index(candidates, last)+1]) != nil, true)
		})
		leaving = slices.Clone(candidates[:min(enough+1, len(candidates))])
		for i := len(leaving) - 2; i >= 0; i-- {
			if fewer := slices.Concat(leaving[:i], leaving[i+1:]); without(fewer) != nil {
				leaving = fewer
			}
		}
		room = state.Room{Node: without(leaving).id, Amount: nd.total}
	})
	return leaving, room, true
}

// bestHost is the node of the best rank on which one task would fit once the victims had gone, or nil.
func (t *trial) bestHost(nd *need) (best *host) {
	sk, balancer := t.sketchFor(t.now, t.view), t.state.BalancerFor(nd.spec)
	t.openHosts(nd, func(h *host) bool {
		room := t.room(h, nd, t.now, t.view).Covers(nd.parts[0].costOn(&h.node))
		if nd.spec.Scavenges() {
			room, _ = t.takesScavenger(h, nd.total)
			room = room || slices.ContainsFunc(t.victims, func(v victim) bool { return v.host == h })
		}
		if room && (best == nil || rankOf(nd, balancer, h).compare(rankOf(nd, balancer, best)) > 0) && sk.try(nd, nd.parts[0], &h.node) == fits {
			best = h
		}
		return true
	})
	return best
}
