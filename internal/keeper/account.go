package keeper

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
)

// firstPressure is how long the kernel takes over its first average.
const firstPressure = 2 * time.Second

func usageOf(used *unix.Rusage) *Usage {
	if used == nil {
		return nil
	}
	const block = 512
	return &Usage{CPU: time.Duration(used.Utime.Nano() + used.Stime.Nano()), Read: used.Inblock * block, Written: used.Oublock * block}
}

// account adds what the cgroup has counted, and returns that, or nil if it cannot be read. A shell may
// exit with 0 after its child was killed for want of memory, so it is the count that tells.
func (p *process) account(end *End) *cgroupfs.Usage {
	if !p.hasGroup() {
		return &cgroupfs.Usage{}
	}
	usage, err := p.handle.Usage()
	before, u := p.keeper.statusOf(p).Before, cmp.Or(end.Usage, &Usage{})
	if err == nil {
		u.PeakMemory, err = p.peak(usage.PeakMemory, before.PeakMemory)
	}
	if err != nil {
		p.keeper.complain("read a task's usage", err)
		return nil
	}
	end.Usage, u.CPU = u, cmp.Or(max(usage.CPU-before.CPU, 0), u.CPU)
	if usage.HasIO {
		u.Read, u.Written = max(usage.Read-before.Read, 0), max(usage.Written-before.Written, 0)
	}
	if p.course.Ran >= firstPressure {
		u.Pressure = cgroupfs.Group(p.spec.Group).Pressure()
	}
	if usage.OOMKills > 0 && end.Cause != Lost && end.Cause != Evicted {
		end.Cause = OutOfMemory
		if end.Code == 0 {
			end.Code = signalCode(unix.SIGKILL)
		}
	}
	return &usage
}

// peak is [Usage.PeakMemory], from the cgroup's peak now and before the process started.
func (p *process) peak(now, before int64) (int64, error) {
	if p.child != nil && now <= before {
		if used := p.child.used.Load(); used != nil {
			return min(now, used.Maxrss<<10), nil
		}
	}
	cache, err := p.handle.Cache()
	return max(now-cache, 0), err
}

func signalCode(sig unix.Signal) int { return 128 + int(sig) }
