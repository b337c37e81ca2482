//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
)

const (
	triggeredWorkflow = "diamond"
	// backlog has the schedules still catching up, an instance at a time, while the faults come.
	backlog = 12 * time.Minute
)

// startWorkflows applies two with a schedule, of which one depends on the other, and one for the clients to trigger.
func (p *pool) startWorkflows(via *node) {
	start := time.Now().UTC().Truncate(time.Minute).Add(-backlog)
	p.evidence.Workflows = []workflow{
		{Name: "load", Every: time.Minute, Start: start, Steps: []step{
			{Name: "fetch", Retries: 2}, {Name: "store", Needs: []string{"fetch"}, Retries: 2, Fenced: true},
		}},
		{Name: "report", Every: 2 * time.Minute, Start: start, Upstream: "load", Steps: []step{{Name: "sum"}}},
		{Name: triggeredWorkflow, Steps: []step{
			{Name: "top", Retries: 1}, {Name: "left", Needs: []string{"top"}}, {Name: flakyStep, Needs: []string{"top"}, Retries: 2},
			{Name: "join", Needs: []string{"left", flakyStep}},
		}},
	}
	p.applyWorkflows(via)
}

// flakyStep fails at its first attempt.
const flakyStep = "right"

func (p *pool) applyWorkflows(via *node) {
	var objects []api.Object
	placed := 0
	for _, w := range p.evidence.Workflows {
		m := &api.Workflow{Kind: api.KindWorkflow, Name: w.Name, Overlap: api.OverlapAllow}
		if w.Every != 0 {
			m.Overlap, m.Schedule = api.OverlapWait, &api.Schedule{Cron: fmt.Sprintf("*/%d * * * *", w.Every/time.Minute), Start: w.Start, End: w.End}
		}
		if w.Upstream != "" {
			m.DependsOn = []api.Dependency{{Workflow: w.Upstream, OnFailure: api.UpstreamCancel}}
		}
		for _, s := range w.Steps {
			does := script{Lasts: time.Second}
			if s.Name == flakyStep {
				does.Failures = 1
			}
			job := api.Job{Name: s.Name, Command: p.command(does), Retries: s.Retries, Fence: s.Fenced, Resources: api.Resources{CPUs: taskCPUs}}
			if s.Retries > 0 {
				job.RetryDelay = new(api.Duration(100 * time.Millisecond))
			}
			// Each is tied to two nodes, or the pool would pack them all on one.
			p.expect(job.Require.UnmarshalText(fmt.Appendf(nil, "node in (%s,%s)", p.nodes[placed%poolSize].name, p.nodes[(placed+2)%poolSize].name)))
			placed++
			m.Steps = append(m.Steps, api.Step{Job: job, Needs: s.Needs})
		}
		objects = append(objects, m)
	}
	var err error
	eventually(func() bool { _, err = via.Apply(p.t.Context(), objects, false); return err == nil })
	p.expect(err)
}

func (c *client) trigger() {
	t := trigger{Instance: api.InstanceRef{Workflow: triggeredWorkflow}}
	t.request = ask(c.via, func(ctx context.Context) error {
		changes, err := c.via.TriggerWorkflow(ctx, triggeredWorkflow)
		if err != nil {
			return err
		} else if len(changes.Changed) != 1 {
			return api.Conflict.Errorf("%+v", changes)
		}
		t.Instance = changes.Changed[0].InstanceRef
		return nil
	})
	c.note(func(e *evidence) { e.Triggers = append(e.Triggers, t) })
}

// endSchedules fixes which times are planned: those that have come.
func (p *pool) endSchedules(via *node) {
	if len(p.evidence.Workflows) == 0 {
		return
	}
	var end time.Time
	// An apply that returns only after the next minute has begun may have come too late for that one.
	for end.IsZero() || !time.Now().Before(end.Add(time.Minute)) {
		end = time.Now().UTC().Truncate(time.Minute)
		for i := range p.evidence.Workflows {
			p.evidence.Workflows[i].End = end
		}
		if p.applyWorkflows(via); p.t.Failed() {
			return
		}
	}
}

// awaitInstances lets the instances of a healed pool end, and notes how they stand.
func (p *pool) awaitInstances(via *node) {
	e := &p.evidence
	eventually(func() bool {
		listed, err := via.Instances(p.t.Context(), api.InstanceQuery{Brief: true})
		e.Instances = nil
		for _, i := range listed {
			e.Instances = append(e.Instances, api.InstanceSummary{InstanceRef: i.InstanceRef, State: i.State})
		}
		unmade := func(w workflow) bool {
			return slices.ContainsFunc(w.planned(), func(ref api.InstanceRef) bool { return e.listed(ref) == 0 })
		}
		return err == nil && !slices.ContainsFunc(e.Workflows, unmade) && !slices.ContainsFunc(listed, func(i api.Instance) bool { return !i.State.Ended() })
	})
}
