package scheduler_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// check looks at a pool that has settled.
func (r *referee) check() {
	r.checkNodes()
	if r.checkServices(); !r.rich {
		r.checkShares()
	}
	r.checkBookings()
	all, explainer := r.models(), r.scheduler.Explainer()
	for j := range r.state.JobsAfter(0, true) {
		if j.Spec.Service == "" {
			r.checkJob(j)
		} else if !j.HasPending() {
			continue
		}
		why, err := explainer.Why(j.ID, j.ID%4 == 0)
		r.must(err)
		vague := why.Reason == "" || strings.HasSuffix(why.Message, " ") || strings.Contains(why.Message, "about to") || strings.Contains(why.Message, "  ")
		r.require(j.State() != api.Pending || !vague, "job %d waits with no reason: %+v", j.ID, why)
		r.require(j.ID%4 == 0 || explainer.Reason(j) == why.Reason, "job %d has the reason %q, and in brief %q", j.ID, why.Reason, explainer.Reason(j))
		r.checkNothingFits(j, all)
	}
	for q := range r.state.Queues() {
		why, err := explainer.WhyQueue(q.Name)
		r.require(err == nil && why.Message != "", "queue %s is not explained: %v", q.Name, err)
	}
}

func (r *referee) checkNodes() {
	type use struct {
		booked    state.Resources
		cpus      fit.CPUSet
		fractions api.CPUs
		gpus      [4]int64
	}
	uses := map[state.NodeID]use{}
	for _, t := range r.running() {
		u := uses[t.Node]
		r.require(t.CPUs.Common(u.cpus) == 0, "a CPU is owned twice on %s", t.Node)
		if u.booked, u.cpus = u.booked.Plus(t.Booked), u.cpus.Union(t.CPUs); len(t.CPUs) == 0 {
			u.fractions += t.Booked.CPUs
		}
		for gpu := range t.GPUs.All() {
			u.gpus[gpu] += t.Share
			r.require(u.gpus[gpu] <= fit.Whole, "GPU %d of %s is overbooked", gpu, t.Node)
		}
		uses[t.Node] = u
	}
	for n := range r.state.Nodes() {
		u, factor := uses[n.ID], max(n.Oversell, api.CPU)
		r.require(n.Booked == u.booked && slices.Equal(n.Taken.CPUs, u.cpus) && n.Mem >= u.booked.Mem && u.cpus.Len()+int((u.fractions+factor-1)/factor) <= len(n.CPUs),
			"node %s has booked %s on %s, and its tasks %+v", n.ID, n.Booked, n.Taken.CPUs, u)
	}
}

func (r *referee) checkShares() {
	queues := r.scheduler.Queues()
	for i, all := range r.models() {
		k := state.Resource(i)
		of := func(a api.Amounts) float64 { return float64(state.ResourcesOf(api.Resources(a)).Of(k)) }
		left := map[string]float64{"": all[""].ceiling}
		for _, q := range queues {
			m, st, parent := all[q.Name], q.Status, state.ParentOf(q.Name)
			r.require(of(st.Booked) == m.booked && of(st.Demand) == m.demand && of(st.Ceiling) == m.ceiling && math.Abs(of(st.Deserved)-m.deserved) <= rounding,
				"%s of queue %s: the scheduler has %+v, and the model %+v", k, q.Name, st, m)
			left[q.Name], left[parent] = of(st.Deserved), left[parent]-of(st.Deserved)
			r.require(left[parent] >= 0, "the shares of %s beside %s add up to more than there is", k, q.Name)
		}
	}
}

// checkBookings demands that whoever is in a booking's way has been told to stop, a grace before its start.
func (r *referee) checkBookings() {
	for booking := range r.state.Reservations() {
		if booking.Buffer || booking.Start.Add(-r.state.Policy.Grace) > r.now {
			continue
		}
		for _, room := range booking.Rooms {
			n := r.state.Node(room.Node)
			if n == nil || n.State() != api.NodeReady {
				continue
			}
			left := n.Cost(n.Installed(), len(n.CPUs))
			for _, t := range r.running() {
				if t.Node == n.ID && t.Reservation != booking.Name && t.Stop == 0 {
					left = left.Minus(n.Cost(t.Booked, t.CPUs.Len()))
				}
			}
			r.require(left.Covers(n.Reserved(room.Amount)), "%s has %s on %s, and is left %s", booking.Name, room.Amount, n.ID, left)
		}
	}
}

func (r *referee) checkJob(j *state.Job) {
	c := j.Counts()
	r.require(c.Total() == j.Spec.Array.Len() && (j.Ended != 0) == (c.Ended() == c.Total()) && (j.Spec.Array.Limit == 0 || j.Running <= j.Spec.Array.Limit),
		"job %d of %d tasks, ended at %d, has %+v", j.ID, j.Spec.Array.Len(), j.Ended, c)
	if j.Spec.Gang == nil {
		return
	}
	goesOn, parts := false, map[state.NodeID]int{}
	for t := range j.Tasks(api.Running) {
		if goesOn = goesOn || t.Stop == 0; j.Spec.Gang.Nodes > 0 {
			part, used := parts[t.Node]
			r.require(!used || part == j.Spec.Part(t.Position), "two parts of job %d share node %s", j.ID, t.Node)
			parts[t.Node] = j.Spec.Part(t.Position)
		}
	}
	for position := range j.Spec.Gang.Min {
		t, _ := j.Task(position)
		r.require(!goesOn || t.State == api.Succeeded || t.State == api.Running && t.Stop == 0, "job %d runs without its task %d", j.ID, position)
	}
}

// checkNothingFits holds the greedy scheduler against the obvious way to schedule, while no room is held.
func (r *referee) checkNothingFits(j *state.Job, all [state.Kinds]models) {
	if r.state.Policy.Backfill != api.BackfillGreedy || j.Spec.Gang != nil || j.Spec.Scavenges() || len(slices.Collect(r.state.Reservations())) > 0 || r.anyClaim() {
		return
	}
	for _, request := range dueTasks(j, r.now) {
		for n := range r.state.Nodes() {
			r.require(!r.suits(j, n) || !r.fitsByRules(j, request, n) || refusal(all, j, request, false) != "", "job %d waits, though it fits on %s", j.ID, n.ID)
		}
	}
}

// checkFixedPoint demands that a new leader finds nothing to do.
func (r *referee) checkFixedPoint() {
	_, err := scheduler.New(r.state.Clone(), r.connected).Pass(r.now, 1, func(c state.Command) error { return fmt.Errorf("a new leader would still do %T%[1]v", c) })
	r.require(err == nil, "%v", errors.Unwrap(err))
}
