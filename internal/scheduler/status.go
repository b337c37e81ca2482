package scheduler

import (
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Queues returns every queue by name, with its status.
func (sch *Scheduler) Queues() (queues []*api.Queue) {
	jobs := map[string]int{}
	for stored := range sch.state.Queues() {
		for q := range sch.state.Path(stored.Name) {
			jobs[q.Name] += stored.Jobs
		}
	}
	for stored := range sch.state.Queues() {
		manifest := stored.Manifest()
		manifest.Status = sch.queueStatus(sch.queues[stored.Name], jobs[stored.Name])
		queues = append(queues, manifest)
	}
	return queues
}

func (sch *Scheduler) queueStatus(q *queue, jobs int) *api.QueueStatus {
	sch.divide()
	status := &api.QueueStatus{
		State: api.QueueOpen, Demand: q.demand.Amounts(), Deserved: q.deserved.Amounts(), Booked: q.booked.Amounts(),
		Guarantee: q.guarantee.Amounts(), Ceiling: q.ceiling.Amounts(), Overused: !q.deserved.Covers(q.booked),
		Jobs: jobs, Running: q.running, Waiting: q.waiting,
	}
	switch {
	case sch.state.ClosedBy(q.name) == nil:
	case jobs == 0:
		status.State = api.QueueClosed
	default:
		const few = 10
		var names []string
		seen := 0
		for j := range sch.state.Unfinished() {
			if state.Within(j.Spec.Queue, q.name) {
				if j.Spec.Service == "" {
					names = append(names, fmt.Sprintf("%s (%s)", j.Title(), j.State()))
				} else if !slices.Contains(names, j.Title()) {
					names = append(names, j.Title())
				}
				if seen++; seen == min(jobs, few) {
					break
				}
			}
		}
		if status.State, status.Message = api.QueueClosing, "it waits for "+state.FirstFew(names, " and "); jobs > few {
			status.Message += fmt.Sprintf(", and %d more", jobs-few)
		}
	}
	return status
}

// Reservation returns the status of one that exists.
func (sch *Scheduler) Reservation(name string) *api.ReservationStatus {
	p, r := sch.last, sch.state.Reservation(name)
	status := &api.ReservationStatus{State: api.Pending, Nodes: []string{}}
	var reserved, booked, free, away state.Resources
	for _, room := range r.Rooms {
		h := p.hosts[room.Node]
		if reserved = reserved.Plus(room.Amount); h == nil || !h.open {
			away = away.Plus(room.Amount)
		} else if r.Start <= p.now {
			unused := h.unused(h.roomOf(r, room), nil)
			free = free.Plus(h.node.Amount(p.roomAt(h, p.now, view{inside: r}).Min(unused).Max(state.Resources{})))
		}
		if h == nil {
			continue
		}
		status.Nodes = append(status.Nodes, h.node.Name)
		for _, run := range h.runs {
			if run.reservation == name {
				booked = booked.Plus(run.amount)
			}
		}
	}
	slices.Sort(status.Nodes)
	status.Reserved, status.Booked, status.Free = reserved.Amounts(), booked.Amounts(), free.Amounts()
	if r.Start <= p.now {
		status.State = api.Running
	}
	switch lacks := reserved.Beyond(booked.Plus(free)); {
	case away != state.Resources{}:
		status.Message = away.String() + " of it lie on nodes that take no work"
	case r.Start <= p.now && lacks != state.Resources{}:
		k := state.Resources{}.Short(lacks)
		status.Message = "other tasks still hold " + k.Format(lacks.Of(k)) + " of it"
	}
	return status
}
