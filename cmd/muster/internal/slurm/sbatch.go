package slurm

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
	"github.com/muster/muster/internal/limit"
)

func sbatch(s *session, args []string) error {
	return s.explain("Batch job submission failed", s.submitScript(args))
}

func (s *session) submitScript(args []string) error {
	own, args, err := readSettings(ofSbatch, args)
	if err != nil {
		return err
	}
	sources := [][]setting{variableSettings(ofSbatch, "SBATCH_", sbatchVariables, s.getenv), own}
	// The command line is read twice: first for where the script is, and then to override it.
	first := &request{now: s.now}
	if err := cmp.Or(first.apply(sources[0]), first.apply(own)); err != nil {
		return err
	} else if answered, err := s.answerInquiry(first, ofSbatch, sbatchHelp); answered {
		return err
	}
	r, job := &request{now: s.now, requeue: true}, &api.Job{}
	if err := s.readScript(r, job, first.wrap, args); err != nil {
		return err
	}
	file := r.name
	if first.wrap == nil {
		if err := r.readDirectives(file, job.Script); err != nil {
			return err
		} else if r.wrap != nil {
			return rejectf("%s: --wrap cannot be a directive: it takes the place of the script", file)
		}
	}
	if first.wrap == nil && !first.ignorePBS && !r.ignorePBS {
		// These count least, but only now is it known that they count.
		r.warnings = nil
		if err := cmp.Or(r.readForeignDirectives(file, job.Script), r.readDirectives(file, job.Script)); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.apply(sources[0]), r.apply(own)); err != nil {
		return err
	}
	r.name, r.Batch, r.Stdout = cmp.Or(r.name, file), true, cmp.Or(r.Stdout, defaultOutput(!r.array.IsZero()))
	d := s.newDraft(r, job)
	err = d.fillBatch()
	if s.tell(r); err != nil {
		return err
	} else if r.testOnly {
		return d.testOnly()
	}
	id, err := s.client().Submit(s.ctx, job)
	switch {
	case err != nil:
		return d.refusal(err)
	case r.quiet:
	case r.parsable:
		_, err = fmt.Fprintln(s.stdout, id)
	default:
		_, err = fmt.Fprintln(s.stdout, "Submitted batch job", id)
	}
	if err != nil {
		return fmt.Errorf("job %d was submitted, but that cannot be printed: %w", id, err)
	} else if r.wait {
		return s.awaitBatch(id, !job.Array.IsZero())
	}
	return nil
}

func (d *draft) fillBatch() error {
	for _, pattern := range []*string{&d.r.Stdin, &d.r.Stdout, &d.r.Stderr} {
		if strings.EqualFold(*pattern, "none") {
			*pattern = os.DevNull
		}
	}
	if err := d.fill(); err != nil {
		return err
	} else if err := d.addVariables(); err != nil {
		return err
	}
	d.wrapScript()
	return nil
}

// readScript gives the job its script and arguments, and the request its default name.
func (s *session) readScript(r *request, job *api.Job, wrap *string, args []string) (err error) {
	var file io.Reader = s.stdin
	switch r.name = "sbatch"; {
	case wrap != nil && len(args) > 0:
		return reject("Script arguments not permitted with --wrap option")
	case wrap != nil:
		r.name, job.Script = "wrap", "#!/bin/sh\n"+*wrap+"\n"
		return nil
	case len(args) > 0:
		r.name, r.Command, job.Args = filepath.Base(args[0]), args[0], args[1:]
	}
	if r.Command != "" && r.Command != "/dev/stdin" { // which cannot be opened if it is a socket
		if _, err := os.Stat(r.Command); err != nil {
			if found, err := exec.LookPath(r.Command); err == nil {
				r.Command = found
			}
		}
		f, err := os.Open(r.Command)
		if err != nil {
			return rejectf("Unable to open file %s", args[0])
		}
		defer f.Close()
		if path, err := filepath.Abs(r.Command); err == nil {
			r.Command = strings.ToValidUTF8(path, "?")
		}
		file = f
	}
	switch job.Script, err = manifest.ReadText(r.name, file, limit.Script); {
	case errors.Is(err, manifest.ErrNotText):
		return reject(err.Error(), "The Slurm controller does not allow scripts that", `contain a NULL character '\0'.`, "Here they must also be UTF-8, or UTF-16 with a byte order mark.")
	case err != nil:
		return err
	case job.Script == "":
		return reject("Batch script is empty!")
	case strings.TrimSpace(job.Script) == "":
		return reject("Batch script contains only whitespace!")
	case !strings.HasPrefix(job.Script, "#!"):
		return reject("This does not look like a batch script.  The first", "line must start with #! followed by the path to an interpreter.", "For instance: #!/bin/sh")
	}
	return checkLineEnds(job.Script)
}

// checkLineEnds refuses a script that would run as one long comment.
func checkLineEnds(script string) error {
	if first, _, _ := strings.Cut(script, "\n"); strings.Contains(strings.TrimSpace(first), "\r") {
		return reject(`Batch script contains old Mac line breaks (\r)`, `instead of expected UNIX line breaks (\n).`)
	}
	return nil
}

// awaitBatch exits as sbatch --wait does: with the highest exit code, 1 for any other bad end, and 0 if nothing ran.
func (s *session) awaitBatch(id api.JobID, isArray bool) error {
	status, err := s.client().Wait(s.ctx, id, 0)
	switch {
	case err != nil:
		return fmt.Errorf("lost track of job %d, which may still run: %w", id, err)
	case status.State == api.Succeeded || status.State == api.Cancelled && status.Started.IsZero():
		return nil
	}
	highest := 1
	if status.Reason == api.ReasonExit && status.ExitCode != nil {
		highest = max(highest, *status.ExitCode)
	}
	for q := (api.TaskQuery{State: api.Failed, Quick: true}); isArray; {
		tasks, err := s.client().Tasks(s.ctx, id, q)
		if err != nil {
			return err
		}
		for _, t := range tasks {
			if q.From = t.Index + 1; t.Reason == api.ReasonExit && t.ExitCode != nil {
				highest = max(highest, *t.ExitCode)
			}
		}
		if len(tasks) < api.MaxTaskPage {
			break
		}
	}
	return exitStatus(highest)
}

// answerInquiry answers --help, --usage and --version.
func (s *session) answerInquiry(r *request, command scope, help string) (bool, error) {
	if r.version {
		return true, s.version()
	} else if !r.help && !r.usage {
		return false, nil
	}
	return true, s.buffered(func(out *bufio.Writer) error {
		fmt.Fprint(out, help)
		for i, options := range [][]knownOption{honouredOptions(), idleOptions(), refusedOptions()} {
			line := "\n" + []string{"Honoured:", "Ignored, with a warning:", "Refused:"}[i] + "\n "
			slices.SortFunc(options, func(a, b knownOption) int { return cmp.Compare(a.long, b.long) })
			for _, o := range options {
				if o.scope&command == 0 {
					continue
				} else if len(line) > 70 {
					fmt.Fprintln(out, line)
					line = " "
				}
				if line += " --" + o.long; o.short != 0 {
					line += fmt.Sprintf(" (-%c)", o.short)
				}
			}
			fmt.Fprintln(out, line)
		}
		return nil
	})
}

const sbatchHelp = `Usage: sbatch [OPTION...] [SCRIPT [ARG...]]

Submit a script, or stdin, as a job. Options override SBATCH_* variables, which
override the script's #SBATCH lines.

  sbatch -c 4 --mem 8G -t 2:00:00 train.sh
  sbatch --array 1-100%10 -o 'logs/%A_%a.out' process.sh
  sbatch -N 2 --ntasks-per-node 4 --wrap 'mpirun ./solve'

  -J, --job-name NAME       -p, --partition QUEUE    -t, --time [D-]H:M:S or M
  -n, --ntasks N            -N, --nodes N            -c, --cpus-per-task N
      --mem SIZE                --gres gpu[:TYPE]:N  -C, --constraint LABELS
  -o, --output PATTERN      -a, --array INDEXES      -d, --dependency afterok:ID
      --wrap COMMAND            --parsable           -W, --wait
`
