// Package controller works out what the passing of time demands of the state:
// which finished jobs and reservations go, and which tasks must leave a draining node.
package controller

import (
	"slices"

	"github.com/muster/muster/internal/state"
)

// Controller follows one state.
type Controller struct {
	state *state.State
	// deadlines holds the nodes whose drain has a deadline and tasks that have not been told to stop.
	deadlines map[state.NodeID]state.Time
}

// New indexes a state, which it goes on reading. Every later change must be passed to [Controller.Observe].
func New(s *state.State) *Controller {
	c := &Controller{s, map[state.NodeID]state.Time{}}
	for n := range s.Nodes() {
		c.refreshNode(n.ID)
	}
	return c
}

// Observe brings the index up to date.
func (c *Controller) Observe(changes state.Changes) {
	for _, id := range changes.Nodes {
		c.refreshNode(id)
	}
}

// Due returns the commands that are due, which must then be applied, and when more will be if nothing changes; 0 is never.
func (c *Controller) Due(now state.Time) ([]state.Command, state.Time) {
	evictions, nextEviction := c.evict(now)
	deletions, nextDeletion := c.prune(now)
	expiries, nextExpiry := c.expire(now)
	return slices.Concat(evictions, deletions, expiries), state.Sooner(nextEviction, state.Sooner(nextDeletion, nextExpiry))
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
