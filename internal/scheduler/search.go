package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/state"
)

// A search walks forward in time, through the ends of tasks and of holds.
type search struct {
	*pass
	*promise
	// hosts would have room for a part but for holds, and sum is their room. changed lists those that have gained some since the last look.
	hosts, changed []*host
	sum            state.Resources
}

func (s *search) gain(h *host, amount state.Resources) {
	if h.walk != s.walks {
		h.walk, h.gained, h.listed = s.walks, h.free, false
	}
	switch h.gained = h.gained.Plus(amount); {
	case h.listed:
		s.sum = s.sum.Plus(amount)
	case h.open && h.gained.Covers(s.shape.amount) && s.need.suits(&h.node) == fits:
		h.listed, s.hosts, s.sum = true, append(s.hosts, h), s.sum.Plus(h.gained)
	default:
		return
	}
	if len(s.changed) == 0 || s.changed[len(s.changed)-1] != h {
		s.changed = append(s.changed, h)
	}
}

func (s *search) look(at state.Time) []state.NodeID {
	if len(s.changed) == 0 || !s.sum.Covers(s.need.total) {
		return nil
	}
	hosts := s.changed
	if s.changed = nil; len(s.need.parts) > 1 {
		hosts = s.hosts
	}
	offers := make([]offer, len(hosts))
	for i, h := range hosts {
		if offers[i] = (offer{node: &h.node, room: h.gained}); len(h.holds) > 0 {
			offers[i].room = s.room(h, s.need, at, view{})
		}
	}
	return s.need.arrange(offers, s.sketchFor(at, view{}))
}

// earliest finds where and when a promised job fits at the latest, and what is guaranteed to nobody then. It looks at some nodes or, for nil, at all.
func (p *pass) earliest(pr *promise, fromPool state.Resources, only []*host) (nodes []state.NodeID, at state.Time, unguaranteed state.Resources) {
	p.walks++
	s, unguaranteed := search{pass: p, promise: pr}, p.unguaranteed()
	held, runs := p.held, p.endings(only)
	if only == nil {
		p.candidates(pr.shape, false, func(h *host) bool {
			s.gain(h, state.Resources{})
			return true
		})
	} else {
		held = only
	}
	for _, h := range only {
		s.gain(h, state.Resources{})
	}
	holdEnds := endsOfHolds(held)
	for r := runs(); nodes == nil && (r != nil || len(holdEnds) > 0); {
		if at = never; r != nil {
			at = r.end
		}
		if len(holdEnds) > 0 {
			at = min(at, holdEnds[0].at)
		}
		at = max(at, p.now+1) // some are overdue
		for ; r != nil && r.end <= at; r = runs() {
			p.Probes++
			if s.need.ruled() && s.need.minds(r.who, r.counted) {
				s.changed = slices.Clone(s.hosts)
			}
			if s.gain(r.host, r.cost()); unguaranteed == state.NoLimit {
				continue
			}
			if unguaranteed = unguaranteed.Minus(oversold(&r.host.node, r.amount, r.grant.CPUs.Len())); r.user.queue.yieldsTo(pr.user.queue) {
				unguaranteed = unguaranteed.Plus(r.amount)
			}
		}
		for ; len(holdEnds) > 0 && holdEnds[0].at <= at; holdEnds = holdEnds[1:] {
			if s.gain(holdEnds[0].host, state.Resources{}); s.need.ruled() {
				s.changed = slices.Clone(s.hosts)
			}
		}
		if unguaranteed.Covers(fromPool) {
			nodes = s.look(at)
		}
	}
	return nodes, at, unguaranteed
}

// endings returns a function that gives the runs of some nodes, or of all, by their ends, and then nil.
func (p *pass) endings(only []*host) func() *run {
	if only == nil {
		all := p.byEnd.Iter() // which takes no lock, and so needs no release
		more := all.First()
		return func() (r *run) {
			if more {
				r = all.Item().run
				more = all.Next()
			}
			return r
		}
	}
	ends := p.ends[:0]
	for _, h := range only {
		for _, r := range h.runs {
			if r.end != never {
				ends = append(ends, r.ending())
			}
		}
	}
	slices.SortFunc(ends, func(a, b ending) int { return cmp.Compare(a.end, b.end) })
	p.ends = ends
	return func() (r *run) {
		if len(ends) > 0 {
			r, ends = ends[0].run, ends[1:]
		}
		return r
	}
}

// yieldsTo reports whether room that it frees is surely open to another leaf, and not kept by a guarantee.
func (q *queue) yieldsTo(o *queue) bool {
	for top := q.meets(o); q != top; q = q.parent {
		if q.guarantee != (state.Resources{}) {
			return false
		}
	}
	return true
}

type holdEnd struct {
	at   state.Time
	host *host
}

func endsOfHolds(hosts []*host) (ends []holdEnd) {
	for _, h := range hosts {
		for _, held := range h.holds {
			if held.until != never {
				ends = append(ends, holdEnd{held.until, h})
			}
		}
	}
	slices.SortFunc(ends, func(a, b holdEnd) int { return cmp.Compare(a.at, b.at) })
	return ends
}
