package cgroup

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// A Group is the cgroup of one task, as data that can be stored and sent.
//
// Each path is the directory that holds one controller's files, or "" where
// the group does without that controller. On v2 they all equal Unified.
//
// The zero Group means "none": it is empty, uses nothing and needs no removal.
type Group struct {
	Name    string `cbor:"1,keyasint,omitempty"`
	Unified string `cbor:"2,keyasint,omitempty"`
	CPUSet  string `cbor:"3,keyasint,omitempty"`
	CPU     string `cbor:"4,keyasint,omitempty"`
	Memory  string `cbor:"5,keyasint,omitempty"`
	Pids    string `cbor:"6,keyasint,omitempty"`
	Freezer string `cbor:"7,keyasint,omitempty"` // v1 only, where Unified cannot freeze
	CPUAcct string `cbor:"8,keyasint,omitempty"` // v1 only, where there is no Unified
	Devices string `cbor:"9,keyasint,omitempty"` // v1 only, where the group hides any
	// Idle is set if the group was made with the priority [Idle].
	Idle bool `cbor:"10,keyasint,omitempty"`
}

// paths lists the path fields, those best at tracking processes first.
func (g *Group) paths() [8]*string {
	return [...]*string{&g.Unified, &g.Freezer, &g.CPUAcct, &g.Memory, &g.CPUSet, &g.Pids, &g.CPU, &g.Devices}
}

// dirs lists each directory once: controllers may share a hierarchy.
func (g Group) dirs() []string {
	var dirs []string
	for _, p := range g.paths() {
		if *p != "" && !slices.Contains(dirs, *p) {
			dirs = append(dirs, *p)
		}
	}
	return dirs
}

// tracker is the directory to ask for the group's processes.
func (g Group) tracker() string {
	for _, p := range g.paths() {
		if *p != "" {
			return *p
		}
	}
	return ""
}

// child returns the group called name beneath g, in every hierarchy of g.
func (g Group) child(name string) Group {
	g.Name = name
	for _, p := range g.paths() {
		if *p != "" {
			*p = filepath.Join(*p, name)
		}
	}
	return g
}

// isV2 reports whether dir, one of the group's paths, is in the unified tree.
func (g Group) isV2(dir string) bool { return dir != "" && dir == g.Unified }

// Remove deletes the group and those nested in it. A group that is already gone
// is no error. One that still holds a process is, and is left whole.
func (g Group) Remove() error {
	// The tracker goes first because it is the one that refuses a live task.
	for _, dir := range g.dirs() {
		if err := unix.Rmdir(dir); err == nil || gone(err) {
			continue
		}
		var r counters
		empty := g.emptyAt(&r, dir)
		err := r.err
		if err == nil && !empty {
			err = fmt.Errorf("%s still has processes, kill them first: %w", dir, unix.EBUSY)
		}
		if err == nil {
			err = cgroups.RemovePath(dir)
		}
		if err != nil {
			return g.fail("remove", err)
		}
	}
	return nil
}

// fail names the group and the action in err, which may be nil.
func (g Group) fail(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s cgroup %q: %w", action, g.Name, err)
}

// gone reports whether err says that a file or its cgroup does not exist.
// ENODEV comes from a cgroup that was removed while its file was open.
func gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV)
}
