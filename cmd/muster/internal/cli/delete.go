package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) deleteCommand() *cobra.Command {
	var action api.Action
	cmd := &cobra.Command{
		Use:   "delete KIND NAME...",
		Short: "Forget jobs and their output, or remove nodes",
		Long: `Forget jobs and their output, or remove nodes.

A job that has not ended is cancelled first. A node must have no tasks; see
"muster node remove --force" for one that has.`,
		Example: `  muster delete job 12 14-20
  muster delete jobs --name scratch
  muster delete node n3`,
		Args:              needs(1, unlimited, "a kind and a name, as in: muster delete job 12"),
		ValidArgsFunction: a.completeSubject("job", "node"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := parseSubject(args, kindJob, kindNode)
			switch {
			case err != nil:
				return err
			case s.kind == kindJob:
				return a.act(cmd.Context(), verb{name: api.Delete}, action, s.names)
			case len(s.names) == 0 || !action.IsZero():
				return usagef("nodes are deleted by name alone, as in: muster delete node n3")
			}
			return a.eachNode(s.names, "", func(name string) error { return a.client().RemoveNode(cmd.Context(), name, false) })
		},
	}
	selectionFlags(cmd.Flags(), &action.Selection)
	return cmd
}
