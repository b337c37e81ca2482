package controller

import (
	"maps"
	"slices"

	"github.com/muster/muster/internal/state"
)

func (c *Controller) refreshNode(id state.NodeID) {
	if n := c.state.Node(id); n != nil && n.Drain != nil && n.Drain.Deadline != 0 && n.Tasks > 0 {
		c.deadlines[id] = n.Drain.Deadline
	} else {
		delete(c.deadlines, id)
	}
}

func (c *Controller) evict(now state.Time) (commands []state.Command, next state.Time) {
	for _, id := range slices.Sorted(maps.Keys(c.deadlines)) {
		if deadline := c.deadlines[id]; deadline > now {
			next = state.Sooner(next, deadline)
			continue
		}
		delete(c.deadlines, id)
		message := "evicted by the drain of node " + c.state.Node(id).Name
		for _, ref := range c.state.TasksOn(id) {
			if t, _ := c.state.Job(ref.Job).Task(ref.Position); t.Stop == 0 {
				commands = append(commands, &state.Evict{Job: ref.Job, Position: ref.Position, Message: message, Displaced: true, Cause: state.ForDrain})
			}
		}
	}
	return commands, next
}
