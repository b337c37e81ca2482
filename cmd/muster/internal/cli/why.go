package cli

import (
	"github.com/spf13/cobra"
)

func (a *app) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why ID",
		Short: "Explain why a job waits, or how it ended",
		Example: `  muster why 12
  muster why last -o json`,
		Args:              needs(1, 1, "one job: an id, or last"),
		ValidArgsFunction: firstArgument(a.completeJobs(true)),
	}
	f := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := a.wholeJob(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		why, err := a.client().Why(cmd.Context(), id)
		if err != nil {
			return err
		}
		if f.forPrograms() {
			return printObject(a.stdout, *f, why)
		}
		if err := a.resultf("%s", describeState(id, why.State, why.Reason, why.Message)); err != nil || why.Remedy == "" {
			return err
		}
		return a.resultf("remedy: %s", why.Remedy)
	}
	return cmd
}
