package workflow

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// Act does something to an instance, whether it has a record, has been pruned or is yet to be made.
func (e *Editor) Act(key state.InstanceKey, verb api.InstanceVerb, o api.InstanceOptions) (changes api.InstanceChanges, err error) {
	w, err := e.Find(key)
	if err == nil {
		err = e.may(w)
	}
	if err = cmp.Or(err, checkOptions(verb, o)); err != nil {
		return changes, err
	}
	if err := e.checkVerb(w, key.Planned, verb); err != nil {
		return changes, err
	}
	if verb == api.RerunInstance {
		return e.rerun(key, o)
	}
	i, err := e.record(w, key.Planned)
	switch {
	case err != nil:
	case verb == api.FreezeInstance:
		err = e.mark(key, api.InstanceFrozen, api.ReasonFrozen, "frozen")
	case verb == api.UnfreezeInstance && key.Planned > max(w.Through, e.now) && i.Origin != api.OriginTrigger:
		err = e.forget(i) // it is the schedule's again, to make or to skip
	case verb == api.UnfreezeInstance:
		err = e.apply(&state.MarkInstance{InstanceKey: key, Standing: waiting, Keep: true})
	case verb == api.ForceInstance:
		err = e.mark(key, api.InstanceForceSucceeded, api.ReasonForced, "forced to success")
	case verb == api.CancelInstance:
		err = e.mark(key, api.InstanceCancelled, api.ReasonCancelled, "cancelled")
	case verb == api.ResumeInstance:
		changes.Warnings, err = pausedWarning(w), e.resume(w, i, o.Skip)
	}
	changes.Changed = []api.InstanceSummary{e.Summary(w, key.Planned)}
	return changes, err
}

func checkOptions(verb api.InstanceVerb, o api.InstanceOptions) error {
	if (o.Downstream || o.Failed) && verb != api.RerunInstance {
		return api.Invalid.Errorf("downstream and failed go with rerun, not with %s", verb)
	} else if o.Skip && verb != api.ResumeInstance {
		return api.Invalid.Errorf("skip goes with resume, not with %s", verb)
	}
	return nil
}

// checkVerb refuses what cannot be done to an instance in the state that it has.
func (e *Editor) checkVerb(w *state.Workflow, t state.Time, verb api.InstanceVerb) error {
	is, i := e.Summary(w, t), e.state.Instance(keyOf(w, t))
	_, known := e.known(keyOf(w, t))
	var allowed bool
	var rule string
	switch verb {
	case api.FreezeInstance:
		allowed, rule = is.State == api.InstanceWaiting || !known, "only one that has not begun can be frozen; cancel stops one that has"
	case api.UnfreezeInstance:
		allowed, rule = is.State == api.InstanceFrozen, "it is not frozen"
	case api.ForceInstance:
		allowed = is.State == api.InstanceFailed || is.State == api.InstanceCancelled || is.State == api.InstanceSuspended
		rule = "only one that is failed, cancelled or suspended can be forced"
	case api.CancelInstance:
		allowed, rule = !is.State.Ended(), "there is nothing left to cancel"
	case api.ResumeInstance:
		if allowed, rule = is.State == api.InstanceSuspended, "only a suspended one can be resumed"; is.State == api.InstancePaused {
			rule = "run `muster workflow resume " + w.Name + "`"
		}
	case api.RerunInstance:
		switch allowed, rule = is.State.Ended(), "only one that has ended can be run again"; {
		case is.State == api.InstanceFrozen:
			allowed, rule = false, "unfreeze it"
		case !known && !allowed:
			rule = "it has not been made; `muster workflow backfill` makes those whose time has passed"
		case allowed && i != nil && i.Phase() == state.Active:
			allowed, rule = false, "its steps are still stopping"
		}
	default:
		return api.Invalid.Errorf("%q is nothing that can be done to an instance", verb)
	}
	if !allowed {
		return api.Conflict.Errorf("instance %s %s: %s", is.InstanceRef, fate(is.State), rule)
	}
	return nil
}

// record returns that of an instance, which it first makes if there is none.
func (e *Editor) record(w *state.Workflow, t state.Time) (*state.Instance, error) {
	if i := e.state.Instance(keyOf(w, t)); i != nil {
		return i, nil
	}
	s := e.standing(w, t)
	if s.State == api.InstanceWaiting {
		s = waiting
	}
	if t > e.now && len(take(e.state.Instances(w.Name, state.Span{First: e.now, Last: state.Always.Last}), limit.Instances)) == limit.Instances {
		return nil, api.TooLarge.Errorf("%d instances of %s have been frozen or cancelled ahead of their time, which is the limit", limit.Instances, w.Name)
	}
	err := e.apply(&state.AddInstances{Workflow: w.Name, Times: []state.Time{t}, Origin: api.OriginSchedule, Standing: s})
	return e.state.Instance(keyOf(w, t)), err
}

func (e *Editor) resume(w *state.Workflow, i *state.Instance, skip bool) error {
	for _, at := range progressOf(w.FormOf(i), i).suspending {
		run := state.StepRun{Name: i.Steps[at].Name}
		if skip {
			run = i.Steps[at]
			run.Excused = true
		}
		if err := e.apply(&state.MarkStep{InstanceKey: i.InstanceKey, Step: at, Run: run}); err != nil {
			return err
		}
	}
	return e.apply(&state.MarkInstance{InstanceKey: i.InstanceKey, Standing: state.Standing{State: api.InstanceRunning}})
}

func (e *Editor) rerun(key state.InstanceKey, o api.InstanceOptions) (changes api.InstanceChanges, err error) {
	keys := []state.InstanceKey{key}
	if i := e.state.Instance(key); i == nil && o.Failed {
		changes.Warnings = []string{"which of its steps had succeeded is not remembered, so all run again"}
	}
	if o.Downstream {
		if keys, err = e.downstream(key, &changes); err != nil {
			return changes, err
		}
	}
	counts := map[string]int{}
	for _, k := range keys {
		counts[k.Workflow]++
	}
	for _, k := range keys {
		w := e.state.Workflow(k.Workflow)
		if n := counts[w.Name]; n > 0 {
			if err := e.takesWork(w, n); err != nil {
				return changes, err
			}
			counts[w.Name], changes.Warnings = 0, append(changes.Warnings, pausedWarning(w)...)
		}
		if _, err := e.record(w, k.Planned); err != nil {
			return changes, err
		}
		if err := e.apply(&state.MarkInstance{InstanceKey: k, Standing: waiting, Keep: o.Failed && k == key}); err != nil {
			return changes, err
		}
		changes.Changed = append(changes.Changed, e.Summary(w, k.Planned))
	}
	slices.SortFunc(changes.Changed[1:], compareSummaries)
	return changes, nil
}
