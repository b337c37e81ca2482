package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
)

func (a *app) tokenCommand() *cobra.Command {
	var req api.TokenRequest
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a token with which nodes join the pool",
		Example: `  muster token
  muster token --worker --users ada,bob --ttl 10m
  muster token | ssh n2 muster join -`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(req.Users) > 0 && !req.Worker {
				return usagef("--users needs --worker: a full member speaks for every user")
			}
			token, err := a.client().NewToken(cmd.Context(), req)
			if err != nil {
				return err
			}
			if req.Worker {
				a.noticef("this token lets workers join for %s", token.TTL)
			} else {
				a.noticef("this token lasts %s; keep it secret, since a full member is as good as root on the whole pool (see --worker)", token.TTL)
			}
			return a.resultf("%s", token.Token)
		},
	}
	cmd.Flags().BoolVar(&req.Worker, "worker", false, "for nodes that run tasks but take no part in running the pool")
	cmd.Flags().Func("users", "the `users` for whom a worker may speak, with commas between", intoList(&req.Users, parseWord))
	cmd.Flags().Func("ttl", "the `duration` for which the token is valid (default 1h)", into(&req.TTL, positive(api.ParseDuration)))
	return cmd
}

func (a *app) joinCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "join TOKEN",
		Short: "Make the local agent join the pool of a token",
		Long: `Make the running local agent join the pool of a token.
With - the token is read from stdin, which keeps it out of the list of processes.`,
		Example: `  muster join "$TOKEN"
  ssh n1 muster token | muster join -`,
		Args:              needs(1, 1, "one token, from `muster token` on a node of the pool"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			const longest = 64 * api.KiB
			token := args[0]
			if token == "-" {
				if token, err = manifest.ReadText("stdin", a.stdin, longest); err != nil {
					return err
				}
			}
			if token = strings.TrimSpace(token); token == "" {
				return usagef("the token is empty: get one with `muster token` on a node of the pool")
			}
			joined, err := a.client().Join(cmd.Context(), token)
			if err != nil {
				return err
			}
			return a.resultf("node/%s joined pool %s", joined.Node, joined.Pool)
		},
	}
}
