package keeper

import (
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
)

const (
	never = time.Duration(math.MaxInt64)
	// longestSleep bounds how late a deadline is noticed after a suspend, during which Go's timers stand still.
	longestSleep = 5 * time.Second
	// earliestWarning is how long a process runs before it is warned, or else half of its time.
	earliestWarning = 30 * time.Second
	// oomInterval is how often a group is asked for kills, where the kernel takes one process and leaves the rest.
	oomInterval = 200 * time.Millisecond
	// The last process of a family is nearly always the keeper's to reap, which
	// wakes the supervisor. For the others it looks again, less and less often.
	firstRecheck = 200 * time.Microsecond
	lastRecheck  = 500 * time.Millisecond
	// outcomeInterval is how often a start stage is asked whether it is over, which frees a descriptor.
	outcomeInterval = 100 * time.Millisecond
)

// A course is what has been done to a running process so far. Its instants are those of [SinceBoot].
type course struct {
	// Ran is how long the process had run, pauses left out, at the instant Seen.
	Ran    time.Duration `cbor:"1,keyasint,omitempty"`
	Seen   time.Duration `cbor:"2,keyasint"`
	Frozen bool          `cbor:"3,keyasint,omitempty"`
	// Sent lists the stop signals.
	Sent []int `cbor:"4,keyasint,omitempty"`
	// Stopping is set from the first of those, or the first process's exit. SIGKILL is then due at KillAt.
	Stopping bool          `cbor:"5,keyasint,omitempty"`
	KillAt   time.Duration `cbor:"6,keyasint"`
	// Killed is when SIGKILL was first sent.
	Killed   time.Duration `cbor:"7,keyasint,omitempty"`
	TimedOut bool          `cbor:"8,keyasint,omitempty"`
	// Lost is set if the kill was for [process.lose].
	Lost bool `cbor:"9,keyasint,omitempty"`
	// Evicted is the message of the [Eviction] that began the stop.
	Evicted string `cbor:"10,keyasint,omitempty"`
	// Warned is the time limit of which it has been warned.
	Warned time.Duration `cbor:"11,keyasint,omitempty"`
}

// A supervisor makes a running process do what is wanted of it.
type supervisor struct {
	*process
	*course
	watchOOM bool
	stuck    bool
	// next is set at its end if the next process of its lane has been launched.
	next *process
}

// supervise returns when the process and all its descendants are gone, and the end has been announced. It goes on with the rest of a lane.
func (p *process) supervise() {
	for p != nil {
		p = p.superviseOne()
	}
}

func (p *process) superviseOne() (next *process) {
	s := supervisor{process: p, course: &p.course, stuck: p.keeper.statusOf(p).Stuck != ""}
	s.watchOOM = p.spec.MemoryLimited && p.hasGroup() && !cgroupfs.Group(p.spec.Group).DiesWhole()
	for recheck, first := firstRecheck, true; ; first = false {
		exited, news := p.child.status() != nil, (<-chan struct{})(p.child.reaped)
		if exited {
			news = p.keeper.children.reaped.next()
		}
		sleep, over := s.step(exited)
		switch {
		case over:
			return s.next
		case exited && s.stuck:
			news, sleep = nil, stuckRecheck
		case exited:
			sleep = min(sleep, recheck)
		case first || !p.outcome.known():
			sleep = min(sleep, outcomeInterval)
		}
		select {
		case <-time.After(sleep):
			if exited {
				recheck = min(2*recheck, lastRecheck)
			} else {
				s.checkOOM()
			}
		case <-p.wake:
		case <-news:
		}
	}
}

// step gives the other processes, once the first has exited, what is left of the grace after a stop signal, and otherwise none.
func (s *supervisor) step(exited bool) (sleep time.Duration, over bool) {
	s.keeper.steps.RLock()
	defer s.keeper.steps.RUnlock()
	if exited && !s.Stopping {
		s.Stopping, s.KillAt = true, SinceBoot()
	}
	if exited && s.allGone(SinceBoot()-s.KillAt > lastRecheck) {
		if next := s.finish(s.end()); next != nil {
			if err := next.launch(); err != nil {
				next.failIf(err)
			} else {
				s.next = next
			}
		}
		return 0, true
	}
	return s.enforce(), false
}

func (s *supervisor) end() End {
	status := *s.child.status()
	end := End{Code: status.ExitStatus()}
	if status.Signaled() {
		end = End{Cause: Signalled, Code: signalCode(status.Signal())}
	}
	switch failure := s.outcome.failure(); {
	case failure != "":
		end.Cause, end.Message = StartFailed, failure
	case s.Lost && status.Signal() == unix.SIGKILL: // An exit of its own is still the truth.
		end = End{Cause: Lost, Message: *s.lost.Load()}
	case s.Evicted != "":
		end.Cause, end.Message = Evicted, s.Evicted
	case s.TimedOut:
		end.Cause = TimedOut
	}
	return end
}

// enforce does what is due, and returns how long nothing more will be.
func (s *supervisor) enforce() time.Duration {
	want, now := s.want.Load(), SinceBoot()
	if !s.Frozen {
		s.Ran += now - s.Seen
	}
	s.Seen = now

	sleep := longestSleep
	if s.lost.Load() != nil && now < s.KillAt {
		s.Lost = true
		s.stop(int(unix.SIGKILL), 0)
	}
	if want.Stop != 0 {
		s.stop(want.Stop, want.Grace)
	}
	if e := s.eviction.Load(); e != nil {
		if !s.Stopping {
			s.Evicted = e.Message
			s.stop(int(unix.SIGTERM), want.Grace)
		}
		if e.Kill {
			s.stop(int(unix.SIGKILL), 0)
		}
	}
	if left := want.TimeLimit - s.Ran; want.TimeLimit > 0 && !s.Stopping {
		if left <= 0 {
			s.TimedOut = true
			s.stop(int(unix.SIGTERM), want.Grace)
		} else if !want.Paused {
			sleep = min(sleep, s.warn(want, left))
		}
	}
	if frozen := want.Paused && !s.Stopping; frozen != s.Frozen {
		s.Frozen = frozen
		s.setPaused(frozen)
	}
	if now >= s.KillAt {
		return s.kill()
	}
	if s.watchOOM {
		sleep = min(sleep, oomInterval)
	}
	return min(sleep, s.KillAt-now)
}

// warn returns when to look again, with so long left to run. A limit that has been raised is warned of anew.
func (s *supervisor) warn(want *Want, left time.Duration) time.Duration {
	if want.Warn.Signal == 0 || want.TimeLimit <= s.Warned {
		return left
	}
	// A program that has only just started has had no time to set a handler, and would die of it.
	if due := max(left-want.Warn.Before, min(earliestWarning, want.TimeLimit/2)-s.Ran); due > 0 {
		return due
	}
	s.Warned = want.TimeLimit
	s.signalSome(unix.Signal(want.Warn.Signal), want.Warn.Execs)
	return left
}

// kill returns when to look again.
func (s *supervisor) kill() time.Duration {
	s.signalAll(unix.SIGKILL)
	if s.Killed == 0 {
		s.Killed = s.Seen
	}
	since := s.Seen - s.Killed
	if since < StuckAfter {
		return StuckAfter - since
	}
	if !s.stuck && !s.isExec { // An exec holds up its parent, which says so.
		s.stuck = true
		go s.reportStuck(time.Now().Add(-since), s.spec.Group, s.processGroups())
	}
	return longestSleep
}

func (s *supervisor) stop(sig int, grace time.Duration) {
	if slices.Contains(s.Sent, sig) {
		return
	}
	s.Sent, s.Stopping = append(s.Sent, sig), true
	s.signalAll(unix.Signal(sig))
	if sig == int(unix.SIGKILL) {
		grace = 0 // So it is repeated, for a process that had yet to join the cgroup.
	} else {
		s.signalAll(unix.SIGCONT) // A stopped process would sit out its grace.
	}
	s.KillAt = min(s.KillAt, s.Seen+min(grace, never-s.Seen))
}

func (s *supervisor) checkOOM() {
	if !s.watchOOM {
		return
	}
	if kills, _ := s.spec.Group.OOMKills(); kills > 0 { // After an error it is asked again.
		s.keeper.steps.RLock()
		defer s.keeper.steps.RUnlock()
		s.stop(int(unix.SIGKILL), 0)
	}
}
