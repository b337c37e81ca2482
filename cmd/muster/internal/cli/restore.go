package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/api"
)

// revival is the flags that restore and recover share.
type revival struct {
	force  bool
	format *format
	// config and given describe a stopped agent, as they would to the agent itself.
	config string
	given  agent.Config
}

func revivalFlags(cmd *cobra.Command, forceUsage string) *revival {
	r, flags := &revival{format: formatFlag(cmd)}, cmd.Flags()
	flags.BoolVar(&r.force, "force", false, forceUsage)
	wordFlag(flags, &r.config, "config", "work on the stopped agent of this settings `file`")
	wordFlag(flags, &r.given.DataDir, "data-dir", "work on the stopped agent of this `folder`")
	flags.Func("name", "the stopped agent's node `name` (default: the host's)", into(&r.given.Name, parseNodeName))
	return r
}

// revive acts on a stopped agent if the flags name one, and else on the running one.
func (a *app) revive(ctx context.Context, r *revival, stopped func(agent.Config) (api.Revival, error), running func() (api.Revival, error)) error {
	var done api.Revival
	var err error
	offline := r.config != "" || r.given.DataDir != ""
	switch {
	case offline:
		var cfg agent.Config
		if cfg, err = a.agentConfig(r.config, r.given); err == nil {
			done, err = stopped(cfg)
		}
	case r.given.Name != "":
		return usagef("--name goes with --data-dir or --config: a running agent has its name")
	default:
		if _, err := a.client().Agent(ctx); err != nil {
			return fmt.Errorf("%w; for an agent that cannot start, give --config or --data-dir", err)
		}
		done, err = running()
	}
	if err != nil {
		return err
	}
	if done.Aside != "" {
		a.noticef("what this node had stored is now in %s", done.Aside)
	}
	if done.Unfinished > 0 {
		a.noticef("jobs that may have run since then are held: see `muster get jobs`, then release or cancel them")
		a.noticef("services are not held: any that the pool had go on with the revisions and numbers of that time")
	}
	if done.Workflows > 0 {
		a.noticef("workflows with a schedule or an unfinished instance are paused, since instances may have run since then: see `muster get instances`, " +
			"cancel and force any that must not run again, then run `muster workflow resume --restored`, or --all")
	}
	if !slices.Contains(done.Nodes, done.Node) {
		a.noticef("the pool had no node %s, so this is a new one beside %s; to take the place of one of those, restore under its --name", done.Node, firstFew(done.Nodes))
	}
	if offline {
		a.noticef("start the agent, as node %s; the other nodes will follow it", done.Node)
	}
	return a.printRevival(r, done, "node/"+done.Node+" is the one voter of the pool")
}

func (a *app) printRevival(r *revival, done api.Revival, what string) error {
	if r.format.forPrograms() {
		return printObject(a.stdout, *r.format, done)
	}
	return a.resultf("%s as it was at %s; unfinished jobs: %d", what, done.Time.Format(time.RFC3339), done.Unfinished)
}

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Take the pool back to a backup, with this node as its one voter",
		Long: `Take the pool back to a backup, with this node as its one voter. Run it on one
node only; the others follow by themselves, and running tasks go on.

Jobs that may have run since the backup are held, workflows are paused, and job ids skip ahead.
Services are not held: they go back to the backup's revisions and numbers.
What the node had stored is set aside, not deleted. With - the backup is read from stdin.`,
		Example: `  muster restore --dry-run muster-2027-01-05
  muster restore muster-2027-01-05
  muster restore --config /etc/muster/agent.yaml muster-2027-01-05`,
		Args: needs(1, 1, "one file, from `muster backup`"),
	}
	r := revivalFlags(cmd, "restore even a pool that has a leader, or over a stopped node of another pool")
	dryRun := cmd.Flags().Bool("dry-run", false, "only check the backup and describe it; needs no agent")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flag := firstGiven(cmd.Flags(), "force", "config", "data-dir", "name"); flag != "" && *dryRun {
			return usagef("--dry-run checks only the file, and asks no node, so --%s means nothing beside it", flag)
		}
		backup, name, err := a.open(args[0])
		if err != nil {
			return err
		}
		defer backup.Close()
		if *dryRun {
			found, err := agent.CheckBackup(backup)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return a.printRevival(r, found, "a whole backup of pool "+found.Pool)
		}
		return a.revive(cmd.Context(), r,
			func(cfg agent.Config) (api.Revival, error) { return agent.Restore(cmd.Context(), cfg, backup, r.force) },
			func() (api.Revival, error) { return a.client().Restore(cmd.Context(), backup, r.force) })
	}
	return cmd
}

func (a *app) recoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Go on from this voter alone, after a majority is lost for good",
		Long: `Make this voter the one voter of a pool whose majority is lost for good. Run it
on one survivor only; the other nodes follow by themselves, and running tasks go on.

It refuses while a majority is up, or another survivor has more of the log.
Jobs that may have run meanwhile are held, workflows are paused, and job ids skip ahead.
Services are not held: they go on with the revisions and numbers that this voter knows.`,
		Example: "  muster recover",
		Args:    noArguments,
	}
	r := revivalFlags(cmd, "do not ask the other voters first")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.revive(cmd.Context(), r,
			func(cfg agent.Config) (api.Revival, error) {
				if !r.force {
					return api.Revival{}, usagef("a stopped agent cannot ask the other voters whether they are really lost: start it and run `muster recover`, or give --force")
				}
				return agent.Recover(cfg)
			},
			func() (api.Revival, error) { return a.client().Recover(cmd.Context(), r.force) })
	}
	return cmd
}
