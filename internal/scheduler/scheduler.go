// Package scheduler decides which task starts next, and where. It only
// proposes: package state rechecks and records.
//
// A pass costs what has changed, not what waits. Waiting tasks are grouped by
// the shape of their request. A shape that fits nowhere is parked, and is
// looked at again only for a node that has gained room.
package scheduler

import (
	"cmp"
	"fmt"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Scheduler holds indexes over one state. It holds nothing that [New] cannot
// work out again, so a new leader makes the choices that the old one would have.
type Scheduler struct {
	state     *state.State
	connected Connected
	jobs      map[api.JobID]*backlog
	classes   map[shape]*class
	// active holds the classes that may fit somewhere, by their first entry.
	active *btree.BTreeG[*class]
	// limited holds those that can only fit on the nodes that they were woken for, if on any.
	limited map[*class]struct{}
	nodes   nodeIndex
	timers  *btree.BTreeG[timer]
	now     state.Time
	// Probes counts the times that a request was held against a node: the cost of scheduling.
	Probes int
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
	sch := &Scheduler{
		state: s, connected: connected, jobs: map[api.JobID]*backlog{}, classes: map[shape]*class{}, limited: map[*class]struct{}{},
		active: newTree(func(a, b *class) int { return a.first.compare(b.first) }),
		timers: newTree(func(a, b timer) int {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.job, b.job), cmp.Compare(a.position, b.position))
		}),
		nodes: newNodeIndex(), now: s.Now,
	}
	for n := range s.Nodes() {
		sch.refreshNode(n.ID)
	}
	for j := range s.Unfinished() {
		for t := range j.Tasks(api.Pending) {
			sch.timers.Set(timer{t.NotBefore, j.ID, t.Position})
		}
		sch.refreshJob(j.ID)
	}
	return sch
}

func newTree[T any](compare func(a, b T) int) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(func(a, b T) bool { return compare(a, b) < 0 }, btree.Options{NoLocks: true})
}

// Observe brings the indexes up to date.
func (sch *Scheduler) Observe(changes state.Changes) {
	for _, ref := range changes.Tasks {
		sch.refreshTask(ref.Job, ref.Position)
	}
	for _, id := range changes.Jobs {
		sch.refreshJob(id)
	}
	for _, id := range changes.Nodes {
		sch.refreshNode(id)
	}
}

// Pass starts up to most tasks, by priority and then by job id, through
// apply, which must apply each command to the state. A task that fits nowhere
// is passed by those that do.
//
// It returns when the next pass is due if nothing changes: now if it stopped at most, and 0 for never.
func (sch *Scheduler) Pass(now state.Time, most int, apply func(state.Command) error) (state.Time, error) {
	sch.now = max(now, sch.state.Now)
	for t, ok := sch.timers.Min(); ok && t.at <= sch.now; t, ok = sch.timers.Min() {
		sch.timers.Delete(t)
		sch.refreshTask(t.job, t.position)
		sch.refreshJob(t.job)
	}
	for c, ok := sch.active.Min(); ok; c, ok = sch.active.Min() {
		if most == 0 {
			return sch.now, nil
		}
		n := sch.find(c)
		if n == nil {
			sch.park(c)
			continue
		}
		start := &state.Start{Job: c.first.job, Position: sch.next(c.first), Node: n.ID}
		if cpus := c.request.CPUs; cpus.Whole() {
			start.CPUs = n.Layout().Pick(n.Owned, int(cpus/api.CPU))
		}
		if err := apply(start); err != nil {
			return 0, fmt.Errorf("the scheduler proposed what the state refuses: %w", err)
		}
		most--
		sch.refreshTask(start.Job, start.Position)
		sch.refreshJob(start.Job)
		sch.refreshNode(start.Node)
	}
	next, _ := sch.timers.Min()
	return next.at, nil
}
