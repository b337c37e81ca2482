package scheduler

import (
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// wanting lists the runs that want another booking, and are to go on.
func (sch *Scheduler) wanting() []*run {
	if sch.wants.Len() == 0 {
		return nil
	}
	return sch.wants.Items()
}

// shrink comes first in a pass, so that what it frees goes to waiting jobs at once.
func (p *pass) shrink() {
	for _, r := range p.wanting() {
		if !r.wanted.Covers(r.amount) {
			p.resize(r, p.nearest(r, r.wanted.Min(r.amount), func(state.Resources, fit.Grant) bool { return true }))
		}
	}
}

// grow comes after the queues' turns, and takes what those have neither given away nor promised.
func (p *pass) grow() {
	for _, r := range p.wanting() {
		if more := r.wanted.Beyond(r.amount); p.goesOn() && r.host.open && more.Min(r.host.free).Max(state.Resources{}) != (state.Resources{}) {
			p.settlePromises()
			p.resize(r, p.growth(r))
		}
	}
}

// A size is a booking, and what is chosen for it.
type size struct {
	amount state.Resources
	grant  fit.Grant
}

func (p *pass) resize(r *run, to size) {
	if to.amount == r.amount {
		return
	}
	if c := p.grower(r, to.amount.Beyond(r.amount)); c.need.total != (state.Resources{}) {
		p.spend(c, c.need)
	}
	p.do(&state.Resize{Job: r.job, Position: r.position, Attempt: r.attempt, Node: r.host.id, Booked: to.amount, Grant: to.grant})
	p.rearranged = true
}

// grower stands for more that a run would take, as a class does for a start. It is behind every job that waits.
func (p *pass) grower(r *run, more state.Resources) *class {
	nd := &need{who: r.who, evictable: r.evictable, parts: []part{{r.position, 1, more, 0}}, total: more}
	if r.owned > 0 {
		nd.parts[0].owned = more.Owned()
	}
	if r.end != never {
		nd.limit = max(r.end.Sub(p.now), 1)
	}
	return &class{kind: kind{user: r.user}, need: nd, first: entry{priority: -limit.Priority - 1, job: ^api.JobID(0)}}
}

// growth is as much of what a run wants as it may have.
func (p *pass) growth(r *run) size {
	return p.nearest(r, r.wanted.Max(r.amount), func(amount state.Resources, grant fit.Grant) bool { return p.heldBy(r, amount, grant) == "" })
}

// nearest moves a run's memory, and then its CPUs, as far toward a goal as its NUMA policy and may allow.
func (p *pass) nearest(r *run, goal state.Resources, may func(state.Resources, fit.Grant) bool) size {
	at, n := size{r.amount, r.grant}, &r.host.node
	try := func(amount state.Resources) bool {
		request := fit.Request{Mem: int64(amount.Mem), Limited: len(r.grant.Bound) > 0, GPUs: int64(amount.GPUs), Policy: r.spec.Placing.NUMA}
		if r.owned > 0 {
			request.CPUs = amount.Owned()
		}
		grant, ok := n.Machine().Resize(n.Taken, r.grant, request)
		if ok = ok && may(amount, grant); ok {
			at = size{amount, grant}
		}
		return ok
	}
	toward := func(k state.Resource, step int64) {
		from := at.amount
		with := func(n int64) state.Resources {
			if k == state.Mem {
				return state.Resources{CPUs: from.CPUs, Mem: api.Size(n), GPUs: from.GPUs}
			}
			return state.Resources{CPUs: api.CPUs(n), Mem: from.Mem, GPUs: from.GPUs}
		}
		if from.Of(k) == goal.Of(k) || try(with(goal.Of(k))) {
			return
		}
		steps := (goal.Of(k) - from.Of(k)) / step
		if steps < 0 {
			steps, step = -steps, -step
		}
		if k == state.CPUs && r.owned > 0 { // under a NUMA policy, a number may do where a smaller one does not
			for steps--; steps > 0; steps-- {
				if try(with(from.Of(k) + steps*step)) {
					break
				}
			}
			return
		}
		for works, fails := int64(0), steps+1; works+1 < fails; {
			if middle := (works + fails) / 2; try(with(from.Of(k) + middle*step)) {
				works = middle
			} else {
				fails = middle
			}
		}
	}
	toward(state.Mem, int64(api.MiB))
	if goal.CPUs = min(goal.CPUs, max(n.Capacity().CPUs, r.amount.CPUs)); r.owned > 0 {
		toward(state.CPUs, int64(api.CPU))
	} else {
		toward(state.CPUs, int64(api.CPU/100))
	}
	return at
}

// heldBy says what keeps a run from a larger booking, or is empty.
func (p *pass) heldBy(r *run, amount state.Resources, grant fit.Grant) string {
	h, inside := r.host, r.booking()
	c, v := p.grower(r, amount.Beyond(r.amount)), view{inside: inside}
	nd, cost := c.need, c.need.parts[0].costOn(&h.node)
	switch l := p.limitInside(inside, r.user, nd.total); {
	case !h.free.Covers(cost):
		return fmt.Sprintf("node %s has no more free", h.node.Name)
	case l.reason == api.ReasonUserLimit:
		return "its user holds all that one may in queue " + l.queue.name
	case l.reason == api.ReasonCapability:
		return fmt.Sprintf("queue %s is at its capability", l.queue.name)
	case l.reason != "":
		return "what is free is guaranteed to other queues"
	case inside != nil && !p.room(h, nd, p.now, v).Covers(cost):
		return fmt.Sprintf("reservation %s has no more free on %s", inside.Name, h.node.Name)
	case !p.room(h, nd, p.now, view{inside: inside, overPromises: true}).Covers(cost) || inside == nil && p.crowded(r.user, nd) != nil:
		return fmt.Sprintf("what is free on %s is reserved, or held for a job for which others make way", h.node.Name)
	case !p.room(h, nd, p.now, v).Covers(cost) || p.encroaches(c, nd) != nil || inside == nil && p.harmed(r.user, nd) != nil || p.breaksPledge(r, nd, grant, v):
		return "what is free is promised to a job that waits"
	}
	return ""
}

// breaksPledge reports whether a job for which room is held would no longer fit if a run had another grant.
func (p *pass) breaksPledge(r *run, nd *need, grant fit.Grant, v view) bool {
	// What it adds is seated as a task of nobody's, since it is in the same crowds as before.
	added := fit.Grant{CPUs: grant.CPUs.Without(r.grant.CPUs)}
	had := fit.Taken{}.With(r.grant)
	for _, portion := range grant.Bound {
		if portion.Mem -= had.BoundOn(portion.NUMA); portion.Mem > 0 {
			added.Bound = append(added.Bound, portion)
		}
	}
	sk := p.sketchFor(p.now, v)
	sk.push(seat{need: nd, position: r.position, node: &r.host.node, grant: added, uncounted: true})
	_, harms := sk.harms()
	return harms
}

// HeldBack says why a running task does not have the booking that it wants, or is empty if it does.
func (e *Explainer) HeldBack(id api.JobID, position int) string {
	p := e.sch.last
	r := p.runs.Get(id, position)
	if r == nil || r.wanted == (state.Resources{}) || r.leaving {
		return ""
	}
	p.settlePromises()
	why := "its NUMA policy allows no nearer booking"
	if !r.host.open {
		why = fmt.Sprintf("node %s takes no work", r.host.node.Name)
	} else if r.wanted.CPUs > r.host.node.Capacity().CPUs {
		why = fmt.Sprintf("node %s has only %s", r.host.node.Name, state.CPUs.Format(r.host.node.Capacity().Of(state.CPUs)))
	} else if step := r.wanted.Beyond(r.amount).Min(state.Resources{CPUs: api.CPU, Mem: api.MiB}); !r.host.free.Covers(r.host.node.Cost(step, min(r.owned, step.Owned()))) {
		why = fmt.Sprintf("node %s has no more free", r.host.node.Name)
	}
	p.nearest(r, r.wanted.Max(r.amount), func(amount state.Resources, grant fit.Grant) bool {
		if held := p.heldBy(r, amount, grant); held != "" {
			why = held
		}
		return false
	})
	return fmt.Sprintf("it wants %s, and is held back at %s: %s", r.wanted, r.amount, why)
}

// heldBack explains a job whose every task runs, by the first that wants another booking.
func (e *Explainer) heldBack(j *state.Job) api.Why {
	found := cause{reason: api.ReasonHeldBack, remedy: "it grows by itself once there is room"}
	var choice *state.Choice
	for t := range j.Tasks(api.Running) {
		if found.message, choice = e.HeldBack(j.ID, t.Position), t.Choice; found.message != "" {
			if !j.Spec.Array.IsZero() {
				found.message = fmt.Sprintf("task %d: %s", j.Spec.Array.Index(t.Position), found.message)
			}
			break
		}
	}
	why := found.why(j)
	why.Choice = choice.Shown()
	return why
}
