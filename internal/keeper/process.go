package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
	"github.com/muster/muster/internal/keeper/output"
	"github.com/muster/muster/internal/keeper/stage"
)

// A process is a task's first process with all its descendants, or one started beside it by exec.
type process struct {
	keeper *keeper
	name   string
	isExec bool
	parent *process // of an exec
	lane   *lane
	// handle is on its cgroup, and passes on with a lane. It belongs to whoever launches it and then to its supervisor.
	handle *cgroupfs.Handle

	want atomic.Pointer[Want]
	// lost is set, to the reason, once it is to be killed and end as [Lost].
	lost atomic.Pointer[string]
	// eviction is not handed over in an upgrade: the agent repeats it.
	eviction atomic.Pointer[Eviction]
	wake     chan struct{}
	// changed is notified when status changes or the output grows.
	changed broadcast
	status  Status // guarded by keeper.mu
	readers readers

	// launched is closed once the start has succeeded or failed. The fields below it are then fixed.
	launched  chan struct{}
	spec      Spec
	child     *child
	init      *child   // of its namespaces, if it is an isolated task
	streams   *streams // nil if the process was not started by this keeper
	outcome   *outcome
	orphan    *orphan // set if it is a dead keeper's
	offRecord bool    // set if its start could not be recorded
	bornIn    bool    // set if it need not join its cgroup to be reached through that

	course course // changed only by its supervisor, under keeper.steps

	// mu keeps an exec from starting in a group that is being frozen or emptied.
	// An exec's is taken after its parent's.
	mu     sync.Mutex
	paused bool
	exited bool // the first process has gone
	over   bool // all have
	execs  map[*process]bool
}

func (k *keeper) newProcess(spec Spec) *process {
	p := &process{
		keeper: k, name: spec.Name, spec: spec, handle: cgroupfs.Group(spec.Group).Handle(),
		wake: make(chan struct{}, 1), launched: make(chan struct{}), execs: map[*process]bool{},
		status: Status{Name: spec.Name, Label: spec.Label, Group: spec.Group},
	}
	p.want.Store(&p.spec.Want)
	return p
}

func (p *process) steer(want Want) {
	if want.Lose != "" {
		p.lose(want.Lose)
	}
	p.want.Store(&want)
	p.checkLease()
	p.nudge()
}

// nudge makes the supervisor look again.
func (p *process) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

var (
	errStopped = errors.New("told to stop before its start")
	errNoLease = errors.New(NoLease)
)

// live sees the process through from the outcome of its launch to its end, and so each that follows it in a lane.
// It releases keeper.steps, which has been held for it since before it was admitted.
func (p *process) live(launchErr error) {
	p.failIf(launchErr)
	p.keeper.steps.RUnlock()
	if launchErr == nil {
		p.supervise()
	}
}

// failIf ends a process whose launch has failed. It needs keeper.steps.
func (p *process) failIf(launchErr error) {
	switch {
	case launchErr == nil:
	case errors.Is(launchErr, errStopped):
		p.finish(End{})
	case errors.Is(launchErr, errNoLease):
		p.finish(End{Cause: Lost, Message: NoLease})
	default:
		p.finish(End{Cause: StartFailed, Code: stage.ExitOther, Message: launchErr.Error()})
	}
}

func (p *process) launch() error {
	k, spec := p.keeper, &p.spec
	defer close(p.launched)
	k.starting.enter()
	defer k.starting.leave()

	files := slices.Clone(spec.Files)
	for i := range spec.Files {
		spec.Files[i].Content = "" // neither recorded nor kept in memory
	}
	before := record{Version: recordVersion, Label: spec.Label, BootID: k.bootID, Files: spec.Files, Exec: p.isExec}
	if !p.isExec {
		before.Group = spec.Group
	}
	if err := appendRecord(k.folder.record(p.name), before); err != nil {
		p.offRecord = true
		return fmt.Errorf("cannot record the start: %w", explain(err))
	}
	if p.want.Load().Stop != 0 {
		return errStopped
	}
	for _, file := range files {
		if err := p.write(file); err != nil {
			return fmt.Errorf("cannot write the script or hostfile: %w", err)
		}
	}
	// A pool that was restored from a backup may use a name a second time.
	if err := output.Remove(spec.Output); err != nil {
		return err
	}
	streams, err := p.openStreams()
	if err != nil {
		return err
	}
	after := record{Started: time.Now().UnixNano()}
	status, err := p.fork(streams, &after)
	streams.closeTheirs()
	if err != nil {
		if streams.end(); p.hasGroup() { // The starter may have died just after its fork.
			k.complain("kill what a failed start has left", spec.Group.Kill())
		}
		return err
	}
	p.streams, p.outcome, p.course = streams, &outcome{fd: status}, course{Seen: SinceBoot(), KillAt: never}
	streams.begin()
	if spec.Attach != nil && spec.Attach.EOF {
		_ = streams.input.feed(context.Background(), &Input{EOF: true}) // It fails only if the process has left its terminal.
	}
	k.complain("record a pid", appendRecord(k.folder.record(p.name), after))
	k.announce(p, func(s *Status) { s.PID, s.Started = after.PID, after.Started })
	return nil
}

// fork makes the first process, notes it in after, and returns the start stage's status.
func (p *process) fork(streams *streams, after *record) (status int, err error) {
	if p.lane == nil {
		defer p.handle.Close()
	}
	entrance, err := p.handle.Entrance()
	if err != nil {
		return 0, err
	}
	p.bornIn = entrance.Dir != 0
	built, err := p.isolate()
	if err != nil {
		return 0, err
	}
	defer built.Close()
	p.child, err = p.keeper.children.start(func() (int, error) {
		if p.checkLease(); p.lost.Load() != nil {
			return 0, errNoLease
		}
		in := stage.Namespaces{Init: p.initPID(), Built: built}
		after.PID, status, err = p.keeper.starter.Start(p.spec.Plan, entrance, in, streams.theirs, streams.terminal != nil)
		if err == nil && (!p.bornIn || p.isExec) { // Otherwise a later keeper finds it by its cgroup.
			after.Ticks = startTicks(after.PID)
		}
		return after.PID, err
	})
	return status, err
}

// startTicks returns 0 if there is no such process.
func startTicks(pid int) uint64 {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := proc.Stat()
	return stat.Starttime
}

func (p *process) write(f File) error {
	file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = file.WriteString(f.Content)
	return errors.Join(err, p.handOver(int(file.Fd())), file.Close())
}

// handOver makes a file the property of the process's user.
func (p *process) handOver(fd int) error {
	if user := p.spec.Plan.User; user != nil {
		return unix.Fchown(fd, int(user.UID), -1)
	}
	return nil
}
