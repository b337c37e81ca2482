package cli

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/caller"
)

// console connects the caller's stdin, output and terminal to attached
// processes, one after another.
type console struct {
	*app
	out    *outputWriter
	attach api.Attach
	// started, if set, is called when a process has started.
	started func()
	// input is read only once a process has started, and is closed at its end.
	input func() <-chan []byte
}

func (a *app) newConsole(out *outputWriter, pty bool) *console {
	c := &console{app: a, out: out, attach: api.Attach{EOF: a.callers().HasNullInput()}}
	if pty {
		c.attach.Terminal = a.callers().Size()
	}
	c.input = sync.OnceValue(func() <-chan []byte {
		chunks := make(chan []byte)
		go func() {
			defer close(chunks)
			if err := a.callers().ReadInput(func(chunk []byte) { chunks <- chunk }); err != nil {
				a.noticef("the job's input ends early: %v", err)
			}
		}()
		return chunks
	})
	return c
}

// connect feeds a process and copies its output until it ends.
func (c *console) connect(ctx context.Context, p api.Process) (end api.End, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	restore := func() {}
	defer func() { restore() }()
	err = c.client().ReadOutput(ctx, p, api.ReadAttached, func(out api.Output) (err error) {
		if out.Process != nil {
			if c.started != nil {
				c.started()
			}
			if c.attach.Terminal != nil {
				if restore, err = c.callers().Lend(ctx, c.client(), *out.Process); err != nil {
					return err
				}
			}
			if !c.attach.EOF {
				go c.feed(ctx, *out.Process)
			}
		}
		if out.End != nil {
			end = *out.End
		}
		return c.out.write(out)
	})
	return end, err
}

func (c *console) feed(ctx context.Context, p api.Process) {
	if err := caller.Feed(ctx, c.client(), p, c.input()); err != nil {
		c.noticef("cannot send input to job %d: %v", p.Job, err)
	}
}

func (a *app) callers() caller.Console { return caller.Console{Stdin: a.stdin, Stdout: a.stdout} }

// starting makes the call that starts a process. One caught signal waits for the
// answer, without which the process could not be stopped; a second gives up.
func (a *app) starting(ctx context.Context, start func(context.Context) error) error {
	signals, stop := caller.CatchSignals() // the caller's channel gets each signal too
	defer stop()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	signalled := false
	go relaySignals(ctx, signals, func(syscall.Signal) {
		if signalled {
			abort(errors.New("the pool has not answered, and the command may still start: see `muster get jobs`"))
			return
		}
		signalled = true
		a.noticef("waiting for the pool's answer, to stop what it has started; Ctrl-C again gives up")
	})
	err := start(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// relaySignals hands on what a process should get for each caught signal,
// until ctx ends. A second Ctrl-C becomes SIGKILL.
func relaySignals(ctx context.Context, signals <-chan os.Signal, send func(syscall.Signal)) {
	for interrupt := syscall.SIGINT; ; {
		select {
		case <-ctx.Done():
			return
		case sig := <-signals:
			switch sig {
			case syscall.SIGINT:
				send(interrupt)
				interrupt = syscall.SIGKILL
			case syscall.SIGQUIT:
				send(syscall.SIGQUIT)
			default:
				send(syscall.SIGTERM)
			}
		}
	}
}
