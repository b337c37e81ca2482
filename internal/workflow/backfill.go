package workflow

import (
	"fmt"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// Trigger makes an instance now. Its time is to the second and never on the minute, so that it is none that a schedule could plan.
func (e *Editor) Trigger(name string) (changes api.InstanceChanges, err error) {
	w, err := e.find(name)
	if err == nil {
		err = e.takesWork(w, 1)
	}
	if err != nil {
		return changes, err
	}
	t := e.now - e.now%state.Time(time.Second)
	for t%state.Time(minute) == 0 || e.state.Instance(keyOf(w, t)) != nil {
		t = t.Add(time.Second)
	}
	if err := e.apply(&state.AddInstances{Workflow: name, Times: []state.Time{t}, Origin: api.OriginTrigger, Standing: waiting}); err != nil {
		return changes, err
	}
	return api.InstanceChanges{Changed: []api.InstanceSummary{e.Summary(w, t)}, Warnings: pausedWarning(w)}, nil
}

func pausedWarning(w *state.Workflow) []string {
	if !w.Paused {
		return nil
	}
	return []string{fmt.Sprintf("%s is paused, so nothing starts until `muster workflow resume %[1]s`", w.Name)}
}

// Backfill has the instances run that a workflow's line gives for a time that has passed, whatever its start and end.
func (e *Editor) Backfill(name string, r api.BackfillRequest) (changes api.InstanceChanges, err error) {
	changes.Changed = []api.InstanceSummary{}
	w, err := e.find(name)
	if err != nil {
		return changes, err
	}
	planned, err := e.backfillTimes(w, r)
	if err != nil {
		return changes, err
	}
	add, wanted := &state.AddInstances{Workflow: name, Origin: api.OriginBackfill, Standing: waiting}, []state.Time{}
	for _, t := range planned {
		s, i := e.standing(w, t), e.state.Instance(keyOf(w, t))
		if s.State.Succeeded() && !r.Rerun || s.State == api.InstanceFrozen || i != nil && i.Phase() != state.Over {
			changes.Left = append(changes.Left, e.Summary(w, t))
		} else if wanted = append(wanted, t); i == nil {
			add.Times = append(add.Times, t)
		}
	}
	if r.To.After(e.now.Time()) {
		changes.Warnings = append(changes.Warnings, "times that have not come are left to the schedule")
	}
	if len(wanted) == 0 {
		return changes, nil
	}
	if err := e.takesWork(w, len(wanted)); err != nil {
		return changes, err
	}
	if err := e.apply(add); err != nil {
		return changes, err
	}
	for _, t := range wanted {
		if e.state.Instance(keyOf(w, t)).Phase() == state.Over {
			if err := e.apply(&state.MarkInstance{InstanceKey: keyOf(w, t), Standing: waiting}); err != nil {
				return changes, err
			}
		}
		changes.Changed = append(changes.Changed, e.Summary(w, t))
	}
	changes.Warnings = append(append(changes.Warnings, e.upstreamWarnings(w, wanted[0])...), pausedWarning(w)...)
	return changes, nil
}

func (e *Editor) backfillTimes(w *state.Workflow, r api.BackfillRequest) ([]state.Time, error) {
	if err := r.Validate(); err != nil {
		return nil, api.Invalid.Errorf("%v", err)
	} else if e.schedule(w) == nil {
		return nil, api.Conflict.Errorf("workflow %s has no schedule, and so no planned times: `muster workflow trigger %[1]s` runs it", w.Name)
	}
	from, to := state.At(r.From), state.At(r.To)
	switch planned := take(times(e.schedule(w).Unbounded(), state.Span{First: from, Last: min(to-1, e.now)}), limit.Instances+1); {
	case len(planned) > limit.Instances:
		return nil, api.TooLarge.Errorf("one backfill takes at most %d planned times: end this one at %s", limit.Instances, e.local(w, planned[limit.Instances]))
	case len(planned) == 0:
		return nil, api.Invalid.Errorf("no planned time of %s has passed from %s up to %s", w.Name, e.local(w, from), e.local(w, to))
	default:
		return planned, nil
	}
}

// upstreamWarnings tells of the dependencies that will not hold an instance back, since they reach before their workflow's start.
func (v *View) upstreamWarnings(w *state.Workflow, t state.Time) (warnings []string) {
	for _, d := range w.Wanted().DependsOn {
		up := v.state.Workflow(d.Workflow)
		if v.schedule(up) == nil {
			continue
		}
		if span := spanOf(v.schedule(w).Select(t.Time(), d.Manifest(), v.schedule(up).Unbounded())); span.Last != 0 && span.First < up.Timetable.First() {
			warnings = append(warnings, fmt.Sprintf("the schedule of %s starts at %s, and no earlier instance of it is waited for", up.Name, v.local(up, up.Timetable.First())))
		}
	}
	return warnings
}
