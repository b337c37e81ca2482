package server

import (
	"cmp"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

func act(c *call) error {
	verb := api.JobVerb(c.r.PathValue("verb"))
	action, err := readBody[api.Action](c)
	if err = cmp.Or(err, c.query.finish(), checkAction(verb, action)); err != nil {
		return err
	}
	if verb == api.Signal || verb == api.ResizeTasks || verb == api.Requeue {
		c.awaitLanesOf(action.Selection)
	}
	if verb == api.Signal {
		return c.signal(action)
	}
	if verb == api.ResizeTasks {
		return c.resize(action)
	}
	if verb == api.Update && action.Change.Queue != nil {
		view := c.leader.Store.View()
		chosen, _ := choose(view, action.Selection, c.caller, false)
		var owners []state.User
		for _, ch := range chosen {
			if c.caller.owns(ch.job) {
				owners = append(owners, ch.job.Owner)
			}
		}
		if err := c.learnGroups(nil, owners...); err != nil {
			return err
		}
	}
	return change(c, func(tx *leader.Tx) ([]api.Outcome, error) {
		chosen, outcomes := choose(tx.State, action.Selection, c.caller, verb == api.Retry || verb == api.Delete)
		// Newest first: cancelling an older job first would set off those of the same selection that wait for its end.
		results := make([]error, len(chosen))
		for i := len(chosen) - 1; i >= 0; i-- {
			if results[i] = c.caller.needOwner(chosen[i].job); results[i] == nil {
				results[i] = c.perform(tx, verb, action, chosen[i])
			}
		}
		c.noteJobs(tx, verb, action, chosen, results)
		return report(outcomes, chosen, results), nil
	})
}

// report tells of each job that was acted on, or was named or wrongly asked for and was not.
func report(outcomes []api.Outcome, chosen []choice, results []error) []api.Outcome {
	var passedOver []api.Outcome
	for i, ch := range chosen {
		switch err := results[i]; {
		case err == nil:
			outcomes = append(outcomes, api.Outcome{Job: ch.job.ID})
		case ch.named || api.CodeOf(err) != api.Conflict && api.CodeOf(err) != api.Forbidden:
			outcomes = append(outcomes, refusedFor(ch.job.ID, err))
		case passedOver == nil:
			passedOver = []api.Outcome{refusedFor(ch.job.ID, err)}
		}
	}
	if len(outcomes) == 0 { // then one example says why nothing happened
		return append([]api.Outcome{}, passedOver...)
	}
	return outcomes
}

// refusedFor takes an error of no kind for a node that did not answer.
func refusedFor(job api.JobID, err error) api.Outcome {
	return api.Outcome{Job: job, Error: err.Error(), Code: cmp.Or(api.CodeOf(err), api.Unavailable)}
}

func checkAction(verb api.JobVerb, a api.Action) error {
	switch verb {
	case api.Cancel, api.Signal:
	case api.ResizeTasks:
		if a.Signal != 0 || a.Booking == nil || *a.Booking == (api.Booking{}) {
			return api.Invalid.Errorf("resize needs a booking with cpus, mem or both, and takes no signal")
		}
		if err := a.Booking.Validate(); err != nil {
			return api.Invalid.Errorf("%v", err)
		}
	case api.Hold, api.Release, api.Pause, api.Resume, api.Retry, api.Requeue, api.Update, api.Delete:
		if a.Signal != 0 {
			return api.Invalid.Errorf("%s takes no signal", verb)
		}
		for _, t := range a.Jobs {
			if !t.Tasks.IsZero() && verb != api.Requeue {
				return api.Invalid.Errorf("%s acts on whole jobs, not on the tasks %s", verb, t)
			}
		}
	default:
		return api.NotFound.Errorf("there is no action %q", verb)
	}
	tasks := 0
	for _, t := range a.Jobs {
		if !t.Tasks.IsZero() {
			tasks += t.Tasks.Len()
		}
	}
	switch {
	case len(a.Jobs) > limit.Targets || tasks > limit.ArrayTasks:
		return api.TooLarge.Errorf("an action takes up to %d ids and ranges, which name up to %d single tasks", limit.Targets, limit.ArrayTasks)
	case a.IsZero():
		return api.Invalid.Errorf("%s needs jobs: ids, a user, a queue, a name or labels", verb)
	case a.Signal < 0 || a.Signal > limit.Signal || verb == api.Signal && a.Signal == 0:
		return api.Invalid.Errorf("signal %d is not from 1 to %d", a.Signal, limit.Signal)
	case (a.AllProcesses || a.Execs) && verb != api.Signal, a.AllProcesses && a.Execs:
		return api.Invalid.Errorf("allProcesses and execs go with signal only, and not together")
	case a.Booking != nil && verb != api.ResizeTasks:
		return api.Invalid.Errorf("booking goes with resize only")
	case (a.Change != nil) != (verb == api.Update):
		return api.Invalid.Errorf("update needs a change, and no other action takes one")
	case a.Change != nil && a.Change.Queue != nil && *a.Change.Queue == "":
		return api.Invalid.Errorf("the queue to move jobs to must not be empty")
	}
	return nil
}

func (c *call) perform(tx *leader.Tx, verb api.JobVerb, a api.Action, ch choice) error {
	j, err := tx.State.FindJob(ch.job.ID) // as the commands so far have left it
	if err != nil {
		return err
	}
	// What is left of a service that was deleted or replaced may be killed, and forgotten.
	if err := refuseReplicas(j, steerService); err != nil && (!j.CancelledWhole || verb != api.Cancel && verb != api.Delete) {
		return err
	}
	cancel := &state.Cancel{Job: j.ID, Tasks: state.Array{Array: ch.tasks}, Signal: a.Signal, By: c.caller.Name}
	switch verb {
	case api.Cancel:
		return tx.Apply(cancel)
	case api.Hold, api.Release:
		if err := c.checkRelease(tx.State, j); err != nil && verb == api.Release {
			return err
		}
		return tx.Apply(&state.Hold{Job: j.ID, On: verb == api.Hold})
	case api.Pause:
		if err := scheduler.CheckPause(tx.State, j, tx.Now); err != nil {
			return err
		}
		return tx.Apply(&state.Pause{Job: j.ID, On: true})
	case api.Resume:
		return tx.Apply(&state.Pause{Job: j.ID})
	case api.Retry:
		return tx.Apply(&state.Retry{Job: j.ID})
	case api.Requeue:
		// A filter is no reason to run again what has ended.
		return tx.Apply(&state.Requeue{Job: j.ID, Tasks: state.Array{Array: ch.tasks}, Ended: ch.named, By: c.caller.Name})
	case api.Update:
		return c.update(tx, j, a.Change, false)
	}
	if j.Ended == 0 {
		if err := tx.Apply(cancel); err != nil {
			return err
		}
	}
	return tx.Apply(&state.Delete{Job: j.ID})
}
