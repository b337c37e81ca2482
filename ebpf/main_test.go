package ebpf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// patience is generous because the tests also run under software emulation.
const patience = 90 * time.Second

// roleVariable makes the test binary play a part instead of running the tests.
const roleVariable = "EBPF_TEST_ROLE"

const busy = "while :; do :; done"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "":
		os.Exit(m.Run())
	case "three-busy-threads":
		runtime.GOMAXPROCS(4)
		for range 3 {
			go func() {
				for spins := 0; spins >= 0; {
					spins++
				}
			}()
		}
		_, _ = io.Copy(io.Discard, os.Stdin)
	case "open-as-nobody":
		if err := syscall.Setuid(65534); err != nil {
			panic(err)
		}
		describeOpen()
	case "open-without-memlock":
		if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{}); err != nil {
			panic(err)
		}
		describeOpen()
	}
}

func describeOpen() {
	s, err := Open()
	if err != nil {
		panic(err)
	}
	fmt.Println(s.Source(), s.Fallback())
}

// play returns the shell command that has the test binary play a role.
func play(t testing.TB, role string) string {
	self, err := os.Executable()
	must(t, err)
	return fmt.Sprintf("%s='%s' exec '%s'", roleVariable, role, self)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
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
		t.Skip("making cgroups and loading eBPF need root")
	}
}

// needEBPF does not ask the code under test, so that a program that stops loading fails the tests.
func needEBPF(t testing.TB) {
	needRoot(t)
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		t.Skip("the kernel has no BTF")
	}
}

func open(t testing.TB, source Source) *Sampler {
	t.Helper()
	s := OpenProcfs()
	if source == SourceEBPF {
		needEBPF(t)
		var err error
		s, err = Open()
		must(t, err)
		must(t, s.Fallback())
	}
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func fromEachSource(t *testing.T, test func(t *testing.T, s *Sampler)) {
	for _, source := range []Source{SourceEBPF, SourceProcfs} {
		t.Run(string(source), func(t *testing.T) { test(t, open(t, source)) })
	}
}

// ownCgroup returns the test's directory in the v1 hierarchy of a controller, or for "" in the v2 tree; "" if there is none.
func ownCgroup(t testing.TB, controller string) string {
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	must(t, err)
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	must(t, err)
	for _, m := range mounts {
		if controller == "" && m.FSType == "cgroup2" || m.FSType == "cgroup" && strings.Contains(m.VFSOptions+",", ","+controller+",") {
			return filepath.Join(m.Mountpoint, strings.TrimPrefix(own[controller], m.Root))
		}
	}
	return ""
}

// newCgroup makes a cgroup beneath the test's own in the v2 tree.
func newCgroup(t testing.TB) string {
	needRoot(t)
	own := ownCgroup(t, "")
	if own == "" {
		t.Skip("the cgroup v2 tree is not mounted")
	}
	return nest(t, own)
}

func nest(t testing.TB, parent string) string {
	dir, err := os.MkdirTemp(parent, "muster-test-")
	must(t, err)
	t.Cleanup(func() { remove(t, dir) })
	return dir
}

func remove(t testing.TB, dir string) {
	eventually(t, dir+" is removed", func() bool {
		err := os.Remove(dir)
		return err == nil || errors.Is(err, os.ErrNotExist)
	})
}

func write(t testing.TB, dir, file, text string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0))
}

// A task is a shell whose standard input stays open until the test ends.
type task struct {
	*exec.Cmd
	in io.Writer
}

func start(t testing.TB, dir, script string) task {
	t.Helper()
	f, err := os.Open(dir)
	must(t, err)
	defer f.Close()
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(f.Fd()), Pdeathsig: syscall.SIGKILL}
	in, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	tk := task{cmd, in}
	t.Cleanup(tk.kill)
	return tk
}

func (tk task) kill() {
	_ = tk.Process.Kill()
	_ = tk.Wait()
}

// startBusy starts n busy processes that share one CPU.
func startBusy(t testing.TB, dir string, n int) (tasks []task) {
	var allowed, one unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	for range n {
		tk := start(t, dir, busy)
		must(t, unix.SchedSetaffinity(tk.Process.Pid, &one))
		tasks = append(tasks, tk)
	}
	return tasks
}

// limit gives a task, which is alone in dir, a quota of CPU time in each period.
func limit(t testing.TB, dir string, tk task, quota, period time.Duration) {
	q, p := fmt.Sprint(quota.Microseconds()), fmt.Sprint(period.Microseconds())
	if own := ownCgroup(t, "cpu"); own != "" {
		v1 := nest(t, own)
		t.Cleanup(tk.kill)
		write(t, v1, "cpu.cfs_period_us", p)
		write(t, v1, "cpu.cfs_quota_us", q)
		write(t, v1, "tasks", strconv.Itoa(tk.Process.Pid))
		return
	}
	// Only the root, which has no type, can hold the test and hand a controller to whole processes beneath.
	if _, err := os.Stat(filepath.Join(filepath.Dir(dir), "cgroup.type")); err == nil {
		t.Skip("on cgroup v2 this test has to start in the root cgroup, as it does in make test-vm")
	}
	write(t, filepath.Dir(dir), "cgroup.subtree_control", "+cpu")
	write(t, dir, "cpu.max", q+" "+p)
}

func watch(t testing.TB, s *Sampler, g Group) ID {
	t.Helper()
	id, err := s.Watch(g)
	must(t, err)
	return id
}

func read(t testing.TB, s *Sampler, id ID) Counters {
	t.Helper()
	all, err := s.Read()
	must(t, err)
	c, ok := all[id]
	if !ok {
		t.Fatalf("group %d is not among %v", id, all)
	}
	return c
}

func usage(t testing.TB, dir string) time.Duration {
	used, err := cpuUsage(dir)
	must(t, err)
	return used
}

// A sample is what a group gained from one read to the next.
type sample struct {
	Counters
	// A read takes time, on a loaded host much, so the sample's length is known only within bounds.
	shortest, longest time.Duration
}

func measure(t testing.TB, s *Sampler, id ID, span time.Duration) sample {
	t.Helper()
	outer := time.Now()
	first := read(t, s, id)
	inner := time.Now()
	time.Sleep(span)
	shortest := time.Since(inner)
	c := read(t, s, id)
	c.CPU, c.Wait = c.CPU-first.CPU, c.Wait-first.Wait
	m := sample{c, shortest, time.Since(outer)}
	t.Logf("%+v", m)
	return m
}

// wantCPUs checks a time that was gained in the sample, as a number of CPUs.
func (m sample) wantCPUs(t testing.TB, what string, gained time.Duration, low, high float64) {
	t.Helper()
	between(t, what, gained.Seconds(), low*m.shortest.Seconds(), high*m.longest.Seconds())
}

func between[N int | float64 | time.Duration](t testing.TB, what string, got, low, high N) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s is %v, want %v to %v", what, got, low, high)
	}
}
