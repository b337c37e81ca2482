package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/api"
)

// patience only bounds a test that has failed; none is timed.
const patience = 2 * time.Minute

const systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"

var binary = os.Getenv("MUSTER_BINARY")

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == meetCommand {
		if err := meet(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	syscall.Umask(0o022) // the tests' other users must be able to read what they are given
	dir, err := os.MkdirTemp("", "muster-e2e-")
	if err == nil {
		err = errors.Join(os.Chmod(dir, 0o755), provideBinary(filepath.Join(dir, "muster")))
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
		printResults(os.Stdout)
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// provideBinary puts the binary where the tests' other users can run it.
func provideBinary(path string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "../../cmd/muster")
	if binary != "" {
		cmd = exec.Command("cp", binary, path)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	binary = path
	return os.Chmod(path, 0o755)
}

func needRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can confine tasks and act as other users")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(patience); !holds(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q does not contain %q", got, want)
	}
}

// sharedDir makes a folder that every user may write in.
func sharedDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "muster-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777|os.ModeSticky))
	return dir
}

func readFile(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// awaitLine waits for a task to write a whole line to a file.
func awaitLine(t testing.TB, path string) string {
	t.Helper()
	eventually(t, path+" is written", func() bool { return strings.HasSuffix(readFile(path), "\n") })
	return strings.TrimSpace(readFile(path))
}

func atoi(t testing.TB, s string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(s))
	must(t, err)
	return n
}

func alive(pid int) bool {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := p.Stat()
	return err == nil && stat.State != "Z"
}

// A gate holds tasks until the test opens it.
type gate string

func newGate(t testing.TB) gate { return gate(filepath.Join(sharedDir(t), "open")) }

// wait is a line of shell that returns once the gate is open, or the test is over.
func (g gate) wait() string {
	return fmt.Sprintf("while [ ! -e %s ] && [ -d %s ]; do sleep 0.05; done", g, filepath.Dir(string(g)))
}

func (g gate) open(t testing.TB) {
	t.Helper()
	must(t, os.WriteFile(string(g), nil, 0o644))
}

// A client runs commands against one socket, as one user.
type client struct {
	t      testing.TB
	dir    string
	socket string
	user   *syscall.Credential
	// program, if set, takes the place of the binary under test.
	program string
}

func (c client) as(uid uint32, groups ...uint32) client {
	c.user = &syscall.Credential{Uid: uid, Gid: uid, Groups: groups}
	return c
}

func (c client) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(c.program, binary), args...)
	cmd.Dir, cmd.SysProcAttr = c.dir, &syscall.SysProcAttr{Credential: c.user}
	cmd.Env = []string{"PATH=" + filepath.Dir(binary) + ":" + systemPath, "HOME=" + c.dir, "MUSTER_SOCKET=" + c.socket}
	return cmd
}

type result struct {
	stdout, stderr string
	code           int
}

func (c client) try(args ...string) result {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := c.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		c.t.Fatalf("muster %q: %v\n%s", args, err, &stderr)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ok runs a command that must succeed, and returns its trimmed output.
func (c client) ok(args ...string) string {
	c.t.Helper()
	r := c.try(args...)
	if r.code != 0 {
		c.t.Fatalf("muster %q: exit %d\n%s%s", args, r.code, r.stdout, r.stderr)
	}
	return strings.TrimSpace(r.stdout)
}

// refused runs a command that must exit 1 with a message.
func (c client) refused(message string, args ...string) {
	c.t.Helper()
	if r := c.try(args...); r.code != 1 || !strings.Contains(r.stderr, message) {
		c.t.Errorf("muster %q: got %+v, want exit 1 and %q", args, r, message)
	}
}

// submit submits a line of shell.
func (c client) submit(script string, flags ...string) string {
	c.t.Helper()
	return c.ok(append(append([]string{"submit"}, flags...), "--", "sh", "-c", script)...)
}

func get[T any](c client, args ...string) (object T) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(c.ok(append([]string{"get", "-o", "json"}, args...)...)), &object))
	return object
}

func (c client) status(id string) *api.JobStatus { return get[api.Job](c, "job", id).Status }
func (c client) tasks(id string) []api.Task      { return get[[]api.Task](c, "tasks", id) }
func (c client) nodes() []api.Node               { return get[[]api.Node](c, "nodes") }

// started waits until a job's first task has a process.
func (c client) started(id string) (task api.Task) {
	c.t.Helper()
	eventually(c.t, "job "+id+" runs", func() bool {
		task = c.tasks(id)[0]
		return task.PID != 0 && task.State == api.Running
	})
	return task
}

func (c client) apply(manifest string) {
	c.t.Helper()
	path := filepath.Join(sharedDir(c.t), "manifest.yaml")
	must(c.t, os.WriteFile(path, []byte(manifest), 0o644))
	c.ok("apply", "-f", path)
}
