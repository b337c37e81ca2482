package cgroup

import (
	"errors"
	"math"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/cgroupfs"
)

// Resize gives new limits to a group that is in use, and describes what [Group.Repair] would have put right.
// It starves and kills nothing: a memory limit is never lowered, nor that of processes to less than twice their number.
func (g Group) Resize(l Limits) (changed []string, err error) {
	var r cgroupfs.Counters
	file := "memory.limit_in_bytes"
	if g.isV2(g.Memory) {
		file = "memory.max"
	}
	if now := r.Single(g.Memory, file); now > math.MaxInt64/2 {
		l.Memory = 0
	} else if l.Memory != 0 {
		l.Memory = max(l.Memory, now)
	}
	if l.Pids != 0 {
		l.Pids = max(l.Pids, min(2*r.Single(g.Pids, "pids.current"), r.Single(g.Pids, "pids.max")))
	}
	if l.Mems == "" {
		l.Mems = g.allMemsIfBound(&r)
	}
	if r.Err != nil {
		return nil, g.fail("resize", r.Err)
	}
	changed, err = g.Repair(l)
	for _, e := range []error{g.weigh(l), g.limitPids(l.Pids)} {
		if !cgroupfs.Gone(e) {
			err = errors.Join(err, g.fail("resize", e))
		}
	}
	return changed, err
}

// allMemsIfBound names the tree's NUMA nodes if the group names any: the kernel lets no group that is in use go back to naming none.
func (g Group) allMemsIfBound(r *cgroupfs.Counters) string {
	if strings.TrimSpace(r.Content(g.CPUSet, "cpuset.mems")) == "" {
		return ""
	}
	file := "cpuset.mems"
	if g.isV2(g.CPUSet) {
		file = "cpuset.mems.effective"
	}
	return strings.TrimSpace(r.Content(filepath.Dir(g.CPUSet), file))
}
