package cgroup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/cgroups"
)

// mounts is the cgroup file systems that this process can see.
type mounts []*mountinfo.Info

func readMounts() (mounts, error) {
	m, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, fmt.Errorf("list the cgroup mounts: %w", err)
	}
	return m, nil
}

// locate returns the cgroups of a process: Unified, and the v1 controllers.
func (ms mounts) locate(pid int) (Group, error) {
	own, err := cgroups.ParseCgroupFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return Group{}, fmt.Errorf("read the cgroups of process %d: %w", pid, err)
	}
	return Group{
		Unified: ms.dir("", own),
		CPUSet:  ms.dir("cpuset", own),
		CPU:     ms.dir("cpu", own),
		Memory:  ms.dir("memory", own),
		Pids:    ms.dir("pids", own),
		Freezer: ms.dir("freezer", own),
		CPUAcct: ms.dir("cpuacct", own),
		Devices: ms.dir("devices", own),
	}, nil
}

// dir finds own[controller] in a mount, or returns "". The controller "" is the
// unified tree. In a container a mount may show only part of its hierarchy.
func (ms mounts) dir(controller string, own map[string]string) string {
	path, ok := own[controller]
	// A cgroup outside this cgroup namespace starts with "/..".
	if !ok || strings.HasPrefix(path+"/", "/../") {
		return ""
	}
	for _, m := range ms {
		if (m.FSType == "cgroup2") != (controller == "") {
			continue
		}
		if controller != "" && !slices.Contains(strings.Split(m.VFSOptions, ","), controller) {
			continue
		}
		rel, err := filepath.Rel(m.Root, path)
		if err != nil || !filepath.IsLocal(rel) {
			continue
		}
		// A later mount may hide this one.
		if dir := filepath.Join(m.Mountpoint, rel); exists(dir, cgroups.CgroupProcesses) {
			return dir
		}
	}
	return ""
}
