package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/muster/muster/api"
)

// outputWriter copies a process's output to the caller's own.
type outputWriter struct {
	*app
	// broken, if set, is called when stdout first fails, or stderr is closed. Output is discarded from
	// then on, so that the process is not left waiting for a reader.
	broken func()
	err    error
}

func (w *outputWriter) write(out api.Output) error {
	if out.Dropped > 0 {
		w.noticef("about %s of output is missing here: it was past the limit of what a node keeps, or the node's disk was full", api.Size(out.Dropped).Rounded())
	}
	if len(out.Stdout) > 0 && w.err == nil {
		if _, w.err = w.stdout.Write(out.Stdout); w.err != nil {
			if w.broken == nil {
				return w.failure()
			}
			w.broken()
		}
	}
	if len(out.Stderr) > 0 {
		// There is nowhere to report that stderr failed, but a reader who has left ends the command.
		if _, err := w.stderr.Write(out.Stderr); errors.Is(err, syscall.EPIPE) && w.err == nil && w.broken != nil {
			w.err = err
			w.broken()
		}
	}
	return nil
}

// failure ends the command as a closed or failing stdout ends other programs.
func (w *outputWriter) failure() error {
	if errors.Is(w.err, syscall.EPIPE) {
		return exitStatus(128 + int(syscall.SIGPIPE))
	}
	return fmt.Errorf("cannot write the output: %w", w.err)
}

// followPage is how many tasks to list at a time while following them. It is
// small because each that has not started when listed costs a call.
const followPage = 1000

// followTask reads a task's attempts from first on, 0 being the latest, until
// no more will start. It reports whether there was one.
func (a *app) followTask(ctx context.Context, task api.Task, first int, each func(api.Output) error) (ran bool, err error) {
	p := api.Process{Job: task.Job, Index: task.Index, Attempt: first}
	for ; !task.State.Ended() || max(p.Attempt, 1) <= task.Attempt; p.Attempt++ {
		err := a.client().ReadOutput(ctx, p, api.ReadFollow, func(out api.Output) error {
			if out.Process != nil {
				p.Attempt = out.Process.Attempt
			}
			return each(out)
		})
		if err != nil {
			return ran, unlessNotFound(err)
		}
		ran = true
	}
	return ran, nil
}
