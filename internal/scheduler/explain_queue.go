package scheduler

import (
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// WhyQueue explains a queue: its state, what it holds against what it deserves, what keeps its jobs waiting, and how its share was reached.
func (e *Explainer) WhyQueue(name string) (api.QueueWhy, error) {
	p := e.sch.last
	if _, err := p.state.FindQueue(name); err != nil {
		return api.QueueWhy{}, err
	}
	q, jobs := p.queues[name], 0
	for stored := range p.state.Queues() {
		if state.Within(stored.Name, name) {
			jobs += stored.Jobs
		}
	}
	why := api.QueueWhy{Queue: name, Status: *p.queueStatus(q, jobs), Shares: p.shares(q)}
	first := q.firstClass()
	for _, f := range []*api.Finding{p.closure(q, why.Status), p.overuse(q), e.waits(q, first), p.noReclaim(q, first), p.sharesOf(q)} {
		if f != nil {
			why.Findings = append(why.Findings, *f)
		}
	}
	why.Finding = why.Findings[0]
	return why, nil
}

func (p *pass) closure(q *queue, status api.QueueStatus) *api.Finding {
	by := p.state.ClosedBy(q.name)
	switch status.State {
	case api.QueueClosed:
		return &api.Finding{Reason: api.ReasonClosed, Message: "it takes no jobs, since " + by.Name + " was closed", Remedy: "muster queue open " + by.Name}
	case api.QueueClosing:
		return &api.Finding{
			Reason: api.ReasonClosing, Message: "it takes no new jobs, and " + status.Message,
			Remedy: "wait, or end them with muster cancel --queue " + q.name + ", and its services with muster delete service",
		}
	}
	return nil
}

func (p *pass) overuse(q *queue) *api.Finding {
	k := q.deserved.Short(q.booked)
	if k == state.Kinds {
		return nil
	}
	f := &api.Finding{Reason: api.ReasonOverused, Message: fmt.Sprintf("it holds %s and deserves %s, having borrowed room that stood idle; other queues now start first",
		k.Format(q.booked.Of(k)), k.Format(q.deserved.Of(k)))}
	switch {
	case !p.state.Policy.Reclaim:
		f.Remedy = "it gives the room back as its tasks end; with reclaim: true in the policy they would be evicted"
	case q.rules.Unreclaimable:
		f.Remedy = "it gives the room back as its tasks end, since it has reclaimable: false"
	default:
		f.Remedy = "its tasks are evicted as soon as that lets a queue below its share start one"
	}
	return f
}

// firstClass is the class that is first in line in a leaf, or in the neediest leaf beneath a queue; or nil.
func (q *queue) firstClass() (first *class) {
	for _, c := range q.classes {
		if q.promise != nil && q.promise.job == c.first.job {
			return c
		} else if first == nil || q.before(c, first) {
			first = c
		}
	}
	for _, child := range q.children {
		if c := child.firstClass(); c != nil && (first == nil || c.queue().load() < first.queue().load()) {
			first = c
		}
	}
	return first
}

// waits tells which limit binds, by the job that is first in line.
func (e *Explainer) waits(q *queue, first *class) *api.Finding {
	switch {
	case first != nil:
		why, _ := e.Why(first.first.job, false) // a job in line exists
		return &api.Finding{Reason: why.Reason, Remedy: why.Remedy, Message: fmt.Sprintf("%s, and %s is first: %s", tasksWait(q.waiting), e.sch.state.Job(why.Job).Title(), why.Message)}
	case q.waiting > 0 && q.demand == q.booked:
		return &api.Finding{Reason: api.ReasonResources, Message: tasksWait(q.waiting) + " to scavenge room that is unused"}
	case q.waiting > 0:
		return &api.Finding{Reason: api.ReasonEvicting, Message: tasksWait(q.waiting) + " for others to make way"}
	case q.running > 0:
		return &api.Finding{Reason: api.ReasonSatisfied, Message: "every task that could start is running"}
	}
	return &api.Finding{Reason: api.ReasonIdle, Message: "it has no task that runs or could start"}
}

func tasksWait(n int) string {
	if n == 1 {
		return "1 task waits"
	}
	return fmt.Sprint(n, " tasks wait")
}

// noReclaim says why nothing is evicted for a queue that holds less than it deserves.
func (p *pass) noReclaim(q *queue, first *class) *api.Finding {
	if first == nil || !q.deserved.Covers(q.booked) || !slices.ContainsFunc(p.leaves, func(o *queue) bool { return !o.deserved.Covers(o.booked) }) {
		return nil
	}
	f, leaf, nd := &api.Finding{Reason: api.ReasonNoReclaim}, first.queue(), first.need
	if k := leaf.deserved.Short(leaf.taken.Plus(nd.total)); k != state.Kinds {
		f.Message = fmt.Sprintf("nothing is reclaimed: %s holds %s, and with the %s that job %d needs it would be above the %s that it deserves",
			leaf.name, k.Format(leaf.taken.Of(k)), k.Format(nd.total.Of(k)), first.first.job, k.Format(leaf.deserved.Of(k)))
		f.Remedy = "submit smaller tasks, or raise its weight or guarantee"
		return f
	}
	if plan := p.plan(first, powers{reclaim: true}); plan != nil && !p.state.Policy.Reclaim {
		f.Message = fmt.Sprintf("nothing is reclaimed, since the policy has reclaim: false; it would evict %s for job %d", p.victimNames(plan.victims), first.first.job)
		f.Remedy = "set reclaim: true with muster edit policy"
		return f
	}
	var reasons []string
	for _, o := range p.leaves {
		if !o.deserved.Covers(o.booked) {
			reasons = append(reasons, o.name+" "+p.whyKept(o, first))
		}
	}
	f.Message = "nothing is reclaimed: " + state.FirstFew(reasons, "; and ")
	if f.Remedy = "wait for their tasks to end"; !p.state.Policy.Reclaim {
		f.Message += "; besides, the policy has reclaim: false"
	}
	return f
}

// whyKept says why an overused leaf loses nothing to a class.
func (p *pass) whyKept(q *queue, c *class) string {
	for at := q; at != nil; at = at.parent {
		if at.rules.Unreclaimable && !c.queue().within(at) {
			return "is overused, but " + at.name + " has reclaimable: false"
		}
	}
	evictable, allowed, t := false, false, &trial{pass: p, powers: powers{reclaim: true}, class: c}
	for r := range p.runs.All() {
		if r.user.queue != q {
			continue
		}
		v, ok := t.victimOf(r)
		if evictable = evictable || ok; ok && t.may(v) {
			allowed = true
			break
		}
	}
	switch {
	case !evictable:
		return "is overused, but its tasks are critical, not preemptible, in a reservation, or stopping already"
	case allowed:
		return fmt.Sprintf("is overused, but evicting what it may lose would not let job %d start", c.first.job)
	case q.guarantee != state.Resources{}:
		return "is overused, but would fall below its guarantee"
	}
	return "is overused, but only within the share of a queue above it"
}
