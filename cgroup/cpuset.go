package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"

	"github.com/muster/muster/internal/cgroupfs"
)

// maxCPUs is the most that any kernel can be built for.
const maxCPUs = 8192

// AllowedCPUs lists, in order, the online CPUs that this process's cgroup and
// affinity let it hand out. It needs no privilege.
func AllowedCPUs() ([]int, error) {
	// The kernel keeps a process's affinity within its cpuset. Asking by pid
	// gives the main thread's, whichever thread runs this.
	set := unix.NewCPUSet(maxCPUs)
	if err := unix.SchedGetaffinityDynamic(os.Getpid(), set); err != nil {
		return nil, fmt.Errorf("read this process's CPU affinity: %w", err)
	}
	cpus := make([]int, 0, set.Count())
	for cpu := range maxCPUs {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// SetCPUs moves the group, with its running processes, to the CPUs in list.
// It does nothing where [CPUSet] is missing.
func (g Group) SetCPUs(list string) error {
	if list == "" {
		return g.fail("set the CPUs of", errors.New(`the list is empty: name at least one, as in "0-3,8"`))
	}
	return g.fail("set the CPUs of", g.setCPUs(list))
}

func (g Group) setCPUs(list string) error {
	if g.CPUSet == "" {
		return nil
	}
	if g.isV2(g.CPUSet) {
		return cgroups.WriteFile(g.CPUSet, "cpuset.cpus", list)
	}
	// On v1 a nested group must be within its parent at every moment: widen
	// from the top, then narrow from the bottom.
	dirs := cgroupfs.Subtree(g.CPUSet)
	set := func(dir, list string) error {
		if dir == g.CPUSet {
			return cgroups.WriteFile(dir, "cpuset.cpus", list)
		}
		return writeIfPresent(dir, "cpuset.cpus", list)
	}
	if len(dirs) > 1 {
		old, err := fscommon.GetCgroupParamString(g.CPUSet, "cpuset.cpus")
		if err != nil {
			return err
		}
		for _, dir := range dirs {
			if err := set(dir, old+","+list); err != nil {
				return err
			}
		}
	}
	for _, dir := range slices.Backward(dirs) {
		if err := set(dir, list); err != nil {
			return err
		}
	}
	return nil
}

// limitCPUSet gives a new group its CPUs and NUMA nodes; "" is all that the tree has.
func (g Group) limitCPUSet(list, mems string) error {
	if g.CPUSet == "" {
		return nil
	}
	if mems != "" || !g.isV2(g.CPUSet) {
		if err := g.bindMemory(mems); err != nil {
			return err
		}
	}
	if !g.isV2(g.CPUSet) {
		// The tree's root balances load over all of its CPUs. A group that did
		// so too would gain nothing, and have the kernel work out its scheduler
		// domains again at every change of CPUs and at removal.
		if err := writeIfPresent(g.CPUSet, "cpuset.sched_load_balance", "0"); err != nil {
			return err
		}
		if list == "" {
			return inherit(g.CPUSet, "cpuset.cpus")
		}
	}
	if list == "" {
		return nil
	}
	return cgroups.WriteFile(g.CPUSet, "cpuset.cpus", list)
}

func (g Group) bindMemory(mems string) error {
	mems, err := g.usableMems(mems)
	if err != nil {
		return err
	}
	return cgroups.WriteFile(g.CPUSet, "cpuset.mems", mems)
}

// usableMems does for v1 what the kernel does for v2: of the NUMA nodes that are
// asked for it takes those that the parent has, and if there are none, all of the parent's.
func (g Group) usableMems(mems string) (string, error) {
	asked, err := cpuset.Parse(mems)
	if err != nil || g.isV2(g.CPUSet) {
		return asked.String(), err
	}
	all, err := fscommon.GetCgroupParamString(filepath.Dir(g.CPUSet), "cpuset.mems")
	if err != nil {
		return "", err
	}
	parent, err := cpuset.Parse(all)
	if both := asked.Intersection(parent); !both.IsEmpty() {
		return both.String(), err
	}
	return all, err
}

// inherit copies a setting from the parent. A v1 cpuset starts with no CPUs and
// no memory nodes, and admits no process until it has both.
func inherit(dir, file string) error {
	value, err := cgroups.ReadFile(filepath.Dir(dir), file)
	if err != nil {
		return err
	}
	return cgroups.WriteFile(dir, file, value)
}
