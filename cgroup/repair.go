package cgroup

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"k8s.io/utils/cpuset"

	"github.com/muster/muster/internal/cgroupfs"
)

// Repair sets the group's CPUs, NUMA nodes, CPU quota, idle priority, and memory limit and
// protection back to l where something else has changed them, and describes each file that it
// has put right. It leaves the CPUs and the NUMA nodes alone if l names none. A memory limit below what the
// group now needs would kill it: that is an error, and is not set. A group that is gone needs no repair.
func (g Group) Repair(l Limits) (repaired []string, err error) {
	for _, s := range g.settings(l) {
		before, e := s.read()
		if e == nil && !s.holds(before) {
			e = s.set()
			// The kernel may refuse quietly, as v1 does a quota above an ancestor's.
			if after, readErr := s.read(); readErr == nil && after != before {
				repaired = append(repaired, fmt.Sprintf("%s was %s, and is %s again", s.file, before, after))
			}
		}
		if !cgroupfs.Gone(e) {
			err = errors.Join(err, e)
		}
	}
	return repaired, g.fail("repair", err)
}

// A setting is a file, with a test of its content and the way to put that right.
type setting struct {
	dir, file string
	holds     func(content string) bool
	set       func() error
}

func (s setting) read() (string, error) {
	content, err := cgroups.ReadFile(s.dir, s.file)
	return strings.TrimSpace(content), err
}

func (g Group) settings(l Limits) (all []setting) {
	if g.CPUSet != "" && l.CPUs != "" {
		all = append(all, setting{g.CPUSet, "cpuset.cpus", sameCPUs(l.CPUs), func() error { return g.setCPUs(l.CPUs) }})
	}
	if g.CPUSet != "" && l.Mems != "" {
		mems, _ := g.usableMems(l.Mems) // An error comes again from bindMemory.
		all = append(all, setting{g.CPUSet, "cpuset.mems", sameCPUs(mems), func() error { return g.bindMemory(l.Mems) }})
	}
	if g.CPU != "" && l.Priority == Idle {
		all = append(all, setting{g.CPU, "cpu.idle", func(content string) bool { return content == "1" }, func() error { return g.weigh(l) }})
	}
	if g.isV2(g.Memory) && l.Protected != 0 {
		all = append(all, setting{g.Memory, "memory.min", sameMemory(l.Protected), func() error { return g.rankMemory(l) }})
	}
	exactly := func(file, want string) {
		set := func() error { return cgroups.WriteFile(g.CPU, file, want) }
		if l.MilliCPUs != 0 {
			set = func() error { return g.limitCPU(l) }
		}
		all = append(all, setting{g.CPU, file, func(content string) bool { return content == want }, set})
	}
	quota, period := l.bandwidth()
	switch {
	case g.CPU == "":
	case g.isV2(g.CPU) && l.MilliCPUs == 0:
		exactly("cpu.max", fmt.Sprint("max ", usualPeriod.Microseconds()))
	case g.isV2(g.CPU):
		exactly("cpu.max", fmt.Sprint(quota, period))
	case l.MilliCPUs == 0:
		exactly("cpu.cfs_quota_us", "-1")
	default:
		exactly("cpu.cfs_quota_us", fmt.Sprint(quota))
		exactly("cpu.cfs_period_us", fmt.Sprint(period))
	}

	files := []string{"memory.limit_in_bytes", "memory.memsw.limit_in_bytes"}
	if g.isV2(g.Memory) {
		files = []string{"memory.max"}
	} else if g.Memory == "" {
		files = nil
	}
	for _, file := range files {
		all = append(all, setting{g.Memory, file, sameMemory(l.Memory), func() error { return g.resetMemory(l.Memory) }})
	}
	return all
}

func sameCPUs(list string) func(string) bool {
	if want, err := cpuset.Parse(list); err == nil {
		list = want.String() // as the kernel writes it
	}
	return func(content string) bool { return content == list }
}

// sameMemory allows for the kernel's rounding down to pages. v1 writes no limit as the largest number of those.
func sameMemory(bytes int64) func(string) bool {
	page := int64(os.Getpagesize())
	return func(content string) bool {
		limit, err := strconv.ParseInt(content, 10, 64)
		if bytes == 0 {
			return content == "max" || err == nil && limit > math.MaxInt64/2
		}
		return err == nil && limit/page == bytes/page
	}
}

// resetMemory sets the limit of a group that is in use.
func (g Group) resetMemory(bytes int64) error {
	used, err := g.fs().WorkingSet()
	if err != nil {
		return err
	}
	if bytes != 0 && used > bytes {
		return fmt.Errorf("its memory limit has been raised, and it now uses %d bytes: setting the limit back to %d would kill it", used, bytes)
	}
	limit := strconv.FormatInt(bytes, 10)
	if g.isV2(g.Memory) {
		if bytes == 0 {
			limit = "max"
		}
		return cgroups.WriteFile(g.Memory, "memory.max", limit)
	}
	if bytes == 0 {
		limit = "-1"
	}
	// The limit with swap may at no moment be the lower. So it goes first on the way up, and fails harmlessly on the way down.
	_ = cgroups.WriteFile(g.Memory, "memory.memsw.limit_in_bytes", limit)
	if err := cgroups.WriteFile(g.Memory, "memory.limit_in_bytes", limit); err != nil {
		return err
	}
	return writeIfPresent(g.Memory, "memory.memsw.limit_in_bytes", limit)
}
