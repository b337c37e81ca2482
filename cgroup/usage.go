package cgroup

import (
	"math"
	"time"
)

func (g Group) charged(r *counters) int64 {
	if g.isV2(g.Memory) {
		return r.single(g.Memory, "memory.current")
	}
	return r.single(g.Memory, "memory.usage_in_bytes")
}

func (g Group) cache(r *counters) (active, inactive int64) {
	stat, prefix := r.content(g.Memory, "memory.stat"), "total_"
	if g.isV2(g.Memory) {
		prefix = ""
	}
	return r.sum(stat, prefix+"active_file"), r.sum(stat, prefix+"inactive_file")
}

// workingSet is the bytes that are charged to the group, less the inactive page cache.
func (g Group) workingSet() (int64, error) {
	var r counters
	_, inactive := g.cache(&r)
	bytes := max(0, g.charged(&r)-inactive)
	return bytes, r.err
}

func (g Group) cpuTime(r *counters) time.Duration {
	if g.Unified != "" {
		return time.Duration(min(r.keyed(g.Unified, "cpu.stat", "usage_usec"), math.MaxInt64/1000)) * time.Microsecond
	}
	return time.Duration(r.single(g.CPUAcct, "cpuacct.usage"))
}

// Taken reads what the group has taken from others: its CPU time so far, and the bytes of memory that the kernel
// could not take back without swapping. Those are anonymous, shared, tmpfs and locked pages, and on v2 the kernel's own.
func (g Group) Taken() (cpu time.Duration, memory int64, err error) {
	// The charge less the cache would come from two files, between which a fast reader moves megabytes.
	kept := []string{"total_active_anon", "total_inactive_anon", "total_unevictable"}
	if g.isV2(g.Memory) {
		kept = []string{"active_anon", "inactive_anon", "unevictable", "kernel_stack", "pagetables", "slab_unreclaimable", "sock"}
	}
	var r counters
	memory = r.sum(r.content(g.Memory, "memory.stat"), kept...)
	cpu = g.cpuTime(&r)
	return cpu, memory, g.fail("read", r.err)
}

// Shielded reads how many bytes, page cache included, the group keeps by [Limits.Protected].
func (g Group) Shielded() (int64, error) {
	if !g.isV2(g.Memory) {
		return 0, nil
	}
	var r counters
	bytes := min(r.single(g.Memory, "memory.min"), r.single(g.Memory, "memory.current"))
	return bytes, g.fail("read", r.err)
}

// OOMKills counts the processes that the kernel killed for want of memory.
// On v2 the first victim may count twice. On v1 the kills in a nested group are
// forgotten when that group is removed.
func (g Group) OOMKills() (int, error) {
	var r counters
	n := g.oomKills(&r)
	return n, g.fail("read", r.err)
}

func (g Group) oomKills(r *counters) int {
	if g.Memory == "" {
		return 0
	}
	if g.isV2(g.Memory) {
		return int(r.keyed(g.Memory, "memory.events", "oom_kill"))
	}
	// v1 counts a kill in the victim's own group only.
	n := 0
	for _, dir := range subtree(g.Memory) {
		n += int(r.keyed(dir, "memory.oom_control", "oom_kill"))
	}
	return n
}

// DiesWhole reports whether the kernel kills every process of the group when it
// kills one for want of memory. If not, poll [Group.OOMKills] and kill the rest.
func (g Group) DiesWhole() bool {
	var r counters
	return g.isV2(g.Memory) && r.single(g.Memory, "memory.oom.group") == 1
}
