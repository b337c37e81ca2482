package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// EventType is what has happened to a task. Each start is followed by any number of resizes, and then by at most one of the others.
type EventType string

// The types of event.
const (
	EventStart  EventType = "start"
	EventResize EventType = "resize"
	EventEnd    EventType = "end"
	EventEvict  EventType = "evict"
	EventLost   EventType = "lost"
)

// Event is one change of a task.
type Event struct {
	// T is in seconds.
	T    float64   `json:"t"`
	Type EventType `json:"type"`
	Job  string    `json:"job"`
	// Task is its index.
	Task int    `json:"task"`
	Node string `json:"node"`
	// Resources is what it books or, for a scavenger, has asked for.
	Resources api.Amounts `json:"resources"`
	CPUSet    string      `json:"cpuset"`
	GPUs      []int       `json:"gpus"`
	// Reason is set where it has ended for want of memory.
	Reason api.Reason `json:"reason,omitempty"`
}

// attempts is what the nodes know: which tasks they run, and when those will end.
type attempts struct {
	running state.ByTask[attempt]
	ends    agenda
	// begun lists the jobs whose first start has yet to be reported.
	begun []api.JobID
}

type taskKey struct {
	Job      api.JobID
	Position int
}

func keyOf(ref state.TaskRef) taskKey { return taskKey{ref.Job, ref.Position} }

type attempt struct {
	taskKey
	host *host
	task *state.Task
	spec *state.Spec
	// sums are its queue's.
	sums *sums
	// end is 0 for never.
	end           state.Time
	outcome       *state.Outcome
	cancels, left bool
	// booked is when it got the booking that it has.
	booked state.Time
	// uses is its part of its node's gauge.
	uses state.Resources
	// meter is nil unless it has a series of usage.
	meter *meter
}

var succeeded = state.Outcome{ExitCode: new(0)}

// follow acts on a task that has changed, as its node would on the leader's orders.
func (r *replay) follow(ref state.TaskRef) {
	j, a := r.state.Job(ref.Job), r.running.Get(ref.Job, ref.Position)
	t := j.Record(ref.Position)
	runs := t != nil && t.State == api.Running && t.Node == ref.Node
	if a != nil && (t == nil || t.State != api.Running || t.Attempt != a.task.Attempt) { // only the pool itself ends an attempt unasked
		r.leave(a, EventLost)
		a = nil
	}
	if !runs {
		return
	}
	if a == nil {
		a = r.start(ref, j, t)
	} else if t.Resizes != a.task.Resizes {
		r.countAttempt(a, r.now, EventResize)
		a.task, a.booked = t, r.now
		r.use(a)
		r.emit(a, EventResize)
	}
	if t.Stop != 0 && a.end != r.now {
		a.outcome = &state.Outcome{Reason: api.ReasonSignal, ExitCode: new(128 + t.Stop)}
		r.plan(a, r.now)
	}
}

func (r *replay) start(ref state.TaskRef, j *state.Job, t *state.Task) *attempt {
	a := &attempt{taskKey: keyOf(ref), host: r.host(ref.Node), task: t, spec: j.Spec, booked: t.Started, outcome: &succeeded}
	r.running.Add(a.Job, a.Position, a)
	r.countStart(a, j)
	r.emit(a, EventStart)
	if !j.Began {
		r.begun = append(r.begun, j.ID)
	}

	var f fate
	if record := r.record(j.ID); record != nil {
		f = record.fate
	} else if j.Spec.Service != "" {
		f, r.coming = r.revisions[j.ID], append(r.coming, a)
	} else { // the pool's own job, which notifies
		f.runtime = new(api.Duration)
	}
	if g := j.Spec.Gang; f.usage != nil && (g == nil || !g.FirstOnly || t.Position == 0) {
		r.startMeter(a, f.usage)
	}
	r.use(a)
	since := t.Started
	if g := j.Spec.Gang; g != nil && t.Position > 0 && !g.RunAll {
		if g.FirstOnly {
			return a
		}
		first, _ := j.Task(0) // a member that joins late ends with the others
		since = first.Started
	}
	switch limit := j.Spec.Time; {
	case limit > 0 && (f.runtime == nil || time.Duration(*f.runtime) > limit):
		a.outcome = &state.Outcome{Reason: api.ReasonTimeout, Message: "stopped at its time limit of " + api.Duration(limit).String()}
		r.plan(a, since.Add(limit))
	case f.runtime != nil:
		if a.cancels = f.as == api.Cancelled; f.as == api.Failed {
			a.outcome = &state.Outcome{Reason: api.ReasonExit, Message: "it failed in the live pool", ExitCode: new(1)}
		}
		r.plan(a, since.Add(time.Duration(*f.runtime)))
	}
	return a
}

// plan sets when an attempt ends. Its node must live to tell of that.
func (r *replay) plan(a *attempt, end state.Time) {
	a.end = max(end, r.now)
	if a.host.upTo(a.end) == a.end {
		r.ends.add(a)
	}
}

// reportStarts tells the state which jobs have begun, and reports whether another has waited for that.
func (r *replay) reportStarts() (awaited bool) {
	for _, id := range slices.Compact(r.begun) {
		changes := r.state.Changing(func() { r.must(&state.Began{Job: id}) })
		awaited = awaited || len(changes.Jobs) > 1
	}
	r.begun = r.begun[:0]
	return awaited
}

func (r *replay) nextEnd() state.Time {
	if a := r.ends.next(); a != nil {
		return a.end
	}
	return 0
}

// endAttempts reports those that end now, and those that are told to because of that.
func (r *replay) endAttempts() {
	for a := r.ends.next(); a != nil && a.end <= r.now; a = r.ends.next() {
		t := r.state.Job(a.Job).Record(a.Position)
		event := EventEnd
		if t.Stop == 0 {
			r.idleRounds = 0
			r.fail(cmp.Or(r.endless(a), r.thrashes(a)))
		}
		if t.Stop != 0 && t.Outcome.Reason == api.ReasonEvicted || a.outcome.Reason == api.ReasonEvicted {
			event = EventEvict
		}
		if a.cancels && t.Stop == 0 {
			r.must(&state.Cancel{Job: a.Job})
		}
		r.leave(a, event)
		r.must(&state.End{Job: a.Job, Position: a.Position, Attempt: t.Attempt, Node: a.host.id, Outcome: *a.outcome, Stopped: t.Stop != 0, Used: a.measurement()})
		r.observe()
	}
}

func (r *replay) leave(a *attempt, event EventType) {
	a.left = true
	r.running.Remove(a.Job, a.Position)
	r.stopUsing(a)
	r.countAttempt(a, r.now, event)
	r.emit(a, event)
}

func (r *replay) emit(a *attempt, event EventType) {
	if r.changed = r.now; r.Event == nil || r.err != nil {
		return
	}
	var reason api.Reason
	if event == EventEnd && a.outcome.Reason == api.ReasonOOM {
		reason = api.ReasonOOM
	}
	r.fail(r.Event(Event{
		Reason: reason,
		T:      seconds(r.now - r.origin), Type: event, Job: a.spec.Name, Task: a.spec.Array.Index(a.Position), Node: a.host.name,
		Resources: a.task.Size().Amounts(a.task.Counted...), CPUSet: a.task.CPUs.String(), GPUs: slices.AppendSeq([]int{}, a.task.GPUs.All()),
	}))
}
