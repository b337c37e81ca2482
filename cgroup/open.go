package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
)

// Open makes, or finds again, the subtree called name, which must differ between
// the agents of a host. Its place follows from the cgroups of process keeper, so
// an agent that is restarted from elsewhere finds the same one.
//
// On v2 a cgroup with processes cannot pass controllers on, so Open may move the
// keeper. Under systemd it goes to a delegated scope of its own. Otherwise it
// and the caller go to a leaf of the cgroup that they are in, which must hold no
// other process unless it is the root.
//
// An error means that no cgroup can be used at all; see also [Tree.Missing].
func Open(name string, keeper int) (*Tree, error) {
	ms, err := readMounts()
	if err != nil {
		return nil, err
	}
	return ms.open(name, keeper)
}

func (ms mounts) open(name string, keeper int) (*Tree, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if name == "" || name[0] == '.' || name == leafName || strings.Trim(name, allowed) != "" {
		return nil, fmt.Errorf("cgroup name %q is not valid: use letters, digits, '-' and '_'", name)
	}
	own, err := ms.locate(keeper)
	if err != nil {
		return nil, err
	}
	var root Group
	switch {
	case own == Group{}:
		err = errors.New("no cgroup file system is mounted: mount cgroup2 on /sys/fs/cgroup")
	case own.Unified != "" && cmp.Or(own.CPUSet, own.CPU, own.Memory, own.Pids) == "":
		root, err = ms.openV2(name, keeper, own.Unified)
	default:
		root, err = makeV1(own.child(name))
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		err = fmt.Errorf("%w: run as root, or in a cgroup delegated to user %d, with cgroups mounted writable", err, os.Geteuid())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use cgroups: %w", err)
	}
	return newTree(root), nil
}

// makeV1 makes root in the hierarchies that are needed and allow it, and returns
// it without the others. It serves hybrid hosts too.
func makeV1(root Group) (Group, error) {
	var first error
	try := func(dir *string, prepare func(dir string) error) {
		if *dir == "" {
			return
		}
		err := ensureDir(*dir)
		if err == nil && prepare != nil {
			if err = prepare(*dir); err != nil {
				_ = unix.Rmdir(*dir)
			}
		}
		if err != nil {
			first, *dir = cmp.Or(first, err), ""
		}
	}
	devices := root.Devices
	root.Devices = ""
	try(&root.Unified, func(dir string) error { return mayLeave(filepath.Dir(dir)) })
	if root.Unified != "" {
		root.CPUAcct = ""
	}
	if exists(root.Unified, "cgroup.freeze") {
		root.Freezer = ""
	}
	try(&root.CPUSet, prepareCPUSet)
	try(&root.Memory, prepareMemory)
	for _, dir := range []*string{&root.CPU, &root.Pids, &root.Freezer, &root.CPUAcct} {
		try(dir, nil)
	}
	if root.tracker() == "" {
		return Group{}, first
	}
	// Few hosts have devices to hide, so this one is made by the first group that needs it.
	if devices != "" && writable(filepath.Dir(devices)) == nil {
		root.Devices = devices
	}
	return root, nil
}

func prepareCPUSet(dir string) error {
	for _, file := range []string{"cpuset.mems", "cpuset.cpus"} {
		if err := inherit(dir, file); err != nil {
			return err
		}
	}
	// The host's choice is inherited. With it on, a group would have CPUs from
	// birth, and turning its load balancing off would not be free.
	return cgroups.WriteFile(dir, "cgroup.clone_children", "0")
}

// prepareMemory undoes two inherited settings: one lets a nested group escape
// its limit, the other hangs a task at its limit instead of killing it. Both
// files are deprecated and warn when written, hence the reads.
func prepareMemory(dir string) error {
	var r cgroupfs.Counters
	if r.Single(dir, "memory.use_hierarchy") == 0 {
		if err := writeIfPresent(dir, "memory.use_hierarchy", "1"); err != nil {
			return err
		}
	}
	if r.Keyed(dir, "memory.oom_control", "oom_kill_disable") == 1 {
		return cgroups.WriteFile(dir, "memory.oom_control", "0")
	}
	return r.Err
}

// ensureDir makes a cgroup, or checks that the one already there is ours to use.
func ensureDir(dir string) error {
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return writable(dir)
	}
	return err
}

// mayLeave checks the right that v2 demands for moving a process between two
// cgroups at or beneath dir.
func mayLeave(dir string) error {
	return writable(filepath.Join(dir, cgroups.CgroupProcesses))
}

func writable(path string) error {
	if err := unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS); err != nil {
		return &fs.PathError{Op: "write to", Path: path, Err: err}
	}
	return nil
}

// newTree probes what the kernel offers in root, which exists.
func newTree(root Group) *Tree {
	// A kernel may have the cpu controller without its quotas.
	if !exists(root.CPU, "cpu.max") && !exists(root.CPU, "cpu.cfs_quota_us") && root.CPU != "" {
		dir := root.CPU
		root.CPU = ""
		if !slices.Contains(root.dirs(), dir) {
			_ = unix.Rmdir(dir)
		}
	}
	t := &Tree{root: root}
	need := func(f Feature, present bool) {
		if !present {
			t.missing = append(t.missing, f)
		}
	}
	freezes := root.Freezer != "" || exists(root.Unified, "cgroup.freeze")
	need(CPUSet, root.CPUSet != "")
	need(CPUQuota, root.CPU != "")
	need(Memory, root.Memory != "")
	need(Pids, root.Pids != "")
	need(Freeze, freezes)
	need(Kill, freezes) // Without a freezer, a task can fork faster than it is killed.
	return t
}
