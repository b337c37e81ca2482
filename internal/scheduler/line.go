package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// lineIndex keeps each leaf's classes in order between passes, so that a resumed one need not look at them all.
type lineIndex struct {
	// shuffled lists the leaves in which another class may have come to be first since a pass last came to its end.
	shuffled []*queue
	// roomy spares each call of mayHaveRoom a set.
	roomy bitset
	// serials counts the classes that there have been, and waitingLeaves the leaves that have any.
	serials, waitingLeaves int
}

// A waiter is a class in its user's line. It repeats what a walk along the line asks of each.
type waiter struct {
	priority int
	job      api.JobID
	shape    int
	span     state.Time
	class    *class
}

func (c *class) waiter() waiter {
	return waiter{c.first.priority, c.first.job, c.shape.number, c.span(), c}
}

func (a waiter) before(b waiter) bool {
	switch {
	case a.priority != b.priority:
		return a.priority > b.priority
	case a.job != b.job:
		return a.job < b.job
	}
	return a.class != b.class && a.class.first.before(b.class.first)
}

func (c *class) timed() timedClass { return timedClass{c.span(), c.serial, c.queue()} }

func (sch *Scheduler) addToLeaf(c *class) {
	q, s := c.queue(), c.shape
	if sch.serials++; len(q.classes) == 0 {
		sch.waitingLeaves++
	}
	c.serial, c.slot, q.classes = sch.serials, len(q.classes), append(q.classes, c)
	s.leaves[q]++
	q.shapes.add(s.number)
	if c.limit != 0 {
		if s.timed == nil {
			s.timed = sorted(timedClass.before)
		}
		s.timed.Set(c.timed())
		sch.outlines[s.number].shortest = min(sch.outlines[s.number].shortest, c.span())
	}
	if len(sch.last.held) > 0 {
		sch.offerAllGaps(s)
	}
}

func (sch *Scheduler) dropFromLeaf(c *class) {
	q, s := c.queue(), c.shape
	last := q.classes[len(q.classes)-1]
	q.classes[c.slot], last.slot = last, c.slot
	if q.classes = slices.Delete(q.classes, len(q.classes)-1, len(q.classes)); len(q.classes) == 0 {
		sch.waitingLeaves--
	}
	if s.leaves[q]--; s.leaves[q] == 0 {
		delete(s.leaves, q)
		q.shapes.remove(s.number)
	}
	if c.limit != 0 {
		s.timed.Delete(c.timed())
		sch.outlines[s.number].shortest = never
		if first, some := s.timed.Min(); some {
			sch.outlines[s.number].shortest = first.limit
		}
	}
}

func (sch *Scheduler) joinLine(c *class) {
	if c.scavenges {
		return
	}
	u, q := c.user, c.queue()
	u.line.add(c.waiter())
	u.stir()
	if pr := q.promise; pr == nil || c.first.priority > pr.priority || c.first.job < pr.job && !q.keepsPromises() || q.order == api.OrderShortFirst {
		sch.shuffle(q)
	}
}

func (sch *Scheduler) leaveLine(c *class) {
	if c.scavenges || c.first.spec == nil {
		return
	}
	u, q := c.user, c.queue()
	u.line.remove(c.waiter())
	u.stir()
	if q.promise != nil && q.promise.class == c {
		sch.shuffle(q)
	}
}

func (x *lineIndex) shuffle(q *queue) {
	if q.unsure = true; !q.shuffled {
		q.shuffled, x.shuffled = true, append(x.shuffled, q)
	}
}

func (x *lineIndex) forgetShuffles() {
	for _, q := range x.shuffled {
		q.shuffled, q.unsure = false, false
	}
	x.shuffled = x.shuffled[:0]
}

// firstInLine returns the class that goes first in a leaf, of those that count, or nil. Unless among is nil, it has the shapes of all that do.
func (p *pass) firstInLine(q *queue, among bitset, counts func(waiter) bool) (first *class) {
	ranking := p.ranking(q)
	if q.sticky = nil; q.keepsPromises() {
		if c := p.promisedClass(q); c != nil && c.queue() == q && !c.scavenges && counts(c.waiter()) {
			q.sticky, first = c, c
		}
	}
	ordered := q.order != api.OrderShortFirst // else only priorities are in order
	for _, s := range ranking {
		if first != nil && q.leads(first, s) {
			break
		}
		s.user.line.walk(among, func(w waiter) bool {
			if first != nil && q.leads(first, standing{w.priority, s.rank, w.job, nil}) {
				return false
			}
			if !counts(w) {
				return true
			}
			if p.rank(w.class); first == nil || q.before(w.class, first) {
				first = w.class
			}
			return !ordered
		})
	}
	return first
}

// mayHaveRoom is the shapes that may fit beside holds, or on a node that has none. It lasts until the next call.
func (sch *Scheduler) mayHaveRoom() bitset {
	sch.roomy = sch.roomy[:0]
	for i := range max(len(sch.awake), len(sch.gapped)) {
		sch.roomy = append(sch.roomy, sch.awake.word(i)|sch.gapped.word(i))
	}
	return sch.roomy
}
