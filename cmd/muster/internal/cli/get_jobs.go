package cli

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
)

func (f *getFlags) jobsView(s subject) (view, error) {
	targets, err := parseJobs(s.names)
	if err != nil {
		return nil, err
	}
	q := api.JobQuery{Selection: f.selection, All: f.all || len(targets) > 0, Brief: !f.format.forPrograms(), Limit: f.limit}
	q.Jobs = targets
	if q.Limit == 0 && len(targets) == 0 {
		q.After, q.Limit = new(api.JobID), firstRows
	}
	l := listing[api.Job]{none: "no job matches"}
	// The shape of the answer follows the spelling, so that a script's 12-12 is an array like its 12-13.
	l.single = len(targets) == 1 && !strings.Contains(s.names[0], "-")
	switch {
	case !q.All:
		l.none = "no unfinished jobs: --all adds those that have ended"
	case q.IsZero():
		l.none = "no jobs"
	}
	return func(ctx context.Context, a *app) error {
		jobs, err := a.client().Jobs(ctx, q)
		if err != nil {
			return err
		}
		more := q.After != nil && len(jobs) == q.Limit
		if l.items, l.columns = all(jobs), jobColumns(jobs, more); more {
			l.items = jobPages(ctx, a.client(), q, jobs)
		}
		if err := l.print(a, *f.format); err != nil || !l.single || len(jobs) == 0 || f.format.forPrograms() {
			return err
		}
		status, lines := jobs[0].Status, []string(nil)
		if step := status.Step; step != nil {
			lines = append(lines, "", fmt.Sprintf("it is step %s of instance %s", step.Step, step.InstanceRef))
		}
		if status.State.Ended() && status.Usage != nil {
			lines = append(append(lines, ""), describeUsage(status.Usage)...)
		}
		return a.resultLines(lines)
	}, nil
}

// jobPages yields the page that has answered q, and then asks for the others.
func jobPages(ctx context.Context, c *api.Client, q api.JobQuery, page []api.Job) iter.Seq2[api.Job, error] {
	const laterPage = 5000
	return func(yield func(api.Job, error) bool) {
		for {
			for _, job := range page {
				if !yield(job, nil) {
					return
				}
			}
			if len(page) < q.Limit {
				return
			}
			q.After, q.Limit = new(page[len(page)-1].ID), laterPage
			var err error
			if page, err = c.Jobs(ctx, q); err != nil {
				yield(api.Job{}, err)
				return
			}
		}
	}
}

// jobColumns leaves out those that no job needs, unless more jobs are to come.
func jobColumns(jobs []api.Job, more bool) []column[api.Job] {
	gpus := more || slices.ContainsFunc(jobs, func(j api.Job) bool { return j.Status.Resources.GPUs > 0 })
	counted := more || slices.ContainsFunc(jobs, func(j api.Job) bool { return countedAmounts(j.Status.Resources) != "" })
	columns := []column[api.Job]{
		{"ID", false, func(j api.Job) string { return j.ID.String() }},
		{"NAME", false, func(j api.Job) string { return shorten(j.Name, 40) }},
		{"USER", false, func(j api.Job) string { return j.User }},
		{"QUEUE", false, func(j api.Job) string { return j.Queue }},
		{"STATE", false, func(j api.Job) string { return string(j.Status.State) }},
		{"REASON", false, func(j api.Job) string { return string(j.Status.Reason) }},
		{"EXIT", true, func(j api.Job) string { return optional(j.Status.ExitCode) }},
		{"CPUS", false, func(j api.Job) string { return j.Status.Resources.CPUs.String() }},
		{"MEM", false, func(j api.Job) string { return j.Status.Resources.Mem.Rounded() }},
		{"GPUS", !gpus, func(j api.Job) string { return j.Status.Resources.GPUs.String() }},
		{"COUNTED", !counted, func(j api.Job) string { return countedAmounts(j.Status.Resources) }},
		{"PRIORITY", true, func(j api.Job) string { return strconv.Itoa(j.Priority) }},
		{"SUBMITTED", true, func(j api.Job) string { return timestamp(j.Status.Submitted) }},
		{"TIME", false, func(j api.Job) string { return elapsed(j.Status.Started, j.Status.Ended) }},
		{"NODES", false, func(j api.Job) string { return strings.Join(j.Status.Nodes, ",") }},
		{"TASKS", false, func(j api.Job) string {
			if !j.HasIndexes() {
				return ""
			}
			return progress(j.Status.Counts)
		}},
	}
	if more || slices.ContainsFunc(jobs, func(j api.Job) bool { return j.Status.Step != nil }) {
		columns = append(columns, column[api.Job]{"INSTANCE", true, func(j api.Job) string {
			if j.Status.Step == nil {
				return ""
			}
			return j.Status.Step.String()
		}})
	}
	return append(columns, column[api.Job]{"MESSAGE", true, func(j api.Job) string { return j.Status.Message }})
}

// progress sums tasks up: "40/100 done, 8 running, 2 failed".
func progress(c api.Counts) string {
	text := fmt.Sprintf("%d/%d done", c.Ended(), c.Total())
	add := func(n int, state api.State) {
		if n > 0 {
			text += fmt.Sprintf(", %d %s", n, state)
		}
	}
	add(c.Running, api.Running)
	add(c.Paused, api.Paused)
	add(c.Failed, api.Failed)
	add(c.Cancelled, api.Cancelled)
	return text
}
