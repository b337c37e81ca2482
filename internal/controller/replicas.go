package controller

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Replica is a task of a service that waits or runs.
type Replica struct {
	state.Task
	Job      *state.Job
	Revision int
	// Ready is set once it has been up for minReady, on a node that is in touch.
	Ready bool
	// Failures counts those in a row, until it has been up for a while.
	Failures int
	// Tier is the score of its node.
	Tier int
	node *state.Node // nil while it waits
}

// Shown is what users see of it, beside its task.
func (r *Replica) Shown(s *state.State) *api.ServiceReplica {
	shown := &api.ServiceReplica{
		Service: r.Job.Spec.Service, Revision: r.Revision, Ready: r.Ready, Failures: r.Failures, DeletionCost: r.DeletionCost, Tier: r.Tier,
	}
	if v := s.Service(shown.Service); v != nil {
		if b := s.BalancerFor(s.Job(v.Wanted().Job).Spec); b != nil {
			shown.Balancer = b.Name
		}
	}
	return shown
}

// Replicas lists a service's by index, those that are stopping included.
func Replicas(s *state.State, v *state.Service, now state.Time) (replicas []*Replica) {
	balancer := s.BalancerFor(s.Job(v.Wanted().Job).Spec)
	for _, revision := range v.Revisions {
		j := s.Job(revision.Job)
		for t := range j.Tasks(api.Pending) {
			replicas = append(replicas, &Replica{Task: t, Job: j, Revision: revision.Number, Failures: t.RetriesUsed})
		}
		for t := range j.Tasks(api.Running) {
			r := &Replica{Task: t, Job: j, Revision: revision.Number, Failures: t.RetriesUsed, node: s.Node(t.Node)}
			r.Tier, r.Ready = balancer.TierOf(r.node), t.Up != 0 && t.Up.Add(v.MinReady) <= now && t.Stop == 0 && !r.cutOff()
			if t.Up != 0 && t.Up.Add(state.Steady) <= now {
				r.Failures = 0
			}
			replicas = append(replicas, r)
		}
	}
	slices.SortFunc(replicas, func(a, b *Replica) int { return cmp.Compare(a.Position, b.Position) })
	return replicas
}

func (r *Replica) runs() bool   { return r.node != nil }
func (r *Replica) cutOff() bool { return r.runs() && r.node.Unreachable != 0 }

// holdsLease reports whether it is fenced and cut off. It then keeps its place until its lease has run out, and starts again by itself.
func (r *Replica) holdsLease() bool { return r.cutOff() && r.Job.Spec.Fence }

// misplaced reports whether it must move. One that is being evicted already does.
func (r *Replica) misplaced() bool {
	return !r.holdsLease() && (r.cutOff() || r.runs() && r.node.Drain != nil && r.Stop == 0)
}

// healthy reports whether it runs, and has not lately failed.
func (r *Replica) healthy() bool { return r.runs() && r.Failures == 0 }

func (r *Replica) ref() state.TaskRef {
	return state.TaskRef{Node: r.Node, Job: r.Job.ID, Position: r.Position}
}

func count(replicas []*Replica, is func(*Replica) bool) (n int) {
	for _, r := range replicas {
		if is(r) {
			n++
		}
	}
	return n
}

func isReady(r *Replica) bool { return r.Ready }

func rank(first bool) int {
	if first {
		return 0
	}
	return 1
}

// byRemoval sorts replicas into the order in which they go: those that do no work, then by deletion cost, then from the lowest tier,
// then those that are beyond the spread of a service of so many, then the youngest.
func byRemoval(replicas []*Replica, wanted int) []*Replica {
	beyondSpread := map[*Replica]bool{}
	order := func(a, b *Replica) int {
		return cmp.Or(
			cmp.Compare(rank(a.Stop != 0), rank(b.Stop != 0)),
			cmp.Compare(rank(!a.runs() || a.cutOff()), rank(!b.runs() || b.cutOff())), cmp.Compare(rank(a.misplaced()), rank(b.misplaced())),
			cmp.Compare(a.DeletionCost, b.DeletionCost), cmp.Compare(a.Tier, b.Tier), cmp.Compare(rank(beyondSpread[a]), rank(beyondSpread[b])),
			cmp.Compare(rank(a.Failures > 0), rank(b.Failures > 0)), cmp.Compare(b.Started, a.Started), cmp.Compare(b.Position, a.Position))
	}
	replicas = slices.SortedFunc(slices.Values(replicas), order)
	kept := map[[2]string]int{}
	for _, r := range slices.Backward(replicas) {
		if !r.runs() {
			continue
		}
		spread := r.Job.Spec.Placing.Spread
		domain := func(s state.Spread) [2]string { return [2]string{s.Key, r.node.Labels[s.Key]} }
		if beyondSpread[r] = slices.ContainsFunc(spread, func(s state.Spread) bool { return kept[domain(s)] >= s.Cap().Of(wanted) }); !beyondSpread[r] {
			for _, s := range spread {
				kept[domain(s)]++
			}
		}
	}
	slices.SortFunc(replicas, order)
	return replicas
}
