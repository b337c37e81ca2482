package controller

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// MakeWay finds the least of some running tasks without which a task of a job would start, and the room that it would then have.
// It returns none if that is no help, or not needed. If it is not known, it will be after the scheduler's next pass.
type MakeWay func(job api.JobID, candidates []state.TaskRef) (leaving []state.TaskRef, room state.Room, known bool)

// blockedPause is the least time between two looks at a service whose update waits for room, since each takes a search.
const blockedPause = time.Second

// services is when each service next needs a look.
type services struct {
	makeWay MakeWay
	turns   map[string]state.Time
	// blocked has the time of the last look at those that any change of a node may help.
	blocked map[string]state.Time
	// steered holds the nodes that replicas must leave, so that only a change of that wakes their services.
	steered map[state.NodeID]api.NodeState
}

// atOnce is a turn that is due at any time.
const atOnce state.Time = 1

func (c *Controller) noteJob(id api.JobID) {
	if j := c.state.Job(id); j != nil && j.Spec.Service != "" {
		c.turns[j.Spec.Service] = atOnce
	}
}

func (c *Controller) noteNode(id state.NodeID) {
	var is api.NodeState
	if n := c.state.Node(id); n != nil && n.State() != api.NodeReady {
		is = n.State()
	}
	if is == c.steered[id] {
		return
	}
	if c.steered[id] = is; is == "" {
		delete(c.steered, id)
	}
	for _, ref := range c.state.TasksOn(id) {
		c.noteJob(ref.Job)
	}
}

func (c *Controller) noteRoom() {
	for name, looked := range c.blocked {
		c.turns[name] = state.Sooner(c.turns[name], looked.Add(blockedPause))
	}
	clear(c.blocked)
}

// NextReplicaTurn is when a service next needs [Controller.Due], which may have passed; or 0.
func (c *Controller) NextReplicaTurn() (next state.Time) {
	for _, at := range c.turns {
		next = state.Sooner(next, at)
	}
	return next
}

func (c *Controller) replicate(now state.Time) (commands []state.Command) {
	if next := c.NextReplicaTurn(); next == 0 || next > now {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.turns)) {
		if c.turns[name] > now {
			continue
		}
		delete(c.turns, name)
		v := c.state.Service(name)
		if v == nil {
			continue
		}
		r := newRollout(c.state, v, now)
		r.shrink()
		// The rest waits for a look at which nothing else is to be done: by then the scheduler has had its turn.
		blocked, known := false, true
		if r.grow(); len(r.commands) == 0 {
			blocked, known = r.makeWay(c.makeWay)
		}
		if blocked {
			c.blocked[name] = now
		}
		if len(r.commands) == 0 {
			r.settle()
		}
		if commands = append(commands, r.commands...); !known {
			c.turns[name] = atOnce
		} else if next := r.nextTurn(now); next != 0 {
			c.turns[name] = next
		}
	}
	return commands
}
