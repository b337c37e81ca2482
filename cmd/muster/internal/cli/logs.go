package cli

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/taskname"
)

type logsFlags struct {
	follow  bool
	attempt int
}

func (a *app) logsCommand() *cobra.Command {
	var f logsFlags
	cmd := &cobra.Command{
		Use:   "logs {ID | SERVICE}[.TASK]",
		Short: "Print the output of a job or a service",
		Long: `Print the output of a job's latest attempt: its stdout on stdout, and its stderr
on stderr. For an array or a gang, print that of every task that has started,
in index order. For a service, print that of every replica, with its name before
each line; -f follows them side by side, through updates.`,
		Example: `  muster logs 12
  muster logs last -f
  muster logs 12.3 --attempt 1
  muster logs web -f`,
		Args:              needs(1, 1, "one job, service or task, such as 12, 12.3, last or web.2"),
		ValidArgsFunction: firstArgument(a.withServices(a.completeJobs(true))),
		RunE: func(cmd *cobra.Command, args []string) error {
			if namesService(args[0]) {
				return a.serviceLogs(cmd.Context(), args[0], f)
			}
			t, err := parseOne(args[0])
			if err != nil {
				return err
			}
			return a.logs(cmd.Context(), t, f)
		},
	}
	cmd.Flags().BoolVarP(&f.follow, "follow", "f", false, "wait for more, through retries, until the tasks have ended")
	cmd.Flags().Func("attempt", "only the attempt with this `number`, from 1", into(&f.attempt, positive(parseInt)))
	return cmd
}

func (a *app) logs(ctx context.Context, t api.Target, f logsFlags) error {
	job, err := a.jobAndTasks(ctx, t)
	if err != nil {
		return err
	}
	only := t.Tasks
	if only.IsZero() {
		only = programTasks(job)
	}
	if job.Output != "" {
		return a.pointToOutput(ctx, job, only, f.attempt)
	}
	if name := job.Status.Service; name != "" && f.follow && !job.Status.State.Ended() {
		return fmt.Errorf("job %d runs the replicas of service %s: follow them with `muster logs %[2]s -f`", job.ID, name)
	}
	t.Last, t.From, t.To = false, job.ID, job.ID
	out := &outputWriter{app: a}
	found, failed := false, false
	for task, err := range a.tasks(ctx, job.ID, only, api.TaskQuery{Quick: true, Started: !f.follow || job.Status.State.Ended(), Limit: followPage}) {
		if err != nil {
			return err
		}
		ran, err := a.taskLogs(ctx, task, f, out)
		// One node that is away must not hide the output on the others.
		if code := api.CodeOf(err); hasIndexes(job) && (code == api.Unavailable || code == api.NotFound) {
			a.noticef("task %d.%d: %v", job.ID, task.Index, err)
			failed = true
		} else if err != nil {
			return err
		}
		found = found || ran
	}
	switch {
	case failed:
		return exitStatus(exitFailed)
	case found:
		return nil
	}
	return a.noOutput(job, t, f)
}

// noOutput is an error unless output may still come.
func (a *app) noOutput(job *api.Job, t api.Target, f logsFlags) error {
	switch {
	case f.attempt > 0:
		return fmt.Errorf("job %s has had no attempt %d: see `muster get tasks %[1]s`", t, f.attempt)
	case f.follow || job.Status.State.Ended():
		return fmt.Errorf("job %s has no output, since it never started: see `muster why %d`", t, job.ID)
	}
	a.noticef("job %s has not started yet: -f waits for it", t)
	return nil
}

// taskLogs reports whether the attempt that was asked for has started.
func (a *app) taskLogs(ctx context.Context, task api.Task, f logsFlags, out *outputWriter) (bool, error) {
	p := api.Process{Job: task.Job, Index: task.Index, Attempt: f.attempt}
	started := task.Attempt >= max(f.attempt, 1)
	switch {
	case f.follow && !task.State.Ended() && f.attempt == 0:
		return a.followTask(ctx, task, 0, out.write)
	case f.follow && !task.State.Ended():
		err := a.client().ReadOutput(ctx, p, api.ReadFollow, out.write)
		return err == nil, unlessNotFound(err)
	case !started:
		return false, nil
	}
	return true, a.client().ReadOutput(ctx, p, api.ReadKept, out.write)
}

// pointToOutput says which file a job writes. Patterns stay where they differ from task to task.
func (a *app) pointToOutput(ctx context.Context, job *api.Job, only api.Array, attempt int) error {
	names := taskname.Output{Job: job.ID.String(), Name: job.Name, User: job.User, Index: "%a", Attempt: "%t", Node: "%N"}
	node := "the node of each task"
	if !hasIndexes(job) || !only.IsZero() && only.Len() == 1 {
		names.Index = strconv.Itoa(only.Index(0))
		node = "the node that runs it"
		var last api.Task
		for task, err := range a.tasks(ctx, job.ID, only, api.TaskQuery{Attempts: true, Quick: true, Limit: followPage}) {
			if err != nil {
				return err
			}
			if task.Node != "" && cmp.Or(attempt, task.Attempt) == task.Attempt {
				last = task
			}
		}
		if last.Node != "" {
			node = "node " + last.Node
			names.Attempt, names.Node = strconv.Itoa(last.Attempt), last.Node
		}
	}
	a.noticef("job %d writes its output to %s, on %s", job.ID, outputPath(job, names), node)
	return nil
}

func outputPath(job *api.Job, names taskname.Output) string {
	file := names.Expand(job.Output)
	if path.IsAbs(file) {
		return file
	}
	return path.Join(cmp.Or(job.Chdir, "/"), file)
}
