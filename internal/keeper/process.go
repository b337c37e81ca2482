package keeper

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/keeper/output"
	"github.com/muster/muster/internal/keeper/stage"
)

// A process is a task's first process with all its descendants, or one started beside it by exec.
type process struct {
	keeper *keeper
	name   string
	isExec bool
	parent *process // of an exec

	want atomic.Pointer[Want]
	// lost is set, to the reason, once it is to be killed and end as [Lost].
	lost atomic.Pointer[string]
	wake chan struct{}
	// changed is notified when status changes or the output grows.
	changed broadcast
	status  Status // guarded by keeper.mu
	readers readers

	// launched is closed once the start has succeeded or failed. The fields below it are then fixed.
	launched chan struct{}
	spec     Spec
	child    child
	streams  *streams // nil if the process was not started by this keeper
	failure  chan string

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
		keeper: k, name: spec.Name, spec: spec,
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

// live sees the process through from the outcome of its launch to its end.
func (p *process) live(launchErr error) {
	switch {
	case launchErr == nil:
		p.finish(p.supervise())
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

	before := record{Version: recordVersion, Label: spec.Label, BootID: k.bootID, ScriptPath: spec.ScriptPath, Exec: p.isExec}
	if !p.isExec {
		before.Group = spec.Group
	}
	if err := appendRecord(k.folder.record(p.name), before); err != nil {
		return fmt.Errorf("cannot record the start: %w", err)
	}
	if p.want.Load().Stop != 0 {
		return errStopped
	}
	if err := p.writeScript(); err != nil {
		return fmt.Errorf("cannot write the script: %w", err)
	}
	// A pool that was restored from a backup may use a name a second time.
	if err := output.Remove(spec.Output); err != nil {
		return err
	}
	streams, err := p.openStreams()
	if err != nil {
		return err
	}
	var outcome *os.File
	after := record{Started: time.Now().UnixNano()}
	p.child, err = k.children.start(func() (pid int, err error) {
		if p.checkLease(); p.lost.Load() != nil {
			return 0, errNoLease
		}
		if pid, outcome, err = stage.Start(spec.Plan, spec.Group, p.isExec, streams.theirs, streams.terminal != nil); err == nil {
			after.PID, after.Ticks = pid, startTicks(pid)
		}
		return pid, err
	})
	streams.begin()
	if err != nil {
		_ = streams.end() // Nothing has been written.
		return err
	}
	p.streams, p.failure = streams, make(chan string, 1)
	go func() { p.failure <- stage.Outcome(outcome) }()
	k.complain("record a pid", appendRecord(k.folder.record(p.name), after))
	k.announce(p, func(s *Status) { s.PID, s.Started = after.PID, after.Started })
	return nil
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

func (p *process) writeScript() error {
	if p.spec.ScriptPath == "" {
		return nil
	}
	file, err := os.OpenFile(p.spec.ScriptPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = file.WriteString(p.spec.Script)
	p.spec.Script = ""
	return errors.Join(err, p.handOver(file), file.Close())
}

// handOver makes file the property of the process's user.
func (p *process) handOver(file *os.File) error {
	if user := p.spec.Plan.User; user != nil {
		return file.Chown(int(user.UID), -1)
	}
	return nil
}

// finish records and announces the end, once no process is left.
func (p *process) finish(end End) {
	k := p.keeper
	p.mu.Lock()
	p.exited, p.over = true, true
	p.mu.Unlock()
	if p.streams != nil {
		if err := p.streams.end(); err != nil && end.Message == "" {
			end.Message = fmt.Sprintf("cannot keep its output: %v", err)
			if end.Code == 0 {
				end.Code = stage.ExitOther
			}
		}
		end.Written = p.streams.spool.written.Load()
	}

	k.ending.enter()
	if p.hasGroup() {
		p.account(&end)
	}
	end.Time, end.Stopped = time.Now().UnixNano(), p.want.Load().Stop != 0 && !p.isExec
	if p.spec.ScriptPath != "" {
		os.Remove(p.spec.ScriptPath)
	}
	k.complain("record an exit", appendRecord(k.folder.record(p.name), record{End: &end}))
	k.announce(p, func(s *Status) { s.End = &end })
	// The cgroup is empty, so its removal can go on while the pool commits the end.
	if p.hasGroup() {
		runtime.Gosched() // or the news would wait on this thread until the kernel is done
		k.complain("remove a cgroup", p.spec.Group.Remove())
	}
	k.ending.leave()

	if p.isExec {
		p.leaveParent()
		return
	}
	name := p.name
	time.AfterFunc(syncAfter, func() {
		if k.find(name) != nil {
			k.syncRecord(name)
		}
	})
}

// account adds what the cgroup has counted. A shell may exit with 0 after its
// child was killed for want of memory, so it is the count that tells.
func (p *process) account(end *End) {
	usage, err := p.spec.Group.Usage()
	if err != nil {
		p.keeper.complain("read a task's usage", err)
		return
	}
	end.Usage = &Usage{CPU: usage.CPU, PeakMemory: usage.PeakMemory}
	if usage.OOMKills > 0 && end.Cause != Lost {
		end.Cause = OutOfMemory
		if end.Code == 0 {
			end.Code = signalCode(unix.SIGKILL)
		}
	}
}

func signalCode(sig unix.Signal) int { return 128 + int(sig) }
