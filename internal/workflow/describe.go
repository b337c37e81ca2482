package workflow

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// Manifest is a workflow without its status. With secrets it includes environments and scripts.
func (v *View) Manifest(w *state.Workflow, secrets bool) *api.Workflow {
	m := v.state.WorkflowManifest(w, secrets)
	if s := m.Schedule; s != nil {
		s.Start, s.End = v.inZone(w, w.Timetable.Start), v.inZone(w, w.Timetable.End)
	}
	return m
}

func (v *View) inZone(w *state.Workflow, t state.Time) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return t.Time().In(v.calendar(w).zone)
}

// Status sums a workflow up.
func (v *View) Status(w *state.Workflow) *api.WorkflowStatus {
	status := &api.WorkflowStatus{
		State: api.WorkflowActive, Revision: w.Wanted().Revision, LastSuccess: v.inZone(w, w.LastSuccess),
		Waiting: w.Records[state.Waiting], Active: w.Records[state.Active],
	}
	next, s := v.upcoming(w), v.schedule(w)
	switch {
	case w.Stopped:
		if status.State = api.WorkflowStopped; w.Paused {
			status.Message = "it is paused as well"
		}
	case w.Paused:
		if status.State = api.WorkflowPaused; w.PausedByRestore {
			status.Message = restored
		}
	case w.Timetable != nil && s == nil:
		_, err := parse(w.Timetable)
		status.Message = "the leader cannot read its schedule: " + err.Error()
	case s != nil && next == 0:
		status.Message = "its schedule has ended"
	case next != 0 && next < v.now.Add(-missedAfter):
		status.Message = "it is catching up, and has come to " + v.local(w, next)
	}
	if s != nil && !w.Stopped {
		status.Next = s.Next(v.now.Time())
	}
	for i := range v.state.LatestInstances(w.Name, state.Span{Last: v.now.Add(time.Minute)}) {
		if i.Phase() != state.Waiting && (i.Planned <= v.now || i.Origin == api.OriginTrigger) {
			status.Last = new(v.Summary(w, i.Planned))
			break
		}
	}
	return status
}

const restored = "the pool was restored from an earlier state, so some of its instances may have run already"

// shown is the state of an instance as users see it.
func shown(w *state.Workflow, s api.InstanceState) api.InstanceState {
	if w.Paused && s == api.InstanceRunning {
		return api.InstancePaused
	}
	return s
}

// Summary is the name and state of an instance that [View.Find] finds.
func (v *View) Summary(w *state.Workflow, t state.Time) api.InstanceSummary {
	return api.InstanceSummary{InstanceRef: v.Ref(keyOf(w, t)), State: shown(w, v.standing(w, t).State)}
}

// Instance describes one that [View.Find] finds. Its WaitsFor, which may be long, is left empty: see [View.WaitsFor].
func (v *View) Instance(w *state.Workflow, t state.Time) api.Instance {
	f := v.examine(w, t)
	m := api.Instance{InstanceRef: f.InstanceRef, State: f.State, Reason: f.Reason, Message: f.Message, WaitsFor: []api.InstanceRef{}}
	i := v.state.Instance(keyOf(w, t))
	if i == nil {
		_, m.Pruned = v.known(keyOf(w, t))
		return m
	}
	m.Origin, m.Late, m.Reruns, m.Revision, m.Started, m.Ended = i.Origin, i.Late, i.Reruns, i.Revision, v.inZone(w, i.Started), v.inZone(w, i.Ended)
	for _, r := range i.Steps {
		step := api.StepStatus{Name: r.Name, State: r.State, Job: r.Job}
		if r.Open() {
			step.State = v.state.Job(r.Job).State()
		}
		m.Steps = append(m.Steps, step)
	}
	return m
}

// WaitsFor lists, by workflow and time, the upstream instances of one that [View.Find] finds: those with which it began, if it has.
func (v *View) WaitsFor(w *state.Workflow, t state.Time) []api.InstanceRef {
	var selected []state.Waited
	if i := v.state.Instance(keyOf(w, t)); i != nil && i.Revision != 0 {
		selected = i.Waited
	} else {
		for s := range v.selections(w, t) {
			selected = append(selected, state.Waited{Workflow: s.up.Name, Span: s.span})
		}
	}
	var keys []state.InstanceKey
	for _, s := range selected {
		// The ends are certain even where that workflow has gone, or lost its schedule.
		keys = append(keys, state.InstanceKey{Workflow: s.Workflow, Planned: s.First}, state.InstanceKey{Workflow: s.Workflow, Planned: s.Last})
		if up := v.state.Workflow(s.Workflow); up != nil && v.schedule(up) != nil {
			for _, at := range take(times(v.schedule(up).Unbounded(), s.Span), limit.Selected) {
				keys = append(keys, keyOf(up, at))
			}
		}
	}
	slices.SortFunc(keys, state.InstanceKey.Compare)
	refs := []api.InstanceRef{}
	for _, key := range slices.Compact(keys) {
		refs = append(refs, v.Ref(key))
	}
	return refs
}

// Latest lists, the earliest first, the planned times of the last n instances within a span that have a record or, with pruned, a past.
func (v *View) Latest(w *state.Workflow, within state.Span, n int, pruned bool) []state.Time {
	var found []state.Time
	for _, i := range take(v.state.LatestInstances(w.Name, within), n) {
		found = append(found, i.Planned)
	}
	if pruned {
		found = append(found, take(v.latestPast(w, within), n)...)
	}
	slices.Sort(found)
	found = slices.Compact(found)
	return found[max(len(found)-n, 0):]
}

// latestPast yields the planned times within a span that a past covers, the latest first.
func (v *View) latestPast(w *state.Workflow, within state.Span) func(func(state.Time) bool) {
	return func(yield func(state.Time) bool) {
		for past := range v.state.LatestPast(w.Name, within) {
			for t := v.previous(w, min(past.Last, within.Last)+1); t != 0 && t >= max(past.First, within.First); t = v.previous(w, t) {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// StepOf names the step that a job is, or is nil.
func (v *View) StepOf(j *state.Job) *api.StepRef {
	if j.Step == nil {
		return nil
	}
	return &api.StepRef{InstanceRef: v.Ref(j.Step.InstanceKey), Step: j.Step.Name}
}

func compareSummaries(a, b api.InstanceSummary) int {
	return cmp.Or(a.Planned.Compare(b.Planned), cmp.Compare(a.Workflow, b.Workflow))
}
