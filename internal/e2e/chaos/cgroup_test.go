//go:build chaos

package chaos

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/cgroups"
)

// A cgroup is one directory in each hierarchy that muster uses. Each node runs in
// its own, which shows all of its processes and cgroups without asking muster.
type cgroup []string

// homeCgroup lies beneath the test's own, and holds all of its runs.
func homeCgroup() (cgroup, error) {
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, err
	}
	var g cgroup
	for _, controller := range []string{"", "freezer", "cpuacct", "memory", "cpuset", "pids", "cpu"} {
		for _, m := range mounts {
			serves := m.FSType == "cgroup2" && controller == "" || slices.Contains(strings.Split(m.VFSOptions, ","), controller)
			if rel, err := filepath.Rel(m.Root, own[controller]); serves && err == nil && filepath.IsLocal(rel) {
				if dir := filepath.Join(m.Mountpoint, rel); !slices.Contains(g, dir) {
					g = append(g, dir)
				}
				break
			}
		}
	}
	if len(g) == 0 {
		return nil, errors.New("no cgroup file system is mounted: mount cgroup2 on /sys/fs/cgroup")
	}
	return g.child(filepath.Base(home)), nil
}

func (g cgroup) child(name string) (child cgroup) {
	for _, dir := range g {
		child = append(child, filepath.Join(dir, name))
	}
	return child
}

func (g cgroup) create() error {
	for _, dir := range g {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// A v1 cpuset takes no process until it has CPUs and memory. Only v1 has a tasks file.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			inherited, err := os.ReadFile(filepath.Join(dir, "..", file))
			if err != nil || !cgroups.PathExists(filepath.Join(dir, "tasks")) {
				break
			}
			if err := os.WriteFile(filepath.Join(dir, file), inherited, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g cgroup) remove() (err error) {
	for _, dir := range g {
		err = errors.Join(err, cgroups.RemovePath(dir))
	}
	return err
}

// descendants lists the cgroups beneath g in every hierarchy, as paths from g's directory there.
func (g cgroup) descendants() (paths []string) {
	for _, dir := range g {
		_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && path != "." { // They come and go during the walk.
				paths = append(paths, path)
			}
			return nil
		})
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// pids lists the processes in and beneath g.
func (g cgroup) pids() (pids []int) {
	for _, path := range append(g[:1].descendants(), ".") {
		some, _ := cgroups.GetPids(filepath.Join(g[0], path)) // It may be gone by now.
		pids = append(pids, some...)
	}
	return pids
}
