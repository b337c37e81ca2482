package server

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// note puts what the caller has done in the audit trail, if the Tx takes effect.
func (c *call) note(tx *leader.Tx, action, kind, name, message string) {
	trail := state.AdminTrail
	if action == "submit" {
		trail = state.SubmitTrail
	} else if slices.Contains([]string{"job", "service", "workflow", "instance", "document"}, kind) {
		trail = state.WorkTrail
	}
	tx.Note(state.Event{Trail: trail, User: c.caller.Name, Node: nodeName(tx.State, state.NodeID(c.node)), Action: action, Kind: kind, Name: name, Message: message})
}

// noteFirst commits an event for something that changes no state. That is to be done only afterwards, so that it cannot go unrecorded.
func (c *call) noteFirst(action, kind, name, message string) error {
	_, err := c.leader.Do(c.ctx, c.requestKey(), func(tx *leader.Tx) ([]byte, error) {
		c.note(tx, action, kind, name, message)
		return nil, nil
	})
	return err
}

// noteChange notes how an object differs from before, which is nil if it is new. To apply what is there already is no change.
func (c *call) noteChange(tx *leader.Tx, kind, name string, before, after api.Object) {
	if before == nil {
		c.note(tx, "create", kind, name, strings.TrimPrefix(strings.TrimPrefix(listFields(after), "name: "+name), ", "))
	} else if changes := compareFields(before, after); changes != "" {
		c.note(tx, "update", kind, name, changes)
	}
}

// noteJobs notes an action for each choice whose result is nil. Where those are many, ids in a row share an event.
func (c *call) noteJobs(tx *leader.Tx, verb api.JobVerb, a api.Action, chosen []choice, results []error) {
	const many = 100
	var targets []api.Target
	for i, ch := range chosen {
		switch last := len(targets) - 1; {
		case results[i] != nil:
		case len(chosen) > many && last >= 0 && targets[last].To+1 == ch.job.ID && targets[last].Tasks.IsZero() && ch.tasks.IsZero():
			targets[last].To++
		default:
			targets = append(targets, api.Target{From: ch.job.ID, To: ch.job.ID, Tasks: ch.tasks})
		}
	}
	change, booking := a.Change, a.Booking
	a.Selection, a.Change, a.Booking = api.Selection{}, nil, nil
	message := cmp.Or(listFields(change), listFields(booking), listFields(a))
	for _, target := range targets {
		// A list of tasks can be of any length.
		name, said := target.String(), message
		if len(name) > many {
			name, said = target.From.String(), strings.TrimPrefix(message+"; tasks "+target.Tasks.String(), "; ")
		}
		c.note(tx, string(verb), "job", name, said)
	}
}
