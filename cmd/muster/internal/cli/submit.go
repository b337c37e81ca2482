package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
	"github.com/muster/muster/cmd/muster/internal/slurm"
	"github.com/muster/muster/internal/limit"
)

func (a *app) submitCommand() *cobra.Command {
	var f jobFlags
	cmd := &cobra.Command{
		Use:   "submit [flags] {-- COMMAND | SCRIPT} [ARG...]",
		Short: "Add a job, and print its id",
		Long: `Add a job, and print its id.

A command comes after --. Anything else is a script, which is read now (- is
stdin), so later changes to the file do not reach the job. The job runs in the
caller's folder, with the caller's environment. With --image it gets neither,
and needs no command. A script's #SBATCH lines are read as sbatch reads them,
and flags override those.`,
		Example: `  muster submit --cpus 4 --mem 8G --time 2h -- python3 train.py
  muster submit --array 1-1000%50 --retries 2 ./process.sh input/
  muster submit --after last -- ./merge`,
		Args: f.unlessImage(needs(1, unlimited, "a script, or -- and a command")),
		RunE: func(cmd *cobra.Command, args []string) error {
			job, err := a.flaggedJob(cmd.Context(), &f)
			if err != nil {
				return err
			}
			if cmd.ArgsLenAtDash() == 0 || len(args) == 0 {
				job.Command = args
			} else if err := a.setScript(job, args[0], args[1:]); err != nil {
				return err
			}
			if slurm.HasDirectives(job.Script) {
				batch := slurm.Submission{Job: job, Given: cmd.Flags().Changed, NoEnv: !f.inheritsEnv(), Client: a.client(), Noticef: a.noticef}
				if err := batch.Translate(cmd.Context()); err != nil {
					return err
				}
			} else if f.inheritsEnv() {
				a.inheritEnv(job)
			}
			id, err := a.client().Submit(cmd.Context(), job)
			if err != nil {
				return err
			}
			return a.resultf("%d", id)
		},
	}
	f.register(cmd)
	return cmd
}

func (a *app) setScript(job *api.Job, path string, args []string) error {
	hint := func(err error) error {
		return fmt.Errorf("cannot read the script: %w; to run a program, put -- before it: muster submit -- %s", err, path)
	}
	file, name, err := a.open(path)
	if err != nil {
		return hint(err)
	}
	defer file.Close()
	job.Script, err = manifest.ReadText(name, file, limit.Script)
	if errors.Is(err, manifest.ErrNotText) {
		return hint(err)
	}
	job.Args = args
	job.Name = cmp.Or(job.Name, nameOf(name))
	return err
}

// nameOf makes a valid job name of any file's.
func nameOf(path string) string {
	const longest = 200
	name := printable(filepath.Base(path))
	return strings.ToValidUTF8(name[:min(len(name), longest)], "")
}
