package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// headroom keeps part of a capability, or of a perUser limit, for a job that this limit holds back. It is no promise
// of room on nodes, so a leaf's promise stays free for a job within its limits.
type headroom struct {
	barrier
	entry
	class *class
	// The rest takes a walk through the running tasks, and is worked out only when another task could take some.
	settled bool
	// kept is set if the jobs behind it must heed it. at is when time limits leave it enough, or never.
	kept bool
	at   state.Time
	// spare is what tasks that outlast at may still take under the limit. If at is never, that is all tasks.
	spare state.Resources
}

// mostHeld bounds the jobs that are looked at for one limit, or one reservation, in search of one that room can be kept for.
const mostHeld = 4

// limitOn identifies a limit: by the user's part of its queue for perUser, and else by the queue and the leaf that it holds back.
type limitOn struct {
	user        *user
	queue, leaf *queue
}

// keepHeadroom notes a class that a limit holds back, and that could start once other tasks had ended. Else it returns nil.
func (p *pass) keepHeadroom(c *class) *headroom {
	if !c.queue().limited || p.state.Policy.Backfill == api.BackfillGreedy || c.need.joins {
		return nil
	}
	l, _ := c.user.limit(c.need.total)
	if l.reason == "" {
		return nil
	}
	on := limitOn{queue: l.queue, leaf: c.queue()}
	if l.reason == api.ReasonUserLimit {
		on = limitOn{user: l.queue.user(c.user.uid)}
	}
	held := p.headrooms[on]
	if i := slices.IndexFunc(held, func(h *headroom) bool { return h.class == c }); i >= 0 {
		return held[i]
	}
	if len(held) == mostHeld || !p.couldStart(c) {
		return nil
	}
	if p.headrooms == nil {
		p.headrooms = map[limitOn][]*headroom{}
	}
	h := &headroom{barrier: l, entry: c.first, class: c}
	if p.headrooms[on] = append(held, h); len(held) == 0 && on.user == nil {
		p.cappedLeaves = append(p.cappedLeaves, on)
	}
	return h
}

// needsHeadroom reports whether a whole pass would keep some for a class.
func (p *pass) needsHeadroom(c *class) bool {
	return c.beyondLimit() && !c.need.joins && p.couldStart(c)
}

// keepUsersHeadroom comes before any start, since a user's limit is no matter of the order among users or queues.
func (p *pass) keepUsersHeadroom(q *queue) {
	if !q.limited {
		return
	}
	var held []*class
	for _, c := range q.heap {
		if l, _ := c.user.limit(c.need.total); l.reason == api.ReasonUserLimit {
			held = append(held, c)
		}
	}
	slices.SortFunc(held, func(a, b *class) int { return a.first.compare(b.first) })
	for _, c := range held {
		p.keepHeadroom(c)
	}
}

// couldStart reports whether a class would fit, and be within every limit, if nothing ran.
func (p *pass) couldStart(c *class) bool {
	for q := c.queue(); q != nil; q = q.parent {
		if !q.rules.PerUser.Min(q.rules.Capability).Covers(c.need.total) {
			return false
		}
	}
	if r := p.state.Booking(c.reservation); r != nil {
		return p.arrangeInside(r, c.need, func(*run) bool { return false }) != nil
	}
	if c.layout != p.layout || c.seekers() > 0 {
		c.possible, c.layout = p.fitsEmptyPool(c), p.layout
	}
	return c.possible && p.beyondReach(c) == state.Kinds
}

// beyondReach is the resource of which a class needs more than its leaf could ever hold, or Kinds.
// Where nothing is kept for others, that it would fit on the nodes says all: on oversold ones, fractions may exceed the pool.
func (p *pass) beyondReach(c *class) state.Resource {
	q, total := c.queue(), c.need.total
	if q.elsewhere.CPUs == 0 && c.need.widest > 0 {
		total.CPUs = 0
	}
	return p.reach(q).Short(total)
}

// counts reports whether the tasks of a user of a leaf count against its limit.
func (h *headroom) counts(u *user) bool {
	return u.queue.within(h.queue) && (h.reason != api.ReasonUserLimit || u.uid == h.class.user.uid) &&
		(h.reason != api.ReasonGuarantee || u.queue.yieldsTo(h.class.queue()))
}

// passed reports whether a run has gone before a waiting entry of a leaf without being ahead of it.
// Priorities of different leaves do not compare, and an older job that ranks lower is ahead only with what it ran already.
func (p *pass) passed(r *run, e entry, leaf *queue) bool {
	if r.endless { // to wait for it would be to wait for ever
		return false
	} else if r.user.queue != leaf {
		return r.job > e.job || r.started > e.submitted
	}
	priority := p.state.Job(r.job).Spec.Priority
	return priority <= e.priority && r.job > e.job || priority < e.priority && r.started > e.submitted
}

// settle works out what is kept. Time limits may tell when there is enough. Without them it is kept only once those that
// have passed the job are all that is in its way: to begin sooner could keep the others from idle nodes for ever.
func (p *pass) settle(h *headroom) {
	if h.settled {
		return
	}
	c, q := h.class, h.queue
	switch h.settled, h.at = true, never; h.reason {
	case api.ReasonUserLimit:
		h.spare = q.rules.PerUser.Minus(q.user(c.user.uid).taken)
	case api.ReasonCapability:
		h.spare = q.rules.Capability.Minus(q.taken)
	default: // part of the capability is guaranteed, to its own queue or to others
		_, more := c.user.limit(c.need.total)
		h.spare = q.rules.Capability.Minus(q.kept).Plus(c.need.total.Minus(more))
	}
	var timed, passers state.Resources
	for r := range p.runs.All() {
		if !h.counts(r.user) {
			continue
		}
		if r.end != never {
			timed = timed.Plus(r.amount)
		}
		// The jobs of a reservation go first, whatever their age.
		if r.leaving || (r.reservation == c.reservation || p.state.Booking(r.reservation) == nil) && p.passed(r, h.entry, c.queue()) {
			passers = passers.Plus(r.amount)
		}
	}
	if h.kept = h.spare.Plus(passers).Covers(c.need.total); h.spare.Plus(timed).Covers(c.need.total) {
		p.byEnd.Scan(func(e ending) bool {
			r, end := e.run, max(e.end, p.now+1)
			if h.counts(r.user) && end <= h.at {
				if h.spare = h.spare.Plus(r.amount); h.spare.Covers(c.need.total) {
					h.kept, h.at = true, end
				}
			}
			return end <= h.at
		})
	}
	h.spare = h.spare.Minus(c.need.total)
}

// headroomsOver lists what a need of a class must heed if it starts now: for each limit, the first headroom that is kept.
func (p *pass) headroomsOver(c *class, nd *need) (over []*headroom) {
	if len(p.headrooms) == 0 {
		return nil
	}
	look := func(on limitOn) {
		for _, h := range p.headrooms[on] {
			own := h.class.queue() == c.queue()
			if !h.counts(c.user) || own && c.first.compare(h.entry) <= 0 || !own && on.user != nil && c.first.job < h.job {
				continue
			}
			if p.settle(h); h.kept {
				if h.at == never || nd.until(p.now) > h.at {
					over = append(over, h)
				}
				return
			}
		}
	}
	for u := c.user; u != nil; u = u.parent {
		look(limitOn{user: u})
	}
	for _, on := range p.cappedLeaves {
		look(on)
	}
	return over
}

// encroaches returns a headroom that a need of a class would take from, or nil.
func (p *pass) encroaches(c *class, nd *need) *headroom {
	for _, h := range p.headroomsOver(c, nd) {
		if !h.spare.Covers(nd.total) {
			return h
		}
	}
	return nil
}
