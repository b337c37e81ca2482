package state

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

// Start places a task's next attempt on a node.
type Start struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Node     NodeID    `cbor:"3,keyasint"`
	Grant    fit.Grant `cbor:"4,keyasint"`
	Choice   *Choice   `cbor:"5,keyasint,omitempty"`
}

func (c *Start) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err != nil {
		return err
	}
	if j.Spec.Gang != nil {
		return api.Conflict.Errorf("job %d is a gang, whose tasks do not start alone", j.ID)
	}
	var t Task
	if err := s.nextAttempt(&t, j, c, s.Node(c.Node), s.BookedCounts); err != nil {
		return err
	}
	j = s.editJob(j.ID)
	s.begin(j, &t)
	if i := slices.IndexFunc(j.Claims, func(r Room) bool { return r == Room{t.Node, t.Booked} }); i >= 0 {
		j.Claims = slices.Concat(j.Claims[:i], j.Claims[i+1:])
	}
	return nil
}

// Due reports whether a task waits, and for nothing of its own.
func (j *Job) Due(position int, now Time) bool {
	if j.Waiting.Has(position) {
		return true
	}
	t := j.Record(position)
	return t != nil && t.State == api.Pending && t.NotBefore <= now
}

// RequestOf is what a task's next attempt books.
func (j *Job) RequestOf(position int) Resources {
	t, _ := j.Task(position)
	return j.Spec.Request(position, t.GrownMem)
}

// nextAttempt fills in an empty record. It checks the start against the node, and the pool's counted resources, as they would then be.
func (s *State) nextAttempt(t *Task, j *Job, c *Start, n *Node, poolBooked Counts) error {
	if last := j.Record(c.Position); last != nil {
		t.Attempt, t.RetriesUsed, t.GrownMem, t.DeletionCost = last.Attempt, last.RetriesUsed, last.GrownMem, last.DeletionCost
	}
	t.Position, t.Attempt, t.State, t.Node, t.Started, t.Grant, t.Choice = c.Position, t.Attempt+1, api.Running, c.Node, s.Now, c.Grant, c.Choice
	t.Booked, t.Counted, t.Limited = j.Spec.Request(c.Position, t.GrownMem), j.Spec.CountedAt(c.Position), j.Spec.Limited(c.Position)
	if j.Spec.Scavenges() {
		t.Scavenged, t.Booked = t.Booked, Resources{}
	}
	switch {
	case j.Obstacle(s.Now) != "":
		return api.Conflict.Errorf("job %d may not start: %s", j.ID, j.Obstacle(s.Now))
	case !j.Due(c.Position, s.Now):
		return api.Conflict.Errorf("position %d of job %d is not due to start", c.Position, j.ID)
	case n == nil || n.State() != api.NodeReady:
		return api.Conflict.Errorf("node %s takes no work", c.Node)
	case !n.Free().Covers(n.Cost(t.Booked, t.Booked.Owned())):
		return api.Conflict.Errorf("node %s has %s free, not %s", n.Name, n.Free(), t.Booked)
	case !n.grants(t.Grant, t.Booked):
		return api.Conflict.Errorf("CPUs %q and GPUs %q of node %s are not free, or not %s", t.CPUs, t.GPUs, n.Name, t.Booked)
	}
	if count, short := s.countedShort(n, poolBooked, t.Counted); short {
		return api.Conflict.Errorf("node %s or the pool does not have %s free", n.Name, count)
	}
	if t.Limit = s.limitOf(j.Spec, t.Limited, t.Size().Mem, n); s.Booking(j.Spec.Reservation) != nil {
		t.Reservation = j.Spec.Reservation
	}
	return nil
}

func (s *State) begin(j *Job, t *Task) {
	s.happened(j, Happening{Kind: AttemptStarted, Waited: j.waitOf(t.Position, s.Now)})
	j.Waiting.Remove(t.Position)
	if j.Started == 0 {
		j.Started = s.Now
	}
	if i, known := slices.BinarySearch(j.Nodes, t.Node); !known {
		j.Nodes = slices.Insert(j.Nodes, i, t.Node)
	}
	s.setTask(j, t)
	n := s.editNode(t.Node)
	n.book(t)
	n.enter(placed{j.ID, t.Position})
	s.BookedCounts = s.BookedCounts.plus(t.Counted, 1)
	s.dropPromise(j)
}
