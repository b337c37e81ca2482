package scheduler

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// headroom is a promise of part of a queue's capability, to a job that only that holds back.
// It needs time limits: gathering without them could keep the queue's other jobs from idle nodes for ever.
type headroom struct {
	queue *queue
	at    state.Time
	// spare is what tasks that outlast at may still take in the queue.
	spare state.Resources
}

// headroomFor finds when the tasks in a queue will have left enough of its capability, or returns nil.
func (p *pass) headroomFor(nd *need, q *queue) *headroom {
	if !q.rules.Capability.Covers(nd.total) {
		return nil
	}
	h := &headroom{q, never, q.rules.Capability.Minus(q.taken).Minus(nd.total)}
	enough := func() bool { return h.spare.Plus(nd.total).Covers(nd.total) }
	p.byEnd.Scan(func(r *run) bool {
		end := max(r.end, p.now+1)
		if r.user.queue.within(q) && end <= h.at {
			if h.spare = h.spare.Plus(r.amount); enough() {
				h.at = end
			}
		}
		return end <= h.at
	})
	switch {
	case h.at != never:
		return h
	case p.state.Policy.Backfill == api.BackfillNone: // strict order holds even so
		return &headroom{q, never, state.NoLimit}
	}
	return nil
}

// concerns reports whether a need that starts now would still be in the queue when the headroom is due.
func (h *headroom) concerns(u *user, nd *need, now state.Time) bool {
	return u.queue.within(h.queue) && nd.until(now) > h.at
}
