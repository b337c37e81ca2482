package scheduler

import (
	"fmt"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Explainer says why jobs are as they are, by the rules that a pass follows.
// It remembers what it has counted, so it is good only while the state does not change.
type Explainer struct {
	state     *state.State
	now       state.Time
	connected Connected
	censuses  map[shape]census
}

// NewExplainer explains a state at a time.
func NewExplainer(s *state.State, now state.Time, connected Connected) *Explainer {
	return &Explainer{s, max(now, s.Now), connected, map[shape]census{}}
}

type cause struct {
	reason          api.Reason
	message, remedy string
}

// Why explains a job. Reason is empty if it has succeeded, or if nothing holds it up.
func (e *Explainer) Why(j *state.Job) api.Why {
	var c cause
	switch {
	case j.Ended != 0:
		c = ended(j)
	case j.Paused:
		c = cause{"", "its tasks are frozen, and keep their room", fmt.Sprintf("muster resume %d", j.ID)}
	case j.HasPending():
		c = e.waiting(j)
	default:
		c = e.running(j)
	}
	return api.Why{Job: j.ID, State: j.State(), Reason: c.reason, Message: c.message, Remedy: c.remedy}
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
	case api.ReasonCancelled, api.ReasonDependency:
	case api.ReasonExit, api.ReasonSignal:
		c.remedy = fmt.Sprintf("muster logs %d shows its output; muster retry %[1]d runs what failed again", j.ID)
	default:
		c.remedy = fmt.Sprintf("muster retry %d runs what failed again", j.ID)
	}
	if n := j.Failed.Len(); n > 1 && j.State() == api.Failed {
		c.message += fmt.Sprintf(" (the first of %d failures)", n)
	}
	return c
}

func (e *Explainer) running(j *state.Job) cause {
	c := cause{message: "every task that is left is running"}
	for t := range j.Tasks(api.Running) {
		switch n := e.state.Node(t.Node); {
		case n.Unreachable != 0:
			return cause{
				api.ReasonUnreachable,
				fmt.Sprintf("node %s has been unreachable since %s; its tasks are given up once it has been silent for %s",
					n.Name, n.Unreachable, api.Duration(e.state.Policy.LostAfter)),
				"bring the node back, or give it up now with muster node remove --force " + n.Name,
			}
		case t.Stuck != "":
			return cause{
				api.ReasonStuck, fmt.Sprintf("it keeps its room on %s: %s", n.Name, t.Stuck),
				"free what the processes wait for on " + n.Name + ", such as a hung mount or device; the room comes back by itself",
			}
		case t.Stop != 0:
			c = cause{
				api.ReasonStopping,
				fmt.Sprintf("%s; it keeps its room on %s until its processes are gone, and they are killed %s after the signal",
					t.Outcome.Message, n.Name, api.Duration(e.state.Policy.Grace)),
				fmt.Sprintf("muster cancel --now %d kills them at once", j.ID),
			}
		case j.Running == 1:
			c.message = "running on " + n.Name
		}
	}
	return c
}

func (e *Explainer) waiting(j *state.Job) cause {
	switch reason := j.Obstacle(e.now); reason {
	case api.ReasonHeld:
		if j.HeldByRestore {
			return cause{reason, "the pool was restored to an earlier state, and the job may have run since",
				fmt.Sprintf("muster release %d runs what is left as far as the pool knows; muster cancel %[1]d does not", j.ID)}
		}
		return cause{reason, "it is held", fmt.Sprintf("muster release %d", j.ID)}
	case api.ReasonFenced:
		return cause{reason: reason, message: "an attempt from before the pool was restored may be alive until " + j.FencedUntil.String()}
	case api.ReasonDependency:
		return e.dependency(j)
	case api.ReasonBegin:
		return cause{reason, "it begins at " + j.Spec.Begin.String(), fmt.Sprintf("muster update %d --begin now", j.ID)}
	case api.ReasonArrayLimit:
		return cause{reason, fmt.Sprintf("the array runs at most %d at once", j.Spec.Array.Limit), fmt.Sprintf("muster update %d --array-limit N", j.ID)}
	}
	if len(j.Waiting) > 0 {
		return e.placement(j, 0)
	}
	var soonest *state.Task
	for t := range j.Tasks(api.Pending) {
		if t.NotBefore <= e.now {
			return e.placement(j, t.GrownMem)
		}
		if soonest == nil || t.NotBefore < soonest.NotBefore {
			soonest = &t
		}
	}
	if soonest == nil {
		return e.dependency(j)
	}
	if soonest.NotBefore == soonest.LeaseEnd {
		return cause{reason: api.ReasonFenced, message: fmt.Sprintf("attempt %d was given up (%s), and may be alive until its lease has run out at %s",
			soonest.Attempt, soonest.Outcome.Message, soonest.LeaseEnd)}
	}
	return cause{reason: api.ReasonRetryDelay, message: fmt.Sprintf("attempt %d failed (%s); retry %d of %d starts at %s",
		soonest.Attempt, soonest.Outcome.Message, soonest.RetriesUsed, j.Spec.Retries, soonest.NotBefore)}
}

func (e *Explainer) dependency(j *state.Job) cause {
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
			waits = append(waits, fmt.Sprintf("job %d (%s) to %s", a.Job, e.state.Job(a.Job).State(), a.Goal()))
		}
	}
	if c.message = "it waits for " + strings.Join(waits, ", and "); open > shown {
		c.message += fmt.Sprintf(", and %d more", open-shown)
	}
	return c
}

func (e *Explainer) placement(j *state.Job, grown api.Size) cause {
	nd := needOf(j.Spec, j.Owner, grown, e.connected)
	c, counted := e.censuses[nd.shape]
	if !counted {
		c = takeCensus(e.state, nd, fits)
		e.censuses[nd.shape] = c
	}
	n := c.example
	switch {
	case n == nil:
		return cause{api.ReasonNoNode, "no node has joined the pool yet", ""}
	case c.best == submitOnly:
		return cause{api.ReasonNoNode, "every node is submit-only", "join a node that runs tasks: see muster token"}
	case c.best == otherUser:
		return cause{api.ReasonNoNode, notRoot(n), "add a node whose agent runs as root"}
	case c.best == unmatched:
		return cause{api.ReasonNoNode, "no node matches " + nd.require,
			fmt.Sprintf("label one with muster node label, or muster update %d --require SELECTOR", j.ID)}
	case c.best == tooSmall:
		return cause{api.ReasonNoNode, nd.tooLarge(j.Spec, n), fmt.Sprintf("muster update %d --cpus N --mem SIZE", j.ID)}
	case c.best == takesNoWork:
		is, remedy := n.State(), "muster node undrain "+n.Name
		if is == api.NodeUnreachable || is == api.NodeReady {
			is, remedy = api.NodeUnreachable, "bring node "+n.Name+" back"
		}
		return cause{api.ReasonNoNode, fmt.Sprintf("no node that could run it takes work (%s); %s is %s", c, n.Name, is), remedy}
	case c.best == busy:
		return cause{api.ReasonResources,
			fmt.Sprintf("a task needs %s, and no node has that free (%s); the nearest is %s, with %s", nd.request, c, n.Name, n.Free()),
			fmt.Sprintf("wait for running tasks to end. When room for it is free, higher priority goes first (muster update %d --priority N); until then smaller jobs may pass it", j.ID)}
	}
	return cause{api.ReasonResources, "there is room on " + n.Name + "; it is about to start", ""}
}

// String counts the nodes that each rule ruled out.
func (c census) String() string {
	names := [fits]string{
		submitOnly: "submit-only", otherUser: "for another user only", unmatched: "not matching",
		tooSmall: "too small", takesNoWork: "drained or unreachable", busy: "busy",
	}
	var parts []string
	for v := busy; v >= 0; v-- {
		if c.count[v] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", c.count[v], names[v]))
		}
	}
	return strings.Join(parts, ", ")
}
