// Manpages writes a man page for each command of muster into a folder. It runs
// at build time, and is no part of the binary.
//
// cobra's own generator is not used: it reads the help texts as Markdown, and
// drops the names of the flags' values.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/cli"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "manpages:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 3 {
		return fmt.Errorf("got %d arguments: give a folder, a version and a date in seconds since 1970", len(args))
	}
	seconds, err := strconv.ParseInt(args[2], 10, 64)
	if err != nil {
		return fmt.Errorf("the date must be in seconds since 1970: %w", err)
	}
	if err := os.MkdirAll(args[0], 0o755); err != nil {
		return err
	}
	return writeTree(args[0], cli.Commands(), edition{args[1], time.Unix(seconds, 0).UTC()})
}

func writeTree(dir string, cmd *cobra.Command, e edition) error {
	for _, child := range children(cmd) {
		if err := writeTree(dir, child, e); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), render(cmd, e), 0o644)
}
