package cli

import (
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

func (a *app) dashboardCommand() *cobra.Command {
	var req api.DashboardRequest
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Print a link to the pool's web page",
		Long: `Print a link to the pool's web page, on the local agent's HTTP port.
Whoever has the link sees what you may see, and can change nothing.
It works until it expires, or until the agent exits.`,
		Example: `  muster dashboard
  muster dashboard --ttl 7d`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			link, err := a.client().NewDashboardLink(cmd.Context(), req)
			if err != nil {
				return err
			}
			address, err := url.Parse(link.URL)
			if err != nil {
				return err
			}
			a.noticef("this link expires at %s; whoever has it sees what you may see", link.Expires.Local().Format(time.RFC3339))
			if ip, _ := netip.ParseAddr(address.Hostname()); ip.IsLoopback() {
				host, err := os.Hostname()
				if err != nil {
					return err
				}
				a.noticef("to open it on another machine, first run there: ssh -N -L %s:%[1]s %s", address.Host, host)
			}
			return a.resultf("%s", link.URL)
		},
	}
	cmd.Flags().Func("ttl", "the `duration` for which the link works, up to 7d (default 8h)", into(&req.TTL, positive(api.ParseDuration)))
	return cmd
}
