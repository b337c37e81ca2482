package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// refusedPause is the time between two tries to submit a step that a closed or full queue has refused.
const refusedPause = 2 * time.Second

// progress sorts the steps of an instance that has begun, by their positions.
type progress struct {
	// due have all that they need, and no job. open have one that has not ended.
	due, open []int
	// Those that have failed are sorted by what follows from that.
	failing, suspending, tolerated []int
}

func progressOf(f *state.Form, i *state.Instance) (p progress) {
	unended := func(at int) bool { return i.Steps[at].State == "" }
	for at, r := range i.Steps {
		switch step := f.Steps[at]; {
		case r.Open():
			p.open = append(p.open, at)
		case r.State == "" && !slices.ContainsFunc(step.Needs, unended):
			p.due = append(p.due, at)
		case !r.Failed():
		case r.Excused || step.OnFailure == api.StepContinue:
			p.tolerated = append(p.tolerated, at)
		case step.OnFailure == api.StepSuspend:
			p.suspending = append(p.suspending, at)
		default:
			p.failing = append(p.failing, at)
		}
	}
	return p
}

// standing is what its steps make of an instance.
func (p progress) standing(i *state.Instance) state.Standing {
	blame := func(becomes api.InstanceState, steps []int) state.Standing {
		return state.Standing{State: becomes, Reason: api.ReasonStep, Message: failures(i, steps), Job: i.Steps[steps[0]].Job}
	}
	switch {
	case len(p.failing) > 0 && len(p.open) == 0:
		return blame(api.InstanceFailed, p.failing)
	case len(p.suspending) > 0 && len(p.failing) == 0:
		return blame(api.InstanceSuspended, p.suspending)
	case len(p.open)+len(p.due) > 0:
		return state.Standing{State: api.InstanceRunning}
	case len(p.tolerated) > 0:
		return blame(api.InstanceSucceededWithFailures, p.tolerated)
	}
	return state.Standing{State: api.InstanceSucceeded}
}

// failures tells of the first of some failed steps.
func failures(i *state.Instance, steps []int) string {
	r := i.Steps[steps[0]]
	message := fmt.Sprintf("step %s (job %d) failed: %s", r.Name, r.Job, r.Message)
	if r.Job == 0 {
		message = fmt.Sprintf("step %s was refused: %s", r.Name, r.Message)
	} else if r.State == api.Cancelled {
		message = fmt.Sprintf("step %s (job %d) was %s", r.Name, r.Job, r.Message)
	}
	if len(steps) > 1 {
		message += fmt.Sprintf("; %d steps have failed in all", len(steps))
	}
	return message
}

// drive moves an instance on that has begun and not ended.
func (e *Engine) drive(w *state.Workflow, i *state.Instance) error {
	f := w.FormOf(i)
	p := progressOf(f, i)
	if s := p.standing(i); s.State != i.State {
		return e.settle(i, s)
	}
	if w.Paused || len(p.failing)+len(p.suspending) > 0 {
		return nil
	}
	for _, at := range p.due {
		spec, err := e.admit(f, f.Steps[at])
		e.work += lookCost
		switch {
		case passing(err):
			e.alarms.set(i.InstanceKey, e.now.Add(refusedPause))
			continue
		case err != nil: // the next look sees what follows from the failure
			run := state.StepRun{Name: i.Steps[at].Name, State: api.Failed, Message: err.Error()}
			return e.apply(&state.MarkStep{InstanceKey: i.InstanceKey, Step: at, Run: run})
		}
		spec.Name, spec.Program = w.Name+"."+spec.Name, state.Program{OwnEnv: append(e.env(w, i.Planned), "MUSTER_STEP="+spec.Name)}
		e.work += spec.Size() / bytesPerLook
		if err := e.apply(&state.StartStep{InstanceKey: i.InstanceKey, Step: at, Spec: spec}); err != nil {
			return err
		}
	}
	return nil
}

// env is what the jobs of an instance are told of it.
func (v *View) env(w *state.Workflow, planned state.Time) []string {
	previous := ""
	if t := v.previous(w, planned); t != 0 {
		previous = v.local(w, t)
	}
	return []string{"MUSTER_WORKFLOW=" + w.Name, "MUSTER_PLANNED_TIME=" + v.local(w, planned), "MUSTER_PREVIOUS_PLANNED_TIME=" + previous}
}

func submitter(f *state.Form) scheduler.Submitter {
	return scheduler.Submitter{User: f.Owner, Groups: f.Groups, Admin: f.Admin}
}

// job is a step as the scheduler admits it: without its environment, which that does not read.
func (v *View) job(step state.Step) *api.Job {
	job := v.state.StepManifest(step, false)
	job.Script = step.Spec.Program.Script
	return job
}

// admit puts a step through what any job must pass today. Its size was checked when it was applied: for a node that has left since, it waits.
func (v *View) admit(f *state.Form, step state.Step) (*state.Spec, error) {
	job := v.job(step)
	job.Hold = true
	spec, _, err := scheduler.Admit(v.state, job, submitter(f), nil)
	if err != nil {
		return nil, err
	}
	return spec, cmp.Or(v.state.TakesJobs(spec.Queue), scheduler.CheckJobCount(v.state, f.Owner))
}

// passing reports whether a refusal is for now only: the queue is closed, or the user has too many jobs.
func passing(err error) bool {
	return err != nil && (api.CodeOf(err) == api.Conflict || api.CodeOf(err) == api.TooLarge)
}
