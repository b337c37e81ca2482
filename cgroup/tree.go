package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/cgroupfs"
)

// A Feature is something that a host may be unable to enforce.
type Feature string

// The features that [Tree.Missing] can report.
const (
	CPUSet   Feature = "cpuset"
	CPUQuota Feature = "cpu"
	Memory   Feature = "memory"
	Pids     Feature = "pids"
	Freeze   Feature = "freeze"
	Kill     Feature = "kill" // tracking and killing a whole process tree
)

// A Tree is the part of the host's cgroups that belongs to one agent.
// Several goroutines may use it at once, on groups of different names.
type Tree struct {
	root    Group
	missing []Feature
}

// Root returns the subtree itself. Remove it when no task is left.
func (t *Tree) Root() Group { return t.root }

// Missing lists what this host cannot enforce. [Tree.Create] skips those limits.
func (t *Tree) Missing() []Feature { return slices.Clone(t.missing) }

// Create makes a group with the given limits. An empty group of that name is
// replaced, so that its limits and counters do not carry over; one that has
// processes is an error. A failure leaves nothing behind.
func (t *Tree) Create(name string, l Limits) (Group, error) {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\n") {
		return Group{}, fmt.Errorf("cgroup name %q is not valid: use a single file name", name)
	}
	all := t.root.child(name)
	if l.MilliCPUs < 0 || l.Memory < 0 || l.Pids < 0 || l.Protected < 0 {
		return Group{}, all.fail("create", fmt.Errorf("a limit of %+v is negative: use 0 for none", l))
	}
	g := all.neededFor(l)
	g.Idle = l.Priority == Idle
	err := g.build(l)
	if cgroupfs.Gone(err) {
		t.remake()
		err = g.build(l)
	}
	if errors.Is(err, fs.ErrExist) {
		if err := all.Remove(); err != nil {
			return Group{}, g.fail("create", err)
		}
		err = g.build(l)
	}
	if err != nil {
		return Group{}, g.fail("create", errors.Join(err, g.Remove()))
	}
	return g, nil
}

// remake restores a root that was removed while it was empty: by a keeper on its
// way out, or by systemd, which prunes the v1 hierarchies that it has no use for.
// If it fails, so does the mkdir that follows, and says where.
func (t *Tree) remake() {
	if slices.Equal(t.root.dirs(), []string{t.root.Unified}) {
		_, _ = makeV2(t.root)
	} else {
		_, _ = makeV1(t.root)
	}
}

// neededFor drops the v1 hierarchies that would have nothing to do under l. That of
// cpu stays even without a quota, since a [Priority] holds only among siblings.
func (g Group) neededFor(l Limits) Group {
	if l.Pids == 0 && g.Pids != g.tracker() {
		g.Pids = ""
	}
	if len(l.Hidden) == 0 {
		g.Devices = ""
	}
	return g
}

func (g Group) build(l Limits) error {
	if g.Devices != "" {
		if err := ensureDir(filepath.Dir(g.Devices)); err != nil {
			return err
		}
	}
	for _, dir := range g.dirs() {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	return errors.Join(
		g.limitCPUSet(l.CPUs, l.Mems), g.limitCPU(l), g.weigh(l), g.limitMemory(l.Memory), g.rankMemory(l),
		g.limitPids(l.Pids), g.hide(l.Hidden),
	)
}

// Groups lists the groups that exist now, by name. A group that was half made or
// half removed is listed with the directories that it has.
func (t *Tree) Groups() ([]Group, error) {
	names := map[string]bool{}
	for _, dir := range t.root.dirs() {
		entries, err := os.ReadDir(dir)
		if err != nil && !cgroupfs.Gone(err) {
			return nil, t.root.fail("list the groups of", err)
		}
		for _, e := range entries {
			if e.IsDir() {
				names[e.Name()] = true
			}
		}
	}
	var groups []Group
	for _, name := range slices.Sorted(maps.Keys(names)) {
		g := t.root.child(name)
		for _, p := range g.paths() {
			if !exists(*p, ".") {
				*p = ""
			}
		}
		groups = append(groups, g)
	}
	return groups, nil
}
