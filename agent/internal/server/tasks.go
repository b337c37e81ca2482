package server

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// eachNode asks nodes something in parallel, and waits only so long for each.
func eachNode(ctx context.Context, nodes []state.NodeID, ask func(context.Context, state.NodeID)) {
	const atOnce, patience = 64, 5 * time.Second
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, id := range nodes {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			ask(ctx, id)
			return nil
		})
	}
	_ = group.Wait() // no goroutine returns an error
}

// record is a node's record of an attempt.
type record struct {
	wire.Attempt
	node state.NodeID
}

// gather collects the records of a job's indexes, by index and rising attempt. It also returns a node that did not answer, if any.
func (c *call) gather(view *state.State, j *state.Job, from, to int) (records map[int][]record, silent *state.Node) {
	records = map[int][]record{}
	var mu sync.Mutex
	eachNode(c.ctx, j.Nodes, func(ctx context.Context, id state.NodeID) {
		answer, err := c.leader.Ask(ctx, id, wire.Call{Attempts: &wire.AttemptsCall{Job: uint64(j.ID), From: from, To: to}})
		mu.Lock()
		defer mu.Unlock()
		if err != nil || answer.Fault != nil {
			silent = cmp.Or(silent, view.Node(id))
		}
		for _, a := range answer.Attempts {
			records[a.Key.Index] = append(records[a.Key.Index], record{a, id})
		}
	})
	for _, attempts := range records {
		slices.SortFunc(attempts, func(a, b record) int { return cmp.Compare(a.Key.Attempt, b.Key.Attempt) })
	}
	return records, silent
}

// taskQuery reads all the parameters of a list of tasks.
func (c *call) taskQuery() (api.TaskQuery, error) {
	in := &c.query
	q := api.TaskQuery{
		State: api.State(in.text("state")), Started: in.flag("started"), From: in.number("from", 63), Attempts: in.flag("attempts"), Quick: in.flag("quick"),
		Limit: min(cmp.Or(in.number("limit", 31), api.MaxTaskPage), api.MaxTaskPage),
	}
	if known := []api.State{"", api.Pending, api.Running, api.Paused}; !q.State.Ended() && !slices.Contains(known, q.State) {
		return q, api.Invalid.Errorf("state is %q; it must be pending, running, paused, succeeded, failed or cancelled", q.State)
	}
	return q, in.finish()
}

func listTasks(c *call) error {
	q, errQuery := c.taskQuery()
	view, j, err := c.jobWithNewsOf(q.From)
	if err = cmp.Or(err, errQuery); err != nil {
		return err
	}
	if j.Spec.Service != "" {
		return c.replyReplicas(view, replicasOf(view, j), q)
	}
	array, tasks := j.Spec.Array, []api.Task{}
	causes := newCauses(view)
	if !q.Quick && !q.Started && (q.State == "" || q.State == api.Pending) {
		if err := causes.ask(c, j); err != nil {
			return err
		}
	}
	waits := causes.of(j).reason
	var records map[int][]record
	gathered := -1 // the last position whose records have been asked for
	for p := sort.Search(array.Len(), func(p int) bool { return array.Index(p) >= q.From }); p < array.Len() && q.Limit > 0; p++ {
		_, recorded := j.Task(p)
		ran := recorded || j.Succeeded.Has(p)
		if q.Started && !ran || q.State != "" && j.TaskState(p) != q.State {
			continue
		}
		if p > gathered && ran {
			gathered = min(p+api.MaxTaskPage, array.Len()) - 1
			records, _ = c.gather(view, j, array.Index(p), array.Index(gathered))
		}
		history := records[array.Index(p)]
		latest := latestAttempt(view, j, p, history)
		switch {
		case j.Gated.Has(p):
			latest.Reason = api.ReasonDependency
		case j.Waiting.Has(p) || j.Lanes.Tasks.Has(p):
			latest.Reason = waits
		}
		tasks = append(tasks, withEarlier(view, j, latest, history, q.Attempts)...)
		q.Limit--
	}
	return c.replyTasks(view, tasks, q)
}

// withEarlier is a task's latest attempt, after the others if they are wanted.
func withEarlier(view *state.State, j *state.Job, latest api.Task, history []record, wanted bool) (attempts []api.Task) {
	for _, r := range history {
		if wanted && r.Key.Attempt < latest.Attempt {
			past := pastAttempt(view, j, r)
			past.Role = latest.Role
			attempts = append(attempts, past)
		}
	}
	return append(attempts, latest)
}

// latestAttempt is what the state says of a task, with the details that only its node has.
func latestAttempt(view *state.State, j *state.Job, position int, history []record) api.Task {
	task := api.Task{Job: j.ID, Index: j.Spec.Array.Index(position), State: j.TaskState(position), Role: j.Spec.Gang.RoleAt(position).Name}
	t, recorded := j.Task(position)
	switch {
	case recorded:
		task.Attempt, task.Node, task.CPUSet, task.Resources = t.Attempt, nodeName(view, t.Node), t.CPUs.String(), t.Booked.Amounts(t.Counted...)
		task.GPUs, task.Started, task.Ended = slices.Collect(t.GPUs.All()), t.Started.Time(), t.Ended.Time()
		task.Reason, task.Message, task.ExitCode = t.Outcome.Reason, t.Outcome.Message, t.Outcome.ExitCode
		if task.NUMA = boundTo(t); t.State == api.Running {
			task.Choice = t.Choice.Shown()
		}
		if task.MemLimit, task.Resizes = t.Limit, t.Resizes; isHeldBack(t) {
			task.Wanted, task.Reason, task.Message = &api.Booking{CPUs: t.Wanted.CPUs, Mem: t.Wanted.Mem}, api.ReasonHeldBack, heldBackAt(t)
		}
		if task.Paused = api.Duration(t.Frozen); task.State == api.Paused {
			task.Paused += api.Duration(max(0, time.Since(j.PausedAt.Time())))
		}
		if t.Stuck != "" {
			task.Reason, task.Message = api.ReasonStuck, t.Stuck
		} else if t.Stop != 0 {
			task.Reason = api.ReasonStopping
		}
		for _, r := range history {
			if r.Key.Attempt == t.Attempt && r.node == t.Node {
				addDetails(view, &task, r)
			}
		}
	case task.State == api.Succeeded:
		task.ExitCode = new(0)
		// If the node that has the success is away, the newest record may be of an earlier failure.
		if len(history) > 0 {
			if last := pastAttempt(view, j, history[len(history)-1]); last.State == api.Succeeded {
				task = last
			}
		}
	case task.State == api.Cancelled && j.Cancellation == nil:
		task.Reason, task.Message = api.ReasonGang, "the gang ended without it"
	case task.State == api.Cancelled:
		task.Reason = j.Cancellation.Reason
	}
	return task
}

func boundTo(t state.Task) string {
	var ids []int
	for _, part := range t.Bound {
		ids = append(ids, part.NUMA)
	}
	return fit.NewCPUSet(ids...).String()
}

// pastAttempt is an attempt that only its node remembers.
func pastAttempt(view *state.State, j *state.Job, r record) api.Task {
	how := leader.Outcome(r.Attempt, j.Spec)
	switch {
	case r.Ended == 0:
		how = state.Outcome{Reason: api.ReasonLost}
	case r.Stopped:
		how.Reason, how.Message = api.ReasonEvicted, "the pool stopped it"
		if why := api.Reason(r.StopReason); why == api.ReasonRequeued || why == api.ReasonCancelled || why == api.ReasonGang {
			how.Reason = why
		}
	}
	task := api.Task{
		Job: j.ID, Index: r.Key.Index, Attempt: r.Key.Attempt, State: api.Failed, Reason: how.Reason, Message: how.Message, ExitCode: how.ExitCode,
		Node: nodeName(view, r.node), Ended: state.Time(r.Ended).Time(), MemLimit: api.Size(max(r.Room.Limit, 0)),
		CPUSet: reported(r.Room.CPUs, leader.MaxCPUs).String(), NUMA: reported(r.Room.Mems, leader.MaxCPUs).String(),
		GPUs: slices.Collect(reported(r.Room.GPUs, leader.MaxGPUs).All()),
	}
	if how.Reason == "" {
		task.State = api.Succeeded
	}
	if position, _ := j.Spec.Array.Position(r.Key.Index); api.Class(r.Room.Class) != api.ClassScavenger {
		booked := state.Resources{CPUs: api.CPUs(r.Room.MilliCPUs), Mem: api.Size(r.Room.Mem), GPUs: api.GPUs(len(task.GPUs)) * api.GPU}
		if share := api.GPUs(r.Room.GPUShare); share > 0 {
			booked.GPUs = min(booked.GPUs, share)
		}
		task.Resources = booked.Amounts(j.Spec.CountedAt(position)...)
	}
	addDetails(view, &task, r)
	return task
}

// reported is empty unless all the numbers are below a limit: they come from a node, which may be a mere worker.
func reported(numbers []int, limit int) fit.CPUSet {
	if slices.ContainsFunc(numbers, func(n int) bool { return n < 0 || n >= limit }) {
		numbers = nil
	}
	return fit.NewCPUSet(numbers...)
}

func addDetails(view *state.State, task *api.Task, r record) {
	task.PID = r.PID
	if r.Started != 0 {
		task.Started = state.Time(r.Started).Time()
	}
	if r.Ended != 0 && !task.Ended.IsZero() {
		task.Ended = state.Time(r.Ended).Time()
	}
	if r.Pulling != "" && task.Reason == "" && !task.State.Ended() {
		task.Reason, task.Message = api.ReasonPulling, pulling(view, r)
	}
	task.Usage = shownUsage(view, r)
}

func nodeName(view *state.State, id state.NodeID) string {
	if n := view.Node(id); n != nil {
		return n.Name
	}
	return ""
}
