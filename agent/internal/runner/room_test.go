package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/internal/wire"
)

func twoCPUs(t *testing.T) (n *node, first, second int) {
	if n = confinedNode(t); len(n.config.CPUs) < 2 {
		t.Skip("this needs two CPUs")
	}
	return n, n.config.CPUs[0], n.config.CPUs[1]
}

func (tk *task) on(cpus ...int) *task {
	tk.Room.CPUs, tk.Room.MilliCPUs = cpus, 1000*int64(len(cpus))
	return tk
}

func (n *node) sendAll(tasks ...*task) {
	var orders wire.Orders
	for _, tk := range tasks {
		orders.Run, orders.Programs = append(orders.Run, tk.Assignment), append(orders.Programs, tk.Program)
	}
	n.order(orders)
}

func awaitAffinity(t *testing.T, pid int, cpus ...int) {
	t.Helper()
	eventually(t, fmt.Sprint(pid, " is on ", cpus), func() bool { return affinity(t, pid) == cpuset.New(cpus...).String() })
}

func TestShrinkComesBeforeTheStart(t *testing.T) {
	n, first, second := twoCPUs(t)
	wide := n.shell(sleeper).on(first, second)
	pid := wide.start().follow().pid()
	for _, before := range []func(){
		func() {},
		n.restart,
		func() { // The agent dies between the label and the cgroup.
			wide.on(first).send()
			awaitAffinity(t, pid, first)
			group := wide.group()
			n.shutDown()
			must(t, group.SetCPUs(cpuset.New(first, second).String()))
			n.open()
			n.control()
		},
	} {
		before()
		next := n.command("grep", "Cpus_allowed_list", fmt.Sprintf("/proc/%d/status", pid)).on(second)
		n.sendAll(next, wide.on(first))
		next.endsWith(wire.Exited, 0)
		equal(t, "what the new task saw of the old", strings.Fields(next.read().all())[1], fmt.Sprint(first))
		wide.on(first, second).send()
		awaitAffinity(t, pid, first, second)
	}
}

func TestGrowthWaitsForItsCPUs(t *testing.T) {
	n, first, second := twoCPUs(t)
	a, b := n.shell(sleeper).on(first), n.shell(sleeper).on(second)
	pidA, pidB := a.start().follow().pid(), b.start().follow().pid()
	n.sendAll(a.on(second), b.on(first))
	awaitAffinity(t, pidA, second)
	awaitAffinity(t, pidB, first)

	a.on(first, second).send()
	n.fitRooms()
	n.repairDrift()
	equal(t, "its CPUs while the other still runs", affinity(t, pidA), fmt.Sprint(second))
	b.stop(syscall.SIGKILL).end()
	awaitAffinity(t, pidA, first, second)

	// One that is resized before its start has no need of the CPUs that it was waiting for.
	late := n.shell(sleeper).on(first, second).send()
	n.sendAll(late.on(second), a.on(first))
	awaitAffinity(t, late.follow().pid(), second)
}

func TestSharedTasksFollowAResize(t *testing.T) {
	n, first, _ := twoCPUs(t)
	owner, sharer := n.shell(sleeper).on(first), n.shell(sleeper)
	ownerPID, sharerPID := owner.start().follow().pid(), sharer.start().follow().pid()
	all := n.config.CPUs
	owner.on(all[1:]...).send()
	awaitAffinity(t, ownerPID, all[1:]...)
	awaitAffinity(t, sharerPID, first)
}

func TestLimitsChangeInPlace(t *testing.T) {
	n := confinedNode(t)
	tk := n.shell(sleeper)
	tk.Room = wire.Room{MilliCPUs: 250, Mem: 32 << 20, Limit: 32 << 20}
	pid, group := tk.start().follow().pid(), tk.group()
	read := func(dir string, files ...string) string {
		for _, file := range files {
			if content, err := os.ReadFile(filepath.Join(dir, file)); err == nil {
				return strings.Fields(string(content))[0]
			}
		}
		return ""
	}
	settings := func() string {
		n.fitRooms()
		return fmt.Sprintln(read(group.CPU, "cpu.max", "cpu.cfs_quota_us"), read(group.Pids, "pids.max"), read(group.Memory, "memory.max", "memory.limit_in_bytes"))
	}
	weight := read(group.CPU, "cpu.weight", "cpu.shares")

	tk.Room = wire.Room{MilliCPUs: 1500, Mem: 64 << 20, Limit: 64 << 20}
	tk.send()
	equal(t, "its limits", settings(), fmt.Sprintln(150000, 6144, 64<<20))
	equal(t, "whether it has its old weight", read(group.CPU, "cpu.weight", "cpu.shares") == weight, false)

	tk.Room = wire.Room{MilliCPUs: 500, Mem: 1 << 20, Limit: 1 << 20}
	tk.send()
	equal(t, "its limits", settings(), fmt.Sprintln(50000, 4096, 64<<20))
	equal(t, "whether it can be the cause of a shortage", read(fmt.Sprint("/proc/", pid), "oom_score_adj") != "0", true)
	n.restart()
	equal(t, "its limits under the next agent", settings(), fmt.Sprintln(50000, 4096, 64<<20))
	equal(t, "its room", fmt.Sprint(tk.record().Room), fmt.Sprint(wire.Room{MilliCPUs: 500, Mem: 1 << 20, Limit: 64 << 20}))
	equal(t, "repairs", n.logged.count("repaired"), 0)
}

func TestMemoryLimitOutlastsARestartAndARefit(t *testing.T) {
	n := confinedNode(t)
	tk := n.shell("until [ -e more ]; do sleep 0.02; done; %s", holding(64))
	tk.Room = wire.Room{MilliCPUs: 1000, Mem: 16 << 20, Limit: 16 << 20, Limited: true}
	tk.start()
	n.restart()
	tk.send()
	n.fitRooms()
	must(t, os.WriteFile(filepath.Join(n.work, "more"), nil, 0o600))
	tk.endsWith(wire.OutOfMemory, 137)
}

func TestAffinityStandsInForACPUSet(t *testing.T) {
	n := newNode(t, EnforceNone)
	tk := n.shell("sleep 1000 & echo $!; wait").start()
	child, last := tk.follow().pid(), n.config.CPUs[len(n.config.CPUs)-1]
	must(t, family{leader: tk.record().PID}.setAffinity(cpuset.New(last)))
	equal(t, "the CPUs of its child", affinity(t, child), fmt.Sprint(last))
}

func TestManyResizesLeaveAShortRecord(t *testing.T) {
	n := newNode(t, EnforceNone)
	n.complains = true
	tk := n.shell(sleeper).start()
	for i := range 2000 {
		tk.Room.Mem = int64(i)
		tk.send()
	}
	n.restart()
	info, err := os.Stat(filepath.Join(string(n.folder), "records", attemptName(n.link.Pool, tk.Key)))
	must(t, err)
	equal(t, "whether the record is short", info.Size() < 70<<10, true)
	keeper := n.keeperPID()
	n.shutDown()
	must(t, syscall.Kill(keeper, syscall.SIGKILL))
	n.open()
	n.control()
	equal(t, "the room that the next keeper finds", tk.end().Room.Mem, 1999)
}
