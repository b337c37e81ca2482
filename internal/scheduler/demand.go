package scheduler

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// touch notes that a leaf's demand may have changed.
func (q *queue) touch() {
	for ; q != nil && !q.touched; q = q.parent {
		q.touched = true
	}
}

// addTasks counts tasks that have come to wait in a class or, negated, that no longer do.
func (sch *Scheduler) addTasks(c *class, tasks int) {
	q := c.queue()
	q.touch()
	if q.queued += tasks; sch.summed != sch.layout {
		c.tasks += tasks
		return
	}
	before := sch.demandOf(c)
	c.tasks += tasks
	if q.backlog.Min(state.NoLimit.Minus(state.Resources{CPUs: 1, Mem: 1, GPUs: 1})) != q.backlog { // a sum that has overflowed cannot be taken from
		sch.summed = 0
	}
	q.backlog = q.backlog.Minus(before).Plus(sch.demandOf(c))
}

// demandOf is what a class adds to its leaf's. One that no node could run must not shrink the others' shares.
func (sch *Scheduler) demandOf(c *class) state.Resources {
	switch {
	case c.tasks == 0 || c.scavenges || !sch.runnable(c.shape):
		return state.Resources{}
	case c.gang != 0:
		return c.wanted
	}
	return c.need.total.Times(c.tasks)
}

func (sch *Scheduler) runnable(s *shape) bool {
	if s.counted != sch.layout {
		s.counted, s.runnable = sch.layout, false
		for _, h := range sch.hosts {
			if s.runnable = h.node.Capacity().Covers(s.amount) && s.suits(&h.node); s.runnable {
				break
			}
		}
	}
	return s.runnable
}

// addUpBacklogs starts the leaves' sums over, if what could run may have changed.
func (sch *Scheduler) addUpBacklogs() {
	if sch.summed == sch.layout {
		return
	}
	sch.summed = sch.layout
	for _, q := range sch.leaves {
		q.backlog = state.Resources{}
		for _, c := range q.classes {
			q.backlog = q.backlog.Plus(sch.demandOf(c))
		}
	}
}

// addUpDemand works out that of the queues which are touched, or of all.
func (sch *Scheduler) addUpDemand(q *queue, all bool) {
	if len(q.children) == 0 {
		q.demand, q.waiting = q.booked.Plus(q.backlog), q.queued
		sch.addClaims(q)
		q.usable = q.demand
		return
	}
	q.demand, q.usable, q.waiting = state.Resources{}, state.Resources{}, 0
	for _, child := range q.children {
		if all || child.touched {
			sch.addUpDemand(child, all)
		}
		if q != sch.root { // whose own is never asked for
			q.demand, q.usable, q.waiting = q.demand.Plus(child.demand), q.usable.Plus(child.most()), q.waiting+child.waiting
		}
	}
}

// addClaims adds the tasks of a leaf that have room claimed, and so are in no class.
func (sch *Scheduler) addClaims(q *queue) {
	sch.claimants.Scan(func(id api.JobID) bool {
		switch j := sch.state.Job(id); {
		case j.Spec.Queue != q.name:
		case j.Spec.Gang != nil:
			q.demand, q.waiting = q.demand.Plus(sch.waitingMembers(j)), q.waiting+j.Counts().Pending
		default:
			q.demand, q.waiting = q.demand.Plus(totalOf(j.Claims)), q.waiting+len(j.Claims)
		}
		return true
	})
}
