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

func (a *app) instanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "instance",
		Short: "Rerun, force, cancel, resume or freeze one run of a workflow",
		Long:  "Rerun, force, cancel, resume or freeze one run of a workflow.\n\n" + instanceNaming,
		Example: `  muster instance rerun report@last
  muster instance force load@2027-01-05T09:00
  muster instance freeze report@2027-12-25`,
		Args: noSuchCommand,
		RunE: func(*cobra.Command, []string) error {
			return usagef("instance needs a command: rerun, force, cancel, resume, freeze or unfreeze; `muster get instances` lists them")
		},
	}
	for _, v := range []instanceVerb{
		{api.FreezeInstance, "Keep instances from beginning, even before they exist",
			"To its dependants a frozen instance counts as failed.", []string{"report@2027-12-25", "report@next"}},
		{api.UnfreezeInstance, "Let frozen instances run",
			"One whose time has passed begins once its upstream instances are done.", []string{"report@2027-12-25"}},
		{api.ForceInstance, "Count failed, cancelled or suspended instances as succeeded",
			"That releases the instances that wait for them.", []string{"load@2027-01-05T09:00"}},
		{api.RerunInstance, "Run instances again that have ended",
			"Each waits for its upstream instances again, and runs by the workflow as it is now.",
			[]string{"report@last --failed", "load@2027-01-05T09:00 --downstream --dry-run"}},
		{api.CancelInstance, "Stop the steps of instances, and start no more",
			"To its dependants a cancelled instance counts as failed.", []string{"report@last"}},
		{api.ResumeInstance, "Let suspended instances go on",
			"The steps whose failure has suspended them run again, unless --skip.", []string{"report@last", "report@last --skip"}},
	} {
		cmd.AddCommand(a.instanceVerbCommand(v))
	}
	return cmd
}

// instanceVerb is a command that does one thing to some instances.
type instanceVerb struct {
	name        api.InstanceVerb
	short, long string
	examples    []string
}

func (a *app) instanceVerbCommand(v instanceVerb) *cobra.Command {
	example := "  muster instance " + string(v.name) + " "
	cmd := &cobra.Command{
		Use:               string(v.name) + " NAME@TIME...",
		Short:             v.short,
		Long:              v.short + ".\n" + v.long + "\n\n" + instanceNaming,
		Example:           example + strings.Join(v.examples, "\n"+example),
		Args:              needs(1, unlimited, "an instance, as in report@2027-01-05T17:00 or report@last"),
		ValidArgsFunction: a.completeInstances,
	}
	var options api.InstanceOptions
	f, flags := formatFlag(cmd), cmd.Flags()
	flags.BoolVar(&options.DryRun, "dry-run", false, "list what would change, and change nothing")
	if v.name == api.RerunInstance {
		flags.BoolVar(&options.Downstream, "downstream", false, "also the ended instances that depend on them, directly or not")
		flags.BoolVar(&options.Failed, "failed", false, "keep their steps that have succeeded")
	}
	if v.name == api.ResumeInstance {
		flags.BoolVar(&options.Skip, "skip", false, "go on without the steps that have failed")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (failure error) {
		refs, err := a.instanceRefs(cmd.Context(), args)
		if err != nil {
			return err
		}
		total := api.InstanceChanges{Changed: []api.InstanceSummary{}}
		for _, ref := range refs {
			if slices.ContainsFunc(total.Changed, func(i api.InstanceSummary) bool { return i.Workflow == ref.Workflow && i.Planned.Equal(ref.Planned) }) {
				continue // it is named twice, or was downstream of another
			}
			changes, err := a.client().ActOnInstance(cmd.Context(), ref, v.name, options)
			if err != nil {
				a.noticef("%v", err)
				failure = exitStatus(exitFailed)
			}
			total.Changed, total.Left, total.Warnings = append(total.Changed, changes.Changed...), append(total.Left, changes.Left...), append(total.Warnings, changes.Warnings...)
		}
		if err := a.printChanges(total, options.DryRun, *f); err != nil {
			return err
		}
		return failure
	}
	return cmd
}

// instanceRefs settles what all arguments mean before any is acted on, which may change what is last.
func (a *app) instanceRefs(ctx context.Context, args []string) ([]api.InstanceRef, error) {
	names, err := parseEach(args, parseInstanceName)
	if err != nil {
		return nil, err
	}
	refs := make([]api.InstanceRef, len(names))
	for i, name := range names {
		if refs[i], err = a.instanceRef(ctx, name); err != nil {
			return nil, err
		}
	}
	return refs, nil
}

func (a *app) warnOf(changes api.InstanceChanges) {
	for _, warning := range changes.Warnings {
		a.noticef("warning: %s", warning)
	}
}

// printChanges names each instance with the state that it is left in.
func (a *app) printChanges(changes api.InstanceChanges, dryRun bool, f format) error {
	defer a.warnOf(changes)
	if f.forPrograms() {
		return printObject(a.stdout, f, changes)
	}
	for _, i := range changes.Changed {
		outcome := string(i.State)
		if dryRun && i.State == api.InstanceWaiting {
			outcome = "would run"
		} else if dryRun {
			outcome = "would be " + outcome
		}
		if err := a.resultf("instance/%s %s", i.InstanceRef, outcome); err != nil {
			return err
		}
	}
	var left []string
	for _, state := range api.InstanceStates() {
		if n := len(slices.DeleteFunc(slices.Clone(changes.Left), func(i api.InstanceSummary) bool { return i.State != state })); n > 0 {
			left = append(left, fmt.Sprint(n, " ", state))
		}
	}
	if len(left) > 0 {
		a.noticef("left as they are: %s", strings.Join(left, ", "))
	}
	return nil
}

// waitInstances fails unless all succeed. Meanwhile it says when one cannot go on by itself.
func (a *app) waitInstances(ctx context.Context, refs []api.InstanceRef, timeout api.Duration) (failure error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(timeout))
		defer cancel()
	}
	stuck := []api.Reason{api.ReasonPaused, api.ReasonUpstreamFailed, api.ReasonNotMade, api.ReasonRefused}
	for _, ref := range refs {
		var told string
		i, err := a.client().WaitInstance(ctx, ref, func(i *api.Instance) {
			text := describeInstance(i)
			if text != told && (i.State == api.InstanceSuspended || slices.Contains(stuck, i.Reason)) {
				a.noticef("%s; still waiting: see `muster why %s`", text, i.InstanceRef)
			}
			told = text
		})
		switch {
		case err != nil && ctx.Err() != nil:
			a.noticef("instance %s has not ended within %s: see `muster why %[1]s`", ref, timeout)
			return exitStatus(exitTimeout)
		case err != nil:
			return err
		case i.State != api.InstanceSucceeded:
			if a.noticef("%s", describeInstance(i)); !i.State.Succeeded() {
				failure = exitStatus(exitFailed)
			}
		}
	}
	return failure
}
