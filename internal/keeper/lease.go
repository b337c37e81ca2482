package keeper

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The messages with which a fenced process ends for want of a lease.
const (
	leaseRanOut = "killed when its lease ran out, because the node had not heard from the leader"
	// NoLease is for one that has not been started.
	NoLease = "not started: its lease ran out, because the node had not heard from the leader"
)

// SinceBoot reads a clock that cannot be set, and runs on while the host is suspended.
func SinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Linux has had it since 2.6.39.
	return time.Duration(now.Nano())
}

// watchLease uses the kernel's timer, since Go's stand still during a suspend.
func (k *keeper) watchLease() error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("make a timer for the lease: %w", err)
	}
	k.leaseTimer = fd
	timer := os.NewFile(uintptr(fd), "lease")
	go func() {
		for {
			_, _ = timer.Read(make([]byte, 8)) // The clock says whether the time has come.
			k.mu.Lock()
			k.fenceIfDue()
			k.mu.Unlock()
		}
	}()
	return nil
}

// renew replaces the lease. What the old one has let die stays dead, even if its timer has yet to be heard.
func (k *keeper) renew(until time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fenceIfDue()
	k.lease = until
	when := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(until, 1)))} // 0 would stop the timer
	k.complain("set the lease's timer", unix.TimerfdSettime(k.leaseTimer, unix.TFD_TIMER_ABSTIME, &when, nil))
}

// fenceIfDue needs k.mu.
func (k *keeper) fenceIfDue() {
	if SinceBoot() < k.lease {
		return
	}
	for _, p := range k.processes {
		if p.want.Load().Fenced {
			p.lose(leaseRanOut)
		}
	}
}

// checkLease gives the process up if it is fenced and there is no lease.
func (p *process) checkLease() {
	if !p.want.Load().Fenced {
		return
	}
	k := p.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	if SinceBoot() >= k.lease {
		p.lose(leaseRanOut)
	}
}

// lose has the process killed at once. The first reason stands.
func (p *process) lose(why string) {
	if p.lost.CompareAndSwap(nil, &why) {
		p.nudge()
	}
}
