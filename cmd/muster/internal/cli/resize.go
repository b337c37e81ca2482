package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) resizeCommand() *cobra.Command {
	var to api.Booking
	action := api.Action{Booking: &to}
	cmd := &cobra.Command{
		Use:   "resize [ID[.TASK]... | SERVICE[.TASK]...] [--cpus N] [--mem SIZE]",
		Short: "Change the CPUs and memory of jobs or tasks, without restarting them",
		Long: `Change the CPUs and memory of jobs or tasks, without restarting them.

Name jobs by id, by range (12-20) or as last, or choose them with the flags.
A whole job also gets the new request, for its waiting tasks and its retries.
A single task or a replica keeps the new booking until its attempt ends.

A task takes as much as is free, and the rest by itself once there is room.
One with CPUs of its own needs a whole number; one that shares goes on sharing.
Memory never goes below what is in use, and a hard limit is never lowered.`,
		Example: `  muster resize 12 --cpus 8 --mem 32G
  muster resize 12.3 --mem 4G
  muster resize --name train --cpus 2
  muster resize web.2 --cpus 0.5`,
		ValidArgsFunction: a.withServices(a.completeJobs(false)),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch err := to.Validate(); {
			case err != nil:
				return usageError{err}
			case to == api.Booking{}:
				return usagef("resize needs --cpus, --mem or both")
			case len(args) == 0 && action.IsZero():
				return usagef("resize needs jobs: ids, ranges, last, a service, --user, --queue, --name or --selector")
			}
			return a.resize(cmd.Context(), action, args)
		},
	}
	selectionFlags(cmd.Flags(), &action.Selection)
	cmd.Flags().Func("cpus", "the `CPUs` for each task", into(&to.CPUs, positive(api.ParseCPUs)))
	cmd.Flags().Func("mem", "the memory for each task, a `size`", into(&to.Mem, positive(api.ParseSize)))
	return cmd
}

func (a *app) resize(ctx context.Context, action api.Action, args []string) (err error) {
	if action.Jobs, err = parseTargets(slices.DeleteFunc(slices.Clone(args), namesService)); err != nil {
		return err
	}
	services := map[api.JobID]string{}
	for _, arg := range args {
		if !namesService(arg) {
			continue
		}
		set, err := parseReplicas(arg)
		if err != nil {
			return err
		}
		running, err := a.runningReplicas(ctx, set)
		if err != nil {
			return err
		}
		for _, t := range running {
			action.Jobs, services[t.Job] = append(action.Jobs, api.Target{From: t.Job, To: t.Job, Tasks: onlyIndex(t.Index)}), set.service
		}
		if set.indexes.IsZero() {
			a.noticef("a replica of %s that starts later books what the service asks for: `muster edit service %[1]s` changes that", set)
		}
	}
	outcomes, err := a.client().ActOnJobs(ctx, api.ResizeTasks, action)
	if err != nil {
		return err
	}
	if len(outcomes) == 0 {
		return errNoMatch(api.ResizeTasks)
	}
	var failure error
	said := map[string]bool{}
	for _, o := range outcomes {
		if o.Resized == nil {
			a.noticef("%s", o.Error)
			failure = exitStatus(exitFailed)
			continue
		}
		name := "job/" + o.Job.String()
		if service := services[o.Job]; service != "" {
			name = "service/" + service
		}
		if err := a.resultf("%s", resizedLine(name, o.Resized)); err != nil {
			return err
		}
		for _, note := range o.Resized.Notes {
			if !said[note] {
				a.noticef("%s", note)
			}
			said[note] = true
		}
	}
	return failure
}

func resizedLine(name string, r *api.Resized) string {
	if !r.Tasks.IsZero() {
		name += "." + r.Tasks.String()
	}
	size := cpusInWords(r.Booking.CPUs) + " and " + r.Booking.Mem.Rounded()
	switch {
	case r.Running == 0:
		return fmt.Sprintf("%s resized: it asks for %s", name, size)
	case r.Running == 1 && r.HeldBack == 1:
		return fmt.Sprintf("%s held back: it books %s", name, size)
	case r.Running == 1:
		return fmt.Sprintf("%s resized: it books %s", name, size)
	case r.HeldBack > 0:
		return fmt.Sprintf("%s held back in %d of %d running tasks: the first of those books %s", name, r.HeldBack, r.Running, size)
	}
	return fmt.Sprintf("%s resized in %d running tasks: the first books %s", name, r.Running, size)
}
