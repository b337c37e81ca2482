package cgroupfs

import (
	"math"
	"time"

	"github.com/opencontainers/cgroups"
)

func (g Group) charged(r *Counters) int64 {
	if g.IsV2(g.Memory) {
		return r.Single(g.Memory, "memory.current")
	}
	return r.Single(g.Memory, "memory.usage_in_bytes")
}

func (g Group) cache(r *Counters) (active, inactive int64) {
	stat, prefix := r.Content(g.Memory, "memory.stat"), "total_"
	if g.IsV2(g.Memory) {
		prefix = ""
	}
	return r.sum(stat, prefix+"active_file"), r.sum(stat, prefix+"inactive_file")
}

// WorkingSet is the bytes that are charged to the group, less the inactive page cache.
func (g Group) WorkingSet() (int64, error) {
	var r Counters
	_, inactive := g.cache(&r)
	bytes := max(0, g.charged(&r)-inactive)
	return bytes, r.Err
}

func (g Group) cpuTime(r *Counters) time.Duration {
	if g.Unified != "" {
		return time.Duration(min(r.Keyed(g.Unified, "cpu.stat", "usage_usec"), math.MaxInt64/1000)) * time.Microsecond
	}
	return time.Duration(r.Single(g.CPUAcct, "cpuacct.usage"))
}

// Taken reads what the group has taken from others: its CPU time so far, and the bytes of memory that the kernel
// could not take back without swapping. Those are anonymous, shared, tmpfs and locked pages, and on v2 the kernel's own.
func (g Group) Taken() (cpu time.Duration, memory int64, err error) {
	// The charge less the cache would come from two files, between which a fast reader moves megabytes.
	kept := []string{"total_active_anon", "total_inactive_anon", "total_unevictable"}
	if g.IsV2(g.Memory) {
		kept = []string{"active_anon", "inactive_anon", "unevictable", "kernel_stack", "pagetables", "slab_unreclaimable", "sock"}
	}
	var r Counters
	memory = r.sum(r.Content(g.Memory, "memory.stat"), kept...)
	cpu = g.cpuTime(&r)
	return cpu, memory, g.Fail("read", r.Err)
}

// Shielded reads how many bytes, page cache included, the group keeps by its protection.
func (g Group) Shielded() (int64, error) {
	if !g.IsV2(g.Memory) {
		return 0, nil
	}
	var r Counters
	bytes := min(r.Single(g.Memory, "memory.min"), r.Single(g.Memory, "memory.current"))
	return bytes, g.Fail("read", r.Err)
}

// OOMKills counts the processes that the kernel killed for want of memory.
func (g Group) OOMKills() (int, error) {
	var r Counters
	n := g.oomKills(&r)
	return n, g.Fail("read", r.Err)
}

func (g Group) oomKills(r *Counters) int {
	if g.Memory == "" {
		return 0
	}
	if g.IsV2(g.Memory) {
		return int(r.Keyed(g.Memory, "memory.events", "oom_kill"))
	}
	// v1 counts a kill in the victim's own group only.
	n := 0
	for _, dir := range Subtree(g.Memory) {
		n += int(r.Keyed(dir, "memory.oom_control", "oom_kill"))
	}
	return n
}

// DiesWhole reports whether the kernel kills every process of the group when it
// kills one for want of memory. If not, poll [Group.OOMKills] and kill the rest.
func (g Group) DiesWhole() bool {
	var r Counters
	return g.IsV2(g.Memory) && r.Single(g.Memory, "memory.oom.group") == 1
}

// EmptyAt reports whether no live process is in dir, one of the group's paths, or beneath it.
func (g Group) EmptyAt(dir string) (bool, error) {
	var r Counters
	empty := g.emptyAt(&r, dir)
	return empty, r.Err
}

func (g Group) emptyAt(r *Counters, dir string) bool {
	switch {
	case dir == "":
		return true
	case g.IsV2(dir):
		return r.Keyed(dir, "cgroup.events", "populated") == 0 && r.Err == nil
	}
	pids, err := cgroups.GetAllPids(dir)
	r.keep(0, err)
	return len(pids) == 0 && r.Err == nil
}
