package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/muster/muster/api"
)

// The size of a terminal that does not know its own.
const (
	defaultRows    = 24
	defaultColumns = 80
)

// console connects the caller's stdin, output and terminal to attached
// processes, one after another.
type console struct {
	*app
	out *outputWriter
	pty bool
	// started, if set, is called when a process has started.
	started func()
	// input is read only once a process has started, and is closed at its end.
	input func() <-chan []byte
}

func (a *app) newConsole(out *outputWriter, pty bool) *console {
	c := &console{app: a, out: out, pty: pty}
	c.input = sync.OnceValue(func() <-chan []byte {
		chunks := make(chan []byte)
		go c.readInput(chunks)
		return chunks
	})
	return c
}

func (c *console) attach() api.Attach {
	if !c.pty {
		return api.Attach{}
	}
	return api.Attach{Terminal: c.size()}
}

func (c *console) size() *api.Terminal {
	for _, stream := range []any{c.stdin, c.stdout} {
		if f, ok := stream.(*os.File); ok {
			if cols, rows, err := term.GetSize(int(f.Fd())); err == nil && cols > 0 && rows > 0 {
				return &api.Terminal{Rows: uint16(rows), Cols: uint16(cols)}
			}
		}
	}
	return &api.Terminal{Rows: defaultRows, Cols: defaultColumns}
}

// connect feeds a process and copies its output until it ends.
func (c *console) connect(ctx context.Context, p api.Process) (end api.End, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	fd := int(c.stdin.Fd())
	var cooked *term.State
	defer func() {
		if cooked != nil {
			_ = term.Restore(fd, cooked) // it fails only if the terminal is gone
		}
	}()
	err = c.client().ReadOutput(ctx, p, api.ReadAttached, func(out api.Output) (err error) {
		if out.Process != nil {
			if c.started != nil {
				c.started()
			}
			if c.pty && term.IsTerminal(fd) {
				if cooked, err = term.MakeRaw(fd); err != nil {
					return err
				}
				go c.followSize(ctx, *out.Process)
			}
			go c.feed(ctx, *out.Process)
		}
		if out.End != nil {
			end = *out.End
		}
		return c.out.write(out)
	})
	return end, err
}

func (c *console) feed(ctx context.Context, p api.Process) {
	for in := (api.Input{}); !in.EOF; in.Offset += int64(len(in.Data)) {
		select {
		case <-ctx.Done():
			return
		case in.Data = <-c.input():
			in.EOF = in.Data == nil
		}
		if err := c.client().SendInput(ctx, p, in); err != nil {
			if unlessNotFound(err) != nil && ctx.Err() == nil {
				c.noticef("cannot send input to job %d: %v", p.Job, err)
			}
			return
		}
	}
}

func (c *console) readInput(chunks chan<- []byte) {
	const chunkSize = 256 << 10
	const backgroundPause = 200 * time.Millisecond
	defer close(chunks)
	// Reading a terminal from the background then fails, where it would stop this process.
	terminal := term.IsTerminal(int(c.stdin.Fd()))
	if terminal {
		signal.Ignore(syscall.SIGTTIN)
	}
	buf := make([]byte, chunkSize)
	for {
		n, err := c.stdin.Read(buf)
		switch {
		case n > 0:
			chunks <- append([]byte(nil), buf[:n]...)
		case terminal && errors.Is(err, syscall.EIO):
			time.Sleep(backgroundPause)
		case errors.Is(err, io.EOF) || errors.Is(err, syscall.EBADF): // nohup leaves stdin unreadable
			return
		case err != nil:
			c.noticef("the job's input ends early: %v", err)
			return
		}
	}
}

// followSize keeps a process's terminal as large as the caller's, which may
// already have changed while the job waited.
func (c *console) followSize(ctx context.Context, p api.Process) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	defer signal.Stop(changed)
	for c.client().SendInput(ctx, p, api.Input{Resize: c.size()}) == nil {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

// catchSignals keeps the signals that would end this process from doing so,
// and makes writing to a closed pipe an error like any other.
func catchSignals() (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 8)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(caught, syscall.SIGHUP)
	}
	signal.Ignore(syscall.SIGPIPE)
	return caught, func() { signal.Stop(caught) }
}

// starting makes the call that starts a process. One caught signal waits for the
// answer, without which the process could not be stopped; a second gives up.
func (a *app) starting(ctx context.Context, start func(context.Context) error) error {
	signals, stop := catchSignals() // the caller's channel gets each signal too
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
