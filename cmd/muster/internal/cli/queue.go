package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) queueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "queue",
		Short: "Open or close queues",
		Example: `  muster queue close research
  muster queue open research`,
		Args: noSuchCommand,
		RunE: func(*cobra.Command, []string) error {
			return usagef("queue needs a command: open or close; `muster get queues` lists them, and `muster apply` makes them")
		},
	}
	cmd.AddCommand(a.openCommand(), a.closeCommand())
	return cmd
}

func (a *app) openCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "open NAME...",
		Short:             "Make queues take jobs again",
		Example:           "  muster queue open research/vision",
		Args:              needs(1, unlimited, "a queue's name"),
		ValidArgsFunction: a.completeQueues,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.eachNamed(kindQueue, args, string(api.QueueOpen), func(name string) error { return a.client().OpenQueue(cmd.Context(), name) })
		},
	}
}

func (a *app) closeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "close NAME...",
		Short: "Make queues refuse new jobs, and let theirs finish",
		Long: `Make queues, and all beneath them, refuse new jobs. A queue is closing while it
still has jobs, which start and run as before, and then closed.`,
		Example:           "  muster queue close research/vision",
		Args:              needs(1, unlimited, "a queue's name"),
		ValidArgsFunction: a.completeQueues,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.eachNamed(kindQueue, args, "", func(name string) error {
				if err := a.client().CloseQueue(cmd.Context(), name); err != nil {
					return err
				}
				// It is closed, whether or not this is answered.
				if q, err := a.client().Queue(cmd.Context(), name); err == nil && q.Status.State == api.QueueClosing {
					a.noticef("queue %s is closing: %s", name, q.Status.Message)
				}
				return nil
			})
		},
	}
}
