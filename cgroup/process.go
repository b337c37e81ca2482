package cgroup

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
)

// killPasses bounds the chase after new processes where there is no cgroup.kill.
// A frozen group needs two passes.
const killPasses = 100

// Add moves a process, with all of its threads, into the group. The children that it has already, and the memory
// that it has touched, stay where they are: so have it wait for Add before it begins its work.
func (g Group) Add(pid int) error {
	if pid <= 0 { // The kernel would take 0 for the caller.
		return g.fail("join", fmt.Errorf("%d is not the id of a process", pid))
	}
	for _, dir := range g.dirs() {
		if err := writeInt(dir, cgroups.CgroupProcesses, int64(pid)); err != nil {
			return g.fail("join", err)
		}
	}
	return nil
}

// Freeze stops every process of the group. It does not wait: each stops when it
// next leaves the kernel. Where the host cannot freeze, the error matches
// [errors.ErrUnsupported].
func (g Group) Freeze() error { return g.fail("freeze", g.setFrozen("FROZEN", "1")) }

// Thaw undoes [Group.Freeze].
func (g Group) Thaw() error { return g.fail("thaw", g.setFrozen("THAWED", "0")) }

func (g Group) setFrozen(v1, v2 string) error {
	if g.Freezer != "" {
		return cgroups.WriteFile(g.Freezer, "freezer.state", v1)
	}
	if g.Unified != "" {
		err := cgroups.WriteFile(g.Unified, "cgroup.freeze", v2)
		if !cgroupfs.Gone(err) || !exists(g.Unified, cgroups.CgroupProcesses) {
			return err
		}
	}
	return fmt.Errorf("this host has no cgroup freezer: %w", errors.ErrUnsupported)
}

// Signal sends sig once to every process of the group and of those nested in
// it. A process forked meanwhile may be missed; [Group.Kill] misses none.
func (g Group) Signal(sig syscall.Signal) error {
	return g.fail("signal", g.signalNew(sig, map[int]bool{}))
}

// Processes lists the live processes of the group and of those nested in it.
// One of another pid namespace is listed as 0.
func (g Group) Processes() ([]int, error) {
	pids, err := g.processes()
	return pids, g.fail("read", err)
}

func (g Group) processes() ([]int, error) {
	dir := g.tracker()
	if dir == "" {
		return nil, nil
	}
	pids, err := cgroups.GetAllPids(dir)
	if cgroupfs.Gone(err) {
		return nil, nil
	}
	return pids, err
}

// signalNew signals the processes that are not in seen, and adds them to it.
func (g Group) signalNew(sig syscall.Signal, seen map[int]bool) error {
	pids, err := g.processes()
	for _, pid := range pids {
		// A process of another pid namespace is listed as 0, which kill
		// would take for the caller's own process group.
		if pid <= 0 || seen[pid] {
			continue
		}
		seen[pid] = true
		if e := unix.Kill(pid, sig); e != nil && !errors.Is(e, unix.ESRCH) && err == nil {
			err = fmt.Errorf("send signal %d to process %d: %w", sig, pid, e)
		}
	}
	return err
}

// Kill sends SIGKILL to every process of the group and of those nested in it,
// even if they are frozen or forking. It does not wait: see [Group.Empty].
func (g Group) Kill() error {
	g.hurry()
	if g.Unified != "" && g.Freezer == "" {
		if err := cgroups.WriteFile(g.Unified, "cgroup.kill", "1"); !cgroupfs.Gone(err) {
			return g.fail("kill", err)
		}
	}
	return g.fail("kill", g.killEach())
}

// killEach stands in for cgroup.kill, which needs Linux 5.14 and the unified
// tree. A process cannot fork once it has SIGKILL pending, so a pass that finds
// nobody new is the last.
func (g Group) killEach() error {
	_ = g.Freeze() // It only shortens the chase.
	defer func() {
		_ = g.Thaw()
		if g.Freezer == "" {
			return
		}
		// Under v1 a process dies only when thawed, and a nested group may
		// have been frozen in its own right.
		for _, dir := range cgroupfs.Subtree(g.Freezer)[1:] {
			_ = cgroups.WriteFile(dir, "freezer.state", "THAWED")
		}
	}()
	seen := map[int]bool{}
	for range killPasses {
		before := len(seen)
		if err := g.signalNew(unix.SIGKILL, seen); err != nil || len(seen) == before {
			return err
		}
	}
	return fmt.Errorf("new processes still appear after %d were killed: try again", len(seen))
}

// Empty reports whether no live process is left in the group or in those nested
// in it. A group that no longer exists is empty.
func (g Group) Empty() (bool, error) {
	empty, err := g.fs().EmptyAt(g.tracker())
	return empty, g.fail("read", err)
}

// OOMKills counts the processes that the kernel killed for want of memory. On v2 it kills the whole group, and the
// first victim may count twice. On v1 it kills one at a time, and those of a nested group are forgotten when that is removed.
func (g Group) OOMKills() (int, error) { return g.fs().OOMKills() }
