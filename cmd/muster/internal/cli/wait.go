package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

// exitTimeout is how timeout(1) exits.
const exitTimeout = 124

func (a *app) waitCommand() *cobra.Command {
	var timeout api.Duration
	cmd := &cobra.Command{
		Use:   "wait {ID... | NAME@TIME...}",
		Short: "Wait for jobs, or instances of workflows, to end",
		Long: `Wait until all of some jobs have ended, and exit as the first of them that did
not succeed: with its exit code, or 125 if it never ran. For instances of
workflows it exits 1 unless all have succeeded.`,
		Example: `  muster wait 12
  muster wait 12-20 last --timeout 1h
  muster wait report@next`,
		Args:              needs(1, unlimited, "jobs: ids, ranges or last; or instances"),
		ValidArgsFunction: a.withInstances(a.completeJobs(false)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.ContainsFunc(args, namesInstance) {
				refs, err := a.instanceRefs(cmd.Context(), args)
				if err != nil {
					return err
				}
				return a.waitInstances(cmd.Context(), refs, timeout)
			}
			targets, err := parseJobs(args)
			if err != nil {
				return err
			}
			var jobs []api.Job
			seen := map[api.JobID]bool{}
			for _, t := range targets {
				named, err := a.jobsOf(cmd.Context(), t)
				if err != nil {
					return err
				}
				for _, job := range named {
					if name := job.Status.Service; name != "" {
						return fmt.Errorf("job %d runs the replicas of service %s, which do not end by themselves: see `muster get service %[2]s --watch`", job.ID, name)
					} else if !seen[job.ID] {
						seen[job.ID], jobs = true, append(jobs, job)
					}
				}
			}
			return a.wait(cmd.Context(), jobs, timeout)
		},
	}
	cmd.Flags().Func("timeout", "give up after this `duration`, with exit status 124; the jobs go on", into(&timeout, positive(api.ParseDuration)))
	return cmd
}

func (a *app) wait(ctx context.Context, jobs []api.Job, timeout api.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(timeout))
		defer cancel()
	}
	exit := 0
	for i, job := range jobs {
		label := "job " + job.ID.String()
		if len(jobs) > 1 {
			label += fmt.Sprintf(" (%d of %d)", i+1, len(jobs))
		}
		status, err := a.awaitEnd(ctx, &job, label)
		switch {
		case err != nil && ctx.Err() != nil:
			a.noticef("job %d has not ended within %s: see `muster why %[1]d`", job.ID, timeout)
			return exitStatus(exitTimeout)
		case err != nil:
			return err
		case status.State != api.Succeeded:
			a.noticef("%s", describeEnd(job.ID, status))
			if exit == 0 {
				exit = status.ExitStatus()
			}
		}
	}
	return exitStatus(exit)
}

// awaitEnd shows a progress bar meanwhile, if stderr is a terminal.
func (a *app) awaitEnd(ctx context.Context, job *api.Job, label string) (status *api.JobStatus, err error) {
	const refresh = api.Duration(250 * time.Millisecond)
	const clearLine = "\r\x1b[K"
	switch {
	case job.Status.State.Ended():
		return job.Status, nil
	case terminalWidth(a.stderr) == 0:
		return a.client().Wait(ctx, job.ID, 0)
	}
	defer fmt.Fprint(a.stderr, clearLine)
	for status = job.Status; err == nil && !status.State.Ended(); status, err = a.client().Wait(ctx, job.ID, refresh) {
		// A line that wrapped could not be drawn over.
		fmt.Fprint(a.stderr, clearLine+shorten(printable(label+" "+progressBar(status)), max(terminalWidth(a.stderr)-1, 1)))
	}
	return status, err
}

func progressBar(s *api.JobStatus) string {
	const width = 20
	done := width * s.Counts.Ended() / max(s.Counts.Total(), 1)
	bar := fmt.Sprintf("[%-*s] %s", width, strings.Repeat("#", done), progress(s.Counts))
	if s.State == api.Pending && s.Reason == "" {
		return bar + ", waits for room"
	} else if s.State == api.Pending {
		return fmt.Sprintf("%s, waits (%s)", bar, s.Reason)
	}
	return bar + ", " + elapsed(s.Started, s.Ended)
}
