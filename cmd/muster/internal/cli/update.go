package cli

import (
	"errors"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) updateCommand() *cobra.Command {
	var c api.JobChange
	action := api.Action{Change: &c}
	cmd := a.verbCommand(verb{api.Update, "updated", "Change fields of jobs that have not ended, or rank a service's replicas", `  muster update 12 --time 4h --priority 10
  muster update 12 --array-limit 100
  muster update --name train --mem 32G
  muster update --queue old --to-queue research/vision
  muster update last --rename baseline --begin now
  muster update web.2 --deletion-cost 100`}, &action, func(args []string) ([]string, error) {
		switch {
		case !reflect.ValueOf(c).IsZero():
			return args, nil
		case action.Queue != "":
			return nil, usagef("update needs something to change: --queue chooses jobs, and --to-queue moves them")
		case action.Name != "":
			return nil, usagef("update needs something to change: --name chooses jobs, and --rename gives them a new name")
		}
		return nil, usagef("update needs something to change, such as --time 4h")
	})
	var cost *int
	updateJobs := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case cost == nil:
			return updateJobs(cmd, args)
		case len(args) == 0 || !namesService(args[0]) || !action.IsZero() || !reflect.ValueOf(c).IsZero():
			return usagef("--deletion-cost takes replicas of services and no other flag, as in: muster update web.2 --deletion-cost 100")
		}
		return a.rankReplicas(cmd.Context(), args, *cost)
	}
	flags := cmd.Flags()
	flags.Func("rename", "the new `name`", intoPointer(&c.Name, parseWord))
	flags.Func("label", "add or replace the label `KEY=VALUE` (repeatable)", intoLabels(&c.Labels))
	flags.Func("priority", "the new priority, a `number`", intoPointer(&c.Priority, parseInt))
	flags.Func("time", "the new limit of each attempt, a `duration`; none lifts it", intoPointer(&c.Time, orNone(positive(api.ParseDuration))))
	flags.Func("begin", "start no sooner than this `time`: now, +1h or 2027-01-05 09:00", intoPointer(&c.Begin, parseBegin))
	flags.Func("cpus", "`CPUs` for each task that starts from now on", intoPointer(&c.CPUs, positive(api.ParseCPUs)))
	flags.Func("mem", "memory limit, a `size`, for each task that starts from now on", intoPointer(&c.Mem, positive(api.ParseSize)))
	flags.Func("gpus", "`GPUs` for each task that starts from now on", intoPointer(&c.GPUs, api.ParseGPUs))
	flags.Func("to-queue", "move jobs that have no running task to this `queue`", intoPointer(&c.Queue, parseWord))
	flags.Func("require", "the new `selector` of nodes; an empty one allows all", intoPointer(&c.Require, api.ParseSelector))
	flags.Func("retries", "the new `number` of retries", intoPointer(&c.Retries, parseCount))
	flags.Func("array-limit", "`number` of tasks that may run at once; none lifts the limit", intoPointer(&c.ArrayLimit, orNone(parseCount)))
	flags.Func("deletion-cost", "a replica's rank, a `number`: the lowest is removed first (default 0)", intoPointer(&cost, parseInt))
	return cmd
}

func parseCount(s string) (int, error) {
	n, err := parseInt(s)
	if n < 0 {
		err = errors.New("it must not be negative")
	}
	return n, err
}
