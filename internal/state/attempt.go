package state

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/api"
)

const (
	defaultRetryDelay = 10 * time.Second
	// maxRetryDelay is where doubling stops.
	maxRetryDelay = time.Hour
	sigterm       = 15
)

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
	// Used is nil where the node has measured nothing.
	Used *Measurement `cbor:"8,keyasint,omitempty"`
	Lane LaneEnd      `cbor:"9,keyasint,omitempty"`
}

func (c *End) apply(s *State) error {
	running, err := s.runningAttempt(c.Job, c.Position, c.Attempt, c.Node)
	if err != nil {
		return err
	}
	t := *running
	t.LeaseEnd = 0 // its node has seen it go
	s.extendStreak(&t, c)
	j, at := s.editJob(c.Job), cmp.Or(c.At, s.Now)
	end := func(t Task) { s.endAttempt(j, &t, c.Outcome, c.Stopped, at, c.Used) }
	switch {
	case c.Lane == LanePassed && t.Lane.Len() > 0:
		s.passLane(j, t, at, func(t Task) {
			t.Stop, t.Outcome = 0, Outcome{} // An order to stop would have closed the lane, so it has come after the end.
			end(t)
		})
	case c.Lane == LaneLost:
		s.loseLane(j, t, "node "+s.Node(t.Node).Name+" has lost its record", end)
	default:
		s.closeLane(j, &t)
		s.endAttempt(j, &t, c.Outcome, c.Stopped, at, c.Used)
	}
	return nil
}

// runningAttempt returns a record, which must not be changed.
func (s *State) runningAttempt(id api.JobID, position, attempt int, node NodeID) (*Task, error) {
	j, err := s.openJob(id)
	if err != nil {
		return nil, err
	}
	t := j.Record(position)
	if t == nil || t.State != api.Running || t.Attempt != attempt || t.Node != node {
		return nil, api.Conflict.Errorf("attempt %d of position %d of job %d is not running on node %s", attempt, position, id, node)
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
	running, err := s.runningAttempt(c.Job, c.Position, c.Attempt, c.Node)
	if err == nil {
		t := *running
		t.Stuck = c.Message
		s.setTask(s.editJob(c.Job), &t)
	}
	return err
}

// endAttempt changes t, which is a copy of the record.
func (s *State) endAttempt(j *Job, t *Task, how Outcome, stopped bool, at Time, used *Measurement) {
	n := s.editNode(t.Node)
	n.release(t)
	n.leave(placed{j.ID, t.Position})
	s.BookedCounts = s.BookedCounts.plus(t.Counted, -1)

	if how.Reason == api.ReasonEvicted { // which only a node says
		s.happened(j, Happening{Kind: AttemptEvicted, Cause: ForMemory})
	}
	// An order to stop that came too late, or to a lost attempt, explains nothing, unless it was a user's.
	if why := t.Outcome; why.Reason == api.ReasonCancelled || why.Reason == api.ReasonRequeued || t.Stop != 0 && stopped && how.Reason != api.ReasonLost {
		how.Reason, how.Message = why.Reason, why.Message
	}
	s.happened(j, Happening{Kind: AttemptEnded, Reason: how.Reason})
	t.Displaced = how.Reason == api.ReasonLost || t.Displaced && how.Reason == api.ReasonEvicted
	if how.Reason == api.ReasonEvicted {
		t.GrownMem = s.outgrown(j, *t, used)
	}
	t.Ended, t.Stop, t.Stuck, t.Outcome, t.Wanted = min(max(at, t.Started), s.Now), 0, "", how, Resources{}
	j.LastExit = max(j.LastExit, t.Ended)
	s.charge(j, t, used)
	switch {
	case how.Reason == api.ReasonCancelled:
		if t.State = api.Cancelled; j.Cancellation != nil && j.Cancellation.ExitCode == nil {
			j.Cancellation = &Outcome{j.Cancellation.Reason, j.Cancellation.Message, how.ExitCode}
		}
	case j.Spec.Service != "":
		s.restart(j, t)
	case j.Spec.Gang != nil:
		s.endMember(j, *t)
		return
	case how.Reason == "":
		t.State = api.Succeeded
	case how.Reason == api.ReasonEvicted && !j.Spec.FailOnEvict:
		t.State, t.NotBefore = api.Pending, s.Now
	case how.Reason == api.ReasonRequeued:
		t.State, t.NotBefore = api.Pending, max(s.Now, t.LeaseEnd)
	case how.Reason != api.ReasonEvicted && t.RetriesUsed < j.Spec.Retries && j.Spec.retries(how):
		t.State, t.NotBefore = api.Pending, max(s.Now.Add(j.Spec.delay(t.RetriesUsed)), t.LeaseEnd)
		t.RetriesUsed++
		t.GrownMem = s.grow(j, *t)
	default:
		t.State = api.Failed
		j.noteFailure(*t)
	}
	s.setTask(j, t)
	if t.State.Ended() {
		if s.edges.Len() > 0 { // which spares the others a set
			s.tasksEnded(j, one(t.Position))
		}
		s.finishIfDone(j)
	}
}

func (j *Job) noteFailure(t Task) {
	if j.Failure != nil {
		return
	}
	if j.Failure = &t.Outcome; !j.Spec.Array.IsZero() {
		j.Failure.Message = fmt.Sprintf("task %d: %s", j.Spec.Array.Index(t.Position), t.Outcome.Message)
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

// grow is a task's memory for its next attempt. It stops at the largest node that could run the job: more would wait for ever.
func (s *State) grow(j *Job, t Task) api.Size {
	if t.Outcome.Reason != api.ReasonOOM || j.Spec.OOMGrowth <= 1 || !t.Limited {
		return t.GrownMem
	}
	had := max(t.Size().Mem, t.Limit)
	largest := had
	for n := range s.Nodes() {
		if n.Accepts(j.Spec.Require.Selector, j.Owner.UID) && n.Capacity().Covers(t.Size()) {
			largest = max(largest, n.Capacity().Mem)
		}
	}
	return api.Size(min(float64(had)*j.Spec.OOMGrowth, float64(largest)))
}
