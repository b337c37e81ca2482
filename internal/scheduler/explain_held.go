package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// heldBack names the hold that keeps a class from room that is free.
func (p *pass) heldBack(c *class) cause {
	found := cause{reason: api.ReasonBackfill, remedy: "wait for that job to start", held: true}
	if pl := p.pledgeInTheWay(c); pl != nil {
		found.message = fmt.Sprintf("there is room, but job %d is ahead of it, and would then be kept waiting by a counted resource, spread or apart", pl.job)
		return found
	}
	held, on := p.holdInTheWay(c)
	switch r := held.reservation; {
	case on == nil:
		found.message = "what is free is owed to reservations, and to jobs for which tasks are making way"
		if pr := p.harmed(c.user, c.need); pr != nil {
			found.message = fmt.Sprintf("there is room, but job %d is ahead of it, and would then be kept waiting by a limit or a guarantee", pr.job)
		}
	case r != nil && held.from > p.now:
		found.reason, found.remedy = api.ReasonReservation, "let it be evicted: muster update --preemptible"
		found.message = fmt.Sprintf("the free room on %s belongs to reservation %s from %s, and this job may not be evicted and need not have ended", on.node.Name, r.Name, r.Start)
	case r != nil:
		found.reason, found.remedy = api.ReasonReservation, "see muster get reservation "+r.Name
		if found.message = fmt.Sprintf("the free room on %s belongs to reservation %s", on.node.Name, r.Name); r.End != 0 {
			found.message += " until " + r.End.String()
		}
	case held.claim:
		found.message = fmt.Sprintf("the free room on %s is held for job %d, for which other tasks are making way", on.node.Name, held.job)
	case held.from > p.now+1:
		found.message = fmt.Sprintf("the free room on %s is promised to job %d from %s, and this job need not have ended by then", on.node.Name, held.job, held.from)
	default:
		found.message = fmt.Sprintf("the free room on %s is being gathered for job %d, which is ahead of it", on.node.Name, held.job)
	}
	return found
}

// behindPledge explains a class that has its amounts, but not beside what another needs of them.
func behindPledge(pl *pledge) cause {
	if r := pl.reservation; r != nil {
		return cause{
			reason: api.ReasonReservation, remedy: "see muster get reservation " + r.Name,
			message: "there is room, but it would take the very CPUs or GPUs that belong to reservation " + r.Name,
		}
	}
	return cause{
		reason: api.ReasonBackfill, remedy: "wait for that job to start",
		message: fmt.Sprintf("there is room, but job %d is ahead of it, and would then not fit there", pl.job),
	}
}

// pledgeInTheWay returns one whose rules count against a class that has room beside all holds, or nil.
func (p *pass) pledgeInTheWay(c *class) *pledge {
	nd := c.need
	i := slices.IndexFunc(p.ruling, func(pl *pledge) bool { return pl.job != c.first.job && pl.need.minds(nd.who, nd.counts()) })
	if i < 0 || p.place(nd, c, view{}) != nil {
		return nil
	}
	offers := p.freeOffers(c)
	for k, o := range offers {
		offers[k] = p.offerOn(p.hosts[o.node.ID], nd, c.queue(), view{})
	}
	if nd.arrange(offers, p.sketch(nil)) == nil {
		return nil
	}
	return p.ruling[i]
}

func (p *pass) withGap(found cause, c *class) cause {
	if !found.held || c.need.spec.Service != "" {
		return found
	}
	if gap := p.gap(c); gap > 0 {
		found.remedy = fmt.Sprintf("with a time limit under %s it would start now: muster update --time", api.Duration(gap))
	}
	return found
}

func (p *pass) behindHeadroom(h *headroom) cause {
	what := "what is left of the capability of queue "
	if h.reason == api.ReasonUserLimit {
		what = "what is left of its user's perUser limit in queue "
	}
	return p.behindKept(what+h.queue.name, h.job, h.at)
}

// behindKept explains a class that may not take what is kept for a job, by a time or never.
func (p *pass) behindKept(what string, job api.JobID, at state.Time) cause {
	found := cause{reason: api.ReasonBackfill, remedy: fmt.Sprintf("wait for job %d to start", job)}
	if at == never {
		found.message = fmt.Sprintf("%s is being gathered for job %d, which is ahead of it, and waits only for jobs that have passed it", what, job)
		return found
	}
	found.message = fmt.Sprintf("%s is kept for job %d from %s, and this job need not have ended by then", what, job, at)
	if gap := time.Duration(at - p.now).Truncate(time.Second); gap > 0 {
		found.remedy = fmt.Sprintf("with a time limit under %s it could pass that job: muster update --time", api.Duration(gap))
	}
	return found
}

// keptFor adds what is kept for a job under a limit, or inside its reservation.
func (p *pass) keptFor(found cause, c *class, job api.JobID) cause {
	var at state.Time
	if g := p.gatherings[c.reservation]; g != nil && g.job == job {
		at = g.at
	}
	for _, held := range p.headrooms {
		if !slices.ContainsFunc(held, func(h *headroom) bool { return h.job == job && h.class == c }) {
			continue
		}
		if i := slices.IndexFunc(held, func(h *headroom) bool { p.settle(h); return h.kept }); i >= 0 && held[i].job == job {
			at = max(at, held[i].at)
		}
	}
	switch at {
	case 0:
	case never:
		found.message += "; it is next, and no more jobs may pass it, but no time limits tell by when it starts"
	default:
		found.message, found.start = found.message+"; it is next, and time limits leave it enough of that by "+at.String(), at
	}
	return found
}

// holdInTheWay returns the soonest of the holds on the free room that suits a class. The host is nil if they leave it enough.
func (p *pass) holdInTheWay(c *class) (first hold, on *host) {
	nd := c.need
	if p.place(nd, c, view{}) != nil {
		return first, nil
	}
	onlyPromised := p.place(nd, c, view{overPromises: true}) != nil
	p.candidates(c.shape, false, func(h *host) bool {
		for _, held := range h.holds {
			r := held.reservation
			binds := held.inside == nil && held.from < nd.until(p.now) && held.job != c.first.job && (r == nil || held.from <= p.now || !nd.evictable && !r.Buffer)
			if binds && (held.queue != nil) == onlyPromised && nd.suits(&h.node) == fits && (on == nil || max(held.from, p.now) < first.from) {
				first, on = held, h
			}
		}
		return true
	})
	return first, on
}

// gap is the longest time limit with which a class would start now, or 0.
func (p *pass) gap(c *class) time.Duration {
	var starts []state.Time
	for _, h := range p.held {
		for _, held := range h.holds {
			starts = append(starts, held.from)
		}
	}
	slices.Sort(starts)
	shorter := *c.need
	for _, start := range slices.Backward(slices.Compact(starts)) {
		if shorter.limit = time.Duration(start - p.now).Truncate(time.Second); shorter.limit <= 0 {
			break
		}
		if p.place(&shorter, c, view{}) != nil && p.harmed(c.user, &shorter) == nil && p.encroaches(c, &shorter) == nil {
			return shorter.limit
		}
	}
	return 0
}
