package scheduler

import (
	"cmp"
	"slices"
)

// startPromised offers room to the jobs that have promises before all others, if they [pass.mayGather].
func (p *pass) startPromised() {
	for _, q := range p.shuffled {
		if pr := q.promise; pr != nil && (pr.class.first.job != pr.job || pr.class.need != pr.need || pr.class.tasks == 0) {
			p.withdraw(q)
		}
	}
	if p.contended && len(p.gains) > 0 { // or another's attempt would settle one on room that it has not been offered
		p.settlePromises()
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
	slices.SortFunc(due, p.olderFirst)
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
// the other from its room. It returns them in their turn.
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
	slices.SortFunc(due, p.olderFirst)
	return due
}

func (p *pass) olderFirst(a, b *promise) int {
	return cmp.Or(p.longerGathering(a.user.queue, b.user.queue), cmp.Compare(a.job, b.job))
}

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
	p.ruling = slices.DeleteFunc(p.ruling, func(pl *pledge) bool { return pl.queue == q && pl.inside == nil })
	for _, h := range pr.hosts {
		if h.holds, h.marks = slices.DeleteFunc(h.holds, func(held hold) bool { return held.queue == q && held.inside == nil }), h.marks[:0]; len(h.holds) == 0 {
			last := p.held[len(p.held)-1]
			p.held[h.heldAt], last.heldAt = last, h.heldAt
			p.held = p.held[:len(p.held)-1]
		}
		p.gain(h)
	}
}

func (p *pass) withdraw(q *queue) {
	p.lift(q.promise)
	if p.release(q.promise); q.promise.hosts != nil {
		q.gathered = q.promise.hosts
	}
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

// sampleSize is the number of nodes, beside one for each of its parts, among which a resumed pass finds a promise its room.
const sampleSize = 16

// shortlist returns the nodes on which a promise is to look for its room, or nil for all: those that it had, or else those of
// the promise before it and some without holds, of which half have a run that ends soon.
func (p *pass) shortlist(pr *promise) []*host {
	if pr.remote {
		return nil
	} else if p.resumed == 0 || pr.hosts != nil {
		return pr.hosts
	}
	p.walks++
	nd, before, sample := pr.need, pr.user.queue.gathered, p.sample[:0]
	size, left := sampleSize+2*(len(nd.parts)-1), 0
	add := func(h *host) bool {
		if h.walk != p.walks && h.open && len(h.holds) == 0 && h.size.Covers(pr.shape.amount) && nd.suits(&h.node) == fits {
			h.walk, sample = p.walks, append(sample, h)
		}
		left--
		return len(sample) < len(before)+size && left > 0
	}
	for _, h := range before {
		h.walk, sample = p.walks, append(sample, h)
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
