package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/api"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the pool and its hosts, and say how to mend what is wrong",
		Long: `Check the pool and the host of every node, and say how to mend what is wrong.
Without a leader it checks this host, and says which voters it can reach.
Without an agent it checks what it can of this host.

It exits 1 if it finds a fault, and 0 for warnings. Anybody may run it.`,
		Example: `  muster doctor
  muster doctor -o json
  muster doctor --config /etc/muster/agent.yaml`,
		Args: noArguments,
	}
	f := formatFlag(cmd)
	var config string
	var given agent.Config
	wordFlag(cmd.Flags(), &config, "config", "the agent's settings `file`, for its socket and, if it does not answer, its folders")
	wordFlag(cmd.Flags(), &given.DataDir, "data-dir", "if no agent answers, check this `folder` as its data directory")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		stopped, err := a.agentConfig(config, given)
		if err != nil {
			return err
		}
		findings, silence := examine(cmd.Context(), cmp.Or(a.socket, stopped.Socket))
		if silence != nil {
			if findings, err = agent.Examine(cmd.Context(), stopped); err != nil {
				return err
			}
			findings = slices.Insert(findings, 0, noAgent(silence))
		}
		if f.forPrograms() {
			err = printArray(a.stdout, *f, all(findings))
		} else {
			err = printDiagnoses(a.stdout, findings, *f == formatWide)
		}
		if err == nil && tally(findings, api.SeverityFault) > 0 {
			return exitStatus(exitFailed)
		}
		return err
	}
	return cmd
}

// doctorPatience is longer than an agent takes for either answer, and than it takes to notice that its leader is gone.
const doctorPatience = 8 * time.Second

// examine asks the leader, unless the local agent knows of none. An error is that agent's.
func examine(ctx context.Context, socket string) ([]api.Diagnosis, error) {
	client := api.NewClient(socket) // one that has no notices of its own to give
	defer client.Close()
	ask := func(call func(context.Context) ([]api.Diagnosis, error)) ([]api.Diagnosis, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, doctorPatience, fmt.Errorf("it has not answered within %s", doctorPatience))
		defer cancel()
		findings, err := call(ctx)
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return findings, err
	}
	var failure error
	// A leader may fall between the two calls. The agent then waits for the next, or says why none comes.
	for tries := 0; ; tries++ {
		local, err := ask(client.AgentDoctor)
		if err != nil || slices.ContainsFunc(local, cutsOff) {
			return local, err
		}
		if tries == 3 || tries > 0 && api.CodeOf(failure) == "" {
			return append(local, api.Diagnosis{
				Check: api.CheckQuorum, Severity: api.SeverityFault, Message: "this node has a leader, which has not examined the pool: " + failure.Error(),
				Remedy: "try again; if it stays so, see the leader's log with journalctl -u muster, and whether its disk hangs",
			}), nil
		}
		var pool []api.Diagnosis
		if pool, failure = ask(client.Doctor); failure == nil {
			return append(slices.DeleteFunc(local, func(d api.Diagnosis) bool { return d.Check != api.CheckAgent }), pool...), nil
		}
	}
}

// cutsOff reports whether a local finding says that no leader can be asked.
func cutsOff(d api.Diagnosis) bool {
	return d.Severity == api.SeverityFault && (d.Check == api.CheckQuorum || d.Check == api.CheckAgent)
}

func noAgent(silence error) api.Diagnosis {
	d := api.Diagnosis{
		Check: api.CheckAgent, Severity: api.SeverityFault, Message: "the agent does not work: " + silence.Error(),
		Remedy: "see its log with journalctl -u muster, and restart it: systemctl restart muster; tasks go on",
	}
	if strings.HasPrefix(silence.Error(), "no agent answers") {
		d.Message, _, _ = strings.Cut(silence.Error(), ": start one")
		d.Remedy = "start one with systemctl start muster, or muster agent; journalctl -u muster says why it stopped. If it runs, name its socket with --socket"
	}
	d.Message += ", so only this host is checked"
	return d
}

func tally(findings []api.Diagnosis, severity api.Severity) (n int) {
	for _, d := range findings {
		if d.Severity == severity {
			n++
		}
	}
	return n
}
