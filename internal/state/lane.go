package state

import (
	"cmp"

	"github.com/muster/muster/api"
)

// A lane is waiting tasks that a node may run one after the other in the room of a running one, without
// asking. The state learns of each start only with the end before it, so any task in a lane may have run already.

// Lanes is the tasks in all of a job's lanes.
type Lanes struct {
	Tasks Positions `cbor:"1,keyasint,omitempty"`
	// Withdrawn are those that have been cancelled, for Why and with Signal, which shows once it is known whether they have started.
	Withdrawn Positions `cbor:"2,keyasint,omitempty"`
	Why       Outcome   `cbor:"3,keyasint,omitzero"`
	Signal    int       `cbor:"4,keyasint,omitempty"`
}

// LaneEnd is what has become of an attempt's lane at its end.
type LaneEnd uint8

// The ends of a lane.
const (
	LaneBack   LaneEnd = iota // its tasks wait again
	LanePassed                // the first has started in the attempt's room, and has the rest as its lane
	LaneLost                  // each counts as attempted, and lost
)

// OpenLane puts waiting tasks behind a running one.
type OpenLane struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Lane     Run       `cbor:"3,keyasint"`
}

// MayLead reports whether the job's waiting tasks would get the same room and rights as t has.
func (j *Job) MayLead(t Task) bool {
	return t.State == api.Running && t.Attempt == 1 && t.Stop == 0 && !t.Inherited && !j.Held && !j.Paused &&
		j.Spec.Gang == nil && j.Spec.Service == "" && !j.Spec.Fence
}

// LaneIsWanted reports whether t has a lane, and nothing has happened since that would have kept its tasks from starting.
func (s *State) LaneIsWanted(j *Job, t Task) bool {
	return t.Lane.Len() > 0 && j.MayLead(t) && s.Node(t.Node).Drain == nil && len(Positions{t.Lane}.common(j.Lanes.Withdrawn)) == 0
}

func (c *OpenLane) apply(s *State) error {
	j, err := s.openJob(c.Job)
	if err != nil {
		return err
	}
	t, _ := j.Task(c.Position)
	lane := Positions{c.Lane}
	if !j.MayLead(t) || t.Lane.Len() > 0 || c.Lane.Len() <= 0 || lane.common(j.Waiting).Len() != c.Lane.Len() {
		return api.Conflict.Errorf("positions %d to %d of job %d cannot follow position %d", c.Lane.From, c.Lane.To-1, j.ID, c.Position)
	}
	j, t.Lane = s.editJob(j.ID), c.Lane
	j.Waiting.removeAll(lane)
	j.Lanes.Tasks.addAll(lane)
	s.setTask(j, &t)
	return nil
}

// CloseLane takes a node's word that it has started none of the tasks behind a running attempt, and never will.
type CloseLane struct {
	Job      api.JobID `cbor:"1,keyasint"`
	Position int       `cbor:"2,keyasint,omitempty"`
	Node     NodeID    `cbor:"3,keyasint"`
}

func (c *CloseLane) apply(s *State) error {
	running, err := s.runningAttempt(c.Job, c.Position, 1, c.Node)
	if err == nil {
		t := *running
		j := s.editJob(c.Job)
		s.closeLane(j, &t)
		s.setTask(j, &t)
	}
	return err
}

// closeLane leaves it to the caller to store t.
func (s *State) closeLane(j *Job, t *Task) {
	if t.Lane.Len() == 0 {
		return
	}
	back, why := Positions{t.Lane}, j.Lanes.Why
	t.Lane = Run{}
	cancelled := j.leaveLanes(back)
	back.removeAll(cancelled)
	if j.Waiting.addAll(back); len(cancelled) > 0 {
		j.Cancelled.addAll(cancelled)
		j.Cancellation = cmp.Or(j.Cancellation, &why)
		s.tasksEnded(j, cancelled)
	}
}

// leaveLanes returns those of the tasks that had been withdrawn.
func (j *Job) leaveLanes(tasks Positions) (withdrawn Positions) {
	l := &j.Lanes
	withdrawn = tasks.common(l.Withdrawn)
	l.Withdrawn.removeAll(withdrawn)
	if l.Tasks.removeAll(tasks); len(l.Tasks) == 0 {
		*l = Lanes{}
	}
	return withdrawn
}

// withdraw cancels those of the tasks that are in lanes.
func (s *State) withdraw(j *Job, tasks Positions, why Outcome, signal int) {
	if l := &j.Lanes; len(l.Tasks.common(tasks)) > 0 {
		l.Withdrawn.addAll(l.Tasks.common(tasks))
		l.Why, l.Signal = why, cmp.Or(signal, l.Signal, sigterm)
		s.recallLanes(j)
	}
}

// recallLanes has the nodes hear again of the attempts that have lanes, which closes those.
func (s *State) recallLanes(j *Job) {
	if len(j.Lanes.Tasks) > 0 {
		s.touchRunning(j)
	}
}

// passLane calls end for t, and returns the first task of its lane, which has run in the same room since at.
func (s *State) passLane(j *Job, t Task, at Time, end func(Task)) Task {
	next := Task{
		Position: t.Lane.From, Attempt: 1, State: api.Running, Node: t.Node, Started: min(max(at, t.Started), s.Now),
		Booked: t.Booked, Scavenged: t.Scavenged, Counted: t.Counted, Grant: t.Grant, Limited: t.Limited, Limit: t.Limit,
		Reservation: t.Reservation, Choice: t.Choice,
	}
	if t.Lane.Len() > 1 {
		next.Lane = Run{From: t.Lane.From + 1, To: t.Lane.To}
	}
	switch lanes := j.Lanes; {
	case len(j.leaveLanes(one(next.Position))) > 0:
		next.Stop, next.Outcome = lanes.Signal, lanes.Why
	case t.Outcome.Reason == api.ReasonEvicted: // it is the room that is wanted
		next.Stop, next.Outcome, next.Displaced = t.Stop, t.Outcome, t.Displaced
	}
	j.Waiting.Add(next.Position) // or the job might end with t
	t.Lane = Run{}
	end(t)
	s.begin(j, &next)
	return next
}

// loseLane calls end for t, and ends each task of its lane as lost.
func (s *State) loseLane(j *Job, t Task, message string, end func(Task)) {
	how := Outcome{Reason: api.ReasonLost, Message: message + "; the task was waiting its turn there, and may or may not have run"}
	for t.Lane.Len() > 0 {
		t = s.passLane(j, t, s.Now, end)
		end = func(t Task) { s.endAttempt(j, &t, how, false, s.Now, nil) }
	}
	end(t)
}
