package state

import (
	"iter"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

// User is a name and a uid.
type User struct {
	Name string `cbor:"1,keyasint"`
	UID  uint32 `cbor:"2,keyasint"`
	// Groups starts with the primary group. If it is empty, each node looks the groups up.
	Groups []uint32 `cbor:"3,keyasint,omitempty"`
}

// Is reports whether two users are the same.
func (u User) Is(o User) bool { return u.UID == o.UID && u.Name == o.Name }

// Attach marks a job whose input and output a client handles.
type Attach struct {
	Terminal bool   `cbor:"1,keyasint,omitempty"`
	Rows     uint16 `cbor:"2,keyasint,omitempty"`
	Cols     uint16 `cbor:"3,keyasint,omitempty"`
	EOF      bool   `cbor:"4,keyasint,omitempty"`
}

// Job is a spec and how far its tasks have come. Each task is in one of six
// sets, or has a record that says it is running or waiting to be tried again.
type Job struct {
	ID     api.JobID `cbor:"1,keyasint"`
	Spec   *Spec     `cbor:"2,keyasint"`
	Owner  User      `cbor:"3,keyasint"`
	Attach *Attach   `cbor:"4,keyasint,omitempty"`

	Submitted Time `cbor:"5,keyasint"`
	Started   Time `cbor:"6,keyasint,omitempty"`
	Ended     Time `cbor:"7,keyasint,omitempty"`

	Held   bool `cbor:"8,keyasint,omitempty"`
	Paused bool `cbor:"9,keyasint,omitempty"`
	// Deleted makes the job leave the state as soon as it ends.
	Deleted bool `cbor:"10,keyasint,omitempty"`
	// Unmet counts the dependencies, other than index by index, that are still open.
	Unmet int `cbor:"11,keyasint,omitempty"`

	// Waiting tasks have never started; Gated ones also wait for the same index of another job.
	Waiting   Positions `cbor:"12,keyasint,omitempty"`
	Gated     Positions `cbor:"13,keyasint,omitempty"`
	Succeeded Positions `cbor:"14,keyasint,omitempty"`
	Cancelled Positions `cbor:"15,keyasint,omitempty"`
	Running   int       `cbor:"16,keyasint,omitempty"`
	Retrying  int       `cbor:"17,keyasint,omitempty"`
	Failed    Positions `cbor:"18,keyasint,omitempty"`

	// Failure is the first task that failed for good.
	Failure *Outcome `cbor:"19,keyasint,omitempty"`
	// Cancellation is why tasks were first cancelled, or why all were.
	Cancellation *Outcome `cbor:"20,keyasint,omitempty"`
	// CancelledWhole is set once the job itself, not only some tasks, is cancelled.
	CancelledWhole bool `cbor:"21,keyasint,omitempty"`
	// Nodes lists, in order, those that have run an attempt, and so keep records and output.
	Nodes []NodeID `cbor:"22,keyasint,omitempty"`

	// Began is set once a node has really started a task; Started is only when one was placed.
	Began bool `cbor:"23,keyasint,omitempty"`
	// LastExit is when its latest attempt ended; Ended is only when the pool heard of it.
	LastExit Time `cbor:"24,keyasint,omitempty"`

	// HeldByRestore says that a new epoch has held it, since it may have run.
	HeldByRestore bool `cbor:"25,keyasint,omitempty"`
	// FencedUntil is when any attempt that an earlier epoch may have started has lost its lease.
	FencedUntil Time `cbor:"26,keyasint,omitempty"`

	// Claims is the room that evictions are freeing for it: one entry for each task or, in a gang, each part of its minimum.
	Claims   []Room  `cbor:"27,keyasint,omitempty"`
	Gang     GangRun `cbor:"28,keyasint,omitzero"`
	PausedAt Time    `cbor:"29,keyasint,omitempty"`
	// Used is nil until a measured attempt has ended. It is never changed in place.
	Used *Used `cbor:"30,keyasint,omitempty"`
	// Step is set if the job is a step of a workflow's instance.
	Step *StepRef `cbor:"31,keyasint,omitempty"`
	// Seats are those of a gang's run, by position and attempt. The list is never changed in place.
	Seats []Seat `cbor:"40,keyasint,omitempty"`
	// Startable is since, or from, when it has had a task to start and nothing of its own in the way; else 0.
	Startable Time  `cbor:"41,keyasint,omitempty"`
	Lanes     Lanes `cbor:"42,keyasint,omitzero"`

	// A record in tasks is never changed in place.
	tasks btree.Map[int, *Task]
	// latest is the record that was stored last, or else dropped is the position, from 1, of the one that was dropped. Observers ask for those.
	latest  *Task
	dropped int
	writer  *byte
}

// Outcome is how something ended.
type Outcome struct {
	// Reason is empty for success.
	Reason   api.Reason `cbor:"1,keyasint,omitempty"`
	Message  string     `cbor:"2,keyasint,omitempty"`
	ExitCode *int       `cbor:"3,keyasint,omitempty"`
}

// Task is the record of a task that has started. An array drops it when the task succeeds.
type Task struct {
	Position int `cbor:"1,keyasint,omitempty"`
	Attempt  int `cbor:"2,keyasint"`
	// State is pending between attempts. It is never paused: the job is.
	State     api.State `cbor:"3,keyasint"`
	Node      NodeID    `cbor:"4,keyasint"`
	Booked    Resources `cbor:"5,keyasint"`
	fit.Grant `cbor:"6,keyasint"`
	Limited   bool `cbor:"7,keyasint,omitempty"`
	Started   Time `cbor:"8,keyasint"`
	Ended     Time `cbor:"9,keyasint,omitempty"`
	// Outcome is how the attempt ended or, while Stop is set, why it was told to stop.
	Outcome Outcome `cbor:"10,keyasint,omitzero"`
	// Stop is the signal with which a running attempt was told to stop.
	Stop int `cbor:"11,keyasint,omitempty"`

	// What carries over to the next attempt.
	RetriesUsed int      `cbor:"12,keyasint,omitempty"`
	NotBefore   Time     `cbor:"13,keyasint,omitempty"`
	GrownMem    api.Size `cbor:"14,keyasint,omitempty"`

	// LeaseEnd is a time until which a fenced attempt may be alive, even once the pool has given it up.
	LeaseEnd Time `cbor:"15,keyasint,omitempty"`
	// Inherited marks an attempt that an earlier epoch placed.
	Inherited bool `cbor:"16,keyasint,omitempty"`
	// Stuck is its node's account of processes that have outlived SIGKILL.
	Stuck string `cbor:"17,keyasint,omitempty"`

	Counted Counts `cbor:"18,keyasint,omitempty"`
	// Reservation is that in whose room the attempt runs.
	Reservation string `cbor:"19,keyasint,omitempty"`
	// Displaced marks a task that a failed or drained node has cost its attempt.
	Displaced bool `cbor:"20,keyasint,omitempty"`
	// Frozen is how long the attempt was paused, up to the job's last resume.
	Frozen time.Duration `cbor:"21,keyasint,omitempty"`

	// Scavenged is what a scavenger has asked for, and not booked.
	Scavenged Resources `cbor:"22,keyasint,omitzero"`
	Choice    *Choice   `cbor:"23,keyasint,omitempty"`
	// Up is when its node told of a replica's start.
	Up           Time `cbor:"24,keyasint,omitempty"`
	DeletionCost int  `cbor:"25,keyasint,omitempty"`

	// Limit is its hard limit of memory, or 0. Limited says whether its job names its memory.
	Limit api.Size `cbor:"26,keyasint,omitempty"`
	// Wanted is set while it differs from Booked.
	Wanted Resources `cbor:"27,keyasint,omitzero"`
	// Mean is what it had booked on average when it was last Resized.
	Mean    Resources `cbor:"28,keyasint,omitzero"`
	Resized Time      `cbor:"29,keyasint,omitempty"`
	Resizes int       `cbor:"30,keyasint,omitempty"`

	// Lane is the positions that its node may run after it, in the same room.
	Lane Run `cbor:"31,keyasint,omitzero"`
}

// Size is what the attempt may use, booked or not.
func (t *Task) Size() Resources { return t.Booked.Plus(t.Scavenged) }

func (j *Job) clone() *Job {
	c := *j
	c.Waiting, c.Gated = slices.Clone(j.Waiting), slices.Clone(j.Gated)
	c.Succeeded, c.Cancelled, c.Failed = slices.Clone(j.Succeeded), slices.Clone(j.Cancelled), slices.Clone(j.Failed)
	c.Lanes.Tasks, c.Lanes.Withdrawn = slices.Clone(j.Lanes.Tasks), slices.Clone(j.Lanes.Withdrawn)
	c.Nodes = slices.Clip(j.Nodes) // an insertion then copies
	// Copy marks its receiver too, so it is called on the copy: other states may be reading j.
	c.tasks = *c.tasks.Copy()
	return &c
}

// Record returns that of a task, or nil. It never changes, and so may be kept.
func (j *Job) Record(position int) *Task {
	if j.latest != nil && j.latest.Position == position || j.dropped > 0 && j.dropped == position+1 {
		return j.latest
	}
	t, _ := j.tasks.Get(position)
	return t
}

// Task returns a copy of the record of a task, if it has one.
func (j *Job) Task(position int) (Task, bool) {
	if t := j.Record(position); t != nil {
		return *t, true
	}
	return Task{}, false
}

// records returns a copy of every record, by position.
func (j *Job) records() []Task { return mapped(j.tasks.Values(), func(t *Task) Task { return *t }) }

// Tasks yields the records in a state, by position. The job must not change meanwhile.
func (j *Job) Tasks(in api.State) iter.Seq[Task] {
	return func(yield func(Task) bool) {
		j.tasks.Scan(func(_ int, t *Task) bool { return t.State != in || yield(*t) })
	}
}

// TaskState is the state of any task, as users are shown it.
func (j *Job) TaskState(position int) api.State {
	t, recorded := j.Task(position)
	switch {
	case j.Succeeded.Has(position):
		return api.Succeeded
	case j.Cancelled.Has(position):
		return api.Cancelled
	case !recorded:
		return api.Pending
	case t.State == api.Running && j.Paused:
		return api.Paused
	}
	return t.State
}

// Title is how messages name the job: by its service, if it has one.
func (j *Job) Title() string {
	if j.Spec.Service != "" {
		return "service " + j.Spec.Service
	}
	return "job " + j.ID.String()
}

// HasPending reports whether any task is still to be placed.
func (j *Job) HasPending() bool { return len(j.Waiting) > 0 || len(j.Gated) > 0 || j.Retrying > 0 }

// Pending is the tasks that are still to start.
func (j *Job) Pending() Positions {
	var again Positions
	if j.Retrying > 0 {
		for t := range j.Tasks(api.Pending) {
			again.Add(t.Position)
		}
	}
	return union(j.Waiting, j.Gated, j.Lanes.Tasks, again)
}

// State is the job's state.
func (j *Job) State() api.State {
	switch {
	case j.Ended == 0 && j.Paused:
		return api.Paused
	case j.Running > 0:
		return api.Running
	case j.Ended == 0:
		return api.Pending
	case len(j.Failed) > 0 && !j.CancelledWhole:
		return api.Failed
	case j.Cancellation != nil:
		return api.Cancelled
	}
	return api.Succeeded
}

// Outcome is how an ended job did.
func (j *Job) Outcome() Outcome {
	switch j.State() {
	case api.Failed:
		return *j.Failure
	case api.Cancelled:
		return *j.Cancellation
	}
	return Outcome{ExitCode: new(0)}
}

// Counts is the job's tasks by state.
func (j *Job) Counts() api.Counts {
	c := api.Counts{
		Pending: j.Waiting.Len() + j.Gated.Len() + j.Lanes.Tasks.Len() + j.Retrying, Running: j.Running,
		Succeeded: j.Succeeded.Len(), Failed: j.Failed.Len(), Cancelled: j.Cancelled.Len(),
	}
	if j.Paused {
		c.Paused, c.Running = c.Running, 0
	}
	return c
}

// Obstacle is what in the job itself keeps all its tasks from starting, or "".
func (j *Job) Obstacle(now Time) api.Reason {
	switch limit := j.Spec.Array.Limit; {
	case j.Held || j.Paused:
		return api.ReasonHeld
	case j.Unmet > 0:
		return api.ReasonDependency
	case j.Spec.Begin > now:
		return api.ReasonBegin
	case j.FencedUntil > now:
		return api.ReasonFenced
	case j.Gang.Phase != GangRuns:
		return api.ReasonStopping
	case j.Gang.NotBefore > now:
		return api.ReasonRetryDelay
	case limit > 0 && j.Running >= limit:
		return api.ReasonArrayLimit
	}
	return ""
}

// NotBefore is when time stops being an obstacle.
func (j *Job) NotBefore() Time { return max(j.Spec.Begin, j.FencedUntil, j.Gang.NotBefore) }

// Deadline is when a running attempt reaches its time limit, or 0 if that is not known.
func (j *Job) Deadline(t *Task) Time {
	if j.Spec.Time == 0 || j.Paused {
		return 0
	}
	return t.Started.Add(j.Spec.Time + t.Frozen)
}

// setTask stores a copy of a record, and keeps the counts of records by state.
func (s *State) setTask(j *Job, t *Task) {
	var old *Task
	if t.State == api.Succeeded && !j.Spec.Array.IsZero() && j.Spec.Gang == nil {
		old, _ = j.tasks.Delete(t.Position)
		j.latest, j.dropped = nil, t.Position+1
	} else {
		old = j.store(new(*t))
	}
	if old != nil {
		j.count(old.State, -1)
	}
	j.count(t.State, 1)
	switch t.State {
	case api.Failed:
		j.Failed.Add(t.Position)
	case api.Cancelled:
		j.Cancelled.Add(t.Position)
	case api.Succeeded:
		j.Succeeded.Add(t.Position)
	}
	s.changes.Tasks = append(s.changes.Tasks, TaskRef{t.Node, j.ID, t.Position})
}

// store returns the record that it has replaced, or nil.
func (j *Job) store(t *Task) (old *Task) {
	old, _ = j.tasks.Set(t.Position, t)
	j.latest, j.dropped = t, 0
	return old
}

func (j *Job) count(state api.State, n int) {
	switch state {
	case api.Running:
		j.Running += n
	case api.Pending:
		j.Retrying += n
	}
}

// touchRunning notes a change of the job that its running tasks' nodes must hear of.
func (s *State) touchRunning(j *Job) {
	for t := range j.Tasks(api.Running) {
		s.changes.Tasks = append(s.changes.Tasks, TaskRef{t.Node, j.ID, t.Position})
	}
}
