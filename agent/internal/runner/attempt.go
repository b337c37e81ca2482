package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/fxamacker/cbor/v2"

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
	replica bool
	counted count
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
	a.program, a.roster = nil, nil
	select {
	case <-a.begun:
	default:
		close(a.begun)
	}
}

const labelVersion = 1

// A label is stored in the keeper's record, and tells a later agent which attempt a process is.
type label struct {
	Version   int    `cbor:"1,keyasint"`
	Pool      string `cbor:"2,keyasint"`
	Epoch     uint64 `cbor:"3,keyasint"`
	Term      uint64 `cbor:"4,keyasint"`
	Job       uint64 `cbor:"5,keyasint"`
	Index     int    `cbor:"6,keyasint"`
	Attempt   int    `cbor:"7,keyasint"`
	MilliCPUs int64  `cbor:"8,keyasint"`
	CPUs      []int  `cbor:"9,keyasint,omitempty"`
	Mem       int64  `cbor:"10,keyasint,omitempty"`
	Limited   bool   `cbor:"11,keyasint,omitempty"`
	Fenced    bool   `cbor:"12,keyasint,omitempty"`
	GPUs      []int  `cbor:"13,keyasint,omitempty"`
	GPUShare  int64  `cbor:"14,keyasint,omitempty"`
	Mems      []int  `cbor:"15,keyasint,omitempty"`
	Class     string `cbor:"16,keyasint,omitempty"`
	Scratch   int64  `cbor:"17,keyasint,omitempty"`
	// ScratchDir is bytes, since a path need not be UTF-8.
	ScratchDir []byte `cbor:"18,keyasint,omitempty"`
	Replica    bool   `cbor:"19,keyasint,omitempty"`
}

// label needs Runner.mu.
func (a *attempt) label() []byte {
	stamp, key, room := a.stamp, a.key, a.record.Room
	data, _ := cbor.Marshal(label{ // Numbers and text always encode.
		labelVersion, stamp.Pool, stamp.Epoch, stamp.Term, key.Job, key.Index, key.Attempt,
		room.MilliCPUs, room.CPUs, room.Mem, room.Limited, a.fenced, room.GPUs,
		room.GPUShare, room.Mems, room.Class, room.Scratch, []byte(a.scratch), a.replica,
	})
	return data
}

func attemptOf(status keeper.Status) (*attempt, error) {
	var l label
	if err := cbor.Unmarshal(status.Label, &l); err != nil {
		return nil, fmt.Errorf("read the keeper's record %s: %w", status.Name, err)
	}
	if l.Version > labelVersion {
		return nil, fmt.Errorf("the keeper's record %s has format %d, and this release knows %d: run the newer muster that wrote it",
			status.Name, l.Version, labelVersion)
	}
	a := newAttempt(wire.Stamp{Pool: l.Pool, Epoch: l.Epoch, Term: l.Term}, wire.Key{Job: l.Job, Index: l.Index, Attempt: l.Attempt},
		wire.Room{
			MilliCPUs: l.MilliCPUs, CPUs: l.CPUs, Mem: l.Mem, Limited: l.Limited, GPUs: l.GPUs,
			GPUShare: l.GPUShare, Mems: l.Mems, Class: l.Class, Scratch: l.Scratch,
		})
	a.group, a.fenced, a.replica = status.Group, l.Fenced, l.Replica
	// An end whose folder has gone already must be in the Hello: after a reboot the leader would take it for lost.
	if _, err := os.Lstat(string(l.ScratchDir)); status.End == nil || !errors.Is(err, fs.ErrNotExist) {
		a.scratch = string(l.ScratchDir)
	}
	return a, nil
}

var causes = map[keeper.Cause]wire.Cause{
	keeper.Exited: wire.Exited, keeper.Signalled: wire.Signalled, keeper.OutOfMemory: wire.OutOfMemory,
	keeper.TimedOut: wire.TimedOut, keeper.Lost: wire.Lost, keeper.StartFailed: wire.StartFailed,
}

// withStatus returns record with what the keeper knows filled in.
func withStatus(record wire.Attempt, status keeper.Status) wire.Attempt {
	record.PID, record.Started = status.PID, status.Started
	if end := status.End; end != nil {
		record.Ended, record.Cause, record.ExitCode = end.Time, causes[end.Cause], end.Code
		record.Message, record.Stopped = end.Message, end.Stopped
		if end.Usage != nil {
			record.Usage = &wire.Usage{CPUTime: int64(end.Usage.CPU), PeakMem: end.Usage.PeakMemory}
		}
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
	a.record = withStatus(a.record, status)
	if status.End != nil {
		a.written = status.End.Written
	}
	r.progressed(a, started)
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
		r.spawn(func() { r.complain("give back a task's CPUs", r.cpus.release(a)) })
		if isLatency(a.record.Room) {
			r.spawn(r.protectMemory)
		}
		r.countEnd(a)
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
	if started {
		r.report.Started = append(r.report.Started, a.key)
	}
	if a.over() {
		r.report.Ended = append(r.report.Ended, a.record)
	}
	r.announce()
}

// announce wakes the sender of reports.
func (r *Runner) announce() {
	select {
	case r.news <- struct{}{}:
	default:
	}
}

// endHere ends an attempt of which the keeper has no record. It needs r.mu.
func (r *Runner) endHere(a *attempt, end keeper.End) {
	end.Time, end.Stopped = time.Now().UnixNano(), a.want != nil && a.want.Stop != 0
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
