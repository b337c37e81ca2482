package scheduler

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// backlog is what the scheduler keeps of a job that has tasks to start.
type backlog struct {
	// retries holds the tasks whose retry is due.
	retries map[variant]*state.Positions
	queued  []slot
	begin   state.Time // of its timer, if it has one
}

// A variant is what can make the tasks of one job differ.
type variant struct {
	grown     api.Size
	displaced bool
}

// compare puts those first that have waited longest.
func (v variant) compare(o variant) int {
	return cmp.Or(cmp.Compare(o.grown, v.grown), compareBools(o.displaced, v.displaced))
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// An entry stands for the tasks of one job that are due, and of one variant.
type entry struct {
	priority int
	job      api.JobID
	variant
	submitted state.Time
	// tasks is up to date only in its job's backlog.
	tasks int
	spec  *state.Spec
}

func (e entry) compare(o entry) int {
	if e.priority != o.priority {
		return cmp.Compare(o.priority, e.priority)
	} else if e.job != o.job {
		return cmp.Compare(e.job, o.job)
	}
	return e.variant.compare(o.variant)
}

func (e entry) before(o entry) bool { return e.compare(o) < 0 }

type slot struct {
	entry
	class *class
}

func (sch *Scheduler) backlog(id api.JobID) *backlog {
	b := sch.jobs.Get(id)
	if b == nil {
		b = &backlog{}
		sch.jobs.Set(id, b)
	}
	return b
}

// refreshRetry files a task that waits for a retry as due or under a timer, and any other nowhere.
func (sch *Scheduler) refreshRetry(id api.JobID, position int) {
	if b := sch.jobs.Get(id); b != nil && b.retries != nil {
		for v, due := range b.retries {
			if due.Remove(position); len(*due) == 0 {
				delete(b.retries, v)
			}
		}
	}
	j := sch.state.Job(id)
	if j == nil || j.Spec.Gang != nil || j.Retrying == 0 {
		return
	}
	switch t := j.Record(position); {
	case t == nil || t.State != api.Pending:
	case t.NotBefore > sch.now:
		sch.timers.Set(timer{t.NotBefore, id, position})
	default:
		b, v := sch.backlog(id), variant{t.GrownMem, t.Displaced}
		if b.retries == nil {
			b.retries = map[variant]*state.Positions{}
		}
		b.retries[v] = cmp.Or(b.retries[v], &state.Positions{})
		b.retries[v].Add(position)
	}
}

// due lists what a job could start now.
func (sch *Scheduler) due(j *state.Job) (entries []entry) {
	if !j.HasPending() || j.Obstacle(sch.now) != "" {
		return nil
	}
	e := entry{priority: j.Spec.Priority, job: j.ID, submitted: j.Submitted, spec: j.Spec}
	if j.Spec.Gang != nil {
		for t := range j.Tasks(api.Pending) {
			e.displaced = e.displaced || t.Displaced
		}
		e.tasks = j.Counts().Pending
		return []entry{e}
	}
	counts, left := map[variant]int{}, mostMore(j)
	for v, positions := range sch.backlog(j.ID).retries {
		counts[v] = positions.Len()
	}
	if e.tasks = min(j.Waiting.Len(), left); len(counts) == 0 && e.tasks > 0 {
		return []entry{e}
	}
	counts[variant{}] += e.tasks
	for _, v := range slices.SortedFunc(maps.Keys(counts), variant.compare) {
		if e.variant, e.tasks = v, min(counts[v], left); e.tasks > 0 {
			entries, left = append(entries, e), left-e.tasks
		}
	}
	return entries
}

// needOf is what an entry's next start needs.
func (sch *Scheduler) needOf(j *state.Job, e entry) *need {
	nd := baseNeed(sch.state, whoIs(j))
	nd.rules = append(nd.rules, sch.shunsOf(nd.who)...)
	if j.Spec.Gang != nil {
		return nd.ofGang(j)
	}
	return nd.single(0, j.Spec.Request(0, e.grown))
}

// next is the position of the task that an entry starts first.
func (sch *Scheduler) next(j *state.Job, e entry) int {
	if j.Retrying > 0 {
		if due := sch.jobs.Get(e.job).retries[e.variant]; due != nil {
			return (*due)[0].From
		}
	}
	return j.Waiting[0].From
}

func (sch *Scheduler) refreshJob(id api.JobID) {
	j := sch.state.Job(id)
	sch.refreshShuns(id, j)
	sch.fileJob(id, j)
}

// fileJob gives a job an entry for each variant of which it has a task that may start, and that has no room claimed.
func (sch *Scheduler) fileJob(id api.JobID, j *state.Job) {
	if sch.claimants.Len() > 0 || j != nil && len(j.Claims) > 0 {
		sch.divided = false
	}
	if j != nil && len(j.Claims) > 0 {
		sch.claimants.Insert(id)
	} else if sch.claimants.Len() > 0 {
		sch.claimants.Delete(id)
	}
	open, b := j != nil && j.HasPending(), sch.jobs.Get(id)
	switch {
	case b == nil && !open, b != nil && open && sch.recount(j, b):
		return
	case b == nil:
		b = sch.backlog(id)
	}
	if b.begin != 0 {
		sch.timers.Delete(timer{b.begin, id, wholeJob})
	}
	old := b.queued
	b.queued, b.begin = nil, 0
	for _, s := range old {
		sch.leave(s.class, s.entry)
	}
	switch {
	case !open:
		sch.jobs.Set(id, nil)
	case j.NotBefore() > sch.now:
		b.begin = j.NotBefore()
		sch.timers.Set(timer{b.begin, id, wholeJob})
	default:
		sch.enqueue(j, b)
	}
	// Only now, so that a shape that the job keeps remembers where it does not fit.
	for _, s := range old {
		sch.dropIfEmpty(s.class)
	}
}

// recount brings a job's entry up to date if only the number of its tasks can have changed, as it has when an array has started one.
func (sch *Scheduler) recount(j *state.Job, b *backlog) bool {
	if len(b.queued) != 1 || j.Retrying+len(j.Claims)+len(b.retries) > 0 || j.Spec.Gang != nil || j.Obstacle(sch.now) != "" {
		return false
	}
	s := &b.queued[0]
	tasks := min(j.Waiting.Len(), mostMore(j))
	if tasks == 0 || s.spec != j.Spec || s.variant != (variant{}) || len(s.class.need.rules)+len(sch.shuns) > 0 {
		return false
	}
	sch.addTasks(s.class, tasks-s.tasks)
	s.tasks = tasks
	return true
}

// mostMore is the number of tasks that a job's array limit lets start.
func mostMore(j *state.Job) int { return cmp.Or(j.Spec.Array.Limit, math.MaxInt32) - j.Running }

func (sch *Scheduler) enqueue(j *state.Job, b *backlog) {
	claims := map[state.Resources]int{}
	for _, claim := range j.Claims {
		claims[claim.Amount]++
	}
	for _, e := range sch.due(j) {
		nd := sch.needOf(j, e)
		claimed := min(claims[nd.total], e.tasks)
		if e.tasks -= claimed; e.tasks == 0 || j.Spec.Gang != nil && len(j.Claims) > 0 {
			claims[nd.total] -= claimed
			continue
		} else if claimed > 0 {
			delete(claims, nd.total)
		}
		c := sch.classOf(j, e, nd)
		sch.enter(c, e)
		b.queued = append(b.queued, slot{e, c})
	}
}
