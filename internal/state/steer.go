package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api"
)

// Hold keeps a job's tasks from starting, or lets them again.
type Hold struct {
	Job api.JobID `cbor:"1,keyasint"`
	On  bool      `cbor:"2,keyasint,omitempty"`
}

func (c *Hold) apply(s *State) error {
	j, err := s.plainJob(c.Job)
	switch {
	case err != nil:
		return err
	case c.On && !j.HasPending() && len(j.Lanes.Tasks) == 0:
		return api.Conflict.Errorf("job %d has no task left to start; pause freezes a running one", j.ID)
	case !c.On && !j.Held:
		return api.Conflict.Errorf("job %d is not held", j.ID)
	}
	j = s.editJob(j.ID)
	j.Held, j.HeldByRestore = c.On, j.HeldByRestore && c.On
	s.recallLanes(j)
	return nil
}

// Pause freezes a job's running tasks and starts no others, or undoes that.
type Pause struct {
	Job api.JobID `cbor:"1,keyasint"`
	On  bool      `cbor:"2,keyasint,omitempty"`
}

func (c *Pause) apply(s *State) error {
	j, err := s.plainJob(c.Job)
	switch {
	case err != nil:
		return err
	case c.On && j.CancelledWhole:
		return api.Conflict.Errorf("job %d is being cancelled", j.ID)
	case c.On && j.State() == api.Pending:
		return api.Conflict.Errorf("job %d is not running; hold keeps it from starting", j.ID)
	case !c.On && !j.Paused:
		return api.Conflict.Errorf("job %d is not paused", j.ID)
	}
	j = s.editJob(j.ID)
	if c.On && !j.Paused {
		j.PausedAt = s.Now
	} else if !c.On {
		for _, t := range slices.Collect(j.Tasks(api.Running)) {
			t.Frozen += time.Duration(s.Now - j.PausedAt)
			s.setTask(j, &t)
		}
	}
	j.Paused = c.On
	s.touchRunning(j)
	return nil
}

// Cancel ends a job's waiting tasks, and tells its running ones to stop.
type Cancel struct {
	Job api.JobID `cbor:"1,keyasint"`
	// Tasks holds the indexes to cancel; it is zero for the whole job.
	Tasks Array `cbor:"2,keyasint,omitzero"`
	// Signal replaces SIGTERM.
	Signal int    `cbor:"3,keyasint,omitempty"`
	By     string `cbor:"4,keyasint"`
}

func (c *Cancel) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err == nil && !j.CancelledWhole { // the replicas of a service that has been deleted may be hurried
		_, err = s.plainJob(c.Job)
	}
	if err != nil {
		return err
	}
	why := Outcome{Reason: api.ReasonCancelled, Message: "cancelled by " + c.By}
	if c.Tasks.IsZero() {
		s.cancelWhole(s.editJob(j.ID), why, c.Signal)
		return nil
	}
	if j.Spec.Gang != nil {
		return api.Conflict.Errorf("job %d is a gang, whose tasks end together: cancel the job", j.ID)
	}
	open := c.Tasks.all().translate(c.Tasks, j.Spec.Array)
	if open.removeAll(union(j.Succeeded, j.Failed, j.Cancelled)); len(open) == 0 {
		return api.Conflict.Errorf("job %d has no task %s that waits or runs", j.ID, c.Tasks)
	}
	j = s.editJob(j.ID)
	j.Cancellation = cmp.Or(j.Cancellation, &why)
	s.cancelTasks(j, open, why, c.Signal)
	return nil
}

func (s *State) cancelWhole(j *Job, why Outcome, signal int) {
	if !j.CancelledWhole {
		j.CancelledWhole, j.Cancellation = true, &why
	}
	j.Paused = false
	s.cancelTasks(j, j.Spec.Array.all(), why, signal)
}

func (s *State) cancelTasks(j *Job, which Positions, why Outcome, signal int) {
	ended := union(j.Waiting, j.Gated).common(which)
	j.Waiting.removeAll(ended)
	j.Gated.removeAll(ended)
	j.Cancelled.addAll(ended)
	s.withdraw(j, which, why, signal)
	var retries Positions
	for _, t := range slices.AppendSeq(slices.Collect(j.Tasks(api.Running)), j.Tasks(api.Pending)) {
		if !which.Has(t.Position) {
			continue
		}
		if t.Outcome = why; t.State == api.Running {
			t.Stop = cmp.Or(signal, t.Stop, sigterm)
		} else {
			t.State = api.Cancelled
			retries.Add(t.Position)
		}
		s.setTask(j, &t)
	}
	s.tasksEnded(j, union(ended, retries))
	s.finishIfDone(j)
}
