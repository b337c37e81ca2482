// Package cli is the command line of muster: it turns arguments into calls of
// the api client, and the answers into text.
//
// Results go to stdout and notices to stderr. The exit status is 0 when done, 1
// when refused or failed and 2 for wrong usage.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// app is what the commands share.
type app struct {
	stdin          *os.File
	stdout, stderr io.Writer
	socket         string
	client         func() *api.Client
	// parsed is set once cobra has accepted the command line; an error before that is wrong usage.
	parsed bool
}

// Main runs a command line, without the program's name, and returns the exit status.
func Main(args []string) int { return newApp(os.Stdin, os.Stdout, os.Stderr).main(args) }

func newApp(stdin *os.File, stdout, stderr io.Writer) *app {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	a.client = sync.OnceValue(func() *api.Client {
		c := api.NewClient(a.socket)
		c.Waiting = func(cause error) { a.noticef("still trying: %v", cause) }
		return c
	})
	return a
}

func (a *app) main(args []string) int {
	root := a.rootFor(args)
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.noticef("%v", err)
	if _, usage := errors.AsType[usageError](err); usage || !a.parsed {
		fmt.Fprintf(a.stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// rootFor leaves out all other commands for those that scripts call in a loop. Declaring every flag is a twentieth of their time.
func (a *app) rootFor(args []string) *cobra.Command {
	quick := map[string]func() *cobra.Command{"run": a.runCommand, "submit": a.submitCommand, "wait": a.waitCommand}
	if len(args) == 0 || quick[args[0]] == nil {
		return a.rootCommand()
	}
	root := a.bareRoot()
	root.AddCommand(quick[args[0]]())
	return root
}

func (a *app) bareRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Run jobs on a pool of machines",
		Example: `  muster agent &
  muster run --cpus 2 --mem 1G -- make test
  muster submit --array 1-100 ./process.sh
  muster get jobs`,
		Args:              noSuchCommand,
		RunE:              func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		PersistentPreRun:  func(*cobra.Command, []string) { a.parsed = true },
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.Flags().SetInterspersed(false) // blame a mistyped command, not the flags after it
	wordFlag(root.PersistentFlags(), &a.socket, "socket", "`path` of the local agent's socket (default $MUSTER_SOCKET, else the usual place)")
	return root
}

func (a *app) rootCommand() *cobra.Command {
	root := a.bareRoot()
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Start jobs", a.runCommand(), a.submitCommand(), a.applyCommand(), a.convertCommand())
	group("Look", a.getCommand(), a.logsCommand(), a.waitCommand(), a.whyCommand(), a.topCommand(), a.dashboardCommand(), a.usageCommand(), a.planCommand(), a.execCommand())
	group("Change", append(a.verbCommands(), a.signalCommand(), a.updateCommand(), a.resizeCommand(), a.scaleCommand(),
		a.workflowCommand(), a.instanceCommand(), a.editCommand(), a.deleteCommand())...)
	group("Run a pool", a.agentCommand(), a.tokenCommand(), a.joinCommand(), a.nodeCommand(), a.queueCommand(), a.doctorCommand(), a.topologyCommand(), a.simCommand(),
		a.backupCommand(), a.restoreCommand(), a.recoverCommand())
	root.AddCommand(a.slurmCommand(), a.versionCommand(), a.completionCommand())
	a.completeFlags(root)
	root.SetHelpCommand(helpCommand())
	return root
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND...]",
		Short:   "Describe a command",
		Example: "  muster help node drain",
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err == nil {
				err = noSuchCommand(topic, rest)
			}
			if err != nil {
				return usageError{err}
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

// noSuchCommand checks the arguments of a command that takes only subcommands.
func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// unlimited is the most for [needs] where there is no bound.
const unlimited = -1

// needs checks the number of arguments; what describes them.
func needs(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("%s needs %s", cmd.Name(), what)
		case most != unlimited && len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s takes %s", args[most], cmd.Name(), what)
		}
		return nil
	}
}

func noArguments(cmd *cobra.Command, args []string) error {
	return needs(0, 0, "no arguments")(cmd, args)
}

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// noticef writes one line on stderr.
func (a *app) noticef(format string, args ...any) {
	fmt.Fprintln(a.stderr, "muster:", printable(fmt.Sprintf(format, args...)))
}

// resultf writes one line on stdout.
func (a *app) resultf(format string, args ...any) error {
	_, err := fmt.Fprintln(a.stdout, printable(fmt.Sprintf(format, args...)))
	return err
}

// open opens a file that the user named, where "-" is stdin. It also returns what to call it.
func (a *app) open(path string) (io.ReadCloser, string, error) {
	if path == "-" {
		return io.NopCloser(a.stdin), fileName(path), nil
	}
	f, err := os.Open(path)
	return f, path, err
}

func fileName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}
