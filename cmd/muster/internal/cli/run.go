package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/caller"
)

// explainAfter is how long a job may wait before run says why.
const explainAfter = time.Second

func (a *app) runCommand() *cobra.Command {
	var f jobFlags
	var pty bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command as a job, in the foreground",
		Long: `Run a command as a job, in the foreground, with stdin and output connected.

Ctrl-C cancels the job with SIGINT, and a second one kills it. The exit status
is the job's: 128 plus the signal if one ended it, and 125 if it never ran.
An array or a gang gets no input, and its output comes in index order.`,
		Example: `  muster run --cpus 2 --mem 1G -- make test
  muster run -- sort < words.txt
  muster run --image python:3.13 --mount .:/work -- python3 /work/train.py
  muster run --pty --require zone=a -- bash`,
		Args: f.unlessImage(needs(1, unlimited, "a command, as in: muster run -- hostname")),
		RunE: func(cmd *cobra.Command, args []string) error {
			if name := firstGiven(cmd.Flags(), "array", "tasks", "nodes", "output"); pty && name != "" {
				return usagef("--pty connects one task to this terminal, so it cannot go with --%s", name)
			}
			if _, set := f.job.Env["TERM"]; pty && !set {
				_ = f.setVariable("TERM") // it describes the terminal, so even --no-env passes it on, if there is one
			}
			job, err := a.describedJob(cmd.Context(), &f)
			if err != nil {
				return err
			}
			job.Command, job.OnEvict = args, cmp.Or(job.OnEvict, api.EvictFail)
			return a.run(cmd.Context(), job, pty)
		},
	}
	f.register(cmd)
	cmd.Flags().BoolVar(&pty, "pty", false, "give the command a terminal")
	return cmd
}

// foreground is a job that run has submitted and answers for.
type foreground struct {
	*app
	id api.JobID
	// abort ends the wait for a job that could not be cancelled.
	abort     context.CancelCauseFunc
	cancelled atomic.Bool
}

func (a *app) run(ctx context.Context, job *api.Job, pty bool) (err error) {
	// Signals queue up from here, and are acted on once there is an id to cancel.
	signals, _ := caller.CatchSignals() // until the exit, which follows
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	fg := &foreground{app: a, abort: abort}
	out := &outputWriter{app: a, broken: func() { go fg.cancel(ctx, syscall.SIGTERM) }}
	con := a.newConsole(out, pty)
	err = a.starting(ctx, func(ctx context.Context) (err error) {
		if !job.HasIndexes() {
			fg.id, err = a.client().SubmitAttached(ctx, job, con.attach)
		} else {
			fg.id, err = a.client().Submit(ctx, job)
		}
		return err
	})
	if err != nil {
		return err
	}
	if job.HasIndexes() && a.callers().OffersInput() {
		a.noticef("job %d is an array or a gang, whose tasks get no stdin; give them their input in a file", fg.id)
	}
	go relaySignals(ctx, signals, func(sig syscall.Signal) { go fg.cancel(ctx, sig) })
	explain := time.AfterFunc(explainAfter, func() { fg.explainWait(ctx) })
	defer explain.Stop()
	con.started = func() {
		if explain.Stop(); hasImage(job) { // It has its room, and may yet wait for that.
			explain.Reset(explainAfter)
			if pty {
				fg.awaitProcess(ctx)
			}
		}
	}

	if !job.HasIndexes() {
		err = fg.followAttempts(ctx, con)
	} else {
		err = fg.followTasks(ctx, programTasks(job), out)
	}
	var status *api.JobStatus
	if err == nil {
		status, err = a.client().Wait(ctx, fg.id, 0)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case api.CodeOf(err) == api.NotFound:
		return fmt.Errorf("job %d was deleted, so how it ended is not known", fg.id)
	case err != nil:
		return fmt.Errorf("lost track of job %d, which may still run: %w", fg.id, err)
	case out.err != nil:
		return out.failure()
	case status.State != api.Succeeded && (status.Reason != api.ReasonExit || job.HasIndexes() && job.Launch != api.LaunchFirst):
		a.noticef("%s", describeEnd(fg.id, status))
	}
	return exitStatus(status.ExitStatus())
}

func (fg *foreground) followAttempts(ctx context.Context, con *console) error {
	for attempt := 1; ; attempt++ {
		if attempt > 1 {
			con.started = func() { fg.noticef("job %d starts again: attempt %d", fg.id, attempt) }
		}
		if _, err := con.connect(ctx, api.Process{Job: fg.id, Attempt: attempt}); err != nil {
			return unlessNotFound(err)
		}
	}
}

func (fg *foreground) followTasks(ctx context.Context, only api.Array, out *outputWriter) error {
	for task, err := range fg.tasks(ctx, fg.id, only, api.TaskQuery{Limit: followPage, Quick: true}) {
		if err != nil {
			return err
		}
		ran, err := fg.followTask(ctx, task, 1, out.write)
		// The rest of a cancelled array may be millions of tasks that never started.
		if err != nil || !ran && fg.cancelled.Load() {
			return err
		}
	}
	return nil
}

func (fg *foreground) cancel(ctx context.Context, sig syscall.Signal) {
	fg.cancelled.Store(true)
	action := api.Action{Selection: api.Selection{Jobs: []api.Target{{From: fg.id, To: fg.id}}}, Signal: int(sig)}
	// The only outcome other than success is that the job has ended already.
	if _, err := fg.client().ActOnJobs(ctx, api.Cancel, action); err != nil {
		fg.abort(fmt.Errorf("cannot cancel job %d, which may still run: %w", fg.id, err))
	}
}

func (fg *foreground) explainWait(ctx context.Context) {
	if why, err := fg.client().Why(ctx, fg.id); err == nil && (why.State == api.Pending || why.Reason == api.ReasonPulling) {
		fg.noticef("job %d waits (%s): %s", fg.id, why.Reason, why.Message)
		if !why.ExpectedStart.IsZero() {
			fg.noticef("%s", describeStart(why.ExpectedStart))
		}
		if why.Remedy != "" {
			fg.noticef("remedy: %s", why.Remedy)
		}
	}
}

// awaitProcess keeps the terminal the caller's during a pull, so that Ctrl-C still cancels.
func (fg *foreground) awaitProcess(ctx context.Context) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		tasks, err := fg.client().Tasks(ctx, fg.id, api.TaskQuery{Quick: true})
		if err != nil || len(tasks) == 0 || tasks[0].PID != 0 || tasks[0].State != api.Running {
			return
		}
		time.Sleep(pause)
	}
}

// describeEnd says how a job ended.
func describeEnd(id api.JobID, s *api.JobStatus) string {
	return describeState("job "+id.String(), s.State, s.Reason, s.Message)
}

// describeState names the state once, though the reason and the message may repeat it.
func describeState(name string, state api.State, reason api.Reason, message string) string {
	if !state.Ended() {
		name += " is"
	}
	return name + " " + withCause(state, reason, message)
}

func withCause(state api.State, reason api.Reason, message string) string {
	text := string(state)
	if reason != "" && string(reason) != string(state) {
		text += fmt.Sprintf(" (%s)", reason)
	}
	if rest, repeats := strings.CutPrefix(message, string(state)+" "); repeats && string(reason) == string(state) {
		text += " " + rest
	} else if message != "" {
		text += ": " + message
	}
	return text
}

func unlessNotFound(err error) error {
	if api.CodeOf(err) == api.NotFound {
		return nil
	}
	return err
}
