package scheduler

import (
	"cmp"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// backlog is what the scheduler keeps of a job that has tasks to start.
type backlog struct {
	// retries holds the tasks whose retry is due, by their grown memory, which makes them differ in shape.
	retries map[api.Size]*state.Positions
	queued  []slot
	begin   state.Time // of its timer, if it has one
}

// An entry stands for the tasks of one job that are due and have one shape.
type entry struct {
	priority int
	job      api.JobID
	grown    api.Size
}

// compare is the order of scheduling. Grown tasks go first, since they have waited longest.
func (e entry) compare(o entry) int {
	return cmp.Or(cmp.Compare(o.priority, e.priority), cmp.Compare(e.job, o.job), cmp.Compare(o.grown, e.grown))
}

type slot struct {
	entry
	class *class
}

func (sch *Scheduler) backlog(id api.JobID) *backlog {
	b := sch.jobs[id]
	if b == nil {
		b = &backlog{}
		sch.jobs[id] = b
	}
	return b
}

// refreshTask files a task that waits for a retry as due or under a timer, and any other nowhere.
func (sch *Scheduler) refreshTask(id api.JobID, position int) {
	if b := sch.jobs[id]; b != nil {
		for grown, due := range b.retries {
			if due.Remove(position); len(*due) == 0 {
				delete(b.retries, grown)
			}
		}
	}
	j := sch.state.Job(id)
	if j == nil {
		return
	}
	switch t, _ := j.Task(position); {
	case t.State != api.Pending:
	case t.NotBefore > sch.now:
		sch.timers.Set(timer{t.NotBefore, id, position})
	default:
		b := sch.backlog(id)
		if b.retries == nil {
			b.retries = map[api.Size]*state.Positions{}
		}
		b.retries[t.GrownMem] = cmp.Or(b.retries[t.GrownMem], &state.Positions{})
		b.retries[t.GrownMem].Add(position)
	}
}

// refreshJob gives a job one entry for each shape of which it has a task that may start now.
func (sch *Scheduler) refreshJob(id api.JobID) {
	j := sch.state.Job(id)
	open := j != nil && j.HasPending()
	if !open && sch.jobs[id] == nil {
		return
	}
	b := sch.backlog(id)
	if b.begin != 0 {
		sch.timers.Delete(timer{b.begin, id, wholeJob})
	}
	old := b.queued
	b.queued, b.begin = nil, 0
	for _, s := range old {
		sch.dequeue(s)
	}
	switch {
	case !open:
		delete(sch.jobs, id)
	case j.Obstacle(sch.now) == "":
		if len(j.Waiting) > 0 && b.retries[0] == nil {
			b.queued = append(b.queued, sch.enqueue(j, 0))
		}
		for grown := range b.retries {
			b.queued = append(b.queued, sch.enqueue(j, grown))
		}
	case j.NotBefore() > sch.now:
		b.begin = j.NotBefore()
		sch.timers.Set(timer{b.begin, id, wholeJob})
	}
	// Only now, so that a class that the job stays in remembers where it does not fit.
	for _, s := range old {
		sch.dropIfEmpty(s.class)
	}
}

// next is the position of the task that an entry starts first.
func (sch *Scheduler) next(e entry) int {
	if due := sch.jobs[e.job].retries[e.grown]; due != nil {
		return (*due)[0].From
	}
	return sch.state.Job(e.job).Waiting[0].From
}
