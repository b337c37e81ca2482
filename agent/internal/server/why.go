package server

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/workflow"
)

// cause is the part of an explanation that a status shows.
type cause struct {
	reason  api.Reason
	message string
}

// causes explains the jobs of one view.
type causes struct {
	view *state.State
	now  state.Time
	// asked holds what the scheduler has said of jobs that wait for room.
	asked map[api.JobID]cause
	// workflows names the instances of those that are steps.
	workflows *workflow.View
}

func newCauses(view *state.State) causes {
	now := state.At(time.Now())
	return causes{view, now, map[api.JobID]cause{}, workflow.NewView(view, now)}
}

// of is empty for a job that waits for room, unless it has been asked about.
func (cs causes) of(j *state.Job) cause {
	if found, asked := cs.asked[j.ID]; asked {
		return found
	}
	why, _ := scheduler.Why(cs.view, j, cs.now)
	return cause{why.Reason, why.Message}
}

// ask asks the scheduler about those jobs that the state alone cannot explain, so few at a time that no round is held up for long.
func (cs causes) ask(c *call, jobs ...*state.Job) error {
	const atOnce = 2048
	var open []*state.Job
	for _, j := range jobs {
		if j.Ended != 0 {
			continue
		}
		if _, known := scheduler.Why(cs.view, j, cs.now); !known {
			open = append(open, j)
		}
	}
	for batch := range slices.Chunk(open, atOnce) {
		err := c.leader.Inspect(c.ctx, func(_ *state.State, sch *scheduler.Scheduler) {
			explainer := sch.Explainer()
			for _, j := range batch {
				// What is said of a job that has moved on since the view would contradict the rest of its status.
				if why, err := explainer.Why(j.ID, false); err == nil && why.State == j.State() {
					cs.asked[j.ID] = cause{why.Reason, why.Message}
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// inspect returns what look finds in the leader's loop.
func inspect[Answer any](c *call, look func(*state.State, *scheduler.Scheduler) (Answer, error)) (Answer, error) {
	var answer, none Answer
	var refusal error
	if err := c.leader.Inspect(c.ctx, func(s *state.State, sch *scheduler.Scheduler) { answer, refusal = look(s, sch) }); err != nil {
		return none, err
	}
	return answer, refusal
}

// replyInspected answers a request that has no parameters with what look finds in the leader's loop.
func replyInspected[Answer any](c *call, look func(*state.State, *scheduler.Scheduler) (Answer, error)) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	answer, err := inspect(c, look)
	if err != nil {
		return err
	}
	return reply(c, answer)
}

// explain asks the scheduler, in depth, if the state alone cannot tell.
func (c *call) explain(view *state.State, j *state.Job) (api.Why, error) {
	if why, known := scheduler.Why(view, j, state.At(time.Now())); known {
		return why, nil
	}
	return inspect(c, func(_ *state.State, sch *scheduler.Scheduler) (api.Why, error) {
		return sch.Explainer().Why(j.ID, true)
	})
}

func whyJob(c *call) error {
	view, j, err := c.job()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	if name := j.Spec.Service; name != "" && !j.CancelledWhole {
		return reply(c, api.Why{
			Job: j.ID, State: j.State(), Reason: api.Reason(j.State()), Message: "its tasks are replicas of service " + name, Remedy: "muster why " + name,
		})
	}
	why, err := c.explainJob(view, j)
	if err != nil {
		return err
	}
	return reply(c, why)
}

// explainJob is all that can be said of a job as a whole.
func (c *call) explainJob(view *state.State, j *state.Job) (api.Why, error) {
	why, err := c.explain(view, j)
	if err != nil {
		return why, err
	}
	if why.Reason = cmp.Or(why.Reason, api.Reason(why.State)); why.Reason == api.ReasonHeld {
		why.Message += c.sinceRestored(view, j)
	}
	if j.Spec.Gang == nil && j.Spec.Array.Len() > 1 { // each task has its own
		why.Choice = nil
	}
	if j.Ended != 0 {
		why.Usage = jobUsage(j)
	}
	c.explainPull(view, j, 0, limit.Index, &why)
	return why, nil
}

func whyTask(c *call) error {
	view, j, err := c.job()
	index, errIndex := c.index()
	if err = cmp.Or(err, errIndex, c.query.finish()); err != nil {
		return err
	}
	position, err := positionOf(j, index)
	if err != nil {
		return err
	}
	t, _ := j.Task(position)
	task := latestAttempt(view, j, position, nil)
	why := api.Why{Job: j.ID, Reason: task.Reason, Message: task.Message}
	switch delay := delayOf(t, state.At(time.Now())); {
	case task.State.Ended():
	case t.State == api.Running && view.Node(t.Node).Unreachable != 0:
		why.Reason, why.Message = api.ReasonUnreachable, fmt.Sprintf("its node %s has been unreachable since %s", task.Node, view.Node(t.Node).Unreachable)
	case task.Reason == api.ReasonHeldBack:
		held := []api.Task{task}
		if err := c.explainHeldBack(view, held); err != nil {
			return err
		}
		why.Message, why.Remedy = held[0].Message, growsByItself
	case t.State == api.Running:
		why.Message = cmp.Or(why.Message, fmt.Sprintf("%s on %s", task.State, task.Node))
	case j.Gated.Has(position):
		why.Reason, why.Message = api.ReasonDependency, "it waits for the task of the same index in another job"
	case delay != cause{}:
		why.Reason, why.Message, why.ExpectedStart = delay.reason, delay.message, t.NotBefore.Time()
	default:
		if why, err = c.explain(view, j); err != nil {
			return err
		}
	}
	if why.Choice = nil; task.State != api.Pending {
		why.Choice = t.Choice.Shown()
	}
	why.State, why.Reason = task.State, cmp.Or(why.Reason, api.Reason(task.State))
	c.explainPull(view, j, index, index, &why)
	return reply(c, why)
}

func whyQueue(c *call) error {
	name := c.r.PathValue("name")
	return replyInspected(c, func(_ *state.State, sch *scheduler.Scheduler) (api.QueueWhy, error) {
		return sch.Explainer().WhyQueue(name)
	})
}
