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
	OOMKills   int
}

// Usage reads the group's counters.
func (g Group) Usage() (Usage, error) {
	var u Usage
	var r counters
	u.CPU = g.cpuTime(&r)
	current, peak, inactive := "memory.usage_in_bytes", "memory.max_usage_in_bytes", "total_inactive_file"
	if g.isV2(g.Memory) {
		current, peak, inactive = "memory.current", "memory.peak", "inactive_file"
	}
	u.Memory = max(0, r.single(g.Memory, current)-r.keyed(g.Memory, "memory.stat", inactive))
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

// Taken reads what the group has taken from others: its CPU time so far, and the bytes of memory
// that the kernel could not take back without swapping. That leaves out the page cache, unless it is protected.
func (g Group) Taken() (cpu time.Duration, memory int64, err error) {
	var r counters
	current, reclaimable := "memory.usage_in_bytes", []string{"total_active_file", "total_inactive_file"}
	var protected int64
	if g.isV2(g.Memory) {
		current, reclaimable = "memory.current", []string{"active_file", "inactive_file", "slab_reclaimable"}
		protected = r.single(g.Memory, "memory.min")
	}
	charged := r.single(g.Memory, current)
	memory = max(charged-r.sum(g.Memory, "memory.stat", reclaimable), min(charged, protected))
	cpu = g.cpuTime(&r)
	return cpu, memory, g.fail("read", r.err)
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

// sum reads the file once, so its numbers are of one moment.
func (r *counters) sum(dir, file string, keys []string) (total int64) {
	if dir == "" {
		return 0
	}
	content, err := cgroups.ReadFile(dir, file)
	r.keep(0, err)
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
