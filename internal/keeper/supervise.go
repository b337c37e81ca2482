package keeper

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

const (
	never = time.Duration(math.MaxInt64)
	// longestSleep bounds how late a deadline is noticed after a suspend, during which Go's timers stand still.
	longestSleep = 5 * time.Second
	// oomInterval is how often a group is asked for kills, where the kernel takes one process and leaves the rest.
	oomInterval = 200 * time.Millisecond
	// The last process of a family is nearly always the keeper's to reap, which
	// wakes the supervisor. For the others it looks again, less and less often.
	firstRecheck = 200 * time.Microsecond
	lastRecheck  = 500 * time.Millisecond
)

// A supervisor makes a running process do what is wanted of it. Its instants are those of [SinceBoot].
type supervisor struct {
	*process
	// ran is how long the process had run, pauses left out, at the instant seen.
	ran, seen time.Duration
	frozen    bool
	sent      map[int]bool
	stopping  bool
	killAt    time.Duration
	timedOut  bool
	fenced    bool // it has been killed because it is lost
	watchOOM  bool
}

// supervise returns when the process and all its descendants are gone.
func (p *process) supervise() End {
	s := supervisor{process: p, seen: SinceBoot(), sent: map[int]bool{}, killAt: never}
	s.watchOOM = p.spec.MemoryLimited && p.hasGroup() && !p.spec.Group.DiesWhole()
	status := s.awaitExit()
	s.awaitRest()

	end := End{Code: status.ExitStatus()}
	if status.Signaled() {
		end = End{Cause: Signalled, Code: signalCode(status.Signal())}
	}
	if failure := <-p.failure; failure != "" {
		end.Cause, end.Message = StartFailed, failure
	} else if s.fenced && status.Signal() == unix.SIGKILL {
		end = End{Cause: Lost, Message: *p.lost.Load()}
	} else if s.timedOut {
		end.Cause = TimedOut
	}
	return end
}

func (s *supervisor) awaitExit() unix.WaitStatus {
	for {
		select {
		case <-time.After(s.enforce()):
			s.checkOOM()
		case <-s.wake:
		case status := <-s.child.exit:
			return status
		}
	}
}

// awaitRest gives the other processes what is left of the grace after a stop signal, and otherwise none.
func (s *supervisor) awaitRest() {
	if !s.stopping {
		s.stopping, s.killAt = true, SinceBoot()
	}
	for recheck := firstRecheck; ; {
		reaped := s.keeper.children.reaped.next()
		if s.allGone(SinceBoot()-s.killAt > lastRecheck) {
			return
		}
		select {
		case <-time.After(min(s.enforce(), recheck)):
			recheck = min(2*recheck, lastRecheck)
		case <-s.wake:
		case <-reaped:
		}
	}
}

// enforce does what is due, and returns how long nothing more will be.
func (s *supervisor) enforce() time.Duration {
	want, now := s.want.Load(), SinceBoot()
	if !s.frozen {
		s.ran += now - s.seen
	}
	s.seen = now

	sleep := longestSleep
	if s.lost.Load() != nil && now < s.killAt {
		s.fenced = true
		s.stop(int(unix.SIGKILL), 0)
	}
	if want.Stop != 0 {
		s.stop(want.Stop, want.Grace)
	}
	if left := want.TimeLimit - s.ran; want.TimeLimit > 0 && !s.stopping {
		if left <= 0 {
			s.timedOut = true
			s.stop(int(unix.SIGTERM), want.Grace)
		} else if !want.Paused {
			sleep = min(sleep, left)
		}
	}
	if s.streams.broken() {
		s.stop(int(unix.SIGKILL), 0)
	}
	if frozen := want.Paused && !s.stopping; frozen != s.frozen {
		s.frozen = frozen
		s.setPaused(frozen)
	}
	if now >= s.killAt {
		s.signalAll(unix.SIGKILL)
	} else {
		sleep = min(sleep, s.killAt-now)
	}
	if s.watchOOM {
		sleep = min(sleep, oomInterval)
	}
	return sleep
}

func (s *supervisor) stop(sig int, grace time.Duration) {
	if s.sent[sig] {
		return
	}
	s.sent[sig], s.stopping = true, true
	s.signalAll(unix.Signal(sig))
	if sig == int(unix.SIGKILL) {
		grace = 0 // So it is repeated, for a process that had yet to join the cgroup.
	} else {
		s.signalAll(unix.SIGCONT) // A stopped process would sit out its grace.
	}
	s.killAt = min(s.killAt, s.seen+min(grace, never-s.seen))
}

func (s *supervisor) checkOOM() {
	if !s.watchOOM {
		return
	}
	if kills, _ := s.spec.Group.OOMKills(); kills > 0 { // After an error it is asked again.
		s.stop(int(unix.SIGKILL), 0)
	}
}
