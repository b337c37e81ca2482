package cgroup

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
)

// Limits is what a group may use. A zero field sets no limit.
type Limits struct {
	CPUs      string // the CPUs to run on, as in "0-3,8"
	Mems      string // the NUMA nodes to take memory from, as far as the tree has them
	MilliCPUs int64  // thousandths of a CPU: a quota, and a weight in proportion
	Memory    int64  // bytes, which swap does not extend
	Pids      int64  // processes and threads
	Priority  Priority
	// PerSecond has the quota counted over a second and not a tenth of one, so that it may be used in one burst.
	PerSecond bool
	// Protected is the bytes of memory that the group keeps when the host runs short. See [Tree.Protect].
	Protected int64
	// Hidden are the paths of device nodes whose devices cannot be opened, by any path. See [Tree.CanHide].
	Hidden []string
}

// The kernel's bounds.
const (
	minQuota  = time.Millisecond
	maxPeriod = time.Second
	maxShares = 1 << 18
	maxWeight = 10000
	maxPids   = 1 << 22
)

const usualPeriod = 100 * time.Millisecond

// bandwidth returns a quota and its period, in microseconds.
func (l Limits) bandwidth() (quotaUS, periodUS int64) {
	period, milli := usualPeriod, l.MilliCPUs
	if l.PerSecond || period/1000*time.Duration(milli) < minQuota {
		period = maxPeriod
	}
	return period.Microseconds() / 1000 * milli, period.Microseconds()
}

func (g Group) limitCPU(l Limits) error {
	if g.CPU == "" || l.MilliCPUs == 0 {
		return nil
	}
	quotaUS, periodUS := l.bandwidth()
	if g.isV2(g.CPU) {
		return cgroups.WriteFile(g.CPU, "cpu.max", fmt.Sprintf("%d %d", quotaUS, periodUS))
	}
	err := writeInt(g.CPU, "cpu.cfs_period_us", periodUS)
	if errors.Is(err, unix.EINVAL) { // in a shorter period, the old quota would be above an ancestor's
		err = errors.Join(writeInt(g.CPU, "cpu.cfs_quota_us", -1), writeInt(g.CPU, "cpu.cfs_period_us", periodUS))
	}
	if err != nil {
		return err
	}
	// v1 refuses a quota above an ancestor's, which then is the limit anyway.
	if err := writeInt(g.CPU, "cpu.cfs_quota_us", quotaUS); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

func (g Group) limitMemory(bytes int64) error {
	if g.isV2(g.Memory) {
		if err := writeIfPresent(g.Memory, "memory.oom.group", "1"); err != nil || bytes == 0 {
			return err
		}
		if err := writeInt(g.Memory, "memory.max", bytes); err != nil {
			return err
		}
		return writeIfPresent(g.Memory, "memory.swap.max", "0")
	}
	if g.Memory == "" || bytes == 0 {
		return nil
	}
	if err := writeInt(g.Memory, "memory.limit_in_bytes", bytes); err != nil {
		return err
	}
	if err := writeInt(g.Memory, "memory.memsw.limit_in_bytes", bytes); !cgroupfs.Gone(err) {
		return err
	}
	// Swap is not accounted, but at 0 a group at its limit does not swap at all.
	return cgroups.WriteFile(g.Memory, "memory.swappiness", "0")
}

func (g Group) limitPids(n int64) error {
	if g.Pids == "" || n == 0 {
		return nil
	}
	return writeInt(g.Pids, "pids.max", min(n, maxPids))
}

func writeInt(dir, file string, n int64) error {
	return cgroups.WriteFile(dir, file, strconv.FormatInt(n, 10))
}
