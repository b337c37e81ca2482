package cgroup

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
)

// patience is generous because the tests also run under software emulation.
const patience = 90 * time.Second

// roleVariable makes the test binary play a part instead of running the tests.
const roleVariable = "CGROUP_TEST_ROLE"

func TestMain(m *testing.M) {
	role, arg, _ := strings.Cut(os.Getenv(roleVariable), " ")
	switch role {
	case "":
		os.Exit(m.Run())
	case "allocate": // arg MiB, held until standard input ends
		mib, _ := strconv.Atoi(arg)
		mem, err := unix.Mmap(-1, 0, mib<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		if err != nil {
			panic(err)
		}
		for i := 0; i < len(mem); i += os.Getpagesize() {
			mem[i] = 1
		}
		fmt.Println("allocated")
		_, _ = io.Copy(io.Discard, os.Stdin)
	case "cpus":
		fmt.Println(AllowedCPUs())
	case "open-as-nobody":
		if err := syscall.Setuid(65534); err != nil {
			panic(err)
		}
		_, err := Open(arg, os.Getpid())
		fmt.Println(err)
	}
}

// play returns the shell command that has the test binary play a role.
func play(t testing.TB, role string) string {
	self, err := os.Executable()
	must(t, err)
	return fmt.Sprintf("%s='%s' '%s'", roleVariable, role, self)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one that says %q", err, part)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting, after %v, until %s", patience, what)
		}
	}
}

func needRoot(t testing.TB) {
	if os.Geteuid() != 0 {
		t.Skip("making cgroups needs root")
	}
}

var treeCount atomic.Int64

func treeName() string { return fmt.Sprintf("muster-test-%d-%d", os.Getpid(), treeCount.Add(1)) }

func hostMounts(t testing.TB) mounts {
	ms, err := readMounts()
	must(t, err)
	return ms
}

func without(ms mounts, hide func(*mountinfo.Info) bool) mounts {
	return slices.DeleteFunc(slices.Clone(ms), hide)
}

func isUnified(m *mountinfo.Info) bool { return m.FSType == "cgroup2" }

// openTree opens a tree beneath the test's own cgroups, and removes it afterwards.
func openTree(t testing.TB, ms mounts) *Tree {
	t.Helper()
	needRoot(t)
	tree, err := ms.open(treeName(), os.Getpid())
	must(t, err)
	t.Cleanup(func() { destroy(t, tree.Root()) })
	return tree
}

func destroy(t testing.TB, g Group) {
	t.Helper()
	must(t, g.Kill())
	waitEmpty(t, g)
	must(t, g.Remove())
	wantGone(t, g)
}

func wantGone(t testing.TB, g Group) {
	t.Helper()
	for _, dir := range g.dirs() {
		if exists(dir, ".") {
			t.Errorf("%s is left behind", dir)
		}
	}
}

// layouts names the ways to see this host: as it is and, if it is hybrid, as
// pure v1.
func layouts(t testing.TB) map[string]mounts {
	ms := hostMounts(t)
	v1 := without(ms, isUnified)
	own, err := v1.locate(os.Getpid())
	must(t, err)
	switch {
	case own.Memory == "":
		return map[string]mounts{"v2": ms}
	case len(v1) == len(ms):
		return map[string]mounts{"v1": ms}
	}
	return map[string]mounts{"hybrid": ms, "v1": v1}
}

func onEachLayout(t *testing.T, test func(t *testing.T, tree *Tree)) {
	for name, ms := range layouts(t) {
		t.Run(name, func(t *testing.T) { test(t, openTree(t, ms)) })
	}
}

func create(t testing.TB, tree *Tree, name string, l Limits) Group {
	t.Helper()
	g, err := tree.Create(name, l)
	must(t, err)
	return g
}

// nest makes a group inside g, as a container runtime would.
func nest(t testing.TB, g Group) Group {
	t.Helper()
	inner := g.child("inner")
	for _, dir := range inner.dirs() {
		must(t, os.Mkdir(dir, 0o755))
	}
	if !g.isV2(g.CPUSet) {
		must(t, inner.limitCPUSet("", ""))
	}
	return inner
}

// A task is a shell whose standard input stays open until the test ends.
type task struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

// start runs script in g, entering it the way the keeper does.
func start(t testing.TB, g Group, script string) *task {
	t.Helper()
	h := g.fs().Handle()
	defer h.Close()
	entrance, err := h.Entrance()
	must(t, err)
	cmd := exec.Command("/bin/sh", append([]string{"-c", `for f; do echo 0 >"$f" || exit; done; echo in; ` + script, "sh"}, entrance.Paths...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: entrance.Dir != 0, CgroupFD: entrance.Dir}
	in, err := cmd.StdinPipe()
	must(t, err)
	r, w, err := os.Pipe()
	must(t, err)
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, w
	must(t, r.SetReadDeadline(time.Now().Add(patience)))
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = g.Kill() // It thaws too, without which Wait could hang.
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		r.Close()
	})
	tk := &task{cmd, in, bufio.NewReader(r)}
	tk.expect(t, "in")
	return tk
}

func (tk *task) line(t testing.TB) string {
	t.Helper()
	line, err := tk.out.ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

func (tk *task) expect(t testing.TB, want string) {
	t.Helper()
	if got := tk.line(t); got != want {
		t.Fatalf("the task printed %q, want %q", got, want)
	}
}

func (tk *task) affinity(t testing.TB) string {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", tk.Process.Pid))
	must(t, err)
	_, rest, _ := strings.Cut(string(status), "Cpus_allowed_list:")
	return strings.Fields(rest)[0]
}

func isEmpty(t testing.TB, g Group) bool {
	t.Helper()
	empty, err := g.Empty()
	must(t, err)
	return empty
}

func waitEmpty(t testing.TB, g Group) {
	t.Helper()
	eventually(t, "the group is empty", func() bool { return isEmpty(t, g) })
}

func usageOf(g Group) (cgroupfs.Usage, error) {
	h := g.fs().Handle()
	defer h.Close()
	return h.Usage()
}

func usage(t testing.TB, g Group) cgroupfs.Usage {
	t.Helper()
	u, err := usageOf(g)
	must(t, err)
	return u
}

func read(t testing.TB, dir, file string) string {
	t.Helper()
	s, err := cgroups.ReadFile(dir, file)
	must(t, err)
	return strings.TrimSpace(s)
}

func isFrozen(t testing.TB, g Group) bool {
	if g.Freezer != "" {
		return read(t, g.Freezer, "freezer.state") == "FROZEN"
	}
	return strings.Contains(read(t, g.Unified, "cgroup.events"), "frozen 1")
}

// endCPUs returns the first and the last CPU that the test may use.
func endCPUs(t testing.TB) (first, last string) {
	cpus, err := AllowedCPUs()
	must(t, err)
	if len(cpus) != runtime.NumCPU() {
		t.Fatalf("AllowedCPUs() = %v, but the runtime counts %d", cpus, runtime.NumCPU())
	}
	return strconv.Itoa(cpus[0]), strconv.Itoa(cpus[len(cpus)-1])
}

func isBeneath(dir, parent string) bool {
	rel, err := filepath.Rel(parent, dir)
	return err == nil && rel != "." && filepath.IsLocal(rel)
}
