//go:build chaos

package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// homeVariable names the folder of all runs. It is set only inside the sandbox.
const homeVariable = "MUSTER_CHAOS_HOME"

var home = os.Getenv(homeVariable)

func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == taskCommand:
		err = runTask(os.Args[2])
	case len(os.Args) >= 2 && os.Args[1] == lingerCommand:
		linger()
	case home != "":
		os.Exit(m.Run())
	default:
		err = sandbox()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

// sandboxInit is process 1, which reaps orphans while it waits. It hides systemd, which
// would move keepers out of the test's cgroups, and would not understand these pids.
const sandboxInit = `set -e
mount -t proc proc /proc
[ ! -d /run/systemd ] || mount -t tmpfs tmpfs /run/systemd
"$@"
exit`

// sandbox runs the tests again, with pids, mounts and a network of their own.
// However they end, the kernel then ends every process and network that they made.
func sandbox() (err error) {
	if os.Geteuid() != 0 {
		return errors.New("only root can make network namespaces and cgroups: run this as root")
	}
	if _, err := exec.LookPath("ip"); err != nil {
		return fmt.Errorf("%w: install iproute2", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	if home, err = os.MkdirTemp("", "muster-chaos-"); err != nil {
		return err
	}
	defer func() {
		if os.RemoveAll(filepath.Join(home, "bin")); ctx.Err() != nil {
			os.RemoveAll(home)
		}
		os.Remove(home) // A failed run has left its evidence there.
	}()
	if err := provideBinary(ctx); err != nil {
		return err
	}
	group, err := homeCgroup()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, group.remove()) }()
	if err := group.create(); err != nil {
		return err
	}

	runtime.LockOSThread() // Pdeathsig follows the thread.
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", sandboxInit, "sh"}, os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), homeVariable+"="+home), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL, Setsid: true,
	}
	err = cmd.Run()
	return cmp.Or(context.Cause(ctx), err)
}

func binaryPath(name string) string { return filepath.Join(home, "bin", name) }

// provideBinary builds outside the sandbox, where modules can still be fetched.
func provideBinary(ctx context.Context) error {
	if given := os.Getenv("MUSTER_BINARY"); given != "" {
		return run(exec.CommandContext(ctx, "install", "-D", given, binaryPath("muster")))
	}
	return build(ctx, binaryPath("muster"))
}

const sourceRoot = "../../.."

func build(ctx context.Context, path string, flags ...string) error {
	args := append([]string{"build", "-C", sourceRoot, "-buildvcs=false", "-ldflags=-w", "-o", path}, flags...)
	return run(exec.CommandContext(ctx, "go", append(args, "./cmd/muster")...))
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patience only bounds a wait that has failed.
const patience = time.Minute

// eventually reports whether something came to hold in time.
func eventually(holds func() bool) bool {
	for deadline, pause := time.Now().Add(patience), 2*time.Millisecond; !holds(); pause = min(2*pause, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// sleep reports whether the whole time passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
