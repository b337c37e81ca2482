// Muster runs jobs on a pool of machines. This one program is the agent on each
// node, the keeper of its tasks and the command line; see "muster --help".
package main

import (
	"os"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/cmd/muster/internal/cli"
	"github.com/muster/muster/cmd/muster/internal/slurm"
)

func main() {
	agent.ServeAsChild()
	if command, args, ok := slurm.Find(os.Args); ok {
		os.Exit(command.Main("", args, os.Stdin, os.Stdout, os.Stderr))
	}
	os.Exit(cli.Main(os.Args[1:]))
}
