package runner

import (
	"context"
	"time"

	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

const (
	// brief is the longest that a task runs for which a lane is worth having.
	brief = 25 * time.Millisecond
	// A cgroup is passed on with at most so much memory charged to it, and so small a part of its limit.
	mostLeftover  = 4 << 20
	leftoverParts = 16
)

// laneTime is the longest that a lane keeps its room from other jobs, and its news from the pool. Tests lengthen it.
var laneTime = 200 * time.Millisecond

// suitsLane says whether tasks like a, of that program, can follow each other in one cgroup and one scratch folder.
func suitsLane(a *attempt, program *wire.Program) bool {
	room := a.record.Room
	return program != nil && program.Tasks > 1 && !program.Isolate && program.Image == "" && program.Attach == nil &&
		a.roster == nil && !a.replica && !a.fenced && room.Scratch == 0 && !isScavenger(room)
}

// followers returns the attempts of a lane, which the runner does not enter until it hears that they have had their turns. It needs r.mu.
func (r *Runner) followers(first *attempt, indexes []int) (lane []*attempt) {
	for _, index := range indexes {
		a := newAttempt(first.stamp, wire.Key{Job: first.key.Job, Index: index, Attempt: 1}, first.record.Room)
		a.want, a.terms, a.suitsLane, a.scratch = first.want, first.terms, true, r.scratch.pathFor(a.key)
		lane = append(lane, a)
	}
	return lane
}

// layOutLane returns nil if l has no lane. It reads attempts that nobody else knows of yet.
func (r *Runner) layOutLane(l launch, user account, first keeper.Spec, place placer) *keeper.Lane {
	if len(l.lane) == 0 {
		return nil
	}
	lane := &keeper.Lane{For: laneTime, Scratch: l.scratch, Leftover: mostLeftover}
	if l.room.Limit > 0 {
		lane.Leftover = min(mostLeftover, l.room.Limit/leftoverParts)
	}
	common := r.variables(l, user.home, first.Plan.Dir, "")
	for _, a := range l.lane {
		l.attempt, l.scratch = a, a.scratch
		spec, variables := r.describe(l, user, place)
		turn := keeper.Turn{Name: a.name, Label: a.label(), Scratch: a.scratch, Output: spec.Output, Redirect: spec.Plan.Output}
		for name, value := range variables {
			if value != common[name] {
				turn.Env = append(turn.Env, name+"="+value)
			}
		}
		for _, file := range spec.Files {
			turn.Files = append(turn.Files, file.Path)
		}
		lane.Turns = append(lane.Turns, turn)
	}
	return lane
}

// closeLane keeps the tasks behind a from starting. It needs r.mu.
func (r *Runner) closeLane(a *attempt) {
	if a.abort != nil {
		a.lane = nil
	} else if a.lane != nil {
		r.keeper.CloseLane(a.name)
	}
}

// closeLanes returns once the runner knows of every attempt that has started, and none will start unasked.
func (r *Runner) closeLanes(ctx context.Context) error {
	var open []*attempt
	r.mu.Lock()
	for _, a := range r.attempts {
		if r.closeLane(a); a.lane != nil {
			open = append(open, a)
		}
	}
	r.mu.Unlock()
	for _, a := range open {
		if err := await(ctx, a.begun); err != nil {
			return err
		}
	}
	return nil
}

// hear takes in the keeper's news of one attempt, or of those that have had their turns in a lane. It needs r.mu.
func (r *Runner) hear(news []keeper.Status) {
	first := r.attempts[news[0].Name]
	if first == nil {
		return
	}
	attempts := append([]*attempt{first}, first.lane...)[:len(news)]
	if last := attempts[len(attempts)-1]; last != first {
		r.cpus.pass(first, last)
	}
	for i, a := range attempts {
		r.attempts[a.name], a.group, a.oomScore = a, first.group, first.oomScore
		r.update(a, news[i])
	}
	if len(attempts) > 1 {
		r.watchMemory(attempts[len(attempts)-1])
	}
}
