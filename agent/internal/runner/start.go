package runner

import (
	"context"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/keeper/stage"
	"github.com/muster/muster/internal/wire"
)

// pidsPerCPU bounds the processes and threads of a task, to stop a fork bomb. A fraction of a CPU counts as one.
const pidsPerCPU = 4096

// A launch is the copy of an attempt from which its start is prepared, without Runner.mu.
type launch struct {
	attempt     *attempt
	stamp       wire.Stamp
	room        wire.Room
	program     *wire.Program
	roster      *wire.Roster // nil unless it is a gang's
	lane        []*attempt
	enforcement enforcement
	// scratch and socket are paths as the task sees them.
	scratch  string
	socket   string
	oomScore int
	// root is the unpacked image, if the program has one. All tasks of that image share it, so none may write to it.
	root string
}

// start prepares an attempt in the background, and hands it to the keeper. It needs r.mu.
func (r *Runner) start(a *attempt) {
	if r.endIfCalledOff(a) {
		return
	}
	ctx, abort := context.WithCancel(r.ctx)
	a.abort = abort
	if a.scratch == "" {
		a.scratch = r.scratch.pathFor(a.key)
	}
	a.oomScore = r.oomScore(a)
	l := launch{
		attempt: a, stamp: a.stamp, room: a.record.Room, program: a.program.For(a.key.Index), roster: a.roster, lane: a.lane,
		enforcement: r.enforcement, scratch: a.scratch, socket: r.cfg.Socket, oomScore: a.oomScore,
	}
	r.spawn(func() {
		defer abort()
		spec, err := r.prepare(ctx, l)
		if err == nil && r.handOver(ctx, a, spec) {
			return
		}
		r.complain("remove a cgroup", spec.Group.Remove())
		r.mu.Lock()
		defer r.mu.Unlock()
		// After Close the leader assigns it again, to the next agent.
		if !r.closed && !r.endIfCalledOff(a) {
			r.endHere(a, keeper.End{Cause: keeper.StartFailed, Code: stage.ExitOther, Message: err.Error()})
		}
	})
}

// endIfCalledOff ends an attempt that is no longer to be started. It needs r.mu.
func (r *Runner) endIfCalledOff(a *attempt) bool {
	switch {
	case a.want.Stop != 0:
		r.endHere(a, keeper.End{})
	case r.unleased(a):
		r.endHere(a, keeper.End{Cause: keeper.Lost, Message: keeper.NoLease})
	}
	return a.ended()
}

// handOver returns false if the start has been called off.
func (r *Runner) handOver(ctx context.Context, a *attempt, spec keeper.Spec) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil || r.unleased(a) {
		return false
	}
	a.abort, a.group, spec.Want, spec.Label = nil, spec.Group, *a.want, a.label()
	if a.lane == nil {
		spec.Lane = nil
	}
	r.keeper.Start(spec)
	r.watchDrift()
	r.watchUse()
	r.watchMemory(a)
	return true
}

// prepare may return a spec with a group beside an error.
func (r *Runner) prepare(ctx context.Context, l launch) (keeper.Spec, error) {
	account, err := r.accounts.resolve(ctx, l.program.User)
	if err != nil {
		return keeper.Spec{}, err
	}
	if err := r.canIsolate(l, account); err != nil {
		return keeper.Spec{}, err
	}
	if err := r.useImage(ctx, &l, account); err != nil {
		return keeper.Spec{}, err
	}
	layOut := r.layOut
	if l.isolated() {
		layOut = r.layOutIsolated
	}
	spec, err := layOut(ctx, l, account)
	if err != nil {
		return spec, err
	}
	cpus, pinned, shared := r.cpus.all, false, false
	if !isScavenger(l.room) {
		own := func() cpuset.CPUSet {
			l.room = r.recordOf(l.attempt).Room // It may be resized while it waits.
			pinned, shared = len(l.room.CPUs) > 0, len(l.room.CPUs) == 0
			return cpuset.New(l.room.CPUs...)
		}
		if cpus, err = r.cpus.claim(ctx, l.attempt, own, func() {
			r.log.Warn("a task waits for CPUs that an earlier one still holds", keyAttrs(l.attempt.key)...)
		}); err != nil {
			return spec, err
		}
	}
	if r.usesAffinity(l.enforcement) {
		// Affinity is costly to change for a whole task, so a shared one gets all the CPUs.
		if spec.Plan.Affinity = r.cfg.CPUs; pinned {
			spec.Plan.Affinity = l.room.CPUs
		}
	}
	if l.enforcement.tree == nil {
		return spec, nil
	}
	if err := r.starting.enter(ctx); err != nil {
		return spec, err
	}
	defer r.starting.leave()
	if isLatency(l.room) {
		r.protectMemory()
	}
	limits := limits(l.room, cpus)
	limits.Hidden = r.hiddenDevices(l)
	if spec.Group, err = l.enforcement.tree.Create(spec.Name, limits); err != nil || !shared {
		return spec, err
	}
	return spec, r.cpus.share(l.attempt, spec.Group, cpus)
}

func limits(room wire.Room, cpus cpuset.CPUSet) cgroup.Limits {
	l := cgroup.Limits{CPUs: cpus.String(), Mems: cpuset.New(room.Mems...).String(), Memory: room.Limit}
	l.Pids = pidsPerCPU * max(room.MilliCPUs, 1000) / 1000
	if len(room.CPUs) == 0 || isScavenger(room) {
		l.MilliCPUs, l.PerSecond = room.MilliCPUs, room.Fitted
	}
	switch {
	case isScavenger(room):
		l.Priority = cgroup.Idle
	case isLatency(room):
		l.Priority, l.Protected = cgroup.High, room.Mem
	}
	return l
}
