package runner

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

// An attempt is known to the runner from its assignment until its end has been
// acknowledged. Its name, key and channels are fixed; Runner.mu guards the rest.
type attempt struct {
	name string
	key  wire.Key
	// begun is closed when it has started or ended, done when it has ended, and cleared when its scratch folder has gone too.
	begun, done, cleared chan struct{}

	stamp  wire.Stamp
	record wire.Attempt
	group  cgroup.Group
	// want is nil for an attempt taken over from the keeper, until the leader has spoken.
	want *keeper.Want
	// program and roster are kept until the start, in case the keeper dies before it.
	program *wire.Program
	roster  *wire.Roster
	// abort is set until the attempt has been handed to the keeper.
	abort context.CancelFunc
	// forgotten is set if the pool no longer wants the job's records.
	forgotten bool
	// lapsed is set once a fenced attempt has been without a lease, after which it is never started.
	fenced, lapsed bool
	// written is where the output ended, once the attempt has.
	written int64
	// stuck says which processes have outlived SIGKILL.
	stuck string
	// scratch is the path of its scratch folder, from before that is made.
	scratch string
	// image is the id of that which it runs in, if any.
	image   string
	replica bool
	counted count
	terms   terms
	// amended is set if its room or its terms have changed before its start.
	amended bool
	gauge   gauge
	// evicted is set once the node has stopped it for want of memory.
	evicted *eviction
	// oomScore is what its processes were last given.
	oomScore int
	// lane is those that may follow it in its room, until it has begun.
	lane      []*attempt
	suitsLane bool
	// before is the CPU time that its cgroup had counted when it started.
	before time.Duration
}

// attemptName names an attempt to the keeper, and names its cgroup.
func attemptName(pool string, key wire.Key) string {
	return fmt.Sprintf("%d.%d.%d-%s", key.Job, key.Index, key.Attempt, digest(pool))
}

func newAttempt(stamp wire.Stamp, key wire.Key, room wire.Room) *attempt {
	return &attempt{
		name: attemptName(stamp.Pool, key), key: key, stamp: stamp, record: wire.Attempt{Key: key, Room: room},
		begun: make(chan struct{}), done: make(chan struct{}), cleared: make(chan struct{}),
	}
}

func (a *attempt) ended() bool { return a.record.Ended != 0 }

// running says whether its processes exist. One that the keeper does not have never counts.
func (a *attempt) running() bool { return a.record.Started != 0 && !a.ended() && a.abort == nil }

// over says whether the leader may hear of the end, and give the room to another.
func (a *attempt) over() bool {
	select {
	case <-a.cleared:
		return true
	default:
		return a.ended() && a.record.Room.Scratch == 0
	}
}

func (a *attempt) markBegun() {
	a.program, a.roster, a.lane = nil, nil, nil
	select {
	case <-a.begun:
	default:
		close(a.begun)
	}
}

var causes = map[keeper.Cause]wire.Cause{
	keeper.Exited: wire.Exited, keeper.Signalled: wire.Signalled, keeper.OutOfMemory: wire.OutOfMemory,
	keeper.TimedOut: wire.TimedOut, keeper.Lost: wire.Lost, keeper.StartFailed: wire.StartFailed, keeper.Evicted: wire.Evicted,
}

// withStatus returns record with what the keeper knows filled in.
func withStatus(record wire.Attempt, status keeper.Status) wire.Attempt {
	record.PID, record.Started = status.PID, status.Started
	if end := status.End; end != nil {
		record.Ended, record.Cause, record.ExitCode = end.Time, causes[end.Cause], end.Code
		record.Message, record.Stopped, record.StopReason, record.Lane = end.Message, end.Stopped, end.StopReason, end.Lane
	}
	return record
}

// update applies news of an attempt, and reports it. It needs r.mu.
func (r *Runner) update(a *attempt, status keeper.Status) {
	defer r.noteStuck(a, status.Stuck)
	if a.ended() || status.End == nil && status.Started == a.record.Started {
		return
	}
	started := a.record.Started == 0 && status.Started != 0
	a.record, a.before = withStatus(a.record, status), status.Before.CPU
	if end := status.End; end != nil {
		a.written, a.record.Usage = end.Written, r.finalUsage(a, end.Usage)
		a.record.Brief = a.suitsLane && end.Cause == keeper.Exited && end.Code == 0 && time.Duration(end.Time-status.Started) < brief
		if end.Lane == wire.LanePassed {
			a.scratch = "" // It has gone to the next.
		}
	}
	r.progressed(a, started)
	if a.amended {
		r.refit(a)
	}
}

// noteStuck reports, once, that an attempt has outlived SIGKILL. It needs r.mu.
func (r *Runner) noteStuck(a *attempt, message string) {
	if message == "" || a.stuck != "" || a.ended() {
		return
	}
	a.stuck = message
	r.log.Warn("a task that has been killed does not end", append(keyAttrs(a.key), "why", message)...)
	r.reportStuck(a)
}

func (r *Runner) reportStuck(a *attempt) {
	if a.stuck != "" && !a.ended() && a.stamp.Pool == r.stamp.Pool {
		r.report.Stuck = append(r.report.Stuck, wire.Stuck{Key: a.key, Message: a.stuck})
		r.announce()
	}
}

// progressed follows a change of an attempt's record. It needs r.mu.
func (r *Runner) progressed(a *attempt, started bool) {
	a.markBegun()
	if a.ended() {
		close(a.done)
		if a.record.Lane != wire.LanePassed {
			r.spawn(func() { r.complain("give back a task's CPUs", r.cpus.release(a)) })
		}
		if isLatency(a.record.Room) {
			r.spawn(r.protectMemory)
		}
		r.countEnd(a)
		r.unwatch(a)
		r.images.Release(a.name)
		r.clearScratch(a)
	}
	if a.stamp.Pool != r.stamp.Pool {
		r.dropIfForeign(a)
		return
	}
	r.reportOn(a, started)
}

// reportOn needs r.mu.
func (r *Runner) reportOn(a *attempt, started bool) {
	if started && a.record.Lane != wire.LanePassed { // or the leader would take its lane back
		r.report.Started = append(r.report.Started, a.key)
	}
	switch {
	case a.over():
		r.report.Ended = append(r.report.Ended, a.record)
		r.announce()
	case started:
		time.AfterFunc(startNewsDelay, r.announce)
	}
}

// startNewsDelay lets the start of a brief task share a commit with its end, where it would hold that up.
const startNewsDelay = 10 * time.Millisecond

// announce wakes the sender of reports.
func (r *Runner) announce() {
	select {
	case r.news <- struct{}{}:
	default:
	}
}

// endHere ends an attempt of which the keeper has no record. It needs r.mu.
func (r *Runner) endHere(a *attempt, end keeper.End) {
	if end.Time = time.Now().UnixNano(); a.want != nil {
		end.Stopped, end.StopReason = a.want.Stop != 0, a.want.StopReason
	}
	r.update(a, keeper.Status{PID: a.record.PID, Started: a.record.Started, End: &end})
}

// steer changes what is wanted of an attempt. A stop is never taken back. It needs r.mu.
func (r *Runner) steer(a *attempt, want keeper.Want) {
	if a.ended() || a.want != nil && (*a.want == want || a.want.Stop != 0 && want.Stop == 0) {
		return
	}
	a.want = &want
	switch {
	case a.abort == nil:
		r.keeper.Steer(a.name, want)
	case want.Stop != 0:
		a.abort()
	}
}

func (r *Runner) kill(a *attempt) { r.steer(a, keeper.Want{Stop: int(syscall.SIGKILL)}) }
