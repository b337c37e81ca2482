package state

import (
	"github.com/muster/muster/api"
)

// Evict tells a running attempt to stop, and does nothing to one that has been told. Its task then waits
// again without using a retry, unless the job says otherwise. A gang that cannot spare it goes whole.
type Evict struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Message  string    `cbor:"3,keyasint"`
	// Displaced says that the cause is its node.
	Displaced bool          `cbor:"4,keyasint,omitempty"`
	Cause     EvictionCause `cbor:"5,keyasint,omitempty"`
}

// EvictionCause is for what an attempt loses its room.
type EvictionCause string

// The causes.
const (
	ForPriority    EvictionCause = "preempt"
	ForShare       EvictionCause = "reclaim"
	ForReservation EvictionCause = "reservation"
	ForDrain       EvictionCause = "drain"
	AsScavenger    EvictionCause = "scavenger"
	// ForMemory is a node's own decision, and so that of no [Evict].
	ForMemory EvictionCause = "memory"
)

func (c *Evict) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err != nil {
		return err
	}
	t, _ := j.Task(c.Position)
	if t.State != api.Running {
		return api.Conflict.Errorf("position %d of job %d is not running", c.Position, j.ID)
	} else if t.Stop != 0 {
		return nil
	}
	j = s.editJob(j.ID)
	stop := func(t Task) {
		t.Stop, t.Outcome, t.Displaced = sigterm, Outcome{Reason: api.ReasonEvicted, Message: c.Message}, c.Displaced
		s.setTask(j, &t)
		s.happened(j, Happening{Kind: AttemptEvicted, Cause: c.Cause})
	}
	if j.Spec.Gang == nil || j.CanSpare(c.Position) {
		stop(t)
		return nil
	}
	j.evictWhole()
	for _, member := range j.active() {
		stop(member)
	}
	return nil
}

// Claim replaces the room that is held for a job while its victims end.
type Claim struct {
	Job   api.JobID `cbor:"1,keyasint"`
	Rooms []Room    `cbor:"2,keyasint,omitempty"`
}

func (c *Claim) apply(s *State) error {
	if _, err := s.openJob(c.Job); err != nil {
		return err
	}
	s.editJob(c.Job).Claims = c.Rooms
	return nil
}
