package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// line is a leaf's classes in the order in which one pass takes them.
type line struct {
	// heap holds those that it has yet to look at.
	heap []*class
	// sticky is the class that keeps its promise from the pass before, and promise that of this pass.
	sticky  *class
	promise *promise
	// gathered lists the nodes of the latest promise that a resumed pass has withdrawn, on which room may stand idle.
	gathered []*host
	// capped is for the first class that a limit shared with others holds back. It keeps its place while no other has the promise.
	capped *headroom
	// active counts the leaves at or beneath a queue that have more in line.
	active int

	standings standings
	// shapes holds those of its classes.
	shapes bitset
	// shuffled is set while it is listed as such, and unsure until a resumed pass has found who is to have its promise.
	shuffled, unsure bool
}

// form puts a leaf's classes in line.
func (p *pass) form(q *queue) {
	q.heap, q.sticky, q.promise, q.capped = q.heap[:0], nil, nil, nil
	for _, c := range q.classes {
		if p.state.Booking(c.reservation) == nil {
			q.heap = append(q.heap, c)
			p.rank(c)
		}
	}
	if q.keepsPromises() {
		q.sticky = p.promisedClass(q)
	}
	q.reorder()
	p.keepUsersHeadroom(q)
}

// keepsPromises is set for the orders that change by the minute, in which a promise would otherwise be worthless.
func (q *queue) keepsPromises() bool {
	return q.order == api.OrderFair || q.order == api.OrderFairTasks
}

func (p *pass) promisedClass(q *queue) *class {
	if b := p.jobs.Get(p.state.Queue(q.name).Promised); b != nil && len(b.queued) > 0 {
		return b.queued[0].class
	}
	return nil
}

// rankUser works out what the users of a leaf are ordered by.
func (p *pass) rankUser(u *user) {
	switch u.queue.order {
	case api.OrderFairTasks:
		u.rank = float64(u.running)
	case api.OrderFair:
		if len(u.queue.users) == 1 {
			return
		}
		as := rankedAs{p.now / state.Time(time.Minute), u.taken, p.capacity}
		if u.ranked == as {
			return
		}
		if u.ranked.minute == 0 { // its account may have changed
			u.account = p.state.Account(u.uid, u.queue.name)
		}
		use, unit := u.account.RecentAt(p.now), state.UseOf(state.Resources{CPUs: 1, Mem: api.MiB, GPUs: 1}, state.MeanLife)
		u.rank, u.ranked = 0, as
		for k := range state.Kinds {
			recent := float64(use[k]) / float64(unit[k])
			if k == state.Mem {
				recent = float64(recent * float64(api.MiB))
			}
			if total := p.capacity.Of(k); total > 0 {
				u.rank = max(u.rank, (float64(u.taken.Of(k))+recent)/float64(total))
			}
		}
	}
}

// rank works out what a class is ordered by.
func (p *pass) rank(c *class) {
	u := c.user
	if p.rankUser(u); u.queue.order == api.OrderShortFirst {
		past := p.state.PastRuns(u.uid)
		if len(past) == 0 || c.history != &past[len(past)-1] { // a history that has changed ends elsewhere
			if c.predicted = predict(past, c.limit, c.need.parts[0].amount.CPUs); len(past) > 0 {
				c.history = &past[len(past)-1]
			}
		}
	}
}

// Under short-first a job is ordered as if it had come later, by patience times its predicted run time, but at most by mostPassed.
const (
	patience   = 14
	mostPassed = 30 * time.Hour
)

func (c *class) asIfSubmitted() state.Time {
	return c.first.submitted.Add(patience * min(c.predicted, mostPassed/patience))
}

// before is the order inside a leaf.
func (q *queue) before(a, b *class) bool {
	if a.first.priority != b.first.priority {
		return a.first.priority > b.first.priority
	}
	order := 0
	switch {
	case a == q.sticky || b == q.sticky:
		return a == q.sticky
	case q.order == api.OrderShortFirst && q.promise != nil: // the gaps go to the shortest
		order = cmp.Compare(a.predicted, b.predicted)
	case q.order == api.OrderShortFirst:
		order = cmp.Compare(a.asIfSubmitted(), b.asIfSubmitted())
	case q.order != api.OrderFIFO:
		order = cmp.Compare(a.user.rank, b.user.rank)
	}
	if order != 0 {
		return order < 0
	}
	return a.first.compare(b.first) < 0
}

func (q *queue) reorder() {
	for i := len(q.heap)/2 - 1; i >= 0; i-- {
		q.sink(i)
	}
}

func (q *queue) sink(i int) {
	for h := q.heap; ; {
		child := 2*i + 1
		if child+1 < len(h) && q.before(h[child+1], h[child]) {
			child++
		}
		if child >= len(h) || !q.before(h[child], h[i]) {
			return
		}
		h[i], h[child], i = h[child], h[i], child
	}
}

// pop takes the first class out of line.
func (q *queue) pop() {
	last := len(q.heap) - 1
	q.heap[0], q.heap = q.heap[last], q.heap[:last]
	q.sink(0)
}

// moveOn finds the first class its new place, after it has started or claimed something.
func (p *pass) moveOn(q *queue) {
	c := q.heap[0]
	if c == q.sticky && p.promisedClass(q) != c {
		q.sticky = nil
	}
	if c.tasks == 0 {
		q.pop()
	}
	if p.rank(c); q.keepsPromises() && len(q.users) > 1 {
		q.reorder() // all of its user's classes have moved
	} else if c.tasks > 0 {
		q.sink(0)
	}
}

// keepOnly takes all other classes out of line.
func (q *queue) keepOnly(keep func(*class) bool) {
	q.heap = slices.DeleteFunc(q.heap, func(c *class) bool { return !keep(c) })
	q.reorder()
}

// nextLeaf goes down from the root, at each level to the queue that takes least of what it deserves. It returns nil if no leaf has more in line.
func (p *pass) nextLeaf() *queue {
	q := p.root
	for q.active > 0 && len(q.children) > 0 {
		var best *queue
		var least float64
		for _, child := range q.children {
			if child.active == 0 {
				continue
			}
			if best = cmp.Or(best, child); child.active == q.active {
				break
			}
			p.divide()
			if load := child.load(); best == child || load < least || load == least && child.oldest() < best.oldest() {
				best, least = child, load
			}
		}
		q = best
	}
	if q.active == 0 {
		return nil
	}
	return q
}

// oldest is the lowest id among the jobs that are first in line beneath it.
func (q *queue) oldest() api.JobID {
	if len(q.children) == 0 {
		return q.heap[0].first.job
	}
	oldest := ^api.JobID(0)
	for _, child := range q.children {
		if child.active > 0 {
			oldest = min(oldest, child.oldest())
		}
	}
	return oldest
}

func (q *queue) activate(n int) {
	for ; q != nil; q = q.parent {
		q.active += n
	}
}
