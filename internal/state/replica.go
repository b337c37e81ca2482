package state

import (
	"cmp"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

const (
	// maxReplicaIndex leaves room for the replicas that overlap in an update, and for those that are slow to stop.
	maxReplicaIndex = 4*limit.Replicas - 1
	// Steady is how long a replica must stay up for its failures to be forgotten.
	Steady = time.Minute
	// maxBackOff is where doubling stops.
	maxBackOff = 5 * time.Minute
)

// Retiring reports whether a replica has been told to stop for good.
func (t *Task) Retiring() bool { return t.Stop != 0 && t.Outcome.Reason == api.ReasonCancelled }

// replica returns one that waits or runs.
func (s *State) replica(id api.JobID, index int) (*Job, Task, error) {
	j, err := s.openJob(id)
	if err != nil {
		return nil, Task{}, err
	}
	t, _ := j.Task(index)
	if j.Spec.Service == "" || t.State != api.Pending && t.State != api.Running {
		return nil, t, api.NotFound.Errorf("job %d has no replica %d", id, index)
	}
	return j, t, nil
}

// AddReplica makes a task of a service's job wait to start.
type AddReplica struct {
	Job   api.JobID `cbor:"1,keyasint"`
	Index int       `cbor:"2,keyasint,omitempty"`
	// Displaced says that it replaces one on a node that has failed or is drained.
	Displaced bool `cbor:"3,keyasint,omitempty"`
}

func (c *AddReplica) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err != nil {
		return err
	}
	last, used := j.Task(c.Index)
	if j.Spec.Service == "" || j.CancelledWhole || used && !last.State.Ended() || c.Index < 0 || c.Index > maxReplicaIndex {
		return api.Conflict.Errorf("job %d cannot have a new replica %d", j.ID, c.Index)
	}
	j = s.editJob(j.ID)
	j.Cancelled.Remove(c.Index)
	// Attempts go on counting, since nodes know them by index and number.
	s.setTask(j, &Task{
		Position: c.Index, Attempt: last.Attempt, State: api.Pending, NotBefore: max(s.Now, last.LeaseEnd), LeaseEnd: last.LeaseEnd,
		Displaced: c.Displaced, DeletionCost: j.Spec.Placing.DeletionCost,
	})
	return nil
}

// StopReplica ends a replica for good. One on an unreachable node, unless it is fenced, is given up at once: the node stops it when it returns.
type StopReplica struct {
	Job     api.JobID `cbor:"1,keyasint"`
	Index   int       `cbor:"2,keyasint,omitempty"`
	Message string    `cbor:"3,keyasint"`
}

func (c *StopReplica) apply(s *State) error {
	j, t, err := s.replica(c.Job, c.Index)
	if err != nil {
		return err
	}
	j = s.editJob(j.ID)
	switch t.Outcome = (Outcome{Reason: api.ReasonCancelled, Message: c.Message}); {
	case t.State == api.Pending:
		t.State = api.Cancelled
		s.setTask(j, &t)
	case s.Node(t.Node).Unreachable != 0 && !j.Spec.Fence:
		s.endAttempt(j, &t, Outcome{}, false, s.Now, nil)
	default:
		t.Stop = cmp.Or(t.Stop, sigterm)
		s.setTask(j, &t)
	}
	if !j.HasPending() {
		s.dropPromise(j)
	}
	return nil
}

// RankReplica sets a replica's deletion cost.
type RankReplica struct {
	Job   api.JobID `cbor:"1,keyasint"`
	Index int       `cbor:"2,keyasint,omitempty"`
	Cost  int       `cbor:"3,keyasint,omitempty"`
}

func (c *RankReplica) apply(s *State) error {
	j, t, err := s.replica(c.Job, c.Index)
	if err == nil {
		t.DeletionCost = c.Cost
		s.setTask(s.editJob(j.ID), &t)
	}
	return err
}

// ReplicaUp says that a node has really started a replica's attempt.
type ReplicaUp struct {
	Job     api.JobID `cbor:"1,keyasint"`
	Index   int       `cbor:"2,keyasint,omitempty"`
	Attempt int       `cbor:"3,keyasint"`
	Node    NodeID    `cbor:"4,keyasint"`
}

func (c *ReplicaUp) apply(s *State) error {
	running, err := s.runningAttempt(c.Job, c.Index, c.Attempt, c.Node)
	if err == nil {
		t := *running
		t.Up = cmp.Or(t.Up, s.Now)
		s.setTask(s.editJob(c.Job), &t)
	}
	return err
}

// restart makes a replica whose attempt has ended wait again. RetriesUsed counts its failures in a row.
func (s *State) restart(j *Job, t *Task) {
	if t.Up != 0 && t.Up.Add(Steady) <= t.Ended {
		t.RetriesUsed = 0
	}
	t.State, t.NotBefore = api.Pending, max(s.Now, t.LeaseEnd)
	if why := t.Outcome.Reason; why != api.ReasonEvicted && why != api.ReasonLost {
		t.NotBefore = s.Now.Add(min(j.Spec.delay(t.RetriesUsed), max(maxBackOff, j.Spec.RetryDelay)))
		t.RetriesUsed++
	}
}
