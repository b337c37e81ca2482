// Package controller works out what must exist now:
// which replicas a service has, which finished jobs and reservations go, and which tasks must leave a draining node.
package controller

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Controller follows one state.
type Controller struct {
	state *state.State
	// deadlines holds the nodes that have tasks and a drain with a deadline. Past that, each change of the node enters it again.
	deadlines map[state.NodeID]state.Time
	services
}

// New indexes a state, which it goes on reading. Every later change must be passed to [Controller.Observe].
func New(s *state.State, makeWay MakeWay) *Controller {
	c := &Controller{s, map[state.NodeID]state.Time{}, services{makeWay, map[string]state.Time{}, map[string]state.Time{}, map[state.NodeID]api.NodeState{}}}
	for n := range s.Nodes() {
		c.refreshNode(n.ID)
		c.noteNode(n.ID)
	}
	for v := range s.Services() {
		c.turns[v.Name] = atOnce
	}
	return c
}

// Observe brings the index up to date.
func (c *Controller) Observe(changes state.Changes) {
	for i, id := range changes.Nodes {
		if i == 0 || id != changes.Nodes[i-1] {
			c.refreshNode(id)
			c.noteNode(id)
		}
	}
	for i, id := range changes.Jobs {
		if i == 0 || id != changes.Jobs[i-1] {
			c.noteJob(id)
		}
	}
	if len(changes.Nodes) > 0 || changes.Settings || changes.Reservations {
		c.noteRoom()
	}
}

// Due returns the commands that are due, which must then be applied, and when more will be if nothing changes; 0 is never.
// Services have a time of their own, [Controller.NextReplicaTurn], since what is observed later can bring it forward.
func (c *Controller) Due(now state.Time) ([]state.Command, state.Time) {
	evictions, nextEviction := c.evict(now)
	deletions, nextDeletion := c.prune(now)
	expiries, nextExpiry := c.expire(now)
	return slices.Concat(evictions, c.replicate(now), deletions, expiries), state.Sooner(nextEviction, state.Sooner(nextDeletion, nextExpiry))
}

func (c *Controller) expire(now state.Time) (commands []state.Command, next state.Time) {
	for r := range c.state.Reservations() {
		if r.End != 0 && r.End <= now {
			commands = append(commands, &state.DeleteReservation{Name: r.Name})
		} else {
			next = state.Sooner(next, r.End)
		}
	}
	return commands, next
}
