package scheduler

import (
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func (p *pass) evicting(j *state.Job) cause {
	var nodes []state.NodeID
	for _, room := range j.Claims {
		nodes = append(nodes, room.Node)
	}
	return cause{
		reason: api.ReasonEvicting, start: p.now.Add(p.state.Policy.Grace),
		message: fmt.Sprintf("room for %s is held for it on %s; the tasks that make way have up to %s to end",
			totalOf(j.Claims), p.nodeNames(nodes), api.Duration(p.state.Policy.Grace)),
	}
}

// withEvictions adds what a kind of eviction that is switched off would do, or else why nothing is reclaimed.
func (p *pass) withEvictions(found cause, c *class) cause {
	on := p.powers()
	for _, off := range []struct {
		name string
		with powers
	}{{"preempt", powers{true, on.reclaim}}, {"reclaim", powers{on.preempt, true}}} {
		if off.with == on {
			continue
		}
		if plan := p.plan(c, off.with); plan != nil && len(plan.victims) > 0 {
			found.message += fmt.Sprintf("; with %s: true in the policy it would evict %s", off.name, p.victimNames(plan.victims))
			found.remedy = fmt.Sprintf("wait, or have an admin set %s: true with muster edit policy", off.name)
			return found
		}
	}
	if on.reclaim && p.state.Booking(c.reservation) == nil && (found.reason == api.ReasonResources || found.reason == api.ReasonBackfill) {
		if refusal := p.noReclaim(c.queue(), c); refusal != nil {
			found.message += "; " + refusal.Message
		}
	}
	return found
}

func (p *pass) victimNames(victims []victim) string {
	var names []string
	for _, v := range victims {
		name := fmt.Sprintf("job %d", v.job)
		if spec := p.state.Job(v.job).Spec; len(v.all) == 1 && !spec.Array.IsZero() {
			name = fmt.Sprintf("task %d.%d", v.job, spec.Array.Index(v.position))
		}
		names = append(names, name)
	}
	return state.FirstFew(names, " and ")
}
