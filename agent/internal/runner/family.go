package runner

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/cgroupfs"
)

// A family is the processes of a running attempt: its cgroup or, if it has none, the session that its first process leads.
type family struct {
	group  cgroup.Group
	leader int
	// before is the CPU time of those that had the cgroup earlier.
	before time.Duration
}

// family needs Runner.mu.
func (a *attempt) family() family { return family{a.group, a.record.PID, a.before} }

// A census sorts the host's processes by session when it is first asked, so that one pass serves many families.
type census struct{ sessions map[int][]int }

func (c *census) session(leader int) ([]int, error) {
	if c.sessions == nil {
		procs, err := procfs.AllProcs()
		if err != nil {
			return nil, err
		}
		c.sessions = map[int][]int{}
		for _, p := range procs {
			if session, err := unix.Getsid(p.PID); err == nil && session > 0 {
				c.sessions[session] = append(c.sessions[session], p.PID)
			}
		}
	}
	return c.sessions[leader], nil
}

func (f family) processes(host *census) ([]int, error) {
	if f.group == (cgroup.Group{}) {
		return host.session(f.leader)
	}
	pids, err := f.group.Processes()
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == 0 }), err
}

// each passes over the processes that end meanwhile.
func (f family) each(host *census, visit func(procfs.Proc)) error {
	pids, err := f.processes(host)
	for _, pid := range pids {
		if p, err := procfs.NewProc(pid); err == nil {
			visit(p)
		}
	}
	return err
}

// clockTick is the unit of the times in /proc/PID/stat.
const clockTick = 10 * time.Millisecond

// taken is [cgroupfs.Group.Taken], with procfs for what no cgroup counts. There a page that processes share counts once for each.
func (f family) taken(host *census) (cpu time.Duration, mem int64, err error) {
	cpu, mem, err = cgroupfs.Group(f.group).Taken()
	cpu = max(cpu-f.before, 0)
	hasCPU, hasMem := f.group.Unified != "" || f.group.CPUAcct != "", f.group.Memory != ""
	if err != nil || hasCPU && hasMem {
		return cpu, mem, err
	}
	err = f.each(host, func(p procfs.Proc) {
		if !hasCPU {
			stat, _ := p.Stat()
			cpu += clockTick * (time.Duration(stat.UTime+stat.STime) + time.Duration(stat.CUTime+stat.CSTime)) //nolint:gosec // far from overflow
		}
		if !hasMem {
			status, _ := p.NewStatus()
			mem += int64(status.RssAnon + status.RssShmem) //nolint:gosec // likewise
		}
	})
	return cpu, mem, err
}

// io returns the bytes that have gone to and from block devices. Those of a process include the children that it has waited for.
func (f family) io(host *census) (read, written int64) {
	read, written, known := cgroupfs.Group(f.group).IO()
	if !known {
		_ = f.each(host, func(p procfs.Proc) { // The figures are then 0.
			io, _ := p.IO()
			read, written = read+int64(io.ReadBytes), written+int64(io.WriteBytes) //nolint:gosec // far from overflow
		})
	}
	return read, written
}

// setOOMScore does what it may: the score only matters if an eviction comes too late.
func (f family) setOOMScore(host *census, score int) {
	pids, _ := f.processes(host)
	for _, pid := range pids {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(score)), 0o600)
	}
}

// setAffinity stands in for a cpuset. Its second pass is for the threads that were started during the first.
func (f family) setAffinity(cpus cpuset.CPUSet) (err error) {
	set := unix.NewCPUSet(slices.Max(cpus.UnsortedList()) + 1)
	for _, cpu := range cpus.UnsortedList() {
		set.Set(cpu)
	}
	for range 2 {
		err = errors.Join(err, f.each(&census{}, func(p procfs.Proc) {
			threads, _ := procfs.AllThreads(p.PID)
			for _, thread := range threads {
				_ = unix.SchedSetaffinityDynamic(thread.PID, set) // It has ended, or is a setuid program's.
			}
		}))
	}
	return err
}
