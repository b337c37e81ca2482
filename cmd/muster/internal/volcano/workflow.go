package volcano

import (
	"context"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/calendar"
	"github.com/muster/muster/internal/limit"
)

// workflow is a new one, or nil if its name is taken.
func (t *translator) workflow(m meta) *api.Workflow {
	if m.name == "" || !m.nameAt.check(api.ValidateWorkflowName(m.name)) {
		return nil
	}
	old := ask(t.pool, func(p Pool, ctx context.Context) (*api.Workflow, error) { return p.Workflow(ctx, m.name) })
	var pooled *api.Labels
	if old != nil {
		pooled = &old.Steps[0].Labels
	}
	if !t.freeName(m, "workflow", pooled) {
		return nil
	}
	return &api.Workflow{Kind: api.KindWorkflow, Name: m.name}
}

func (t *translator) cronJob(o *object) []api.Object {
	const longestName = 52 // which leaves room for the time in the names of its jobs
	m, spec := o.needName(), o.need("spec")
	w := t.workflow(m)
	if w == nil {
		return nil
	}
	checkName(m.nameAt, m.name, longestName, true)
	w.Schedule, w.Stopped = schedule(spec.need("schedule"), spec.get("timeZone")), spec.get("suspend").flag()
	switch policy := spec.get("concurrencyPolicy"); policy.choice("Allow", "Forbid", "Replace") {
	case "Replace":
		policy.warn("is taken for Forbid: the pool stops no instance for the next, but activeDeadlineSeconds can end one in time")
		fallthrough
	case "Forbid":
		w.Overlap = api.OverlapSkip
	default:
		w.Overlap, w.MaxActive = api.OverlapAllow, limit.Instances
	}
	w.CatchUp = api.CatchUpLast
	if deadline := spec.get("startingDeadlineSeconds"); deadline.number(0, -1) >= 0 {
		w.CatchUp = api.CatchUpNone
		deadline.warn("becomes catchUp: none, which gives up a time that the pool has missed by 30 seconds")
	}
	const history = "the policy's history says how many instances are remembered"
	spec.get("successfulJobsHistoryLimit").drop(history, "3")
	spec.get("failedJobsHistoryLimit").drop(history, "1")
	template := spec.need("jobTemplate")
	var step api.Step
	if inner := readMeta(template.get("metadata")); o.kind == "batch/cronjob" {
		step.Job = *t.batchJob(template.need("spec"), m, inner)
	} else {
		step = t.step(m.name, template.need("spec"), m, inner)
	}
	step.Kind, step.Name = "", "job"
	w.Steps = []api.Step{step}
	return []api.Object{w}
}

func schedule(line, zoneName field) *api.Schedule {
	s := &api.Schedule{Cron: line.word()}
	if !zoneName.empty() {
		if zone, err := calendar.Zone(zoneName.word()); zoneName.check(err) {
			s.TimeZone = zone.String()
		}
	}
	if !line.empty() {
		_, err := calendar.New(*s)
		line.check(err)
	}
	return s
}

func (t *translator) jobFlow(o *object) []api.Object {
	m, spec := o.needName(), o.need("spec")
	w := t.workflow(m)
	if w == nil {
		return nil
	}
	w.Trigger = true
	if policy := spec.get("jobRetainPolicy"); policy.choice("retain", "delete") == "delete" {
		policy.drop("the policy's history says how long a job is remembered")
	}
	flows, names := spec.need("flows"), map[string]bool{}
	for _, e := range flows.few(limit.Steps) {
		name := e.need("name")
		if names[name.word()] {
			name.refuse("two flows are named %s", quote(name.word()))
		}
		names[name.word()] = true
	}
	for _, e := range flows.few(limit.Steps) {
		step, after := t.flow(e.get("name"), m), e.get("dependsOn")
		for _, target := range after.get("targets").items() {
			if step.Needs = append(step.Needs, target.word()); !names[target.word()] {
				target.refuse("there is no flow %s", quote(target.word()))
			}
		}
		after.get("probe").drop("a step waits until those that it needs have succeeded")
		e.get("patch").forbid("a step is its template as it stands; store a changed one under another name")
		w.Steps = append(w.Steps, step)
	}
	if !o.refused {
		if err := w.Validate(); err != nil && strings.Contains(err.Error(), "form a cycle") {
			flows.check(err)
		}
	}
	return []api.Object{w}
}

// flow makes a step of the template that it names.
func (t *translator) flow(name field, flow meta) api.Step {
	template := t.find(jobTemplates, flow.namespace, name.word(), name)
	if template == nil {
		name.refuse("%s", t.missing("JobTemplate", strings.TrimPrefix(jobTemplates.name(flow.namespace, name.word()), jobTemplates.Prefix())))
		return api.Step{}
	}
	step := t.step(flow.name+"-"+name.word(), template.need("spec"), flow, template.meta)
	template.sweep()
	step.Name, name.refused = name.word(), name.refused || template.refused
	return step
}
