package keeper

import (
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/keeper/output"
)

// finish records and announces the end, once no process is left. It needs keeper.steps,
// which the caller keeps until it has launched next, if the process has handed its lane on.
func (p *process) finish(end End) (next *process) {
	k := p.keeper
	p.mu.Lock()
	p.exited, p.over = true, true
	p.mu.Unlock()
	if p.init != nil {
		k.children.signal(p.init, unix.SIGKILL)
	}
	if p.streams != nil {
		if trouble := p.streams.end(); end.Message == "" {
			end.Message = trouble
		}
		end.Written = p.streams.spool.written.Load()
	}

	k.ending.enter()
	if p.child != nil && !p.isExec {
		end.Usage = usageOf(p.child.used.Load())
	}
	counted := p.account(&end)
	want := p.want.Load()
	end.Time, end.Stopped, end.StopReason = time.Now().UnixNano(), want.Stop != 0 && !p.isExec, want.StopReason
	for _, file := range p.spec.Files {
		os.Remove(file.Path)
	}
	if next = p.lane.handOn(p, end, counted); next == nil {
		p.conclude(end)
	}
	k.ending.leave()
	p.leaveParent()
	p.linger()
	return next
}

// conclude ends a process that leaves its cgroup to no other.
func (p *process) conclude(end End) {
	k := p.keeper
	// Without its first entry there is no record to add to, and nothing has run.
	if !p.offRecord {
		if err := appendRecord(k.folder.record(p.name), record{End: &end}); err != nil && !p.isExec {
			k.complain("record an exit", err)
			k.mu.Lock()
			k.unrecorded[p.name] = true
			k.mu.Unlock()
		}
	}
	k.announce(p, func(s *Status) { s.End, s.Stuck = &end, "" })
	p.lane.end()
	p.handle.Close()
	// The cgroup is empty, so its removal can go on while the pool commits the end.
	if p.hasGroup() {
		runtime.Gosched() // or the news would wait on this thread until the kernel is done
		k.complain("remove a cgroup", p.spec.Group.Remove())
	}
}

// linger looks after a process that has ended, until it is forgotten.
func (p *process) linger() {
	k, name := p.keeper, p.name
	if !p.isExec {
		time.AfterFunc(syncAfter, func() { k.secure(name) })
		return
	}
	// What is kept of an exec goes once nobody has read it for a while.
	p.readers.whenAway(func() {
		k.steps.RLock()
		defer k.steps.RUnlock()
		k.forget(name)
		k.complain("discard the output of an exec", output.Remove(k.folder.ExecOutput(name)))
	})
}

// secure gets an exit that the pool has not taken onto the disk, if need be by trying until there is room.
func (k *keeper) secure(name string) {
	p := k.find(name)
	if p == nil {
		return
	}
	k.mu.Lock()
	unrecorded, end := k.unrecorded[name], p.status.End
	k.mu.Unlock()
	if unrecorded {
		k.steps.RLock()
		err := appendRecord(k.folder.record(name), record{End: end})
		k.steps.RUnlock()
		if err != nil {
			p.linger()
			return
		}
		k.mu.Lock()
		delete(k.unrecorded, name)
		k.leaveIfIdle()
		k.mu.Unlock()
	}
	k.syncRecord(name)
}
