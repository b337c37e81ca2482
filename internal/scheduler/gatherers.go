package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
)

// gatherers lists the classes whose promise comes before the order of shares: those for which room has stood
// idle, and whose leaf would not be overused by them, or runs nothing. Otherwise a needier queue would take that room, over and over.
// The tasks that have passed the job do not count, or a stream of them would keep it from ever coming first.
func (p *pass) gatherers() (classes []*class) {
	for _, q := range p.leaves {
		if !p.contended || p.gathersSince(q) == 0 {
			continue
		}
		c := p.promisedClass(q)
		if !slices.Contains(q.heap, c) {
			continue
		}
		if p.state.Policy.Reclaim && c.evictable && !q.rules.Unreclaimable && p.wouldBorrow(q, c.need) {
			continue // it would be reclaimed as soon as it started
		}
		if p.mayGather(q, c.need) {
			classes = append(classes, c)
		}
	}
	slices.SortFunc(classes, func(a, b *class) int {
		return cmp.Or(p.longerGathering(a.queue(), b.queue()), cmp.Compare(a.first.job, b.first.job))
	})
	return classes
}

// longerGathering puts the leaf first for which room has stood idle longest. By the age of jobs, an array would be first task after task.
func (p *pass) longerGathering(a, b *queue) int {
	return cmp.Compare(cmp.Or(p.gathersSince(a), never), cmp.Or(p.gathersSince(b), never))
}

func (p *pass) mayGather(q *queue, nd *need) bool {
	p.divide()
	return q.taken == q.passers || q.deserves(nd.total.Minus(q.passers), p.root)
}

// turnToGather gives a leaf's promised job its early turn, whatever waits ahead of it in vain. An urgent job ahead of it has
// to wait for the leaf's own turn. Until then the promise keeps its room from the other queues.
func (p *pass) turnToGather(c *class) {
	q := c.queue()
	for p.goesOn() && len(q.heap) > 0 && q.heap[0] != c && (q.heap[0].beyondLimit() || !p.couldStart(q.heap[0])) {
		p.turn(q)
	}
	if !p.goesOn() || len(q.heap) == 0 || c.tasks == 0 {
		return
	}
	urgent := func(o *class) bool { return o.first.priority > c.first.priority }
	switch first := q.heap[0]; {
	case first == c:
		p.turn(q)
	case urgent(first) && !p.state.Policy.Reclaim && p.mayBePromised(first) && p.mayBePromised(c) && p.place(c.need, c, view{overPromises: true}) == nil:
		p.promise(c)
		q.keepOnly(func(o *class) bool { return urgent(o) || o != c && p.state.Policy.Backfill != api.BackfillNone })
	}
}

// displace puts a job that was promised room early back in line, for an urgent one that could not start beside it.
func (p *pass) displace(q *queue) {
	p.lift(q.promise)
	q.heap, q.promise = append(q.heap, q.promise.class), nil
	q.reorder()
}
