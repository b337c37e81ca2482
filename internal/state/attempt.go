package state

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

const (
	defaultRetryDelay = 10 * time.Second
	// maxRetryDelay is where doubling stops.
	maxRetryDelay = time.Hour
	sigterm       = 15
)

// Start places a task's next attempt on a node.
type Start struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Node     NodeID    `cbor:"3,keyasint"`
	// CPUs are the task's own, if it asks for a whole number.
	CPUs fit.CPUSet `cbor:"4,keyasint,omitempty"`
}

func (c *Start) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err != nil {
		return err
	}
	last, retried := j.Task(c.Position)
	request, n := j.Spec.Request(last.GrownMem), s.Node(c.Node)
	owned := 0
	if request.CPUs.Whole() {
		owned = int(request.CPUs / api.CPU)
	}
	switch {
	case j.Obstacle(s.Now) != "":
		return api.Conflict.Errorf("job %d may not start: %s", j.ID, j.Obstacle(s.Now))
	case !j.Waiting.Has(c.Position) && (!retried || last.State != api.Pending || last.NotBefore > s.Now):
		return api.Conflict.Errorf("position %d of job %d is not due to start", c.Position, j.ID)
	case n == nil || n.State() != api.NodeReady:
		return api.Conflict.Errorf("node %s takes no work", c.Node)
	case !n.Free().Covers(request):
		return api.Conflict.Errorf("node %s has %s free, not %s", n.Name, n.Free(), request)
	case c.CPUs.Len() != owned || c.CPUs.Common(n.Layout().CPUs()) != owned || c.CPUs.Common(n.Owned) > 0:
		return api.Conflict.Errorf("%q are not %d free CPUs of node %s", c.CPUs, owned, n.Name)
	}
	j = s.editJob(j.ID)
	j.Waiting.Remove(c.Position)
	if j.Started == 0 {
		j.Started = s.Now
	}
	if i, known := slices.BinarySearch(j.Nodes, c.Node); !known {
		j.Nodes = slices.Insert(j.Nodes, i, c.Node)
	}
	s.setTask(j, Task{
		Position: c.Position, Attempt: last.Attempt + 1, State: api.Running, Node: c.Node,
		Booked: request, CPUs: c.CPUs, Limited: j.Spec.Mem > 0, Started: s.Now,
		RetriesUsed: last.RetriesUsed, GrownMem: last.GrownMem,
	})
	n = s.editNode(c.Node)
	n.Booked, n.Owned = n.Booked.plus(request), n.Owned.Union(c.CPUs)
	n.Tasks++
	s.placements.Set(TaskRef{c.Node, j.ID, c.Position})
	return nil
}

// End frees the room of an attempt whose processes are gone, or given up.
type End struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Attempt  int       `cbor:"3,keyasint"`
	Node     NodeID    `cbor:"4,keyasint"`
	Outcome  Outcome   `cbor:"5,keyasint"`
	// Stopped says that an order to stop had reached the attempt before it ended.
	Stopped bool `cbor:"6,keyasint,omitempty"`
	// At is when it ended by the node's clock, which may be long ago if the node was away. 0 is now.
	At Time `cbor:"7,keyasint,omitempty"`
}

func (c *End) apply(s *State) error {
	t, err := s.runningAttempt(c.Job, c.Position, c.Attempt, c.Node)
	if err != nil {
		return err
	}
	t.LeaseEnd = 0 // its node has seen it go
	s.endAttempt(s.editJob(c.Job), t, c.Outcome, c.Stopped, cmp.Or(c.At, s.Now))
	return nil
}

func (s *State) runningAttempt(id api.JobID, position, attempt int, node NodeID) (Task, error) {
	j, err := s.openJob(id)
	if err != nil {
		return Task{}, err
	}
	t, _ := j.Task(position)
	if t.State != api.Running || t.Attempt != attempt || t.Node != node {
		return t, api.Conflict.Errorf("attempt %d of position %d of job %d is not running on node %s", attempt, position, id, node)
	}
	return t, nil
}

// MarkStuck records why an attempt that has been killed still holds its room.
type MarkStuck struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Attempt  int       `cbor:"3,keyasint"`
	Node     NodeID    `cbor:"4,keyasint"`
	Message  string    `cbor:"5,keyasint"`
}

func (c *MarkStuck) apply(s *State) error {
	t, err := s.runningAttempt(c.Job, c.Position, c.Attempt, c.Node)
	if err == nil {
		t.Stuck = c.Message
		s.setTask(s.editJob(c.Job), t)
	}
	return err
}

func (s *State) endAttempt(j *Job, t Task, how Outcome, stopped bool, at Time) {
	n := s.editNode(t.Node)
	n.Booked, n.Owned = n.Booked.minus(t.Booked), n.Owned.Without(t.CPUs)
	n.Tasks--
	s.placements.Delete(TaskRef{t.Node, j.ID, t.Position})

	// An eviction that came too late, or to a lost attempt, explains nothing.
	if why := t.Outcome; why.Reason == api.ReasonCancelled || why.Reason == api.ReasonEvicted && stopped && how.Reason != api.ReasonLost {
		how.Reason, how.Message = why.Reason, why.Message
	}
	t.Ended, t.Stop, t.Stuck, t.Outcome = min(max(at, t.Started), s.Now), 0, "", how
	j.LastExit = max(j.LastExit, t.Ended)
	switch {
	case how.Reason == "":
		t.State = api.Succeeded
	case how.Reason == api.ReasonCancelled:
		if t.State = api.Cancelled; j.Cancellation.ExitCode == nil {
			j.Cancellation = &Outcome{j.Cancellation.Reason, j.Cancellation.Message, how.ExitCode}
		}
	case how.Reason == api.ReasonEvicted && j.Attach == nil:
		t.State, t.NotBefore = api.Pending, s.Now
	case how.Reason != api.ReasonEvicted && t.RetriesUsed < j.Spec.Retries && j.Spec.retries(how):
		t.State, t.NotBefore = api.Pending, max(s.Now.Add(j.Spec.delay(t.RetriesUsed)), t.LeaseEnd)
		if t.RetriesUsed++; how.Reason == api.ReasonOOM && j.Spec.OOMGrowth > 1 && t.Limited {
			t.GrownMem = s.grow(j, t.Booked.Mem)
		}
	default:
		if t.State = api.Failed; j.Failure == nil {
			if j.Failure = &how; !j.Spec.Array.IsZero() {
				how.Message = fmt.Sprintf("task %d: %s", j.Spec.Array.Index(t.Position), how.Message)
			}
		}
	}
	s.setTask(j, t)
	if t.State.Ended() {
		s.tasksEnded(j, one(t.Position))
		s.finishIfDone(j)
	}
}

// retries reports whether retryOn covers a failure.
func (s *Spec) retries(how Outcome) bool {
	return len(s.RetryOn) == 0 || slices.Contains(s.RetryOn, string(how.Reason)) ||
		how.ExitCode != nil && slices.Contains(s.RetryOn, strconv.Itoa(*how.ExitCode))
}

func (s *Spec) delay(retriesUsed int) time.Duration {
	d := s.RetryDelay
	for ; retriesUsed > 0 && d > 0 && d < maxRetryDelay; retriesUsed-- {
		d = min(2*d, maxRetryDelay)
	}
	return d
}

// grow multiplies a memory limit, up to the largest node that could run the job: more would wait for ever.
func (s *State) grow(j *Job, mem api.Size) api.Size {
	largest := mem
	for n := range s.Nodes() {
		if n.Accepts(j.Spec.Require.Selector, j.Owner.UID) && n.Capacity().CPUs >= j.Spec.CPUs {
			largest = max(largest, n.Capacity().Mem)
		}
	}
	return api.Size(min(float64(mem)*j.Spec.OOMGrowth, float64(largest)))
}

// Evict tells a running attempt to stop. Its task then waits again without
// using a retry, unless a client is attached to it.
type Evict struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Message  string    `cbor:"3,keyasint"`
}

func (c *Evict) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err != nil {
		return err
	}
	t, _ := j.Task(c.Position)
	if t.State != api.Running || t.Stop != 0 {
		return api.Conflict.Errorf("position %d of job %d is not running, or is stopping already", c.Position, j.ID)
	}
	t.Stop, t.Outcome = sigterm, Outcome{Reason: api.ReasonEvicted, Message: c.Message}
	s.setTask(s.editJob(j.ID), t)
	return nil
}
