package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) nodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Drain, label or remove nodes",
		Example: `  muster node drain n3 --reason "new disk" --wait
  muster node undrain n3
  muster node label n3 zone=a`,
		Args: noSuchCommand,
		RunE: func(*cobra.Command, []string) error {
			return usagef("node needs a command: drain, undrain, label or remove; `muster get nodes` lists them")
		},
	}
	cmd.AddCommand(a.drainCommand(), a.undrainCommand(), a.labelCommand(), a.removeCommand())
	return cmd
}

func (a *app) drainCommand() *cobra.Command {
	var drain api.Drain
	var wait bool
	cmd := &cobra.Command{
		Use:   "drain NAME...",
		Short: "Make nodes take no more work, and let their tasks finish",
		Example: `  muster node drain n3 --reason "new disk"
  muster node drain n3 --deadline 1h --wait`,
		Args:              needs(1, unlimited, "a node's name"),
		ValidArgsFunction: a.completeNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := drain.Validate(); err != nil {
				return usageError{err}
			}
			start := func(name string) error { return a.client().DrainNode(cmd.Context(), name, drain) }
			if err := a.eachNode(args, "draining", start); err != nil || !wait {
				return err
			}
			return a.eachNode(args, "drained", func(name string) error { return a.awaitDrained(cmd.Context(), name) })
		},
	}
	cmd.Flags().StringVar(&drain.Reason, "reason", "", "`text` that tells others why")
	cmd.Flags().Func("deadline", "evict the tasks that still run after this `duration`", intoPointer(&drain.Deadline, api.ParseDuration))
	cmd.Flags().BoolVar(&wait, "wait", false, "return once no task is left")
	return cmd
}

func (a *app) awaitDrained(ctx context.Context, name string) error {
	const interval = 200 * time.Millisecond
	for ; ; time.Sleep(interval) {
		node, err := a.client().Node(ctx, name)
		switch {
		case err != nil:
			return err
		case node.Status.State == api.NodeReady:
			return fmt.Errorf("node %s was undrained before its tasks had ended", name)
		case node.Status.Tasks == 0:
			return nil
		}
	}
}

func (a *app) undrainCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "undrain NAME...",
		Short:             "Let nodes take work again",
		Example:           "  muster node undrain n3",
		Args:              needs(1, unlimited, "a node's name"),
		ValidArgsFunction: a.completeNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.eachNode(args, "undrained", func(name string) error { return a.client().UndrainNode(cmd.Context(), name) })
		},
	}
}

func (a *app) labelCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "label NAME {KEY=VALUE | KEY-}...",
		Short:             "Set a node's labels, or remove them with KEY-",
		Example:           "  muster node label n3 zone=a model=h100 spot-",
		Args:              needs(2, unlimited, "a node's name, and KEY=VALUE to set a label or KEY- to remove one"),
		ValidArgsFunction: firstArgument(a.completeNodes),
		RunE: func(cmd *cobra.Command, args []string) error {
			var relabel api.Relabel
			for _, arg := range args[1:] {
				if key, remove := strings.CutSuffix(arg, "-"); remove && !strings.Contains(arg, "=") {
					relabel.Remove = append(relabel.Remove, key)
				} else if err := intoLabels(&relabel.Set)(arg); err != nil {
					return usageError{err}
				}
			}
			return a.eachNode(args[:1], "labelled", func(name string) error { return a.client().LabelNode(cmd.Context(), name, relabel) })
		},
	}
}

func (a *app) removeCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "remove NAME...",
		Short: "Lock nodes out of the pool",
		Example: `  muster node drain n3 --wait && muster node remove n3
  muster node remove n4 --force`,
		Args:              needs(1, unlimited, "a node's name"),
		ValidArgsFunction: a.completeNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.eachNode(args, "removed", func(name string) error { return a.client().RemoveNode(cmd.Context(), name, force) })
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "remove a node that has tasks, which end as lost")
	return cmd
}

// eachNode does something to nodes, with a line for each. One that fails does not stop the rest.
func (a *app) eachNode(args []string, done string, do func(name string) error) (err error) {
	names := make([]string, len(args))
	for i, arg := range args {
		if names[i], err = parseNodeName(arg); err != nil {
			return err
		}
	}
	return a.eachNamed(kindNode, names, done, do)
}
