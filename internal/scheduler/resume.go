package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
)

// A resumption is a pass that goes on where the latest ended, and costs only what has changed since. Its promises
// stand until room comes free on their nodes. Only such room is handed out, in the same order as by a whole pass.
type resumption struct {
	// resumed is 0 for a whole pass. Else it is a number that changes whenever a class that was refused is worth another attempt.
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
		if p.hopeless() {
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

// hopeless spares a look at each leaf where none can be [pass.hopeful].
func (p *pass) hopeless() bool {
	return p.awake.empty() && p.gapped.empty() && p.root.kept == p.root.taken && !slices.ContainsFunc(p.shuffled, func(q *queue) bool { return q.unsure })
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
	var among bitset
	if !promises && !entitled {
		among = p.mayHaveRoom()
	}
	c := p.firstInLine(q, among, func(w waiter) bool {
		return p.mayFit(w, entitled) || promises && (p.mayBePromised(w.class) || p.needsHeadroom(w.class))
	})
	q.promise = pr
	switch promised := pr != nil && c == pr.class && c.first.job == pr.job; {
	case c == nil:
		if q.unsure && pr != nil {
			p.withdraw(q)
		}
		q.unsure, q.spent = false, p.round
	case promises && p.needsHeadroom(c):
		p.stopped = true
	case promised:
		if q.unsure = false; pr.lifted || p.mayFit(c.waiter(), entitled) {
			p.lift(pr)
			p.retry(pr)
		}
	case promises:
		p.lead(c)
	case entitled:
		p.attempt(c)
	default:
		p.backfill(c)
	}
}

// lead starts a class that is first in its leaf, or gives it the promise. An earlier promise is withdrawn only if it is in the way.
func (p *pass) lead(c *class) {
	q := c.queue()
	refused := func() bool { return c.refused == p.resumed || !p.attempt(c) && !p.stopped }
	if pr := q.promise; pr != nil {
		if !refused() || pr.lifted && !p.mayBePromised(c) {
			return
		}
		p.withdraw(q)
	}
	if refused() && p.mayBePromised(c) {
		q.unsure = false
		p.promise(c)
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
