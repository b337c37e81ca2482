package scheduler

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tidwall/btree"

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
	tasks     int
	spec      *state.Spec
}

func (e entry) compare(o entry) int {
	if e.priority != o.priority {
		return cmp.Compare(o.priority, e.priority)
	} else if e.job != o.job {
		return cmp.Compare(e.job, o.job)
	}
	return e.variant.compare(o.variant)
}

type slot struct {
	entry
	class *class
}

// A class is the entries that fare alike: if the first cannot start, none can.
type class struct {
	kind
	need    *need
	entries *btree.BTreeG[entry]
	first   entry
	tasks   int
	// wanted, for a gang, is what all of its waiting members ask for.
	wanted state.Resources
	slot   int // in its queue's classes

	// possible says whether it would fit in the pool if nothing ran, as of a layout.
	possible bool
	layout   int
	// runnable says whether any node is of a kind and size for it, as of the layout counted.
	runnable bool
	counted  int
	// top is the best rank of any node, as of the layout ranked. parked is set for scavengers that have been offered every node.
	top    rank
	ranked int
	parked bool
	// predicted is its run time, as of its user's history.
	predicted time.Duration
	history   *state.PastRun
}

type kind struct {
	user        *user
	shape       *shape
	limit       time.Duration
	evictable   bool
	displaced   bool
	reservation string
	scavenges   bool
	placing     string
	// Each gang is a class of its own.
	gang api.JobID
}

func (c *class) queue() *queue { return c.user.queue }

func (c *class) findFirst() {
	if c.first, _ = c.entries.Min(); c.first.spec != nil {
		c.need.job, c.need.spec = c.first.job, c.first.spec
	}
}

func (c *class) seekers() int { return min(len(c.need.spec.Placing.Near), 1) }

func (sch *Scheduler) backlog(id api.JobID) *backlog {
	if sch.jobs[id] == nil {
		sch.jobs[id] = &backlog{}
	}
	return sch.jobs[id]
}

// refreshRetry files a task that waits for a retry as due or under a timer, and any other nowhere.
func (sch *Scheduler) refreshRetry(id api.JobID, position int) {
	if b := sch.jobs[id]; b != nil {
		for v, due := range b.retries {
			if due.Remove(position); len(*due) == 0 {
				delete(b.retries, v)
			}
		}
	}
	j := sch.state.Job(id)
	if j == nil || j.Spec.Gang != nil {
		return
	}
	switch t, _ := j.Task(position); {
	case t.State != api.Pending:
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
	counts, left := map[variant]int{}, cmp.Or(j.Spec.Array.Limit, math.MaxInt32)-j.Running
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
	if due := sch.jobs[e.job].retries[e.variant]; due != nil {
		return (*due)[0].From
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
	if j != nil && len(j.Claims) > 0 {
		sch.claimants.Insert(id)
	} else if sch.claimants.Len() > 0 {
		sch.claimants.Delete(id)
	}
	open := j != nil && j.HasPending()
	if !open && sch.jobs[id] == nil {
		return
	}
	b := sch.backlog(id)
	if b.begin != 0 {
		sch.timers.Delete(timer{b.begin, id, wholeJob})
	}
	old := b.queued
	b.queued, b.begin, sch.divided = nil, 0, false
	for _, s := range old {
		s.class.entries.Delete(s.entry)
		s.class.tasks -= s.tasks
		s.class.findFirst()
	}
	switch {
	case !open:
		delete(sch.jobs, id)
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
		c.entries.Set(e)
		c.tasks += e.tasks
		c.findFirst()
		b.queued = append(b.queued, slot{e, c})
	}
}

func (sch *Scheduler) classOf(j *state.Job, e entry, nd *need) *class {
	q := sch.queues[j.Spec.Queue]
	k := kind{q.user(j.Owner.UID), sch.shapeOf(nd), nd.limit, nd.evictable, e.displaced, j.Spec.Reservation, j.Spec.Scavenges(), nd.placingKey(), 0}
	if j.Spec.Gang != nil {
		k.gang = j.ID
	}
	c := sch.classes[k]
	if c == nil {
		c = &class{kind: k, need: nd, entries: sorted(entry.compare), slot: len(q.classes)}
		sch.classes[k], sch.seekers = c, sch.seekers+c.seekers()
		if k.shape.classes++; k.scavenges {
			sch.scavengers[c] = struct{}{}
		} else if q.classes = append(q.classes, c); k.displaced || k.reservation != "" {
			sch.special[c] = struct{}{}
		}
	}
	if k.gang != 0 {
		c.need, c.layout, c.wanted = nd, 0, sch.waitingMembers(j)
	}
	return c
}

func (sch *Scheduler) waitingMembers(j *state.Job) (sum state.Resources) {
	for position := range j.Spec.Array.Len() {
		if j.Due(position, sch.now) {
			sum = sum.Plus(j.RequestOf(position))
		}
	}
	return sum
}

func (sch *Scheduler) dropIfEmpty(c *class) {
	if c.tasks > 0 || sch.classes[c.kind] != c {
		return
	}
	if q := c.queue(); !c.scavenges {
		last := q.classes[len(q.classes)-1]
		q.classes[c.slot], last.slot = last, c.slot
		q.classes = q.classes[:len(q.classes)-1]
	}
	sch.seekers -= c.seekers()
	delete(sch.scavengers, c)
	delete(sch.classes, c.kind)
	delete(sch.special, c)
	sch.dropShape(c.shape)
}
