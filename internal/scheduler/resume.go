package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
)

// A resumption is a pass that goes on where the latest ended, and costs only what has changed since. Its promises
// stand, and bind every queue; only the room that has come free is handed out, in the same order as by a whole pass.
type resumption struct {
	// resumed numbers it, from 1, and is 0 for a whole pass.
	resumed int
	// unheldOnly keeps the class whose turn it is from the nodes that have holds.
	unheldOnly bool
	// stopped is set once it has met what only a whole pass can weigh.
	stopped bool
	// drawn is how far the samples of nodes have come round the ring. sample and ends spare each search a list.
	drawn  int
	sample []*host
	ends   []ending
}

// mayResume reports whether promises are all that holds room, and the nodes are as the pass left them.
func (p *pass) mayResume() bool {
	policy := &p.state.Policy
	fresh := p.layoutAfter == 0 // it has never run
	return (fresh || p.layoutAfter == p.layout) && p.err == nil && !policy.Preempt && !policy.Reclaim && p.claimants.Len()+len(p.claimed)+len(p.headrooms) == 0 && !p.hasReservations()
}

// resume reports whether it has come through. If not, a whole pass must follow.
func (p *pass) resume() bool {
	p.forgetRefusals()
	p.contended = p.waitingLeaves > 1
	p.offerGapsAgain()
	p.bound()
	p.shrink()
	p.startPromised()
	for opened := -1; p.goesOn() && !p.stopped; {
		if now := p.nextGain() + p.gapsOpened; opened != now {
			opened, p.round = now, p.round+1
			p.sweepGaps()
		}
		if p.awake.empty() && p.gapped.empty() && p.root.kept == p.root.taken && !slices.ContainsFunc(p.shuffled, func(q *queue) bool { return q.unsure }) {
			break
		}
		q := p.neediest(p.root)
		if q == nil {
			break
		}
		p.resumeTurn(q)
	}
	if p.stopped {
		return false
	}
	p.grow()
	p.scavenge()
	return true
}

// forgetRefusals lets every class be attempted once more.
func (p *pass) forgetRefusals() {
	p.resumptions++
	p.resumed = p.resumptions
}

// startPromised offers room to the jobs that have promises before all others, if they [pass.mayGather].
func (p *pass) startPromised() {
	for _, q := range p.shuffled {
		if pr := q.promise; pr != nil && (pr.class.first.job != pr.job || pr.class.need != pr.need || pr.class.tasks == 0) {
			p.withdraw(q)
		}
	}
	due := p.liftDue()
	for _, pr := range due {
		if q := pr.user.queue; p.contended && !p.mayGather(q, pr.need) { // needier queues come first
			p.shuffle(q)
		} else {
			p.retry(pr)
		}
	}
	due = due[:0]
	for i := 0; i < len(p.promises) && len(p.gains) > 0; i++ {
		if pr := p.promises[i]; pr.remote || p.contended && p.awake.has(pr.number) {
			due = append(due, pr)
		}
	}
	slices.SortFunc(due, olderFirst)
	for _, pr := range due {
		gathers := func(q *queue) bool {
			return p.fitsUnheld(pr.shape) && p.gathersSince(q) != 0 && p.mayGather(q, pr.need)
		}
		if (pr.remote || p.awake.has(pr.number) && gathers(pr.user.queue)) && pr.class.refused != p.resumed && p.goesOn() {
			p.lift(pr)
			p.retry(pr)
		}
	}
}

// liftDue lifts the promises on whose nodes room has come free, and all that share a node with those, or two could each keep
// the other from its room. It returns them oldest job first.
func (p *pass) liftDue() (due []*promise) {
	// A node from which one is lifted joins the gaps if it has other holds.
	for found := true; found; {
		found = false
		for _, h := range p.gaps {
			for h.gain > p.forgotten && len(h.holds) > 0 {
				pr := h.holds[0].queue.promise
				p.lift(pr)
				due, found = append(due, pr), true
			}
		}
	}
	slices.SortFunc(due, olderFirst)
	return due
}

func olderFirst(a, b *promise) int { return cmp.Compare(a.job, b.job) }

// lift takes a promise out of the pass, with its holds.
func (p *pass) lift(pr *promise) {
	if pr.lifted {
		return
	}
	pr.lifted = true
	i, q := slices.Index(p.promises, pr), pr.user.queue
	if p.promises = slices.Delete(p.promises, i, i+1); i >= p.settled {
		return
	}
	p.settled--
	p.ruling = slices.DeleteFunc(p.ruling, func(pl *pledge) bool { return pl.queue == q })
	for _, h := range pr.hosts {
		if h.holds, h.marks = slices.DeleteFunc(h.holds, func(held hold) bool { return held.queue == q }), h.marks[:0]; len(h.holds) == 0 {
			last := p.held[len(p.held)-1]
			p.held[h.heldAt], last.heldAt = last, h.heldAt
			p.held = p.held[:len(p.held)-1]
		}
		p.gain(h)
	}
}

func (p *pass) withdraw(q *queue) {
	p.lift(q.promise)
	p.release(q.promise)
	q.promise = nil
}

// release follows a promise that has been lifted for good. What it has kept from starting gets another turn.
func (p *pass) release(pr *promise) {
	p.forgetRefusals()
	p.rearranged = p.rearranged || len(p.ruling) > 0 || pr.remote || slices.ContainsFunc(pr.hosts, func(h *host) bool { return len(h.holds) > 0 })
}

// retry starts a job whose promise has been lifted, or puts that back.
func (p *pass) retry(pr *promise) {
	q := pr.user.queue
	if q.promise = nil; p.goesOn() && p.attempt(pr.class) {
		p.shuffle(q)
		p.release(pr)
		return
	}
	q.promise, p.promises, pr.lifted = pr, append(p.promises, pr), false
	if p.record(q, pr.job); pr.hosts != nil { // before others can take what it had
		p.settlePromises()
	}
}

// attempt starts a class's first task if it can, and else notes that this pass need not try again.
func (p *pass) attempt(c *class) bool {
	if p.hasRoom(c.shape) {
		if p.settlePromises(); !p.allows(c, c.need) {
			p.stopped = true
		} else if p.startAs(c, view{}, func(nd *need) bool { return nd == c.need || p.allows(c, nd) }) {
			p.doze()
			return true
		}
		p.doubt(c)
	}
	c.refused = p.resumed
	return false
}

// neediest returns the leaf at or beneath a queue whose turn it is, of those that may have something to do; or nil.
func (p *pass) neediest(q *queue) (leaf *queue) {
	if len(q.children) == 0 {
		if p.hopeful(q) {
			return q
		}
		return nil
	}
	if p.contended {
		p.divide()
	}
	var least float64
	for _, child := range q.children {
		if child.spent == p.round || leaf != nil && child.load() >= least {
			continue
		}
		if found := p.neediest(child); found != nil {
			leaf, least = found, child.load()
		} else {
			child.spent = p.round
		}
	}
	return leaf
}

// hopeful reports whether a leaf has its promise to give, or a class for which there may be room.
func (p *pass) hopeful(q *queue) bool {
	switch {
	case q.unsure || len(q.classes) == 0:
		return q.unsure
	case q.promise != nil && p.state.Policy.Backfill == api.BackfillNone:
		return p.mayFit(q.promise.class.waiter(), p.entitled(q))
	case p.entitled(q):
		return slices.ContainsFunc(q.classes, func(c *class) bool { return c.refused != p.resumed && p.hasRoom(c.shape) })
	}
	for number := range q.shapes.common(p.awake) {
		if p.fitsUnheld(p.numbered[number]) {
			return true
		}
	}
	for number := range q.shapes.common(p.gapped) {
		if p.fillsGap(q, p.numbered[number]) {
			return true
		}
	}
	return false
}

// entitled reports whether a leaf has some guarantee left, for which it may take what is promised to others.
func (p *pass) entitled(leaf *queue) bool {
	for q := leaf; p.root.kept != p.root.taken && q != p.root; q = q.parent {
		if !q.kept.Covers(q.guarantee) {
			return true
		}
	}
	return false
}

// mayFit is a quick test of whether a class is worth an attempt.
func (p *pass) mayFit(w waiter, entitled bool) bool {
	room := p.awake.has(w.shape) && p.fitsUnheld(p.numbered[w.shape]) || p.gapped.has(w.shape) && w.span <= p.gapFor(p.numbered[w.shape]) ||
		entitled && p.hasRoom(p.numbered[w.shape])
	return room && w.class.refused != p.resumed
}

// resumeTurn is [pass.turn] for the first class of a leaf that may start, or is to have its promise.
func (p *pass) resumeTurn(q *queue) {
	promises := p.state.Policy.Backfill != api.BackfillGreedy && q.unsure
	pr, entitled := q.promise, p.entitled(q)
	if promises { // the order may be another behind a promise
		q.promise = nil
	}
	c := p.firstInLine(q, func(w waiter) bool { return p.mayFit(w, entitled) || promises && p.mayBePromised(w.class) })
	q.promise = pr
	switch promised := pr != nil && c == pr.class && c.first.job == pr.job; {
	case c == nil:
		if q.unsure && pr != nil {
			p.withdraw(q)
		}
		q.unsure, q.spent = false, p.round
	case promised:
		if q.unsure = false; pr.lifted || p.mayFit(c.waiter(), entitled) {
			p.lift(pr)
			p.retry(pr)
		}
	case promises:
		if pr != nil {
			p.withdraw(q)
		}
		if (c.refused == p.resumed || !p.attempt(c)) && !p.stopped && p.mayBePromised(c) {
			q.unsure = false
			p.promise(c)
		}
	case entitled:
		p.attempt(c)
	default:
		p.backfill(c)
	}
}

// backfill attempts a class that goes after its leaf's promise.
func (p *pass) backfill(c *class) {
	s := c.shape
	p.settlePromises()
	p.sweepGaps()
	p.unheldOnly = c.gang == 0 && c.span() > p.gapFor(s)
	if !p.attempt(c) && !p.unheldOnly && c.gang == 0 && c.placing == "" { // a pledge is in its way, and in that of all that run longer
		s.most = c.span() - 1
	}
	p.unheldOnly = false
}

// sampleSize is the number of nodes, beside one for each of its parts, among which a resumed pass finds a promise its room.
const sampleSize = 16

// shortlist returns the nodes on which a promise is to look for its room, or nil for all: those that it had, or else some
// without holds, of which half have a run that ends soon.
func (p *pass) shortlist(pr *promise) []*host {
	if pr.remote {
		return nil
	} else if p.resumed == 0 || pr.hosts != nil {
		return pr.hosts
	}
	p.walks++
	nd, sample := pr.need, p.sample[:0]
	size, left := sampleSize+2*(len(nd.parts)-1), 0
	add := func(h *host) bool {
		if h.walk != p.walks && h.open && len(h.holds) == 0 && h.size.Covers(pr.shape.amount) && nd.suits(&h.node) == fits {
			h.walk, sample = p.walks, append(sample, h)
		}
		left--
		return len(sample) < size && left > 0
	}
	left, size = 4*size, size/2
	p.byEnd.Scan(func(e ending) bool { return add(e.run.host) })
	for left, size = len(p.ring), 2*size; add(p.ring[p.drawn%len(p.ring)]); {
		p.drawn++
	}
	if p.sample = sample; len(sample) == 0 {
		return nil
	}
	return sample
}
