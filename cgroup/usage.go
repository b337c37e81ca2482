package cgroup

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
)

// Usage is what a group and those nested in it have used. What the kernel does
// not report is 0, as is everything once the group has been removed.
type Usage struct {
	CPU time.Duration
	// Memory is the working set in bytes: all that is charged to the group, less
	// the inactive page cache, with which any long read fills it to its limit.
	Memory int64
	// PeakMemory is the most that was ever charged, page cache included.
	// On v2 it needs Linux 5.19.
	PeakMemory int64
	// Cache is the page cache that is charged to the group.
	Cache    int64
	OOMKills int
}

// Usage reads the group's counters.
func (g Group) Usage() (Usage, error) {
	var u Usage
	var r counters
	u.CPU = g.cpuTime(&r)
	current, peak, prefix := "memory.usage_in_bytes", "memory.max_usage_in_bytes", "total_"
	if g.isV2(g.Memory) {
		current, peak, prefix = "memory.current", "memory.peak", ""
	}
	stat := r.content(g.Memory, "memory.stat")
	u.Memory = max(0, r.single(g.Memory, current)-r.sum(stat, prefix+"inactive_file"))
	u.Cache = r.sum(stat, prefix+"inactive_file", prefix+"active_file")
	u.PeakMemory = r.single(g.Memory, peak)
	u.OOMKills = g.oomKills(&r)
	return u, g.fail("read", r.err)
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

// counters reads numbers, takes absent ones for 0, and keeps the first error.
type counters struct{ err error }

func (r *counters) single(dir, file string) int64 {
	if dir == "" {
		return 0
	}
	return r.keep(fscommon.GetCgroupParamUint(dir, file))
}

func (r *counters) keyed(dir, file, key string) int64 {
	if dir == "" {
		return 0
	}
	return r.keep(fscommon.GetValueByKey(dir, file, key))
}

func (r *counters) content(dir, file string) string {
	if dir == "" {
		return ""
	}
	content, err := cgroups.ReadFile(dir, file)
	r.keep(0, err)
	return content
}

// sum adds up the numbers that follow keys, each on a line of its own.
func (r *counters) sum(content string, keys ...string) (total int64) {
	for line := range strings.Lines(content) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), " "); slices.Contains(keys, key) {
			total += min(r.keep(fscommon.ParseUint(value, 10, 64)), math.MaxInt64-total)
		}
	}
	return total
}

func (r *counters) keep(n uint64, err error) int64 {
	if r.err == nil && !gone(err) {
		r.err = err
	}
	return int64(min(n, math.MaxInt64))
}
