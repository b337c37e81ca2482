package leader

import (
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// trail holds a round's events, which are committed in one entry with what they tell of.
type trail struct {
	events []state.Event
	// inRequest is set while a Tx runs.
	inRequest bool
}

// Note adds to the audit trail, if the Tx takes effect.
func (tx *Tx) Note(e state.Event) { tx.leader.note(e) }

func (l *Leader) note(e state.Event) {
	if len(e.Message) > maxMessage {
		e.Message = clip(e.Message, maxMessage) + "…"
	}
	l.round.events = append(l.round.events, e)
}

// noteOn looks at a command that is about to be applied, and returns what to do if it succeeds. It tells of those that
// the pool gives by itself. A request notes its own, since it alone knows who asked, and for what.
func (l *Leader) noteOn(c state.Command) func() {
	var events []state.Event
	if !l.round.inRequest {
		events = l.eventsOf(c)
	}
	return func() {
		for _, e := range events {
			l.note(e)
		}
	}
}

func (l *Leader) eventsOf(c state.Command) []state.Event {
	one := func(trail state.Trail, action, kind, name, message string) []state.Event {
		return []state.Event{{Trail: trail, Action: action, Kind: kind, Name: name, Message: message}}
	}
	switch c := c.(type) {
	case *state.Resize:
		return one(state.TaskTrail, "resize", "job", l.taskName(c.Job, c.Position), l.adjustment(c))
	case *state.Evict:
		if t, running := l.runningTask(c.Job, c.Position); running && t.Stop == 0 {
			return one(state.TaskTrail, "evict", "job", l.taskName(c.Job, c.Position), c.Message)
		}
	case *state.End: // A node that runs short of memory evicts without asking.
		if t, running := l.runningTask(c.Job, c.Position); running && t.Stop == 0 && c.Outcome.Reason == api.ReasonEvicted {
			return one(state.TaskTrail, "evict", "job", l.taskName(c.Job, c.Position), c.Outcome.Message)
		}
	case *state.MarkLate:
		return one(state.TaskTrail, "late", "instance", InstanceName(c.InstanceKey), "it has not ended by its deadline")
	case *state.DeleteReservation:
		return one(state.TaskTrail, "end", "reservation", c.Name, "")
	case *state.NewEpoch:
		return one(state.AdminTrail, "revive", "pool", "", fmt.Sprintf("the pool goes on from its state of %s; any later events are lost", l.head.Now))
	case *state.RegisterNode:
		return nodeEvents(l.head.Node(c.ID), c.Host)
	case *state.RemoveNode:
		if n := l.head.Node(c.ID); n != nil {
			return one(state.AdminTrail, "remove", "node", n.Name, fmt.Sprintf("the last leader fell before it had recorded who asked; tasks given up: %d", n.Tasks))
		}
	case *state.MarkSilent:
		if n := l.head.Node(c.ID); n != nil && c.Lost {
			return one(state.NodeTrail, "lost", "node", n.Name, fmt.Sprintf("it has been silent for %s; tasks given up: %d", api.Duration(l.head.Policy.LostAfter), n.Tasks))
		} else if n != nil {
			return one(state.NodeTrail, "unreachable", "node", n.Name, fmt.Sprintf("it has been silent for %s", limit.Silence))
		}
	}
	return nil
}

// TaskName is how events name a task.
func TaskName(j *state.Job, index int) string {
	if j.Spec.Array.IsZero() {
		return j.ID.String()
	}
	return fmt.Sprintf("%d.%d", j.ID, index)
}

// InstanceName is how events name an instance.
func InstanceName(key state.InstanceKey) string { return key.Workflow + "@" + key.Planned.String() }

func (l *Leader) runningTask(id api.JobID, position int) (t state.Task, running bool) {
	if j := l.head.Job(id); j != nil {
		t, _ = j.Task(position)
	}
	return t, t.State == api.Running
}

func (l *Leader) taskName(id api.JobID, position int) string {
	j := l.head.Job(id)
	return TaskName(j, j.Spec.Array.Index(position))
}

func (l *Leader) recordEvents() error {
	if len(l.round.events) == 0 {
		return nil
	}
	return l.apply(&state.Record{Events: l.round.events})
}

// logEvents puts the pool's resizes and the admins' changes in the agent's log too, which can be kept elsewhere and for longer.
func (l *Leader) logEvents() {
	for _, e := range l.round.events {
		switch {
		case e.Trail == state.TaskTrail && e.Action == "resize":
			l.log.Info(e.Message)
		case e.Trail == state.AdminTrail && e.User != "":
			l.log.Info("an admin has acted", "user", e.User, "node", e.Node, "action", e.Action, "kind", e.Kind, "name", e.Name, "message", e.Message)
		}
	}
}
