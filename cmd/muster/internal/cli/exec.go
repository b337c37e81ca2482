package cli

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/caller"
)

func (a *app) execCommand() *cobra.Command {
	var pty bool
	cmd := &cobra.Command{
		Use:   "exec [--pty] {ID | SERVICE}[.TASK] -- COMMAND [ARG...]",
		Short: "Run a command inside a running task",
		Long: `Run a command inside a running task, with its user, environment, folder and
limits, and exit as the command did. An array, a gang or a service needs a task,
unless only one runs the program.`,
		Example: `  muster exec 12 -- ps x
  muster exec --pty 12.3 -- bash
  muster exec web.2 -- env`,
		Args:              needs(2, unlimited, "a job and a command, as in: muster exec 12 -- ps x"),
		ValidArgsFunction: firstArgument(a.withServices(a.completeJobs(false))),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := a.taskToEnter(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.exec(cmd.Context(), p, args[1:], pty)
		},
	}
	cmd.Flags().BoolVar(&pty, "pty", false, "give the command a terminal")
	return cmd
}

func (a *app) taskToEnter(ctx context.Context, arg string) (api.Process, error) {
	if namesService(arg) {
		return a.replicaToEnter(ctx, arg)
	}
	t, err := parseOne(arg)
	if err != nil {
		return api.Process{}, err
	}
	if t.Tasks.Len() > 1 {
		return api.Process{}, usagef("%s names %d tasks, but exec takes one", t, t.Tasks.Len())
	}
	job, err := a.jobAndTasks(ctx, t)
	if err != nil {
		return api.Process{}, err
	}
	if !hasIndexes(job) || job.Launch == api.LaunchFirst || !t.Tasks.IsZero() {
		return api.Process{Job: job.ID, Index: t.Tasks.Index(0)}, nil
	}
	running, err := a.client().Tasks(ctx, job.ID, api.TaskQuery{State: api.Running, Limit: 2})
	switch {
	case err != nil:
		return api.Process{}, err
	case len(running) == 0:
		return api.Process{}, fmt.Errorf("no task of job %d is running: see `muster why %[1]d`", job.ID)
	case len(running) > 1:
		return api.Process{}, fmt.Errorf("several tasks of job %d are running: name one, as in %[1]d.%d", job.ID, running[0].Index)
	}
	return api.Process{Job: job.ID, Index: running[0].Index}, nil
}

func (a *app) exec(ctx context.Context, task api.Process, command []string, pty bool) error {
	signals, stop := caller.CatchSignals()
	defer stop()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	out := &outputWriter{app: a}
	con := a.newConsole(out, pty)
	request := api.Exec{Command: command, Attach: con.attach}
	if term := os.Getenv("TERM"); pty && term != "" { // the terminal is the caller's
		request.Env = map[string]string{"TERM": term}
	}
	var p api.Process
	err := a.starting(ctx, func(ctx context.Context) (err error) {
		p, err = a.client().Exec(ctx, task.Job, task.Index, request)
		return err
	})
	if err != nil {
		return err
	}
	send := func(sig syscall.Signal) {
		go func() {
			// An agent that is away would be waited for long after the user has asked to leave.
			const patience = 15 * time.Second
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			if err := unlessNotFound(a.client().SendInput(ctx, p, api.Input{Signal: int(sig)})); err != nil {
				abort(fmt.Errorf("cannot signal the command, which may still run: %w", err))
			}
		}()
	}
	out.broken = func() { send(syscall.SIGTERM) }
	go relaySignals(ctx, signals, send)

	end, err := con.connect(ctx, p)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case out.err != nil:
		return out.failure()
	case end.Message != "":
		a.noticef("%s", end.Message)
	}
	if end.ExitCode == nil {
		return exitStatus(exitFailed)
	}
	return exitStatus(*end.ExitCode)
}
