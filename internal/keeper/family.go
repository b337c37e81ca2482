package keeper

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/cgroup"
)

// A process's family is its cgroup. One that has none of its own makes do with
// its process group, and those of its execs.

func (p *process) hasGroup() bool { return !p.isExec && p.spec.Group != cgroup.Group{} }

// signalSome sends sig to the first process alone or, with execs, to the process group of each exec.
func (p *process) signalSome(sig unix.Signal, execs bool) {
	if !execs {
		p.keeper.children.signal(p.child, sig)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for exec := range p.execs {
		exec.signalAll(sig)
	}
}

// signalAll sends sig once to every process of the family.
func (p *process) signalAll(sig unix.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signalAllLocked(sig)
}

func (p *process) signalAllLocked(sig unix.Signal) {
	if p.over {
		return
	}
	group := p.spec.Group
	switch {
	case !p.hasGroup():
		p.signalGroup(sig)
		for exec := range p.execs {
			exec.signalAll(sig)
		}
	case sig == unix.SIGKILL:
		p.keeper.children.signal(p.child, sig)
		p.keeper.complain("kill a task", group.Kill())
	default:
		// A start stage that was not born in the cgroup may have yet to join it.
		if !p.bornIn && !p.outcome.known() {
			p.keeper.children.signal(p.child, sig)
		}
		p.keeper.complain("signal a task", group.Signal(sig))
	}
}

// signalGroup signals the first process's group, or the process itself if it has yet to begin one.
func (p *process) signalGroup(sig unix.Signal) {
	if errors.Is(unix.Kill(-p.child.pid, sig), unix.ESRCH) {
		p.keeper.children.signal(p.child, sig)
	}
}

func (p *process) processGroups() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	pgids := []int{p.child.pid}
	for exec := range p.execs {
		pgids = append(pgids, exec.child.pid)
	}
	return pgids
}

func (p *process) setPaused(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused = paused
	freeze, sig := p.spec.Group.Thaw, unix.SIGCONT
	if paused {
		freeze, sig = p.spec.Group.Freeze, unix.SIGSTOP
	}
	if err := freeze(); errors.Is(err, errors.ErrUnsupported) {
		p.signalAllLocked(sig)
	} else {
		p.keeper.complain("pause or resume a task", err)
	}
}

// allGone reports whether the family has died out. Call it only after the first process has been reaped.
// If SIGKILL should have done its work by now, overdue has it search a process
// group for anything but zombies, whose parent may have left it and never reap them.
func (p *process) allGone(overdue bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.exited = true
	switch {
	case len(p.execs) > 0:
	case p.hasGroup():
		p.over, _ = p.handle.Empty() // After an error it is asked again.
	default:
		p.over = errors.Is(unix.Kill(-p.child.pid, 0), unix.ESRCH) || overdue && !groupLives(p.child.pid)
	}
	return p.over
}
