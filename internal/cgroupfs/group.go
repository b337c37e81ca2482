// Package cgroupfs reads the files of a cgroup that package cgroup has made, and opens those by which a new process gets in.
//
// It is shaped by what the keeper and the sampler can afford for each task, and so is kept out of that package's promises.
package cgroupfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// A Group is a cgroup.Group, converted.
type Group struct {
	Name                                                          string
	Unified, CPUSet, CPU, Memory, Pids, Freezer, CPUAcct, Devices string
	Idle                                                          bool
}

// Paths lists the path fields, those best at tracking processes first.
func (g *Group) Paths() [8]*string {
	return [...]*string{&g.Unified, &g.Freezer, &g.CPUAcct, &g.Memory, &g.CPUSet, &g.Pids, &g.CPU, &g.Devices}
}

// Dirs lists each directory once: controllers may share a hierarchy.
func (g Group) Dirs() []string {
	var dirs []string
	for _, p := range g.Paths() {
		if *p != "" && !slices.Contains(dirs, *p) {
			dirs = append(dirs, *p)
		}
	}
	return dirs
}

// Tracker is the directory to ask for the group's processes.
func (g Group) Tracker() string {
	for _, p := range g.Paths() {
		if *p != "" {
			return *p
		}
	}
	return ""
}

// IsV2 reports whether dir, one of the group's paths, is in the unified tree.
func (g Group) IsV2(dir string) bool { return dir != "" && dir == g.Unified }

// Fail names the group and the action in err, which may be nil.
func (g Group) Fail(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s cgroup %q: %w", action, g.Name, err)
}

// Gone reports whether err says that a file or its cgroup does not exist.
// ENODEV comes from a cgroup that was removed while its file was open.
func Gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV)
}

// Subtree lists dir and the cgroups nested in it, parents first. Those that
// vanish meanwhile are listed without their children.
func Subtree(dir string) []string {
	dirs := []string{dir}
	// Nesting is rare, and the link count tells without reading 40 file names.
	var st unix.Stat_t
	if unix.Stat(dir, &st) != nil || st.Nlink <= 2 {
		return dirs
	}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.IsDir() {
			dirs = append(dirs, Subtree(filepath.Join(dir, e.Name()))...)
		}
	}
	return dirs
}
