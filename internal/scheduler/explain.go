package scheduler

import (
	"fmt"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

type cause struct {
	reason          api.Reason
	message, remedy string
	start           state.Time
	// held is set if holds are in the way, which a shorter time limit may pass.
	held bool
}

func (c cause) why(j *state.Job) api.Why {
	return api.Why{Job: j.ID, State: j.State(), Reason: c.reason, Message: c.message, Remedy: c.remedy, ExpectedStart: c.start.Time()}
}

// reading is a state at a time.
type reading struct {
	state *state.State
	now   state.Time
}

// Why explains a job from the state alone. Reason is empty if it has succeeded, or if nothing holds it up.
// known is false for a job that could start but for other jobs, which only an [Explainer] can explain.
func Why(s *state.State, j *state.Job, now state.Time) (why api.Why, known bool) {
	e := reading{s, max(now, s.Now)}
	var c cause
	switch {
	case j.Ended != 0:
		c = ended(j)
	case j.Paused:
		c = cause{message: "its tasks are frozen, and keep their room", remedy: fmt.Sprintf("muster resume %d", j.ID)}
	case j.HasPending() && j.Gang.Phase == state.GangRuns:
		c = e.waiting(j)
	default:
		c = e.running(j)
	}
	why = c.why(j)
	for t := range j.Tasks(api.Running) {
		why.Choice = t.Choice.Shown()
		break
	}
	if t, _ := j.Task(0); j.Ended != 0 && j.Spec.Array.IsZero() {
		why.Choice = t.Choice.Shown()
	}
	return why, c.message != ""
}

func ended(j *state.Job) cause {
	how := j.Outcome()
	c := cause{reason: how.Reason, message: how.Message}
	switch how.Reason {
	case "":
		c.message = "every task succeeded"
	case api.ReasonOOM:
		c.remedy = "submit it with more --mem, or with --retries and --oom-growth"
	case api.ReasonTimeout:
		c.remedy = "submit it with a longer --time"
	case api.ReasonEvicted:
		c.remedy = "submit it with --on-evict requeue, or with --preemptible=false"
	case api.ReasonCancelled, api.ReasonDependency:
	case api.ReasonExit, api.ReasonSignal:
		c.remedy = fmt.Sprintf("muster logs %d shows its output; muster retry %[1]d runs what failed again", j.ID)
	default:
		c.remedy = fmt.Sprintf("muster retry %d runs what failed again", j.ID)
	}
	if j.Step != nil && c.remedy != "" { // it is for its instance to run it again
		c.remedy = fmt.Sprintf("muster logs %d shows its output; muster edit workflow %s changes the step for reruns and later instances", j.ID, j.Step.Workflow)
	}
	if n := j.Failed.Len(); n > 1 && j.State() == api.Failed {
		c.message += fmt.Sprintf(" (the first of %d failures)", n)
	}
	return c
}

func (e reading) running(j *state.Job) cause {
	c := cause{message: "every task that is left is running"}
	for t := range j.Tasks(api.Running) {
		switch n := e.state.Node(t.Node); {
		case n.Unreachable != 0:
			return cause{
				reason: api.ReasonUnreachable,
				message: fmt.Sprintf("node %s has been unreachable since %s; its tasks are given up once it has been silent for %s",
					n.Name, n.Unreachable, api.Duration(e.state.Policy.LostAfter)),
				remedy: "bring the node back, or give it up now with muster node remove --force " + n.Name,
			}
		case t.Stuck != "":
			return cause{
				reason: api.ReasonStuck, message: fmt.Sprintf("it keeps its room on %s: %s", n.Name, t.Stuck),
				remedy: "free what the processes wait for on " + n.Name + ", such as a hung mount or device; the room comes back by itself",
			}
		case t.Stop != 0:
			c = cause{
				reason: api.ReasonStopping,
				message: fmt.Sprintf("%s; it keeps its room on %s until its processes are gone, and they are killed %s after the signal",
					t.Outcome.Message, n.Name, api.Duration(e.state.Policy.Grace)),
				remedy: fmt.Sprintf("muster cancel --now %d kills them at once", j.ID),
			}
		case t.Wanted != state.Resources{}:
			return cause{} // which of the scheduler's rules holds it back is for that to say
		case j.Running == 1:
			c.message = "running on " + n.Name
		}
	}
	return c
}

func (e reading) waiting(j *state.Job) cause {
	switch reason := j.Obstacle(e.now); reason {
	case api.ReasonHeld:
		if j.HeldByRestore {
			return cause{reason: reason, message: "the pool was restored to an earlier state, and the job may have run since",
				remedy: fmt.Sprintf("muster release %d runs what is left as far as the pool knows; muster cancel %[1]d does not", j.ID)}
		}
		return cause{reason: reason, message: "it is held", remedy: fmt.Sprintf("muster release %d", j.ID)}
	case api.ReasonFenced:
		if j.Spec.Service != "" {
			return cause{reason: reason, start: j.FencedUntil, message: "a replica that the pool has lost touch with may be alive until " + j.FencedUntil.String()}
		}
		return cause{reason: reason, start: j.FencedUntil, message: "an attempt from before the pool was restored may be alive until " + j.FencedUntil.String()}
	case api.ReasonDependency:
		return e.dependency(j)
	case api.ReasonBegin:
		return cause{reason: reason, message: "it begins at " + j.Spec.Begin.String(), remedy: fmt.Sprintf("muster update %d --begin now", j.ID), start: j.Spec.Begin}
	case api.ReasonArrayLimit:
		return cause{reason: reason, message: fmt.Sprintf("the array runs at most %d at once", j.Spec.Array.Limit), remedy: fmt.Sprintf("muster update %d --array-limit N", j.ID)}
	case api.ReasonRetryDelay:
		return cause{reason: reason, start: j.Gang.NotBefore, message: fmt.Sprintf("a member failed or was lost, so the gang starts again at %s; it has used %d of %d retries",
			j.Gang.NotBefore, j.Gang.RetriesUsed, j.Spec.Retries)}
	}
	if len(j.Waiting) > 0 {
		return cause{}
	}
	var soonest *state.Task
	for t := range j.Tasks(api.Pending) {
		if t.NotBefore <= e.now {
			return cause{}
		}
		if soonest == nil || t.NotBefore < soonest.NotBefore {
			soonest = &t
		}
	}
	if soonest == nil {
		return e.dependency(j)
	}
	if soonest.NotBefore == soonest.LeaseEnd {
		return cause{reason: api.ReasonFenced, start: soonest.NotBefore, message: fmt.Sprintf("attempt %d was given up (%s), and may be alive until its lease has run out at %s",
			soonest.Attempt, soonest.Outcome.Message, soonest.LeaseEnd)}
	}
	if j.Spec.Service != "" {
		return cause{reason: api.ReasonRetryDelay, start: soonest.NotBefore, message: fmt.Sprintf("replica %d has ended, and starts again at %s", soonest.Position, soonest.NotBefore)}
	}
	return cause{reason: api.ReasonRetryDelay, start: soonest.NotBefore, message: fmt.Sprintf("attempt %d failed (%s); retry %d of %d starts at %s",
		soonest.Attempt, soonest.Outcome.Message, soonest.RetriesUsed, j.Spec.Retries, soonest.NotBefore)}
}

func (e reading) dependency(j *state.Job) cause {
	const shown = 3
	c := cause{reason: api.ReasonDependency}
	var waits []string
	open := 0
	for _, a := range j.Spec.After {
		if !e.state.Waits(j, a) {
			continue
		}
		if open++; open == 1 {
			c.remedy = fmt.Sprintf("muster why %d", a.Job)
		}
		if open <= shown {
			subject, stands := a.Subject(e.state.Job(a.Job))
			waits = append(waits, fmt.Sprintf("%s (%s) to %s", subject, stands, a.Goal()))
		}
	}
	if c.message = "it waits for " + strings.Join(waits, ", and "); open > shown {
		c.message += fmt.Sprintf(", and %d more", open-shown)
	}
	return c
}
