package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/caller"
)

// What top says to a terminal: the alternate screen, without a cursor, and back.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l"
	leaveScreen = "\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
)

// A glance is one answer to top, or why there is none.
type glance struct {
	top *api.Top
	err error
}

// liveTop redraws the view until it is told to stop. Asking the pool never holds up a key.
func (a *app) liveTop(ctx context.Context, f topFlags) error {
	screen := a.newConsole(nil, true)
	// What fails at once is said on the usual screen.
	top, err := a.client().Top(ctx, f.jobs(int(screen.callers().Size().Rows)))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	signals, release := caller.CatchSignals()
	defer release()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)

	var keys <-chan []byte
	if fd := int(a.stdin.Fd()); term.IsTerminal(fd) {
		cooked, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(fd, cooked) }() // it fails only if the terminal is gone
		keys = screen.input()
	}
	fmt.Fprint(a.stdout, enterScreen)
	defer fmt.Fprint(a.stdout, leaveScreen)

	glances := make(chan glance)
	go a.pollTop(ctx, f, screen, glances)
	for at, trouble := time.Now(), ""; ; {
		if _, err := io.WriteString(a.stdout, f.frame(top, at, trouble, screen.callers().Size())); err != nil {
			return err
		}
		select {
		case g := <-glances:
			if g.err != nil {
				trouble = g.err.Error() // an outage is just when somebody watches
			} else {
				top, at, trouble = g.top, time.Now(), ""
			}
		case <-resized:
		case typed, open := <-keys:
			if !open || bytes.ContainsAny(typed, "qQ\x03\x04") {
				return nil
			}
		case sig := <-signals:
			if number, _ := sig.(syscall.Signal); number != syscall.SIGINT {
				return exitStatus(128 + int(number))
			}
			return nil
		}
	}
}

func (a *app) pollTop(ctx context.Context, f topFlags, screen *console, glances chan<- glance) {
	tell := func(g glance) {
		select {
		case glances <- g:
		case <-ctx.Done():
		}
	}
	// A client of its own, since the usual one would write over the screen while it waits.
	client := api.NewClient(a.socket)
	defer client.Close()
	client.Waiting = func(cause error) { tell(glance{err: cause}) }
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(f.interval)):
		}
		top, err := client.Top(ctx, f.jobs(int(screen.callers().Size().Rows)))
		tell(glance{top, err})
	}
}

// frame overwrites the last one, line by line, which does not flicker as clearing the screen would.
func (f topFlags) frame(top *api.Top, at time.Time, trouble string, size *api.Terminal) string {
	lines := []string{fmt.Sprintf("muster top at %s, every %s; q quits", at.Format(time.TimeOnly), f.interval)}
	switch {
	case trouble != "":
		lines = append(lines, printable("not up to date: "+trouble))
	case len(top.Silent) > 0:
		lines = append(lines, printable(describeSilent(top.Silent)))
	default:
		lines = append(lines, "")
	}
	height := int(size.Rows)
	lines = append(lines, f.lines(top, max(height-len(lines), 1))...)
	lines = lines[:min(len(lines), height)]
	for i := range lines {
		// In the last column, clearing the rest of a line would take its last character too.
		lines[i] = cutToWidth(lines[i], int(size.Cols)-1)
	}
	return cursorHome + strings.Join(lines, clearLine+"\r\n") + clearBelow
}
