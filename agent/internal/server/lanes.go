package server

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A task in a lane may run, and ask about itself, while the state has it waiting. So a request
// that concerns running tasks first waits for the lanes' news, which a node keeps for a moment at most.

// laneNewsWait bounds the wait for a silent node.
const laneNewsWait = 2 * time.Second

// awaitLanes waits for those of j's present lanes that are wanted.
func (c *call) awaitLanes(ctx context.Context, j *state.Job, wanted func(state.Run) bool) {
	var heads []int
	for t := range j.Tasks(api.Running) {
		if t.Lane.Len() > 0 && wanted(t.Lane) {
			heads = append(heads, t.Position)
		}
	}
	_ = c.leader.Store.Await(ctx, j.ID, func(j *state.Job) bool { // Without the news, the state is the best that is known.
		heads = slices.DeleteFunc(heads, func(position int) bool {
			t, _ := j.Task(position)
			return t.Lane.Len() == 0
		})
		return len(heads) == 0
	})
}

// jobWithNewsOf is [call.job], once it is known whether the task of that index has started.
func (c *call) jobWithNewsOf(index int) (*state.State, *state.Job, error) {
	view, j, err := c.job()
	if err != nil {
		return view, j, err
	}
	position, known := j.Spec.Array.Position(index)
	if !known || !j.Lanes.Tasks.Has(position) {
		return view, j, nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, laneNewsWait)
	defer cancel()
	c.awaitLanes(ctx, j, func(lane state.Run) bool { return lane.From <= position && position < lane.To })
	return c.job()
}

func (c *call) awaitLanesOf(selection api.Selection) {
	ctx, cancel := context.WithTimeout(c.ctx, laneNewsWait)
	defer cancel()
	chosen, _ := choose(c.leader.Store.View(), selection, c.caller, false)
	for _, ch := range chosen {
		if len(ch.job.Lanes.Tasks) > 0 {
			c.awaitLanes(ctx, ch.job, func(state.Run) bool { return true })
		}
	}
}
