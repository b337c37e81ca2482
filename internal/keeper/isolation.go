package keeper

import "os"

// An isolated task has an init beside it. Its first process and its execs are still the keeper's own children.

// isolate starts the init, if the process is to have one. built is otherwise nil.
func (p *process) isolate() (built *os.File, err error) {
	if p.isExec || p.spec.Plan.Isolation == nil {
		return nil, nil
	}
	p.init, err = p.keeper.children.start(func() (pid int, err error) {
		pid, built, err = p.keeper.starter.StartInit(p.spec.Plan.Isolation, p.keeper.null)
		return pid, err
	})
	return built, err
}

// initPID is 0 unless the process's task has a living init. It holds for as long as no child is reaped.
func (p *process) initPID() int {
	switch {
	case p.parent != nil:
		return p.parent.initPID()
	case p.init == nil || p.init.status() != nil:
		return 0
	}
	return p.init.pid
}

// awaitNamespaces holds an exec up until the first process has passed through them, unless a pause keeps that from it.
func (p *process) awaitNamespaces() {
	if p.init != nil && p.outcome != nil && !p.want.Load().Paused {
		p.outcome.await()
	}
}
