package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

func TestTopFollowsThePoolAndRestoresTheTerminal(t *testing.T) {
	pool := newPool(t)
	for i, c := range []struct {
		key    string
		status int
	}{{"q", 0}, {"\x03", 0}, {"", 128 + int(syscall.SIGTERM)}} {
		s := pool.command(t, "top", "--interval", "100ms")
		s.Env = append(s.Environ(), "TERM=xterm")
		terminal := s.startOnTerminal()
		s.expect("q quits")
		name := "job-" + string(rune('a'+i))
		_, err := pool.client.Submit(t.Context(), &api.Job{Name: name, Command: []string{"sleep", "1000"}})
		must(t, err)
		s.expect(name)
		must(t, pty.Setsize(terminal, &pty.Winsize{Rows: 30, Cols: 9}))
		s.expect("\x1b[Hmuster t\x1b[K")

		if s.typeInto(terminal, c.key); c.key == "" {
			must(t, s.Process.Signal(syscall.SIGTERM))
		}
		s.exits(c.status)
		s.expect("\x1b[?25h\x1b[?1049l")
		modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
		if must(t, err); modes.Lflag&(unix.ECHO|unix.ICANON) != unix.ECHO|unix.ICANON {
			t.Errorf("after %q the terminal is still raw", c.key)
		}
	}
	once := pool.command(t, "top", "--once")
	once.startOnTerminal()
	once.exits(0)
	if once.expect("job-c"); strings.Contains(once.printed(), "\x1b") {
		t.Errorf("one view has escapes: %q", once.printed())
	}
}
