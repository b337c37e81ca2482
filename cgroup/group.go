package cgroup

import (
	"fmt"
	"path/filepath"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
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

func (g Group) fs() cgroupfs.Group                  { return cgroupfs.Group(g) }
func (g *Group) paths() [8]*string                  { return (*cgroupfs.Group)(g).Paths() }
func (g Group) dirs() []string                      { return g.fs().Dirs() }
func (g Group) tracker() string                     { return g.fs().Tracker() }
func (g Group) isV2(dir string) bool                { return g.fs().IsV2(dir) }
func (g Group) fail(action string, err error) error { return g.fs().Fail(action, err) }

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

// Remove deletes the group and those nested in it. A group that is already gone
// is no error. One that still holds a process is, and is left whole.
func (g Group) Remove() error {
	// The tracker goes first because it is the one that refuses a live task.
	for _, dir := range g.dirs() {
		if err := unix.Rmdir(dir); err == nil || cgroupfs.Gone(err) {
			continue
		}
		empty, err := g.fs().EmptyAt(dir)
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
