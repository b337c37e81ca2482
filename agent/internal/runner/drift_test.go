package runner

import (
	"syscall"
	"testing"
	"time"

	"k8s.io/utils/cpuset"
)

func TestDriftIsRepaired(t *testing.T) {
	defer func(usual time.Duration) { driftInterval = usual }(driftInterval)
	driftInterval = 10 * time.Millisecond
	n := confinedNode(t)
	cpus := n.config.CPUs
	if len(cpus) < 2 {
		t.Skip("this needs two CPUs")
	}
	pinned, shared := n.shell("echo $$; exec sleep 1000"), n.shell("echo $$; exec sleep 1000")
	pinned.Room.CPUs = cpus[:1]
	pinnedPID, sharedPID := pinned.start().follow().pid(), shared.start().follow().pid()
	own, rest := cpuset.New(cpus[:1]...).String(), cpuset.New(cpus[1:]...).String()
	pinnedGroup, sharedGroup := pinned.group(), shared.group()
	const line = "repaired a task's cgroup"

	must(t, pinnedGroup.SetCPUs(rest))
	must(t, sharedGroup.SetCPUs(own))
	eventually(t, "both are repaired", func() bool { return n.logged.count(line) == 2 })
	equal(t, "their CPUs", affinity(t, pinnedPID)+" "+affinity(t, sharedPID), own+" "+rest)

	n.shutDown()
	must(t, pinnedGroup.SetCPUs(rest))
	n.open()
	n.control()
	eventually(t, "the next agent has repaired it", func() bool { return n.logged.count(line) == 3 })
	equal(t, "its CPUs", affinity(t, pinnedPID), own)

	shared.stop(syscall.SIGKILL).end()
	pinned.stop(syscall.SIGKILL).end()
	eventually(t, "no timer is left", func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.drift == nil
	})
}
