package caller

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/muster/muster/api"
)

// The size of a terminal that does not know its own.
const (
	defaultRows    = 24
	DefaultColumns = 80
)

// Console is the caller's input and output.
type Console struct {
	Stdin  *os.File
	Stdout io.Writer
}

// Size is that of the terminal, or a usual one.
func (c Console) Size() *api.Terminal {
	for _, stream := range []io.Writer{c.Stdin, c.Stdout} {
		if f, ok := stream.(*os.File); ok {
			if cols, rows, err := term.GetSize(int(f.Fd())); err == nil && cols > 0 && rows > 0 {
				return &api.Terminal{Rows: uint16(rows), Cols: uint16(cols)}
			}
		}
	}
	return &api.Terminal{Rows: defaultRows, Cols: DefaultColumns}
}

// OffersInput reports whether stdin is a terminal, a pipe or a file, and not the likes of /dev/null.
func (c Console) OffersInput() bool {
	info, err := c.Stdin.Stat()
	return err == nil && (info.Mode()&os.ModeCharDevice == 0 || term.IsTerminal(int(c.Stdin.Fd())))
}

// HasNullInput reports whether stdin is /dev/null, as it is under cron and most services.
func (c Console) HasNullInput() bool {
	in, err := c.Stdin.Stat()
	null, errNull := os.Stat(os.DevNull)
	return err == nil && errNull == nil && os.SameFile(in, null)
}

// ReadInput hands on stdin in pieces, until its end.
func (c Console) ReadInput(each func(chunk []byte)) error {
	const chunkSize = 256 << 10
	const backgroundPause = 200 * time.Millisecond
	// Reading a terminal from the background then fails, where it would stop this process.
	terminal := term.IsTerminal(int(c.Stdin.Fd()))
	if terminal {
		signal.Ignore(syscall.SIGTTIN)
	}
	buf := make([]byte, chunkSize)
	for {
		n, err := c.Stdin.Read(buf)
		switch {
		case n > 0:
			each(append([]byte(nil), buf[:n]...))
		case terminal && errors.Is(err, syscall.EIO):
			time.Sleep(backgroundPause)
		case errors.Is(err, io.EOF) || errors.Is(err, syscall.EBADF): // nohup leaves stdin unreadable
			return nil
		case err != nil:
			return err
		}
	}
}

// Feed sends chunks to a process, and ends its input when they end. It is no error if the process or ctx ends first.
func Feed(ctx context.Context, client *api.Client, p api.Process, chunks <-chan []byte) error {
	for in := (api.Input{}); !in.EOF; in.Offset += int64(len(in.Data)) {
		select {
		case <-ctx.Done():
			return nil
		case in.Data = <-chunks:
			in.EOF = in.Data == nil
		}
		switch err := client.SendInput(ctx, p, in); {
		case api.CodeOf(err) == api.NotFound:
			return nil
		case err != nil && ctx.Err() == nil:
			return err
		}
	}
	return nil
}

// Lend gives the caller's terminal, if there is one, to a process that has a pseudo-terminal, until restore is called.
func (c Console) Lend(ctx context.Context, client *api.Client, p api.Process) (restore func(), err error) {
	fd := int(c.Stdin.Fd())
	if !term.IsTerminal(fd) {
		return func() {}, nil
	}
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return func() {}, err
	}
	go c.followSize(ctx, client, p)
	return func() { _ = term.Restore(fd, cooked) }, nil // it fails only if the terminal is gone
}

// followSize keeps a process's terminal as large as the caller's, which may
// already have changed while the job waited.
func (c Console) followSize(ctx context.Context, client *api.Client, p api.Process) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	defer signal.Stop(changed)
	for client.SendInput(ctx, p, api.Input{Resize: c.Size()}) == nil {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

// CatchSignals keeps the signals that would end this process from doing so,
// and makes writing to a closed pipe an error like any other.
func CatchSignals(more ...os.Signal) (signals <-chan os.Signal, stop func()) {
	caught := make(chan os.Signal, 8)
	signal.Notify(caught, append(more, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)...)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(caught, syscall.SIGHUP)
	}
	signal.Ignore(syscall.SIGPIPE)
	return caught, func() { signal.Stop(caught) }
}
