package cgroup

import (
	"path/filepath"

	"github.com/opencontainers/cgroups"

	"github.com/muster/muster/internal/cgroupfs"
)

// A Priority says how a group fares against the others of its tree when they want the same CPU.
type Priority int

// The priorities.
const (
	// Normal has a weight in proportion to its quota, or that of one CPU if it has none.
	Normal Priority = iota
	// High has a hundred times that weight, up to the kernel's bound.
	High
	// Idle runs when no other wants to, and gives way at once. Before Linux 5.15 it merely
	// has the lowest weight. On v1 its memory is reclaimed first, where the kernel still has soft limits.
	Idle
)

const highFactor = 100

// weigh sets the group's claim to a busy CPU.
func (g Group) weigh(l Limits) error {
	milli := l.MilliCPUs
	switch {
	case g.CPU == "" || milli == 0 && l.Priority == Normal:
		return nil
	case l.Priority == Idle:
		if err := cgroups.WriteFile(g.CPU, "cpu.idle", "1"); !cgroupfs.Gone(err) {
			return err
		}
		milli = 0
	case l.Priority == High && milli == 0:
		milli = 1000 * highFactor
	case l.Priority == High:
		milli *= highFactor
	}
	return g.setWeight(milli)
}

// setWeight does without the library's conversion from shares, a curve on which 500m would not get twice the time of 250m.
func (g Group) setWeight(milli int64) error {
	if g.isV2(g.CPU) {
		return writeInt(g.CPU, "cpu.weight", min(max(milli/10, 1), maxWeight))
	}
	return writeInt(g.CPU, "cpu.shares", min(max(milli*1024/1000, 2), maxShares))
}

// hurry ends the idle priority of a group that is to die. It takes CPU time to free
// memory, and such a group is mostly killed when others want all of both.
func (g Group) hurry() {
	if g.Idle && g.CPU != "" {
		// At worst it dies slowly.
		_ = cgroups.WriteFile(g.CPU, "cpu.idle", "0")
		_ = g.setWeight(1000)
	}
}

// rankMemory says whose memory goes when the host runs short. v1 cannot protect any: there a
// protected group is only kept out of swap, and an idle one is always over its soft limit.
func (g Group) rankMemory(l Limits) error {
	switch {
	case g.Memory == "":
	case g.isV2(g.Memory) && l.Protected != 0:
		return writeInt(g.Memory, "memory.min", l.Protected)
	case g.isV2(g.Memory):
	case l.Protected != 0:
		return writeIfPresent(g.Memory, "memory.swappiness", "0")
	case l.Priority == Idle:
		return writeIfPresent(g.Memory, "memory.soft_limit_in_bytes", "0")
	}
	return nil
}

// Protect makes [Limits.Protected] count, given its sum over the tree's groups: on v2 a group is
// protected no further than each of its ancestors. Those above the tree follow where they can
// be written, unless somebody else has given them a value. Calls must not overlap.
func (t *Tree) Protect(bytes int64) error {
	root := t.root
	if !root.isV2(root.Memory) {
		return nil
	}
	var r cgroupfs.Counters
	before := r.Single(root.Memory, "memory.min")
	if r.Err != nil || before == 0 && bytes == 0 {
		return root.fail("protect", r.Err)
	}
	// The true root has no such file, and needs none.
	for dir := filepath.Dir(root.Memory); exists(dir, "memory.min"); dir = filepath.Dir(dir) {
		if now := r.Single(dir, "memory.min"); (now == 0 || now == before) && writable(filepath.Join(dir, "memory.min")) == nil {
			_ = writeInt(dir, "memory.min", bytes) // That of a cgroup namespace refuses all the same.
		}
	}
	if !exists(root.Memory, ".") {
		t.remake()
	}
	return root.fail("protect", writeInt(root.Memory, "memory.min", bytes))
}
