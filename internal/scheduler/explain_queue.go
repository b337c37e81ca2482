package scheduler

import (
	"cmp"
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
			Remedy: "wait, or end them with muster cancel --queue " + q.name,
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
		return &api.Finding{Reason: why.Reason, Remedy: why.Remedy, Message: fmt.Sprintf("tasks that wait: %d. The first is of job %d: %s", q.waiting, why.Job, why.Message)}
	case q.waiting > 0:
		return &api.Finding{Reason: api.ReasonEvicting, Message: fmt.Sprintf("tasks that wait: %d. Others have been evicted for them, and are ending", q.waiting)}
	case q.running > 0:
		return &api.Finding{Reason: api.ReasonSatisfied, Message: "every task that could start is running"}
	}
	return &api.Finding{Reason: api.ReasonIdle, Message: "it has no task that runs or could start"}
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
	for _, r := range p.runs {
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

// scarcest is the resource of which a queue is given the least of what it asks for.
func (q *queue) scarcest() state.Resource {
	scarcest := state.CPUs
	for k := range state.Kinds {
		if q.demand.Of(k) > 0 && compareRatios(q.deserved.Of(k), q.demand.Of(k), q.deserved.Of(scarcest), q.demand.Of(scarcest)) < 0 {
			scarcest = k
		}
	}
	return scarcest
}

// sharesOf sums up what has set a queue's share of its scarcest resource.
func (p *pass) sharesOf(q *queue) *api.Finding {
	k := q.scarcest()
	f := &api.Finding{Reason: api.ReasonShare, Message: fmt.Sprintf("it deserves %s, and holds %s: %s", k.Format(q.deserved.Of(k)), k.Format(q.booked.Of(k)), q.account(k))}
	switch q.setBy[k] {
	case byDemand:
		f.Remedy = "weight counts only among queues that ask for more than they get"
	case byCeiling:
		f.Remedy = "raise the capability, or lower the other queues' guarantees; a higher weight would change nothing"
	case byWeight:
		f.Remedy = "a higher weight or a guarantee would raise it"
	case byDeserved:
		f.Remedy = "change or remove its deserved; a higher weight would change nothing"
	}
	return f
}

// account puts in words how a queue came by its share of a resource.
func (q *queue) account(k state.Resource) string {
	of, parent := k.Format(q.parent.deserved.Of(k)), "the pool's"
	if q.parent.parent != nil {
		parent = q.parent.name + "'s"
	}
	switch q.setBy[k] {
	case byDemand:
		return "that is all that it asks for"
	case byGuarantee:
		if q.guarantee.Of(k) < q.asked.Of(k) {
			return fmt.Sprintf("that is its guarantee of %s, shrunk because the guarantees add up to more than there is", k.Format(q.asked.Of(k)))
		}
		return "that is its guarantee, which is at least what its weight or its demand would give"
	case byDeserved:
		return fmt.Sprintf("its deserved is set to %s, out of %s %s", k.Format(q.rules.Deserved.Of(k)), parent, of)
	case byCeiling:
		asks := "it asks for " + k.Format(q.demand.Of(k))
		switch {
		case q.deserved.Of(k) == q.rules.Capability.Of(k):
			return asks + ", and that is its capability"
		case q.deserved.Of(k) < q.ceiling.Of(k):
			return asks + ", and that is all that the limits of the queues beneath it allow"
		}
		return fmt.Sprintf("%s, and that is what its siblings' guarantees leave of %s %s", asks, parent, k.Format(q.parent.ceiling.Of(k)))
	}
	weights, shared := 0, int64(0)
	for _, sibling := range q.parent.children {
		if sibling.setBy[k] == byWeight {
			weights, shared = weights+sibling.rules.Weight, shared+sibling.deserved.Of(k)
		}
	}
	text := fmt.Sprintf("it asks for %s, and has weight %d of the %d that divide ", k.Format(q.demand.Of(k)), q.rules.Weight, weights)
	if others := q.parent.deserved.Of(k) - shared; others >= int64(len(q.parent.children)) { // less is only rounding
		return text + fmt.Sprintf("what is left of %s %s, once %s have gone to siblings by their demand, ceiling, guarantee or deserved", parent, of, k.Format(others))
	}
	return text + parent + " " + of
}

func (p *pass) shares(leaf *queue) []api.Share {
	shares := []api.Share{}
	for k := range state.Kinds {
		if k != state.CPUs && leaf.demand.Max(leaf.deserved).Of(k) == 0 {
			continue
		}
		unit := cmp.Or(map[state.Resource]float64{state.Mem: 1}[k], float64(api.CPU))
		number := func(r state.Resources) float64 { return float64(r.Of(k)) / unit }
		for q, top := leaf, len(shares); q != p.root; q = q.parent {
			shares = slices.Insert(shares, top, api.Share{
				Queue: q.name, Resource: k.String(), Of: number(q.parent.deserved), Weight: q.rules.Weight, Guarantee: number(q.guarantee),
				Ceiling: number(q.ceiling), Demand: number(q.demand), Deserved: number(q.deserved), SetBy: string(q.setBy[k]), Message: q.account(k),
			})
		}
	}
	return shares
}
