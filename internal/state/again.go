package state

import (
	"slices"

	"github.com/muster/muster/api"
)

// Retry makes a job's failed tasks wait again, each with all of its retries.
type Retry struct {
	Job api.JobID `cbor:"1,keyasint"`
}

func (c *Retry) apply(s *State) error {
	j, err := s.FindJob(c.Job)
	if err != nil {
		return err
	} else if len(j.Failed) == 0 {
		return api.Conflict.Errorf("job %d has no failed task; it is %s", j.ID, j.State())
	}
	return s.runAgain(j, slices.Collect(j.Tasks(api.Failed)), "retry")
}

// runAgain makes some of a job's ended tasks wait, or all of a gang's.
func (s *State) runAgain(j *Job, tasks []Task, verb string) error {
	switch {
	case j.CancelledWhole && j.Ended == 0:
		return api.Conflict.Errorf("job %d is being cancelled; %s it once it has ended", j.ID, verb)
	case j.Spec.Gang != nil && j.Ended == 0:
		return api.Conflict.Errorf("the tasks of job %d are still stopping; %s it once it has ended", j.ID, verb)
	case j.Ended != 0 && s.TakesJobs(j.Spec.Queue) != nil:
		return s.TakesJobs(j.Spec.Queue)
	}
	if err := s.checkStepRetry(j); err != nil {
		return err
	}
	j = s.editJob(j.ID)
	if j.Ended != 0 {
		s.finished.Delete(ending{j.Ended, j.ID})
		s.markUnfinished(j)
		j.Attach = nil // its client has left with the result
	}
	j.Ended, j.CancelledWhole = 0, false
	var again Positions
	for _, t := range tasks {
		again.Add(t.Position)
		t.State, t.RetriesUsed, t.NotBefore = api.Pending, 0, max(s.Now, t.LeaseEnd)
		s.setTask(j, &t)
	}
	j.Succeeded.removeAll(again)
	if j.Failed.removeAll(again); len(j.Failed) == 0 {
		j.Failure = nil
	}
	if j.Spec.Gang != nil {
		j.Gang.RetriesUsed = 0
		s.regroup(j)
	}
	if j.Cancelled.removeAll(again); len(j.Cancelled) == 0 && !j.cancelling() {
		j.Cancellation = nil
	}
	s.followStep(j)
	return nil
}

func (j *Job) cancelling() bool {
	return slices.ContainsFunc(slices.Collect(j.Tasks(api.Running)), func(t Task) bool { return t.Outcome.Reason == api.ReasonCancelled })
}

// Requeue stops running tasks, which then wait again without using a retry, however they end.
type Requeue struct {
	Job api.JobID `cbor:"1,keyasint"`
	// Tasks holds the indexes; it is zero for the whole job.
	Tasks Array `cbor:"2,keyasint,omitzero"`
	// Ended takes in those that have run and ended, but an array's successes, of which no record is left to count attempts by.
	Ended bool   `cbor:"3,keyasint,omitempty"`
	By    string `cbor:"4,keyasint"`
}

func (c *Requeue) apply(s *State) error {
	j, err := s.FindJob(c.Job)
	switch {
	case err != nil:
		return err
	case j.Spec.Service != "":
		return api.Conflict.Errorf("job %d runs the replicas of a service", j.ID)
	case j.Spec.Gang != nil && !c.Tasks.IsZero():
		return api.Conflict.Errorf("job %d is a gang, whose tasks start together: requeue the job", j.ID)
	}
	running, ended := c.choose(j)
	switch {
	case len(ended) > 0 && (j.Spec.Gang == nil || len(running) == 0):
		if err := s.runAgain(j, ended, "requeue"); err != nil {
			return err
		}
	case len(running) == 0:
		return api.Conflict.Errorf("job %d has no such task that runs, or that has run and may again; it is %s", j.ID, j.State())
	}
	j = s.editJob(j.ID)
	for _, t := range running {
		if j.Spec.Gang != nil {
			j.Gang.Phase = GangRestarts
		}
		t.Stop, t.Outcome = sigterm, Outcome{Reason: api.ReasonRequeued, Message: "requeued by " + c.By}
		s.setTask(j, &t)
	}
	return nil
}

func (c *Requeue) choose(j *Job) (running, ended []Task) {
	for _, t := range j.records() {
		switch _, named := c.Tasks.Position(j.Spec.Array.Index(t.Position)); {
		case !named && !c.Tasks.IsZero():
		case t.State == api.Running && t.Stop == 0:
			running = append(running, t)
		case t.State.Ended() && c.Ended:
			ended = append(ended, t)
		}
	}
	return running, ended
}
