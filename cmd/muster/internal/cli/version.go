package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/muster/muster/agent"
)

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version; needs no agent",
		Example: `  muster version
  muster version -o json`,
		Args: noArguments,
	}
	f := formatFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		v := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{agent.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if f.forPrograms() {
			return printObject(a.stdout, *f, v)
		}
		return a.resultf("muster %s (%s, %s)", v.Version, v.Go, v.Platform)
	}
	return cmd
}
