package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) workflowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "workflow",
		Short: "Trigger or backfill a workflow, or start, stop, pause or resume it",
		Example: `  muster workflow trigger report --wait
  muster workflow backfill report --from 2027-01-01 --to 2027-01-08
  muster workflow pause report`,
		Args: noSuchCommand,
		RunE: func(*cobra.Command, []string) error {
			return usagef("workflow needs a command: trigger, backfill, start, stop, pause or resume; `muster get workflows` lists them, and `muster apply` makes them")
		},
	}
	scheduled := func(w api.Workflow) bool { return w.Schedule != nil }
	for _, s := range []steering{
		{api.StartWorkflow, "started", "Have stopped schedules make instances again",
			`The times that have passed meanwhile are not made up; backfill does that.`,
			func(w api.Workflow) bool { return w.Status.State == api.WorkflowStopped }},
		{api.StopWorkflow, "stopped", "Have schedules make no more instances",
			`Planned instances that wait are cancelled, and so are those of other workflows that
wait for one that is now never made. Those that have begun run on. To hold work
back without losing any, use pause.`,
			func(w api.Workflow) bool { return scheduled(w) && w.Status.State != api.WorkflowStopped }},
		{api.PauseWorkflow, "paused", "Start no more steps of workflows until they are resumed",
			`Steps that run go on. Instances are still made, and wait, as do their dependants.`,
			func(w api.Workflow) bool { return w.Status.State != api.WorkflowPaused }},
		{api.ResumeWorkflow, "resumed", "Let the steps of paused workflows start again",
			`A restore or a recovery pauses workflows, since their instances may have run
already. --all resumes those with the rest, and --restored only those.`,
			func(w api.Workflow) bool { return w.Status.State != api.WorkflowActive }},
	} {
		cmd.AddCommand(a.steerCommand(s))
	}
	cmd.AddCommand(a.triggerCommand(), a.backfillCommand())
	return cmd
}

// steering is a command that does one thing to some workflows.
type steering struct {
	verb              api.WorkflowVerb
	done, short, long string
	// concerns picks those that --all takes in.
	concerns func(api.Workflow) bool
}

func (a *app) steerCommand(s steering) *cobra.Command {
	cmd := &cobra.Command{
		Use:               string(s.verb) + " {NAME... | --all}",
		Short:             s.short,
		Long:              s.short + ".\n\n" + s.long,
		Example:           fmt.Sprintf("  muster workflow %s load report\n  muster workflow %[1]s --all", s.verb),
		ValidArgsFunction: a.completeWorkflows,
	}
	var every, restored bool
	if cmd.Flags().BoolVar(&every, "all", false, "all of your workflows; for an admin, everybody's"); s.verb == api.ResumeWorkflow {
		cmd.Flags().BoolVar(&restored, "restored", false, "as --all, but only those that a restore or a recovery has paused")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		names, err := parseEach(args, parseWorkflowName)
		if err != nil {
			return err
		} else if (every || restored) == (len(names) > 0) {
			return usagef("%s needs either the names of workflows or --all", s.verb)
		}
		if len(names) == 0 {
			workflows, err := a.client().Workflows(cmd.Context(), api.WorkflowQuery{Owned: true, Brief: true})
			if err != nil {
				return err
			}
			for _, w := range workflows {
				if s.concerns(w) && (w.Status.Restored || !restored) {
					names = append(names, w.Name)
				}
			}
			if len(names) == 0 {
				a.noticef("there is no workflow to %s", s.verb)
			}
		}
		return a.eachNamed(kindWorkflow, names, s.done, func(name string) error { return a.steer(cmd.Context(), name, s.verb) })
	}
	return cmd
}

func (a *app) steer(ctx context.Context, name string, verb api.WorkflowVerb) error {
	changes, err := a.client().ActOnWorkflow(ctx, name, verb)
	if n := len(changes.Changed); n == 1 {
		a.noticef("%s, which waited, is cancelled", changes.Changed[0].InstanceRef)
	} else if n > 1 {
		a.noticef("%d instances that waited are cancelled, from %s to %s", n, changes.Changed[0].InstanceRef, changes.Changed[n-1].InstanceRef)
	}
	a.warn(api.Applied{Kind: string(kindWorkflow), Name: name, Warnings: changes.Warnings})
	return err
}

func (a *app) triggerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trigger NAME",
		Short: "Run a workflow now",
		Long: `Run a workflow now, and print the new instance as NAME@TIME. It waits for no other
workflow, and none waits for it; to run a planned time, use backfill or "muster
instance rerun".

With --wait the exit status is 0 if the instance succeeds, even with failures
that it may continue after, and else 1. Ctrl-C ends the wait, not the instance.`,
		Example: `  muster workflow trigger report
  muster workflow trigger report --wait
  muster why "$(muster workflow trigger report)"`,
		Args:              needs(1, 1, "one workflow's name"),
		ValidArgsFunction: firstArgument(a.completeWorkflows),
	}
	wait := cmd.Flags().Bool("wait", false, "wait for the instance to end")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := parseWorkflowName(args[0])
		if err != nil {
			return err
		}
		changes, err := a.client().TriggerWorkflow(cmd.Context(), name)
		if err != nil {
			return err
		}
		a.warnOf(changes)
		ref := changes.Changed[0].InstanceRef
		if err := a.resultf("%s", ref); err != nil || !*wait {
			return err
		}
		return a.waitInstances(cmd.Context(), []api.InstanceRef{ref}, 0)
	}
	return cmd
}

func (a *app) backfillCommand() *cobra.Command {
	var from, to string
	var request api.BackfillRequest
	cmd := &cobra.Command{
		Use:   "backfill NAME --from TIME --to TIME",
		Short: "Run the instances of a period that has passed",
		Long: `Run the instances that a workflow's cron line gives from --from, up to but without
--to, even before the schedule's start. A time without an offset is in the
workflow's zone. Each waits for its upstream instances and for its turn.

Those that have succeeded are left, unless --rerun; so are those that wait, run or
are frozen. One command takes at most 10,000 planned times.`,
		Example: `  muster workflow backfill report --from 2027-01-01 --to 2027-01-08 --dry-run
  muster workflow backfill load --from "2027-01-05 09:00" --to "2027-01-05 18:00" --rerun`,
		Args:              needs(1, 1, "one workflow's name"),
		ValidArgsFunction: firstArgument(a.completeWorkflows),
	}
	f, flags := formatFlag(cmd), cmd.Flags()
	flags.Func("from", "the first `time` to run", into(&from, spelledTime))
	flags.Func("to", "the `time` before which to stop", into(&to, spelledTime))
	flags.BoolVar(&request.Rerun, "rerun", false, "run again those that have succeeded")
	flags.BoolVar(&request.DryRun, "dry-run", false, "list what would run, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := parseWorkflowName(args[0])
		if err != nil {
			return err
		} else if from == "" || to == "" {
			return usagef("backfill needs a period: --from TIME --to TIME")
		}
		w, err := a.client().Workflow(cmd.Context(), name)
		if err != nil {
			return err
		}
		var errFrom, errTo error
		request.From, errFrom = timeOf(w, from)
		request.To, errTo = timeOf(w, to)
		if err := cmp.Or(errFrom, errTo, request.Validate()); err != nil {
			return usageError{err}
		}
		changes, err := a.client().BackfillWorkflow(cmd.Context(), name, request)
		if err != nil {
			return err
		}
		if len(changes.Changed) == 0 && !request.Rerun {
			changes.Warnings = append(changes.Warnings, "nothing is left to run; --rerun adds those that have succeeded")
		}
		return a.printChanges(changes, request.DryRun, *f)
	}
	return cmd
}
