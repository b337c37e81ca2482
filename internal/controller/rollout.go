package controller

import (
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// A rollout is one look at a service: which replicas stay, which are to be replaced, and the commands that follow.
type rollout struct {
	*state.Service
	all []*Replica
	// target is the job of which replicas are added: the wanted revision's, unless the update has halted.
	target *state.Job
	// fresh replicas stay. stale ones are of another revision, or on a node that they must leave. trials are the new ones that have halted the update.
	fresh, stale, trials []*Replica
	// retiring counts those that have been told to stop.
	retiring int

	commands []state.Command
}

func newRollout(s *state.State, v *state.Service, now state.Time) *rollout {
	r := &rollout{Service: v, all: Replicas(s, v, now), target: s.Job(v.Wanted().Job)}
	failsNew := func(x *Replica) bool { return x.Job.ID == v.Wanted().Job && x.Failures > 0 && !x.Retiring() }
	if slices.ContainsFunc(r.all, failsNew) {
		r.target = s.Job(r.fallback())
	}
	for _, x := range r.all {
		switch {
		case x.Retiring():
			r.retiring++
		case r.halted() && failsNew(x) && !x.misplaced():
			r.trials = append(r.trials, x)
		case x.misplaced() || x.Job != r.target && (!r.halted() || !x.healthy()):
			r.stale = append(r.stale, x)
		default:
			r.fresh = append(r.fresh, x)
		}
	}
	return r
}

// fallback is the job of the revision that is best known to work: the wanted one's, if no earlier one is.
func (r *rollout) fallback() api.JobID {
	if r.Proven != 0 {
		return r.Proven
	}
	for _, revision := range r.Revisions {
		if slices.ContainsFunc(r.all, func(x *Replica) bool { return x.Job.ID == revision.Job && x.healthy() }) {
			return revision.Job
		}
	}
	return r.Wanted().Job
}

func (r *rollout) halted() bool { return r.target.ID != r.Wanted().Job }

// surge is how many replicas beyond those wanted may wait or run while others are replaced. In a fenced service the scheduler keeps them waiting.
func (r *rollout) surge() int { return (r.Replicas+3)/4 + count(r.stale, (*Replica).cutOff) }

// stop takes a replica out of a list.
func (r *rollout) stop(list *[]*Replica, x *Replica) {
	message := fmt.Sprintf("its service was scaled to %d", r.Replicas)
	switch {
	case x.misplaced():
		message = fmt.Sprintf("it was replaced, since node %s is %s", x.node.Name, x.node.State())
	case x.Job.ID != r.Wanted().Job:
		message = fmt.Sprintf("it was replaced by revision %d", r.Wanted().Number)
	case r.halted():
		message = "the update has halted"
	}
	r.commands = append(r.commands, &state.StopReplica{Job: x.Job.ID, Index: x.Position, Message: message})
	if *list = slices.DeleteFunc(*list, func(o *Replica) bool { return o == x }); x.runs() {
		r.retiring++
	}
}

// trim stops the replicas of a list that are beyond a number.
func (r *rollout) trim(list *[]*Replica, keep int) {
	if excess := len(*list) - max(keep, 0); excess > 0 {
		for _, x := range byRemoval(*list, r.Replicas)[:excess] {
			r.stop(list, x)
		}
	}
}

// shrink stops what is not wanted, and what has been replaced.
func (r *rollout) shrink() {
	r.trim(&r.trials, min(r.Replicas, 1)) // one is enough to find out whether the cause goes away
	if r.halted() {                       // new replicas that have yet to prove themselves go before any old one
		for _, x := range slices.Clone(r.fresh) {
			if len(r.fresh) > r.Replicas && x.Job != r.target && !x.Ready {
				r.stop(&r.fresh, x)
			}
		}
	}
	r.trim(&r.fresh, r.Replicas)
	for _, x := range slices.Clone(r.stale) {
		// It serves nobody. One of the proven revision may do so again, which the new one has yet to show.
		if x.Job != r.target && x.Job.ID != r.Proven && (!x.runs() || x.Failures > 0 && !x.Ready && !x.cutOff()) {
			r.stop(&r.stale, x)
		}
	}
	// One that is cut off goes as soon as another runs in its place; any other, once that one is ready.
	inTouch := len(r.stale) - count(r.stale, (*Replica).cutOff)
	r.trim(&r.stale, min(r.Replicas-count(r.fresh, isReady), max(inTouch, r.Replicas-count(r.fresh, (*Replica).runs))))
}

// grow adds the replicas that are missing, under the lowest indexes that are free.
func (r *rollout) grow() {
	missing := min(r.Replicas-len(r.fresh), r.Replicas+r.surge()-len(r.fresh)-len(r.stale))
	displaced := count(r.stale, (*Replica).misplaced) - count(r.fresh, func(x *Replica) bool { return !x.runs() && x.Displaced })
	for index, used := 0, r.all; missing > 0 && index < 4*limit.Replicas; index++ {
		if len(used) > 0 && used[0].Position == index {
			used = used[1:]
			continue
		}
		r.commands = append(r.commands, &state.AddReplica{Job: r.target.ID, Index: index, Displaced: displaced > 0})
		missing, displaced = missing-1, displaced-1
	}
}

// makeWay stops replicas before their successor has started, where there is no other way, and claims their room for it.
// It goes on only once that one is ready. It reports whether one waits for room that none would make.
func (r *rollout) makeWay(ask MakeWay) (blocked, known bool) {
	const mostTried = 64
	starting := func(x *Replica) bool { return !x.Ready && (x.runs() || x.Failures > 0) && !x.cutOff() }
	waiting := slices.IndexFunc(r.fresh, func(x *Replica) bool { return !x.runs() })
	if waiting < 0 || len(r.stale) == 0 || r.retiring > 0 || slices.ContainsFunc(r.fresh, starting) {
		return false, true
	}
	var candidates []state.TaskRef
	for _, x := range byRemoval(r.stale, r.Replicas) {
		if x.runs() && x.Stop == 0 && !x.holdsLease() && len(candidates) < mostTried {
			candidates = append(candidates, x.ref())
		}
	}
	successor := r.fresh[waiting].Job
	leaving, room, known := ask(successor.ID, candidates)
	// A large successor may need the room of several, but the service must go on.
	if len(leaving) == 0 || len(leaving) > (count(r.all, (*Replica).runs)+1)/2 {
		return true, known
	}
	for _, x := range slices.Clone(r.stale) {
		if slices.Contains(leaving, x.ref()) {
			r.stop(&r.stale, x)
		}
	}
	r.commands = append(r.commands, &state.Claim{Job: successor.ID, Rooms: []state.Room{room}})
	return false, true
}

// settle retires the revisions that have no use left.
func (r *rollout) settle() {
	wanted := r.Wanted().Job
	c := &state.SettleService{Name: r.Name}
	c.Proven = r.Proven != wanted && r.Replicas > 0 && count(r.all, func(x *Replica) bool { return x.Job.ID == wanted && x.Ready && x.Failures == 0 }) >= r.Replicas
	for _, revision := range r.Revisions {
		used := slices.ContainsFunc(r.all, func(x *Replica) bool { return x.Job.ID == revision.Job })
		if !used && revision.Job != wanted && (revision.Job != r.Proven || c.Proven) {
			c.Retire = append(c.Retire, revision.Job)
		}
	}
	if c.Proven || len(c.Retire) > 0 {
		r.commands = append(r.commands, c)
	}
}

// nextTurn is when a replica next becomes ready, or has its failures forgotten.
func (r *rollout) nextTurn(now state.Time) (next state.Time) {
	for _, x := range r.all {
		if x.Up == 0 || !x.runs() {
			continue
		}
		if at := x.Up.Add(r.MinReady); at > now {
			next = state.Sooner(next, at)
		}
		if x.Failures > 0 {
			next = state.Sooner(next, x.Up.Add(state.Steady))
		}
	}
	return next
}
