package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

// These are the tests of run, exec and wait that need signals or a terminal.

// session is one command against a pool, with what it has printed so far.
type session struct {
	t *testing.T
	*exec.Cmd
	mu     sync.Mutex
	output bytes.Buffer
}

func newPool(t *testing.T) *testPool {
	t.Parallel()
	pool, err := startPool()
	must(t, err)
	t.Cleanup(func() { must(t, pool.stop()) })
	return pool
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *testPool) command(t *testing.T, args ...string) *session {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := &session{t: t, Cmd: exec.CommandContext(ctx, "muster", append([]string{"--socket", p.socket}, args...)...)}
	s.Stdout, s.Stderr = s, s
	return s
}

func (p *testPool) wantState(t *testing.T, id api.JobID, want api.State) {
	t.Helper()
	must(t, await(func() error {
		job, err := p.client.Job(t.Context(), id)
		if err == nil && job.Status.State != want {
			err = fmt.Errorf("job %d is %s, want %s", id, job.Status.State, want)
		}
		return err
	}))
}

func (s *session) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.Write(data)
}

func (s *session) printed() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

func (s *session) expect(text string) {
	s.t.Helper()
	must(s.t, await(func() error {
		if printed := s.printed(); !strings.Contains(printed, text) {
			return fmt.Errorf("no %q in:\n%s", text, printed)
		}
		return nil
	}))
}

func (s *session) exits(want int) {
	s.t.Helper()
	if err := s.Wait(); s.ProcessState.ExitCode() != want {
		s.t.Fatalf("got %v, want exit status %d:\n%s", err, want, s.printed())
	}
}

// startOnTerminal returns the terminal's other end, which is 30 by 100.
func (s *session) startOnTerminal() *os.File {
	s.t.Helper()
	s.Stdout, s.Stderr = nil, nil
	terminal, err := pty.StartWithSize(s.Cmd, &pty.Winsize{Rows: 30, Cols: 100})
	must(s.t, err)
	s.t.Cleanup(func() { terminal.Close() })
	go func() { _, _ = io.Copy(s, terminal) }() // it ends with an error when the command does
	return terminal
}

func (s *session) typeInto(terminal *os.File, keys string) {
	s.t.Helper()
	_, err := terminal.WriteString(keys)
	must(s.t, err)
}

const stubborn = `trap 'echo ignored' INT; echo ready; while :; do sleep 0.05; done`

func TestSignalsCancelRun(t *testing.T) {
	pool := newPool(t)
	for i, c := range []struct {
		signal syscall.Signal
		status int
	}{{syscall.SIGINT, 130}, {syscall.SIGTERM, 143}, {syscall.SIGHUP, 143}} {
		s := pool.command(t, "run", "--", "sh", "-c", "echo ready; exec sleep 600")
		must(t, s.Start())
		s.expect("ready")
		must(t, s.Process.Signal(c.signal))
		s.exits(c.status)
		s.expect("cancelled")
		pool.wantState(t, api.JobID(i+1), api.Cancelled)
	}
}

func TestSecondInterruptKills(t *testing.T) {
	pool := newPool(t)
	must(t, pool.command(t, "submit", "--", "sleep", "600").Run())
	pool.wantState(t, 1, api.Running)
	for _, args := range [][]string{{"run"}, {"exec", "1"}} {
		s := pool.command(t, append(args, "--", "sh", "-c", stubborn)...)
		must(t, s.Start())
		s.expect("ready")
		must(t, s.Process.Signal(os.Interrupt))
		s.expect("ignored")
		must(t, s.Process.Signal(os.Interrupt))
		s.exits(137)
	}
	pool.wantState(t, 1, api.Running)
}

func TestRunSaysWhyItWaits(t *testing.T) {
	pool := newPool(t)
	s := pool.command(t, "run", "--hold", "--array", "1-1000000", "--", "true")
	must(t, s.Start())
	s.expect("job 1 waits (held)")
	must(t, s.Process.Signal(os.Interrupt))
	s.exits(api.ExitNeverRan)
}

func TestSignalDuringSubmission(t *testing.T) {
	pool := newPool(t)
	// The command's request waits in the socket while the agent is stopped.
	must(t, pool.agent.Process.Signal(syscall.SIGSTOP))
	resume := sync.OnceValue(func() error { return pool.agent.Process.Signal(syscall.SIGCONT) })
	t.Cleanup(func() { must(t, resume()) })
	s := pool.command(t, "run", "--hold", "--", "true")
	must(t, s.Start())
	must(t, await(func() error { return hasSocket(s.Process.Pid) }))
	must(t, s.Process.Signal(os.Interrupt))
	must(t, resume())
	s.exits(api.ExitNeverRan)
	pool.wantState(t, 1, api.Cancelled)
}

func TestSecondSignalGivesUpOnSubmission(t *testing.T) {
	pool := newPool(t)
	must(t, pool.agent.Process.Signal(syscall.SIGSTOP))
	t.Cleanup(func() { must(t, pool.agent.Process.Signal(syscall.SIGCONT)) })
	s := pool.command(t, "run", "--", "true")
	must(t, s.Start())
	must(t, await(func() error { return hasSocket(s.Process.Pid) }))
	must(t, s.Process.Signal(os.Interrupt))
	s.expect("Ctrl-C again gives up")
	must(t, s.Process.Signal(os.Interrupt))
	s.exits(1)
	s.expect("may still start")
}

func hasSocket(pid int) error {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if target, _ := os.Readlink(dir + entry.Name()); strings.HasPrefix(target, "socket:") {
			return nil
		}
	}
	return fmt.Errorf("process %d has no socket", pid)
}

func TestClosedStdoutCancelsRun(t *testing.T) {
	pool := newPool(t)
	s := pool.command(t, "run", "--", "yes")
	s.Stdout = nil
	out, err := s.StdoutPipe()
	must(t, err)
	must(t, s.Start())
	_, err = io.CopyN(io.Discard, out, 100)
	must(t, err)
	must(t, out.Close())
	s.exits(141)
	pool.wantState(t, 1, api.Cancelled)
}

func TestClosedStderrCancelsRun(t *testing.T) {
	pool := newPool(t)
	s := pool.command(t, "run", "--", "sh", "-c", "exec yes >&2")
	s.Stderr = nil
	out, err := s.StderrPipe()
	must(t, err)
	must(t, s.Start())
	must(t, out.Close())
	s.exits(141)
	pool.wantState(t, 1, api.Cancelled)
}

func TestRunCarriesMoreThanIsKept(t *testing.T) {
	pool := newPool(t)
	_, err := pool.client.Apply(t.Context(), []api.Object{&api.Policy{Kind: api.KindPolicy, Limits: api.Limits{Output: api.MiB}}}, false)
	must(t, err)
	data := make([]byte, 5*api.MiB)
	rand.Read(data)
	s := pool.command(t, "run", "--", "cat")
	s.Stdin = bytes.NewReader(data)
	must(t, s.Run())
	if got := s.printed(); got != string(data) {
		t.Errorf("%d bytes came back, which are not the %d sent", len(got), len(data))
	}
}

func TestPseudoTerminal(t *testing.T) {
	pool := newPool(t)
	s := pool.command(t, "run", "--pty", "--", "sh", "-c",
		`trap 'stty size' WINCH; trap 'exit 7' INT; stty size; read name; echo "hello $name"; while :; do sleep 0.05; done`)
	terminal := s.startOnTerminal()
	s.expect("30 100")
	s.typeInto(terminal, "ada\r")
	s.expect("hello ada")
	must(t, pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 120}))
	s.expect("40 120")
	s.typeInto(terminal, "\x03")
	s.exits(7)
	pool.wantState(t, 1, api.Failed) // Ctrl-C went to the program, and cancelled nothing
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	if must(t, err); modes.Lflag&unix.ECHO == 0 {
		t.Error("the terminal is still raw")
	}
}

func TestRunInTheBackgroundOfATerminal(t *testing.T) {
	pool := newPool(t)
	s := pool.command(t)
	// With -m the shell gives the command a process group of its own, which may not read the terminal.
	s.Path, s.Args = "/bin/sh", []string{"sh", "-mc", `muster --socket "$0" run -- sh -c 'echo ready; read word; echo "got $word"' & read go; fg`, pool.socket}
	terminal := s.startOnTerminal()
	s.expect("ready")
	s.typeInto(terminal, "first\rsecond\r")
	s.expect("got second")
	s.exits(0)
}

func TestWaitShowsProgressOnATerminal(t *testing.T) {
	pool := newPool(t)
	must(t, pool.command(t, "submit", "--hold", "--array", "1-4", "--", "true").Run())
	must(t, pool.command(t, "cancel", "1.1-2").Run())
	s := pool.command(t, "wait", "1")
	s.startOnTerminal()
	s.expect("[##########          ] 2/4 done")
	must(t, pool.command(t, "cancel", "1").Run())
	s.exits(api.ExitNeverRan)
}

func TestWatch(t *testing.T) {
	pool := newPool(t)
	s := pool.command(t, "get", "jobs", "--watch")
	must(t, s.Start())
	s.expect("no unfinished jobs")
	must(t, pool.command(t, "submit", "--hold", "--", "true").Run())
	s.expect("held")
	must(t, s.Process.Kill())
	s.exits(-1)
}

func TestJoin(t *testing.T) {
	pool := newPool(t)
	token, err := pool.client.NewToken(t.Context(), api.TokenRequest{})
	must(t, err)
	// Joining the pool that a node is in already is harmless.
	s := pool.command(t, "join", "-")
	s.Stdin = strings.NewReader(token.Token + "\r\n")
	must(t, s.Start())
	s.exits(0)
	s.expect("node/n1 joined")
}

func TestAttachedJobFailsOnEvictionUnlessItSays(t *testing.T) {
	pool := newPool(t)
	for asked, want := range map[api.OnEvict]api.OnEvict{"": api.EvictFail, api.EvictRequeue: ""} {
		id, err := pool.client.SubmitAttached(t.Context(), &api.Job{Command: []string{"true"}, Hold: true, OnEvict: asked}, api.Attach{})
		must(t, err)
		job, err := pool.client.Job(t.Context(), id)
		if must(t, err); job.OnEvict != want {
			t.Errorf("asked for %q, it has %q; want %q", asked, job.OnEvict, want)
		}
	}
	if _, err := pool.client.SubmitAttached(t.Context(), &api.Job{Command: []string{"true"}, Tasks: 2}, api.Attach{}); api.CodeOf(err) != api.Invalid {
		t.Errorf("attaching a gang: %v", err)
	}
}
