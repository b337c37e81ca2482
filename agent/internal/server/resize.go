package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// resize logs what tasks are to book, and then tells what the pass that followed has made of that.
func (c *call) resize(a api.Action) error {
	live := c.useOfChosen(a)
	answer, err := c.leader.Do(c.ctx, c.requestKey(), func(tx *leader.Tx) ([]byte, error) {
		chosen, outcomes := choose(tx.State, a.Selection, c.caller, false)
		results := make([]error, len(chosen))
		for i, ch := range chosen {
			if results[i] = c.caller.needOwner(ch.job); results[i] == nil {
				results[i] = c.resizeChoice(tx, ch, *a.Booking, live)
			}
		}
		c.noteJobs(tx, api.ResizeTasks, a, chosen, results)
		// report keeps the order of the choices, and every one that has worked.
		outcomes, next := report(outcomes, chosen, results), 0
		for i := range outcomes {
			if outcomes[i].Error == "" {
				next += slices.Index(results[next:], nil) + 1
				outcomes[i].Resized = &api.Resized{Tasks: chosen[next-1].tasks}
			}
		}
		return json.Marshal(outcomes)
	})
	if err != nil {
		return err
	}
	var outcomes []api.Outcome
	if err := json.Unmarshal(answer, &outcomes); err != nil {
		return err
	}
	if err := c.leader.Inspect(c.ctx, func(s *state.State, sch *scheduler.Scheduler) {
		for _, o := range outcomes {
			if j := s.Job(o.Job); j != nil && o.Resized != nil {
				describeResize(o.Resized, s, sch.Explainer(), j, *a.Booking)
			}
		}
	}); err != nil {
		return err
	}
	return reply(c, outcomes)
}

// useOfChosen asks what the tasks use whose memory is to change.
func (c *call) useOfChosen(a api.Action) liveUse {
	if a.Booking.Mem == 0 {
		return nil
	}
	view, nodes := c.leader.Store.View(), map[state.NodeID]bool{}
	chosen, _ := choose(view, a.Selection, c.caller, false)
	for _, ch := range chosen {
		if c.caller.owns(ch.job) {
			for _, t := range resizable(ch.job, ch.tasks) {
				nodes[t.Node] = true
			}
		}
	}
	return c.askUse(view, slices.Collect(maps.Keys(nodes)))
}

// resizable lists those of some indexes, or of all if they are zero, that run and have not been told to stop.
func resizable(j *state.Job, indexes api.Array) (tasks []state.Task) {
	add := func(t state.Task) {
		if t.State == api.Running && t.Stop == 0 {
			tasks = append(tasks, t)
		}
	}
	if !indexes.IsZero() && indexes.Len() < j.Running { // whichever is shorter, since each of thousands of replicas may be named by itself
		for i := range indexes.Len() {
			if position, has := j.Spec.Array.Position(indexes.Index(i)); has {
				t, _ := j.Task(position)
				add(t)
			}
		}
		return tasks
	}
	for t := range j.Tasks(api.Running) {
		if _, named := indexes.Position(j.Spec.Array.Index(t.Position)); named || indexes.IsZero() {
			add(t)
		}
	}
	return tasks
}

// resizeChoice checks everything first, so that a job is resized whole or not at all.
func (c *call) resizeChoice(tx *leader.Tx, ch choice, to api.Booking, live liveUse) error {
	j, whole := tx.State.Job(ch.job.ID), ch.tasks.IsZero() // as the commands so far have left it
	tasks := resizable(j, ch.tasks)
	switch {
	case j.Ended != 0:
		return api.Conflict.Errorf("job %d has ended as %s, so there is nothing to resize", j.ID, j.State())
	case whole && j.Spec.Service != "":
		return refuseReplicas(j, "resize them by its name, or change its resources with muster edit service")
	case j.Running > 0 && j.Spec.Gang != nil:
		return api.Conflict.Errorf("%s is a gang, whose members are not resized while they run: cancel it and submit it again", j.Title())
	case j.Running > 0 && j.Spec.Scavenges():
		return api.Conflict.Errorf("%s is a scavenger, which books nothing, so it is not resized while it runs", j.Title())
	case len(tasks) == 0 && !whole:
		return api.Conflict.Errorf("%s has no task %s that runs; those that wait follow its request, which is resized without the dot", j.Title(), ch.tasks)
	case len(tasks) == 0 && !j.HasPending():
		return api.Conflict.Errorf("job %d is stopping, so there is nothing to resize", j.ID)
	}
	for _, t := range tasks {
		if err := checkResize(tx.State, j, t, to, live); err != nil {
			return err
		}
	}
	if whole {
		if err := c.update(tx, j, &api.JobChange{CPUs: unlessZero(to.CPUs), Mem: unlessZero(to.Mem)}, true); err != nil {
			return err
		}
	} else if err := c.checkRights(tx.State, j); err != nil {
		return err
	}
	for _, t := range tasks {
		if err := tx.Apply(&state.Want{Job: j.ID, Position: t.Position, Attempt: t.Attempt, Node: t.Node, CPUs: to.CPUs, Mem: to.Mem}); err != nil {
			return err
		}
	}
	return nil
}

func unlessZero[N api.CPUs | api.Size](n N) *N {
	if n == 0 {
		return nil
	}
	return &n
}

// checkRights refuses a job that only admins may change, by admitting it as it is.
func (c *call) checkRights(s *state.State, j *state.Job) error {
	job := s.Manifest(j, false)
	job.Command, job.Hold = []string{"-"}, true
	_, _, err := scheduler.Admit(s, job, c.submitter(j.Owner), j.Spec)
	return err
}

// checkResize refuses what no wait would get a running task, and what would put it in danger.
func checkResize(s *state.State, j *state.Job, t state.Task, to api.Booking, live liveUse) error {
	name, n, use := taskTitle(j, t), s.Node(t.Node), live.of(j, t)
	// Only growth is held to limits, which may have fallen since it started.
	var grown state.Resources
	if to.CPUs > t.Booked.CPUs {
		grown.CPUs = to.CPUs
	}
	if to.Mem > t.Booked.Mem {
		grown.Mem = to.Mem
	}
	beyond := func(most state.Resources, what string) error {
		k := most.Short(grown)
		if k == state.Kinds {
			return nil
		}
		return api.Invalid.Errorf("%s cannot have %s: %s %s, and that is the largest that would fit", name, k.Format(grown.Of(k)), what, k.Format(most.Of(k)))
	}
	err := beyond(n.Capacity(), "its node "+n.Name+" has")
	for q := range s.Path(j.Spec.Queue) {
		err = cmp.Or(err, beyond(q.Rules.Capability, fmt.Sprintf("the capability of queue %q is", q.Name)),
			beyond(q.Rules.PerUser, fmt.Sprintf("the perUser limit of queue %q is", q.Name)))
	}
	switch shrinks := to.Mem != 0 && to.Mem < t.Booked.Mem; {
	case err != nil:
		return err
	case len(t.CPUs) > 0 && !to.CPUs.Whole():
		return api.Invalid.Errorf("%s has CPUs of its own for as long as it runs, so it needs a whole number of them, not %s", name, to.CPUs)
	case shrinks && !j.Spec.Evictable():
		return api.Invalid.Errorf("%s may not be evicted, so its memory is never shrunk: it books %s", name, t.Booked.Mem.Rounded())
	case shrinks && live[t.Node] == nil:
		return api.Unavailable.Errorf("node %s has not said what %s uses, so its memory is not shrunk: try again", n.Name, name)
	case to.Mem != 0 && use != nil && use.Mem > to.Mem:
		return api.Invalid.Errorf("%s uses %s now, so it cannot book %s: ask for %s or more", name, use.Mem.Rounded(), to.Mem.Rounded(), (use.Mem/api.MiB+1)*api.MiB)
	}
	return nil
}

func taskTitle(j *state.Job, t state.Task) string {
	switch {
	case j.Spec.Service != "":
		return fmt.Sprintf("replica %s.%d", j.Spec.Service, t.Position)
	case j.Spec.Array.IsZero():
		return j.Title()
	}
	return fmt.Sprintf("task %d.%d", j.ID, j.Spec.Array.Index(t.Position))
}

// describeResize fills in what the tasks book now, and what their owner may not expect.
func describeResize(r *api.Resized, s *state.State, explainer *scheduler.Explainer, j *state.Job, to api.Booking) {
	note := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	request, tasks := j.Spec.Request(0, 0), resizable(j, r.Tasks)
	if r.Running, r.Booking = len(tasks), (api.Booking{CPUs: request.CPUs, Mem: request.Mem}); len(tasks) == 0 {
		if hasRoles(j.Spec) {
			note("the roles of job %d keep the resources that they name themselves", j.ID)
		}
		return
	}
	shown := tasks[0]
	for _, t := range slices.Backward(tasks) {
		if isHeldBack(t) {
			shown, r.HeldBack = t, r.HeldBack+1
		}
	}
	if r.Booking = (api.Booking{CPUs: shown.Booked.CPUs, Mem: shown.Booked.Mem}); r.HeldBack > 0 {
		name := taskTitle(j, shown)
		if r.HeldBack > 1 {
			name += fmt.Sprintf(", the first of %d", r.HeldBack)
		}
		note("%s: %s; %s", name, cmp.Or(explainer.HeldBack(j.ID, shown.Position), heldBackAt(shown)), growsByItself)
	}
	if i := slices.IndexFunc(tasks, func(t state.Task) bool { return len(t.CPUs) == 0 }); i >= 0 && to.CPUs != 0 && to.CPUs.Whole() {
		note("%s started on shared CPUs, and stays on them", taskTitle(j, tasks[i]))
	}
	if p := s.ResizeOf(j.Spec); p != nil && (to.CPUs != 0 && p.CPU != 0 || to.Mem != 0 && p.Mem != 0) {
		note("queue %s resizes its tasks by itself, every %s, and may move this booking again", j.Spec.Queue, api.Duration(p.Interval))
	}
}
