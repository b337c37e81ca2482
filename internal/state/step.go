package state

import (
	"slices"

	"github.com/muster/muster/api"
)

// StepRef names the step that a job is.
type StepRef struct {
	InstanceKey
	Name string `cbor:"3,keyasint"`
}

// StepRun is how far one step of an instance has come. It outlives the step's job.
type StepRun struct {
	Name string    `cbor:"1,keyasint"`
	Job  api.JobID `cbor:"2,keyasint,omitempty"`
	// State is how it ended, or "". Message says why, unless it succeeded.
	State   api.State `cbor:"3,keyasint,omitempty"`
	Message string    `cbor:"4,keyasint,omitempty"`
	// Excused marks a failure that somebody has told the instance to go on from.
	Excused bool `cbor:"5,keyasint,omitempty"`
}

// Open reports whether it has a job that has not ended.
func (r StepRun) Open() bool { return r.Job != 0 && r.State == "" }

// Failed reports whether it has ended in any way but success.
func (r StepRun) Failed() bool { return r.State != "" && r.State != api.Succeeded }

func (i *Instance) stepNamed(name string) int {
	return slices.IndexFunc(i.Steps, func(r StepRun) bool { return r.Name == name })
}

func (s *State) putStep(old *Instance, at int, r StepRun) {
	i := *old
	i.Steps = slices.Clone(i.Steps)
	i.Steps[at] = r
	s.putInstance(old, &i)
}

// idleStep returns an instance that has begun and not ended, and whose step at a position has no open job.
func (s *State) idleStep(key InstanceKey, at int) (*Instance, error) {
	i, err := s.findInstance(key)
	if err == nil && (i.Phase() != Active || i.State.Ended() || at < 0 || at >= len(i.Steps) || i.Steps[at].Open()) {
		return nil, api.Conflict.Errorf("instance %s is %s, and its step %d cannot change", key, i.State, at)
	}
	return i, err
}

// StartStep submits a step's job.
type StartStep struct {
	InstanceKey
	Step int `cbor:"3,keyasint,omitempty"`
	// Spec has of its program only OwnEnv. The rest is the step's, which spares the log a script for each instance.
	Spec *Spec `cbor:"4,keyasint"`
}

func (c *StartStep) apply(s *State) error {
	i, err := s.idleStep(c.InstanceKey, c.Step)
	if err != nil {
		return err
	} else if r := i.Steps[c.Step]; r.State != "" {
		return api.Conflict.Errorf("step %s of %s has run", r.Name, c.InstanceKey)
	} else if err := s.TakesJobs(c.Spec.Queue); err != nil {
		return err
	}
	f, spec := s.Workflow(c.Workflow).FormOf(i), new(*c.Spec)
	spec.Program = f.Steps[c.Step].Spec.Program
	spec.Program.OwnEnv = c.Spec.Program.OwnEnv
	_ = s.holdEnv(spec.Program.Env, nil) // the form holds it, so it is stored
	j := s.addJob(spec, f.Owner)
	j.Step = &StepRef{c.InstanceKey, i.Steps[c.Step].Name}
	s.noteRequest(spec, spec.Array.Len())
	s.putStep(i, c.Step, StepRun{Name: j.Step.Name, Job: j.ID})
	return nil
}

// MarkStep replaces the record of a step that has no open job: to fail it unsubmitted, to excuse it, or to have it run again.
type MarkStep struct {
	InstanceKey
	Step int     `cbor:"3,keyasint,omitempty"`
	Run  StepRun `cbor:"4,keyasint"`
}

func (c *MarkStep) apply(s *State) error {
	i, err := s.idleStep(c.InstanceKey, c.Step)
	if err != nil {
		return err
	} else if c.Run.Open() || c.Run.Name != i.Steps[c.Step].Name {
		return api.Internal.Errorf("step %d of %s cannot become %+v", c.Step, c.InstanceKey, c.Run)
	}
	s.putStep(i, c.Step, c.Run)
	return nil
}

// stepOf returns the instance of which a job is still a step, and that step's position; or nil.
func (s *State) stepOf(j *Job) (*Instance, int) {
	if j.Step == nil {
		return nil, 0
	}
	if i := s.Instance(j.Step.InstanceKey); i != nil {
		if at := i.stepNamed(j.Step.Name); at >= 0 && i.Steps[at].Job == j.ID {
			return i, at
		}
	}
	return nil, 0
}

// followStep has an instance learn that a job has ended, or is being retried.
func (s *State) followStep(j *Job) {
	i, at := s.stepOf(j)
	if i == nil {
		return
	}
	r := StepRun{Name: j.Step.Name, Job: j.ID}
	if j.Ended != 0 {
		r.State, r.Message = j.State(), j.Outcome().Message
	}
	s.putStep(i, at, r)
}

// checkStepRetry refuses a retry that no instance would hear of.
func (s *State) checkStepRetry(j *Job) error {
	if i, _ := s.stepOf(j); j.Step != nil && (i == nil || i.State.Ended()) {
		return api.Conflict.Errorf("job %d was a step of an instance that has ended or moved on: use `muster instance rerun --failed %s`", j.ID, j.Step.InstanceKey)
	}
	return nil
}

func (s *State) cancelSteps(i *Instance, message string) {
	for _, r := range i.Steps {
		if r.Open() {
			s.cancelWhole(s.editJob(r.Job), Outcome{Reason: api.ReasonCancelled, Message: message}, 0)
		}
	}
}
