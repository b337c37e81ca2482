// Package scheduler decides which task starts next, where, and who makes way
// for it. It only proposes: package state rechecks and records.
//
// Waiting tasks are grouped into classes whose members fare alike, so a pass
// looks at each class once, however many jobs it holds. Classes share the shape
// of their request, and a shape that fits nowhere is parked until a node gains room.
// pass.go has the policy from top to bottom, and resume.go the shorter way that a large pool takes between whole passes.
package scheduler

import (
	"cmp"
	"math"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// never is the end of what has no time limit.
const never = state.Time(math.MaxInt64)

// Scheduler holds indexes over one state. Measurements aside, it holds nothing that [New]
// cannot work out again, so a new leader makes the choices that a whole pass of the old one would have.
type Scheduler struct {
	state     *state.State
	connected Connected
	now       state.Time
	// stale is set if anything has changed since the last pass.
	stale bool
	// observed is the number of the state's commands whose changes it has seen.
	observed uint64
	// Probes counts the times that a request was held against a node: the cost of scheduling.
	Probes int

	tree
	hostIndex
	runIndex
	shapeIndex
	gainIndex
	gapIndex
	lineIndex
	thrift
	crowdIndex
	shunIndex
	gleaning
	packer
	// measured is what the nodes that can measure have last said that their tasks use.
	measured map[state.NodeID]state.Resources
	// seekers lists the classes that must be near other tasks. compared spares each choice a list.
	seekers  []*class
	compared []candidate
	jobs     state.ByJob[backlog]
	classes  map[kind]*class
	// special holds the classes that may use a reservation, and claimants the jobs for which evictions hold room.
	special   map[*class]struct{}
	claimants btree.Set[api.JobID]
	timers    *btree.BTreeG[timer]
	// last is the latest pass, whose holds and promises stand until the next.
	last *pass
}

// A timer marks when a job's begin time comes, or a task's retry.
type timer struct {
	at       state.Time
	job      api.JobID
	position int
}

const wholeJob = -1

// Connected reports whether orders can reach a node now. The state learns of a
// silent node only after a while, and a task placed there meanwhile would be stuck.
type Connected func(state.NodeID) bool

// New indexes a state, which it goes on reading. Every later change, of the
// state or of a node's connection, must be passed to [Scheduler.Observe].
func New(s *state.State, connected Connected) *Scheduler {
	sch := &Scheduler{state: s, connected: connected, now: s.Now, measured: map[state.NodeID]state.Resources{}, thrift: newThrift()}
	sch.index()
	return sch
}

func (sch *Scheduler) index() {
	s := sch.state
	*sch = Scheduler{
		state: s, connected: sch.connected, now: sch.now, Probes: sch.Probes, stale: true, measured: sch.measured, observed: s.Applied(), thrift: sch.thrift,
		crowdIndex: crowdIndex{tracked: map[crowdKey]*crowd{}}, shunIndex: newShunIndex(), gleaning: newGleaning(),
		tree: newTree(s), hostIndex: newHostIndex(), runIndex: newRunIndex(), shapeIndex: newShapeIndex(),
		classes: map[kind]*class{}, special: map[*class]struct{}{},
		timers: sorted(func(a, b timer) bool {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.job, b.job), cmp.Compare(a.position, b.position)) < 0
		}),
	}
	sch.last = &pass{Scheduler: sch}
	sch.gapVersion = 1
	for n := range s.Nodes() {
		sch.refreshNode(n.ID)
	}
	for j := range s.Unfinished() {
		if len(j.Spec.Placing.Apart) > 0 {
			sch.noteShuns(j.ID, j)
		}
	}
	for j := range s.Unfinished() {
		for _, in := range []api.State{api.Running, api.Pending} {
			for t := range j.Tasks(in) {
				sch.refreshTask(j.ID, t.Position)
			}
		}
		sch.refreshJob(j.ID)
	}
}

func sorted[T any](before func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(before, btree.Options{NoLocks: true})
}

// Observe brings the indexes up to date.
func (sch *Scheduler) Observe(changes state.Changes) {
	if changes.To > changes.From && changes.From <= sch.observed {
		if changes.To <= sch.observed { // those of its own pass
			return
		}
		sch.observed = changes.To
	}
	if changes.Settings { // rare enough to start over
		sch.index()
		return
	}
	if changes.Reservations {
		sch.layout, sch.divided = sch.layout+1, false
	}
	for i, id := range changes.Nodes {
		if i == 0 || id != changes.Nodes[i-1] {
			sch.refreshNode(id)
		}
	}
	for _, ref := range changes.Tasks {
		sch.refreshTask(ref.Job, ref.Position)
	}
	for i, id := range changes.Jobs {
		if i == 0 || id != changes.Jobs[i-1] {
			sch.refreshJob(id)
		}
	}
	if len(changes.Nodes)+len(changes.Tasks)+len(changes.Jobs) > 0 || changes.Reservations {
		sch.stale = true
		sch.earn(len(changes.Tasks) + 1)
	}
}

// Pass starts up to most tasks or gangs, and evicts for others, through apply, which must apply each command to the state.
//
// It returns when the next pass is due if nothing changes: now if it has more to do, and 0 for never.
func (sch *Scheduler) Pass(now state.Time, most int, apply func(state.Command) error) (state.Time, error) {
	before := sch.now
	sch.now = max(now, before, sch.state.Now)
	for t, ok := sch.timers.Min(); ok && t.at <= sch.now; t, ok = sch.timers.Min() {
		sch.timers.Delete(t)
		if t.position != wholeJob {
			sch.refreshRetry(t.job, t.position)
		}
		sch.refreshJob(t.job)
		sch.stale = true
	}
	if turn := sch.nextReservationTurn(before); turn != 0 && turn <= sch.now {
		sch.layout, sch.divided, sch.stale = sch.layout+1, false, true
	}
	if sch.stale || sch.reviewAt != 0 && sch.reviewAt <= sch.now {
		sch.forgetCrowds()
		var err error
		if sch.stale, err = sch.pass(most, apply); sch.stale || err != nil {
			return sch.now, err
		}
	}
	next, _ := sch.timers.Min()
	return state.Sooner(state.Sooner(next.at, sch.reviewAt), sch.nextReservationTurn(sch.now)), nil
}

// pass resumes the latest where it must save work, and else makes a whole one. It reports whether another could do more.
func (sch *Scheduler) pass(most int, apply func(state.Command) error) (again bool, err error) {
	p := sch.last
	if sch.stale && !sch.affordsWholePass() && p.mayResume() {
		p.budget, p.apply, p.started, p.rearranged, sch.reviewAt = most, apply, false, false, sch.now.Add(rest)
		if p.resume() {
			return p.finish(p.budget == 0 || p.rearranged || p.started && len(p.seekers) > 0)
		}
		most = p.budget
	}
	p.undo()
	probes := sch.Probes
	p = &pass{Scheduler: sch, budget: most, apply: apply}
	sch.last, sch.reviewAt = p, 0
	p.run()
	sch.pay(sch.Probes - probes - p.scoring)
	return p.finish(p.again())
}
