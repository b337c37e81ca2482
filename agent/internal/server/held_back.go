package server

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

const growsByItself = "it grows by itself once there is room"

// isHeldBack needs no scheduler: what a task wants is committed together with the pass that grants all it can.
func isHeldBack(t state.Task) bool {
	return t.State == api.Running && t.Stop == 0 && t.Wanted != state.Resources{}
}

// heldBackAt is as much as the state alone can tell.
func heldBackAt(t state.Task) string {
	return fmt.Sprintf("it wants %s, and is held back at %s", t.Wanted, t.Booked)
}

// explainHeldBack adds the scheduler's reasons to the tasks that are held back, so few at a time that no round is held up for long.
func (c *call) explainHeldBack(view *state.State, tasks []api.Task) error {
	const atOnce = 256
	var held []*api.Task
	for i := range tasks {
		if tasks[i].Reason == api.ReasonHeldBack {
			held = append(held, &tasks[i])
		}
	}
	for batch := range slices.Chunk(held, atOnce) {
		err := c.leader.Inspect(c.ctx, func(_ *state.State, sch *scheduler.Scheduler) {
			explainer := sch.Explainer()
			for _, task := range batch {
				position, _ := view.Job(task.Job).Spec.Array.Position(task.Index)
				task.Message = cmp.Or(explainer.HeldBack(task.Job, position), task.Message)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// replyTasks answers a list of tasks.
func (c *call) replyTasks(view *state.State, tasks []api.Task, q api.TaskQuery) error {
	if !q.Quick {
		if err := c.explainHeldBack(view, tasks); err != nil {
			return err
		}
	}
	return reply(c, tasks)
}
