package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

func (a *app) scaleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "scale SERVICE N",
		Short: "Set the number of a service's replicas",
		Long: `Set the number of a service's replicas.

Replicas are added on the highest tier of its balancer that has room. They are
removed by lowest deletion cost, and then from the lowest tier.`,
		Example:           "  muster scale web 5\n  muster scale web 0",
		Args:              needs(2, 2, "a service and a number, as in: muster scale web 5"),
		ValidArgsFunction: firstArgument(a.completeServices),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.TrimPrefix(args[0], "service/")
			if err := api.ValidateServiceName(name); err != nil {
				return usageError{err}
			}
			n, err := parseInt(args[1])
			if err != nil || limit.CheckReplicas(n) != nil {
				return usagef("%q is not a number of replicas, from 0 to %d", args[1], limit.Replicas)
			}
			return a.eachNamed(kindService, []string{name}, fmt.Sprint("scaled to ", n), func(name string) error { return a.client().ScaleService(cmd.Context(), name, n) })
		},
	}
}
