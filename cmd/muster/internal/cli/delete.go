package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) deleteCommand() *cobra.Command {
	var action api.Action
	cmd := &cobra.Command{
		Use:   "delete KIND NAME...",
		Short: "Forget jobs and their output, or remove other objects",
		Long: `Forget jobs and their output, or remove services, queues, reservations,
balancers or nodes.

A job that has not ended is cancelled first, and a service's replicas are
stopped. A queue must have neither jobs nor children. The tasks in a reservation
run on. A node must have no tasks; see "muster node remove --force" for one that has.`,
		Example: `  muster delete job 12 14-20
  muster delete jobs --name scratch
  muster delete service web
  muster delete queue research/vision
  muster delete node n3`,
		Args:              needs(1, unlimited, "a kind and a name, as in: muster delete job 12"),
		ValidArgsFunction: a.completeSubject("job", "service", "queue", "reservation", "balancer", "node"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := parseSubject(args, kindJob, kindService, kindQueue, kindReservation, kindBalancer, kindNode)
			switch {
			case err != nil:
				return err
			case s.kind == kindJob:
				return a.act(cmd.Context(), verb{name: api.Delete}, action, s.names)
			case len(s.names) == 0 || !action.IsZero():
				return usagef("%s are deleted by name alone: muster delete %s NAME", s.kind.plural(), s.kind)
			case s.kind == kindQueue:
				slices.Sort(s.names)
				slices.Reverse(s.names) // children first
				return a.eachNamed(s.kind, s.names, "", func(name string) error { return a.client().DeleteQueue(cmd.Context(), name) })
			case s.kind == kindService:
				return a.eachNamed(s.kind, s.names, "", func(name string) error { return a.client().DeleteService(cmd.Context(), name) })
			case s.kind == kindBalancer:
				return a.eachNamed(s.kind, s.names, "", func(name string) error { return a.client().DeleteBalancer(cmd.Context(), name) })
			case s.kind == kindReservation:
				return a.eachNamed(s.kind, s.names, "", func(name string) error { return a.client().DeleteReservation(cmd.Context(), name) })
			}
			return a.eachNode(s.names, "", func(name string) error { return a.client().RemoveNode(cmd.Context(), name, false) })
		},
	}
	selectionFlags(cmd.Flags(), &action.Selection)
	return cmd
}
