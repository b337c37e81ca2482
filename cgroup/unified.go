package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/cgroups"
)

// leafName is the cgroup beside the subtree that holds the keeper on v2. It is
// the same for all agents, so that one started from a leaf nests no deeper.
const leafName = "muster.leaf"

// openV2 makes the subtree on a pure v2 host. The keeper is now in cgroup own.
func (ms mounts) openV2(name string, keeper int, own string) (Group, error) {
	base, err := ms.vacate(name, keeper, own)
	if err != nil {
		return Group{}, err
	}
	if err := mayLeave(base); err != nil {
		return Group{}, err
	}
	return makeV2(Group{Name: name, Unified: filepath.Join(base, name)})
}

// makeV2 makes root.Unified, and returns root with the controllers that it has.
func makeV2(root Group) (Group, error) {
	base := filepath.Dir(root.Unified)
	if err := ensureDir(root.Unified); err != nil {
		return Group{}, err
	}
	// Whatever was not delegated to us, or the kernel lacks, is just missing.
	enable := func(controller string) string {
		for _, dir := range []string{base, root.Unified} {
			if cgroups.WriteFile(dir, "cgroup.subtree_control", "+"+controller) != nil {
				return ""
			}
		}
		return root.Unified
	}
	root.Memory, root.CPUSet, root.CPU, root.Pids = enable("memory"), enable("cpuset"), enable("cpu"), enable("pids")
	enable("io") // It limits nothing, and only counts.
	return root, nil
}

// vacate returns a cgroup that may pass controllers on to its children and has
// the keeper at or beneath it, moving the keeper if it must.
func (ms mounts) vacate(name string, keeper int, own string) (string, error) {
	if filepath.Base(own) == leafName {
		return filepath.Dir(own), nil
	}
	if underSystemd() {
		scope, err := ms.enterScope(name, keeper, own)
		if err == nil {
			return scope, moveToLeaf(scope, keeper)
		}
		// A service with User= and Delegate=yes has no manager to ask, but
		// owns its cgroup. Root can write to any, which proves nothing.
		if os.Geteuid() == 0 || mayLeave(own) != nil {
			return "", err
		}
	}
	// Only the true root, not that of a cgroup namespace, has no type and may
	// hold both processes and controllers.
	if !exists(own, "cgroup.type") {
		return own, nil
	}
	return own, moveToLeaf(own, keeper)
}

// moveToLeaf empties dir, if it holds no process but the keeper and the caller.
func moveToLeaf(dir string, keeper int) error {
	if err := mayLeave(dir); err != nil {
		return err
	}
	pids, err := cgroups.GetPids(dir)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return pid == keeper || pid == os.Getpid() })
	if len(others) > 0 {
		return fmt.Errorf("%s holds other processes (%d, such as pid %d), and cgroup v2 sets no limits beneath such a cgroup: "+
			"start muster in a cgroup of its own", dir, len(others), others[0])
	}
	leaf := filepath.Join(dir, leafName)
	if err := ensureDir(leaf); err != nil {
		return err
	}
	for _, pid := range pids {
		err = errors.Join(err, cgroups.WriteCgroupProc(leaf, pid))
	}
	return err
}
