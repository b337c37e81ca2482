package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func listJobs(c *call) error {
	q := &c.query
	selection := api.Selection{User: q.text("user"), Queue: q.text("queue"), Name: q.text("name")}
	q.parse("selector", &selection.Selector)
	for _, text := range q.all("job") {
		target, err := api.ParseTarget(text)
		q.fail("job", err)
		selection.Jobs = append(selection.Jobs, target)
	}
	all, brief, quick := q.flag("all"), q.flag("brief"), q.flag("quick")
	part := window{oldest: q.values.Has("after")}
	part.after, part.limit = api.JobID(q.number("after", 63)), q.number("limit", 31)
	var since time.Time
	q.parse("since", &since)
	within, tasks := reach{ended: all || !since.IsZero(), services: q.flag("services")}, q.flag("tasks")
	if err := q.finish(); err != nil {
		return err
	}
	if since.Year() > 2200 {
		return api.Invalid.Errorf("since is in the year %d; the limit is 2200", since.Year())
	} else if since.Unix() > 0 {
		within.since = state.At(since)
	}
	view := c.leader.Store.View()
	jobs, err := within.list(view, selection, c.caller, part)
	if err != nil {
		return err
	}
	causes := newCauses(view)
	if !quick {
		if err := causes.ask(c, jobs...); err != nil {
			return err
		}
	}
	replyEach(c, jobs, func(j *state.Job) *api.Job {
		job := describeJob(causes, j, !brief && c.caller.owns(j))
		if tasks {
			job.Status.Tasks = summary(view, j)
		}
		return job
	})
	return nil
}

func getJob(c *call) error {
	view, j, err := c.job()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	causes := newCauses(view)
	if err := causes.ask(c, j); err != nil {
		return err
	}
	return reply(c, describeJob(causes, j, c.caller.owns(j)))
}

func describeJob(cs causes, j *state.Job, secrets bool) *api.Job {
	job := cs.view.Manifest(j, secrets)
	if job.Status = jobStatus(cs, j); j.Spec.Service != "" {
		job.Array = api.Array{} // those are only the indexes that replicas may get
	}
	return job
}

func waitJob(c *call) error {
	var timeout api.Duration
	c.query.parse("timeout", &timeout)
	_, j, err := c.job()
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	if err := refuseReplicas(j, "they do not end by themselves, so there is nothing to wait for"); err != nil {
		return err
	}
	ctx := c.ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(timeout))
		defer cancel()
	}
	if c.leader.Store.Await(ctx, j.ID, func(j *state.Job) bool { return j.Ended != 0 }) != nil && c.ctx.Err() != nil {
		return leader.ErrOver
	}
	view, j, err := c.job()
	if err != nil {
		return err
	}
	return reply(c, jobStatus(newCauses(view), j))
}

// booking is what a job's first task books when it starts. grown is its memory after oomGrowth, or 0.
func booking(spec *state.Spec, grown api.Size) api.Amounts {
	if spec.Scavenges() {
		return api.Amounts{}
	}
	return spec.Request(0, grown).Amounts(spec.CountedAt(0)...)
}

func jobStatus(cs causes, j *state.Job) *api.JobStatus {
	view, why := cs.view, cs.of(j)
	status := &api.JobStatus{
		State: j.State(), Counts: j.Counts(), Resources: booking(j.Spec, 0), Service: j.Spec.Service, Step: cs.workflows.StepOf(j), Usage: jobUsage(j),
		Submitted: j.Submitted.Time(), Started: j.Started.Time(), Ended: j.Ended.Time(),
	}
	if why.reason != "" {
		status.Reason, status.Message = why.reason, why.message
	}
	if t, recorded := j.Task(0); recorded && j.Spec.Array.IsZero() {
		if status.Resources = t.Booked.Amounts(t.Counted...); t.State == api.Pending {
			status.Resources = booking(j.Spec, t.GrownMem)
		}
	}
	for t := range j.Tasks(api.Running) {
		status.Resources = t.Booked.Amounts(t.Counted...)
		break
	}
	const mostNodes = 8
	add := func(id state.NodeID) {
		if n := view.Node(id); n != nil && len(status.Nodes) < mostNodes && !slices.Contains(status.Nodes, n.Name) {
			status.Nodes = append(status.Nodes, n.Name)
		}
	}
	for t := range j.Tasks(api.Running) {
		add(t.Node)
	}
	if j.Ended != 0 {
		if status.ExitCode = j.Outcome().ExitCode; j.Cancellation == nil {
			status.Ended = j.LastExit.Time()
		}
		for _, id := range j.Nodes {
			add(id)
		}
	}
	slices.Sort(status.Nodes)
	return status
}
