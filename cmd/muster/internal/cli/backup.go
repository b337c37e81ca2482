package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func (a *app) backupCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "backup [FILE]",
		Short: "Save the pool's state to a file, or to stdout",
		Long: `Save the pool's jobs, nodes, settings and keys, while it goes on working.
Tasks' output is not included. Whoever can read the file is as good as root on the pool.`,
		Example: `  muster backup /srv/backups/muster-$(date +%F)
  muster backup | gpg -e -r ops >muster.gpg`,
		Args: needs(0, 1, "at most one file"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && args[0] != "-" {
				return a.backupTo(cmd.Context(), args[0], force)
			}
			if force {
				return usagef("--force replaces a file, and none is named")
			}
			if out, ok := a.stdout.(*os.File); ok && term.IsTerminal(int(out.Fd())) {
				return usagef("a backup is not for a terminal: name a file, or redirect stdout")
			}
			return a.client().Backup(cmd.Context(), a.stdout)
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if it exists")
	return cmd
}

// backupTo leaves either a whole backup at path, or what was there before.
func (a *app) backupTo(ctx context.Context, path string, force bool) error {
	switch info, err := os.Lstat(path); {
	case path == "":
		return usagef("the file's name is empty")
	case err != nil:
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file: name one, or redirect stdout", path)
	case !force:
		return fmt.Errorf("%s exists: name another file, or replace it with --force", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer file.Cleanup() //nolint:errcheck // it only removes what a failure has left
	if err := a.client().Backup(ctx, file); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	a.noticef("saved %s; keep it secret, since it holds the pool's keys", path)
	return nil
}
