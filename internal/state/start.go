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
	// CPUs are the task's own, if it asks for a whole number.
	CPUs fit.CPUSet `cbor:"4,keyasint,omitempty"`
	GPUs fit.CPUSet `cbor:"5,keyasint,omitempty"`
}

func (c *Start) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err != nil {
		return err
	}
	if j.Spec.Gang != nil {
		return api.Conflict.Errorf("job %d is a gang, whose tasks do not start alone", j.ID)
	}
	t, err := s.nextAttempt(j, c, s.Node(c.Node))
	if err != nil {
		return err
	}
	j = s.editJob(j.ID)
	s.begin(j, t)
	if i := slices.IndexFunc(j.Claims, func(r Room) bool { return r == Room{t.Node, t.Booked} }); i >= 0 {
		j.Claims = slices.Concat(j.Claims[:i], j.Claims[i+1:])
	}
	return nil
}

// Due reports whether a task waits, and for nothing of its own.
func (j *Job) Due(position int, now Time) bool {
	t, _ := j.Task(position)
	return j.Waiting.Has(position) || t.State == api.Pending && t.NotBefore <= now
}

// RequestOf is what a task's next attempt books.
func (j *Job) RequestOf(position int) Resources {
	t, _ := j.Task(position)
	return j.Spec.Request(position, t.GrownMem)
}

// nextAttempt checks a start against the node as it would then be.
func (s *State) nextAttempt(j *Job, c *Start, n *Node) (Task, error) {
	last, _ := j.Task(c.Position)
	request, owned := j.RequestOf(c.Position), 0
	if request.CPUs.Whole() {
		owned = int(request.CPUs / api.CPU)
	}
	switch {
	case j.Obstacle(s.Now) != "":
		return last, api.Conflict.Errorf("job %d may not start: %s", j.ID, j.Obstacle(s.Now))
	case !j.Due(c.Position, s.Now):
		return last, api.Conflict.Errorf("position %d of job %d is not due to start", c.Position, j.ID)
	case n == nil || n.State() != api.NodeReady:
		return last, api.Conflict.Errorf("node %s takes no work", c.Node)
	case !n.Free().Covers(request):
		return last, api.Conflict.Errorf("node %s has %s free, not %s", n.Name, n.Free(), request)
	case c.CPUs.Len() != owned || c.CPUs.Common(n.Layout().CPUs()) != owned || c.CPUs.Common(n.Owned) > 0:
		return last, api.Conflict.Errorf("%q are not %d free CPUs of node %s", c.CPUs, owned, n.Name)
	case c.GPUs.Len() != int(request.GPUs/api.GPU) || c.GPUs.Common(n.OwnedGPUs) > 0 || len(c.GPUs) > 0 && slices.Max(slices.Collect(c.GPUs.All())) >= n.GPUs:
		return last, api.Conflict.Errorf("%q are not %s free GPUs of node %s", c.GPUs, request.GPUs, n.Name)
	}
	t := Task{
		Position: c.Position, Attempt: last.Attempt + 1, State: api.Running, Node: c.Node,
		Booked: request, CPUs: c.CPUs, GPUs: c.GPUs, Limited: j.Spec.named(c.Position).Mem > 0, Started: s.Now,
		RetriesUsed: last.RetriesUsed, GrownMem: last.GrownMem,
	}
	if s.Booking(j.Spec.Reservation) != nil {
		t.Reservation = j.Spec.Reservation
	}
	return t, nil
}

func (s *State) begin(j *Job, t Task) {
	j.Waiting.Remove(t.Position)
	if j.Started == 0 {
		j.Started = s.Now
	}
	if i, known := slices.BinarySearch(j.Nodes, t.Node); !known {
		j.Nodes = slices.Insert(j.Nodes, i, t.Node)
	}
	s.setTask(j, t)
	s.editNode(t.Node).book(t)
	s.placements.Set(TaskRef{t.Node, j.ID, t.Position})
	s.dropPromise(j)
}

func (n *Node) book(t Task) {
	n.Booked, n.Owned, n.OwnedGPUs = n.Booked.Plus(t.Booked), n.Owned.Union(t.CPUs), n.OwnedGPUs.Union(t.GPUs)
	n.Tasks++
}

func (n *Node) release(t Task) {
	n.Booked, n.Owned, n.OwnedGPUs = n.Booked.Minus(t.Booked), n.Owned.Without(t.CPUs), n.OwnedGPUs.Without(t.GPUs)
	n.Tasks--
}
