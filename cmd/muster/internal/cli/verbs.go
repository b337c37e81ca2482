package cli

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

// verb is a command that does one thing to a selection of jobs.
type verb struct {
	name api.JobVerb
	// done follows "job/ID" in the line for each job acted on.
	done           string
	short, example string
}

func (a *app) verbCommands() []*cobra.Command {
	var action api.Action
	var now bool
	cancel := a.verbCommand(verb{api.Cancel, "cancelled", "Stop jobs or tasks, with SIGTERM and after the grace period SIGKILL", `  muster cancel 12 14-20
  muster cancel 12.5-9
  muster cancel --now --name train`}, &action, func(args []string) ([]string, error) {
		if now {
			action.Signal = int(syscall.SIGKILL)
		}
		return args, nil
	})
	cancel.Flags().BoolVar(&now, "now", false, "send SIGKILL at once")
	commands := []*cobra.Command{cancel}
	for _, v := range []verb{
		{api.Hold, "held", "Start no more tasks of jobs until they are released", "  muster hold 12\n  muster hold --user ada"},
		{api.Release, "released", "Let held jobs start", "  muster release 12-20"},
		{api.Pause, "paused", "Freeze running jobs, which keep their room", "  muster pause 12"},
		{api.Resume, "resumed", "Let paused jobs go on", "  muster resume 12"},
		{api.Retry, "retried", "Run the failed tasks of jobs again", "  muster retry last"},
		{api.Requeue, "requeued", "Stop jobs or tasks, and let them wait to run again; one named by its id may have ended", "  muster requeue 12\n  muster requeue 14.3"},
	} {
		commands = append(commands, a.verbCommand(v, new(api.Action), nil))
	}
	return commands
}

// verbCommand makes the command of a verb. prepare, if set, completes the
// action, and returns the arguments that name jobs.
func (a *app) verbCommand(v verb, action *api.Action, prepare func(args []string) ([]string, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:   string(v.name) + " [ID...]",
		Short: v.short,
		Long: v.short + `.

Name jobs by id, by range (12-20) or as last, or choose them with the flags.
A job must match everything that is given.`,
		Example:           v.example,
		ValidArgsFunction: a.completeJobs(v.name == api.Retry),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if prepare != nil {
				if args, err = prepare(args); err != nil {
					return err
				}
			}
			return a.act(cmd.Context(), v, *action, args)
		},
	}
	selectionFlags(cmd.Flags(), &action.Selection)
	return cmd
}

func (a *app) act(ctx context.Context, v verb, action api.Action, args []string) (err error) {
	if v.name == api.Signal && slices.ContainsFunc(args, namesService) {
		return a.signalReplicas(ctx, args, action)
	}
	parse := parseJobs
	if v.name == api.Cancel || v.name == api.Signal || v.name == api.Requeue {
		parse = parseTargets
	}
	if action.Jobs, err = parse(args); err != nil {
		return err
	}
	if action.IsZero() {
		return usagef("%s needs jobs: ids, ranges, last, --user, --queue, --name or --selector", v.name)
	}
	outcomes, err := a.client().ActOnJobs(ctx, v.name, action)
	if err != nil {
		return err
	}
	if len(outcomes) == 0 {
		return errNoMatch(v.name)
	}
	var failure error
	for _, o := range outcomes {
		if o.Error != "" {
			a.noticef("%s", o.Error)
			failure = exitStatus(exitFailed)
		} else if err := a.resultf("%s", outcomeLine(o.Job, action.Jobs, v.done)); err != nil {
			return err
		}
	}
	return failure
}

func errNoMatch(v api.JobVerb) error {
	return fmt.Errorf("no job that matches is in a state to %s: see `muster get jobs --all`", v)
}

// outcomeLine names the tasks too, where only some of a job's were acted on.
func outcomeLine(id api.JobID, targets []api.Target, done string) string {
	line, separator := "job/"+id.String(), "."
	for _, t := range targets {
		if !t.Tasks.IsZero() && (t.From == id || t.Last && len(targets) == 1) {
			line, separator = line+separator+t.Tasks.String(), ","
		}
	}
	if done == "" {
		return line
	}
	return line + " " + done
}
