package runner

import (
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"

	"github.com/muster/muster/internal/wire"
)

func affinity(t *testing.T, pid int) string {
	var set unix.CPUSet
	must(t, unix.SchedGetaffinity(pid, &set))
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpuset.New(cpus...).String()
}

func TestPinnedTaskRunsOnItsCPUs(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.command("grep", "Cpus_allowed_list", "/proc/self/status")
	tk.Room.CPUs = n.config.CPUs[len(n.config.CPUs)-1:]
	equal(t, "its CPUs", strings.Fields(tk.run())[1], cpuset.New(tk.Room.CPUs...).String())
}

func TestSharedTasksMakeWay(t *testing.T) {
	n := confinedNode(t)
	cpus := n.config.CPUs
	if len(cpus) < 2 {
		t.Skip("this needs two CPUs")
	}
	share := func() int { return n.shell("echo $$; exec sleep 1000").start().follow().pid() }
	before := share()
	pinned := n.command("sleep", "1000")
	pinned.Room.CPUs = cpus[:1]
	pinned.start()
	rest := cpuset.New(cpus[1:]...).String()
	equal(t, "the earlier shared task's CPUs", affinity(t, before), rest)
	n.restart()
	after := share()
	equal(t, "the later shared task's CPUs", affinity(t, after), rest)

	n.shutDown()
	must(t, syscall.Kill(n.attempts[attemptName(n.link.Pool, pinned.Key)].record.PID, syscall.SIGKILL))
	n.open()
	all := cpuset.New(cpus...).String()
	eventually(t, "every CPU is back", func() bool { return affinity(t, before) == all && affinity(t, after) == all })
}

func TestStartWaitsForItsCPUs(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		holder := n.command("sleep", "1000")
		holder.Room.CPUs = n.config.CPUs
		holder.start()
		n.restart()
		pinned, shared, cancelled := n.command("true"), n.command("true"), n.command("true")
		pinned.Room.CPUs, cancelled.Room.CPUs = n.config.CPUs[:1], n.config.CPUs[:1]
		s := pinned.send().follow()
		s.next()
		shared.send()
		equal(t, "the start of a task cancelled meanwhile", cancelled.send().stop(syscall.SIGTERM).end().Started, 0)

		n.order(wire.Orders{Complete: true})
		freed := holder.end().Ended
		for _, tk := range []*task{pinned, shared} {
			if early := freed - tk.endsWith(wire.Exited, 0).Started; early > 0 {
				t.Errorf("job %d started %d ns before its CPUs were free", tk.Job, early)
			}
		}
		equal(t, "whether the follower saw the end", s.toEnd().last.End != nil, true)
	})
}
