package workflow

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/calendar"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

const (
	minute = time.Minute
	// maxEras bounds the earlier lines that a schedule remembers.
	maxEras = 64
)

// Editor carries out one request of a user. After an error, the commands that it has applied must be undone.
type Editor struct {
	*View
	apply func(state.Command) error
	// by names the user, and may refuses the workflows that are not theirs to change.
	by  string
	may func(*state.Workflow) error
	// set names the workflows that have been changed, and moved those of them whose times have.
	set   []string
	moved map[string]bool
}

// NewEditor acts on a state through apply, for the user named by.
func NewEditor(s *state.State, now state.Time, apply func(state.Command) error, by string, may func(*state.Workflow) error) *Editor {
	return &Editor{View: NewView(s, now), apply: apply, by: by, may: may, moved: map[string]bool{}}
}

// find returns a workflow that the user may change.
func (e *Editor) find(name string) (*state.Workflow, error) {
	w, err := e.state.FindWorkflow(name)
	if err != nil {
		return nil, err
	}
	return w, e.may(w)
}

// Set makes or changes a valid workflow, whose steps are to run as who. [Editor.Check] must follow the last Set.
func (e *Editor) Set(m *api.Workflow, who scheduler.Submitter) error {
	old := e.state.Workflow(m.Name)
	var before *state.Timetable
	if old != nil {
		if err := e.may(old); err != nil {
			return err
		}
		before = old.Timetable
	}
	c := e.state.NewSetWorkflow(m)
	c.Form.Owner, c.Form.Groups, c.Form.Admin, c.Timetable = who.User, who.Groups, who.Admin, e.timetable(m, before)
	if _, err := parse(c.Timetable); err != nil {
		return api.Invalid.Errorf("schedule: %v", err)
	}
	moved := !reflect.DeepEqual(before, c.Timetable)
	if old != nil && !moved && old.Wanted().Same(c.Form) {
		return nil
	}
	for _, step := range c.Form.Steps {
		if _, _, err := scheduler.Admit(e.state, e.job(step), who, nil); err != nil && !passing(err) {
			return api.CodeOf(err).Errorf("step %s: %v", step.Spec.Name, err)
		}
	}
	if e.set = append(e.set, m.Name); old != nil && moved {
		e.moved[m.Name] = true
	}
	if err := e.apply(c); err != nil || !e.moved[m.Name] {
		return err
	}
	return e.dropUnplanned(e.state.Workflow(m.Name))
}

// timetable keeps the line that a schedule had until now, so that an edit never changes which times have been planned.
func (e *Editor) timetable(m *api.Workflow, old *state.Timetable) *state.Timetable {
	s := m.Schedule
	if s == nil {
		return nil
	}
	t := &state.Timetable{Cron: s.Cron, Zone: s.TimeZone, Start: state.At(s.Start), End: state.At(s.End), Applied: e.now}
	if old == nil {
		return t
	}
	if t.Applied, t.Eras = old.Applied, old.Eras; old.Cron == t.Cron && old.Zone == t.Zone {
		return t
	}
	era := func(from, through state.Time) []state.Era {
		if from > through {
			return nil
		}
		return []state.Era{{Cron: old.Cron, Zone: old.Zone, From: from, Through: through}}
	}
	// A backfill may have taken the line back to before the start, and before all earlier lines.
	if from, n := min(old.First(), e.state.Remembered(m.Name).First), len(old.Eras); n == 0 {
		t.Eras = era(from, e.now)
	} else {
		t.Eras = slices.Concat(era(from, old.Eras[0].From-1), old.Eras, era(old.Eras[n-1].Through+1, e.now))
	}
	t.Eras = t.Eras[max(len(t.Eras)-maxEras, 0):]
	return t
}

// dropUnplanned removes the records that were made ahead, by hand, for times that a workflow no longer has.
func (e *Editor) dropUnplanned(w *state.Workflow) error {
	for _, i := range slices.Collect(e.state.Instances(w.Name, state.Span{First: e.now + 1, Last: state.Always.Last})) {
		if s := e.schedule(w); i.Origin != api.OriginTrigger && (s == nil || !s.Has(i.Planned.Time())) {
			if err := e.forget(i); err != nil {
				return err
			}
		}
	}
	return nil
}

// forget leaves no trace of an instance that has not begun.
func (e *Editor) forget(i *state.Instance) error {
	if i.Phase() == state.Waiting {
		if err := e.mark(i.InstanceKey, api.InstanceCancelled, api.ReasonCancelled, "cancelled"); err != nil {
			return err
		}
	}
	return e.apply(&state.PruneInstances{Workflow: i.Workflow, Spans: []state.Span{{Last: i.Planned}}})
}

// mark gives a record a standing by hand.
func (e *Editor) mark(key state.InstanceKey, becomes api.InstanceState, reason api.Reason, done string) error {
	return e.apply(&state.MarkInstance{InstanceKey: key, Standing: state.Standing{State: becomes, Reason: reason, Message: done + " by " + e.by}})
}

// Check refuses dependencies that cannot work, of the workflows that have been set and of those that depend on them. It names the one at fault.
func (e *Editor) Check() (workflow string, err error) {
	var affected []string
	for name := range e.moved {
		affected = append(affected, e.state.Dependants(name)...)
	}
	slices.Sort(affected)
	names := slices.Concat(e.set, slices.Compact(affected))
	workflow, err = calendar.Check(names, func(name string) *calendar.Node {
		w := e.state.Workflow(name)
		if w == nil {
			return nil
		}
		node := &calendar.Node{Schedule: e.schedule(w)}
		for _, d := range w.Wanted().DependsOn {
			node.DependsOn = append(node.DependsOn, d.Manifest())
		}
		return node
	}, e.now.Time())
	if err != nil && !slices.Contains(e.set, workflow) {
		return workflow, api.Invalid.Errorf("workflow %s would no longer work: %v", workflow, err)
	} else if err != nil {
		return workflow, api.Invalid.Errorf("%v", err)
	}
	return "", nil
}

// Delete removes workflows, which may depend on each other, and cancels the steps that they have running.
func (e *Editor) Delete(names ...string) error {
	for _, name := range names {
		if _, err := e.find(name); err != nil {
			return err
		}
	}
	return e.apply(&state.DeleteWorkflows{Names: names, By: e.by})
}

// Steer starts, stops, pauses or resumes a workflow. Doing so twice is harmless. It returns the instances that a stop has cancelled.
func (e *Editor) Steer(name string, verb api.WorkflowVerb) (changes api.InstanceChanges, err error) {
	changes.Changed = []api.InstanceSummary{}
	w, err := e.find(name)
	if err != nil {
		return changes, err
	}
	c := &state.SteerWorkflow{Name: name, Stopped: w.Stopped, Paused: w.Paused}
	switch verb {
	case api.PauseWorkflow, api.ResumeWorkflow:
		if c.Paused = verb == api.PauseWorkflow; w.Stopped && !c.Paused {
			changes.Warnings = []string{fmt.Sprintf("its schedule is stopped: `muster workflow start %s` starts it", name)}
		}
	case api.StartWorkflow, api.StopWorkflow:
		if w.Timetable == nil {
			return changes, api.Conflict.Errorf("workflow %s has no schedule to %s: `muster workflow trigger %[1]s` runs it", name, verb)
		}
		if c.Stopped = verb == api.StopWorkflow; c.Stopped {
			err = e.stop(w, &changes)
		} else if next := e.upcoming(w); w.Stopped && next != 0 && next <= e.now {
			err = e.apply(passOver(w, e.now, api.ReasonStopped))
		}
		if w.Paused && !c.Stopped {
			changes.Warnings = []string{fmt.Sprintf("it is paused: `muster workflow resume %s` lets its steps start", name)}
		}
	default:
		err = api.Invalid.Errorf("%q is nothing that can be done to a workflow", verb)
	}
	if err != nil {
		return changes, err
	}
	return changes, e.apply(c)
}

func (e *Editor) stop(w *state.Workflow, changes *api.InstanceChanges) error {
	for _, i := range slices.Collect(e.state.InstancesIn(w.Name, state.Waiting)) {
		if i.Origin != api.OriginSchedule || again(i) {
			continue
		}
		if err := e.mark(i.InstanceKey, api.InstanceCancelled, api.ReasonStopped, "its schedule was stopped"); err != nil {
			return err
		}
		changes.Changed = append(changes.Changed, e.Summary(w, i.Planned))
	}
	if names := slices.DeleteFunc(e.state.Dependants(w.Name), func(name string) bool { return name == w.Name }); len(names) > 0 {
		changes.Warnings = []string{fmt.Sprintf("instances of %s that wait for it will be cancelled; `muster workflow pause` would keep them waiting", state.FirstFew(names, " and "))}
	}
	return nil
}

// takesWork refuses to make work for a workflow whose steps could not be submitted, or of which too much would wait.
func (e *Editor) takesWork(w *state.Workflow, more int) error {
	if room := e.room(w); more > room {
		return api.TooLarge.Errorf("%d instances of %s would wait, and the limit is %d: ask for fewer at a time", w.Records[state.Waiting]+more, w.Name, w.Records[state.Waiting]+room)
	}
	for _, step := range w.Wanted().Steps {
		if _, err := e.admit(w.Wanted(), step); err != nil {
			return cmp.Or(api.CodeOf(err), api.Invalid).Errorf("step %s of %s: %v", step.Spec.Name, w.Name, err)
		}
	}
	return nil
}
