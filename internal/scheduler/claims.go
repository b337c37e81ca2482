package scheduler

import (
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// powers is which kinds of eviction may be used.
type powers struct{ preempt, reclaim bool }

func (p *pass) powers() powers { return powers{p.state.Policy.Preempt, p.state.Policy.Reclaim} }

// evictFor makes room for a class's first task or its gang, if the rules allow, and claims that room.
func (p *pass) evictFor(c *class) bool {
	plan := p.plan(c, p.powers())
	if plan == nil {
		return false
	}
	j, nd := p.state.Job(c.first.job), *c.need // which follows the class to its next job
	for _, v := range plan.victims {
		cause, message := state.ForPriority, fmt.Sprintf("preempted by job %d, of priority %d", j.ID, j.Spec.Priority)
		if v.user.queue != c.queue() {
			cause, message = state.ForShare, fmt.Sprintf("queue %s took back its share, for job %d", j.Spec.Queue, j.ID)
		}
		p.do(&state.Evict{Job: v.job, Position: v.position, Message: message, Cause: cause})
	}
	claims := slices.Clone(j.Claims)
	for i, part := range nd.parts {
		claims = append(claims, state.Room{Node: plan.nodes[i], Amount: part.amount})
	}
	p.do(&state.Claim{Job: j.ID, Rooms: claims})
	p.claim(j, c.user, &nd, plan.nodes)
	p.budget--
	p.rearranged = true
	return true
}

func (p *pass) claimHold(j *state.Job, nd *need, nodes []state.NodeID) hold {
	held := hold{from: p.now, until: never, job: j.ID, claim: true, inside: p.state.Booking(j.Spec.Reservation)}
	held.pledges = p.pledge(held, nd, nodes, func(r *run) bool { return r.leaving })
	return held
}

func (p *pass) claim(j *state.Job, u *user, nd *need, nodes []state.NodeID) {
	held := p.claimHold(j, nd, nodes)
	for _, room := range p.rooms(nd, nodes) {
		held.amount = room.Amount
		p.hold(p.hosts[room.Node], held)
	}
	u.take(nd.total)
	p.claimed = append(p.claimed, claimed{u, nd.total})
}

// settleClaims starts the tasks whose victims have gone, holds the room of those that still wait, and drops the other claims.
func (p *pass) settleClaims() {
	if p.claimants.Len() == 0 {
		return
	}
	ids := p.claimants.Keys()
	unsettled := make([][]hold, len(ids))
	for i, id := range ids {
		unsettled[i] = p.pledgeClaims(p.state.Job(id))
	}
	defer p.dropLapsedPledges()
	for i, id := range ids {
		j := p.state.Job(id)
		var kept []state.Room
		if j.Spec.Gang != nil {
			lapse(unsettled[i][0])
			if due := p.due(j); len(due) > 0 && j.Running == 0 && p.settleClaim(j, due[0], j.Claims) {
				kept = j.Claims
			}
		} else {
			kept = p.settleEach(j, unsettled[i])
		}
		if p.err == nil && !slices.Equal(p.state.Job(id).Claims, kept) {
			p.do(&state.Claim{Job: id, Rooms: kept})
		}
	}
}

// pledgeClaims pledges a job's claims until each has its turn, and returns the hold of each.
// Amounts add up in any order, but a claim that is settled earlier could take just the NUMA node or the GPU that was freed for this one.
func (p *pass) pledgeClaims(j *state.Job) (holds []hold) {
	size := 1
	if j.Spec.Gang != nil {
		size = len(j.Claims)
	}
	for claims := range slices.Chunk(j.Claims, size) {
		nd := p.needOf(j, entry{})
		if j.Spec.Gang == nil {
			nd.single(0, claims[0].Amount)
		}
		var held hold
		if nodes := p.claimedNodes(nd, claims); nodes != nil {
			if held = p.claimHold(j, nd, nodes); len(held.pledges) > 0 {
				for _, room := range p.rooms(nd, nodes) {
					p.hold(p.hosts[room.Node], held)
				}
			}
		}
		holds = append(holds, held)
	}
	return holds
}

func lapse(held hold) {
	for _, pl := range held.pledges {
		pl.until = 0
	}
}

func (p *pass) dropLapsedPledges() {
	p.ruling = slices.DeleteFunc(p.ruling, func(pl *pledge) bool { return pl.until == 0 })
	p.held = slices.DeleteFunc(p.held, func(h *host) bool {
		h.holds = slices.DeleteFunc(h.holds, func(held hold) bool { return len(held.pledges) > 0 && held.pledges[0].until == 0 })
		if len(h.holds) == 0 {
			p.gain(h)
		}
		return len(h.holds) == 0
	})
	for i, h := range p.held {
		h.heldAt = i
	}
}

// claimedNodes returns those of some claims, or nil if they are no longer for a need.
func (p *pass) claimedNodes(nd *need, claims []state.Room) (nodes []state.NodeID) {
	if nd.spec.Scavenges() || !slices.EqualFunc(claims, nd.parts, func(claim state.Room, part part) bool { return claim.Amount == part.amount }) {
		return nil
	}
	for _, claim := range claims {
		if h := p.hosts[claim.Node]; h == nil || !h.open || nd.suits(&h.node) != fits {
			return nil
		}
		nodes = append(nodes, claim.Node)
	}
	return nodes
}

func (p *pass) settleEach(j *state.Job, unsettled []hold) (kept []state.Room) {
	waiting := map[state.Resources]int{}
	for n, room := range j.Claims {
		lapse(unsettled[n])
		j = p.state.Job(j.ID)
		due := p.due(j)
		tasks := 0 // several variants may ask for the same
		i := slices.IndexFunc(due, func(e entry) bool {
			if j.Spec.Request(0, e.grown) == room.Amount {
				tasks += e.tasks
			}
			return tasks > waiting[room.Amount]
		})
		if i >= 0 && p.settleClaim(j, due[i], []state.Room{room}) {
			kept = append(kept, room)
			waiting[room.Amount]++
		}
	}
	return kept
}

// settleClaim reports whether the claim stands: it does while the runs that are leaving would make it good.
func (p *pass) settleClaim(j *state.Job, e entry, claims []state.Room) (stands bool) {
	nd, u := p.needOf(j, e), p.queues[j.Spec.Queue].user(j.Owner.UID)
	inside, nodes := p.state.Booking(j.Spec.Reservation), p.claimedNodes(nd, claims)
	if nodes == nil || inside != nil && inside.Start > p.now {
		return false
	}
	good := func(v view) bool {
		return p.limitInside(inside, u, nd.total).reason == "" && p.hasRoomOn(u.queue, nd, nodes, v)
	}
	if v := (view{inside: inside}); p.goesOn() && good(v) {
		if seats := p.seatsOf(u.queue, nd, nodes, v); seats != nil {
			p.launch(j, e, seats, nil)
			return false
		}
	}
	p.afterLeaving(func() {
		v := view{inside: inside, evicted: true}
		stands = good(v) || p.withClaimsAfter(j.ID, func() bool { return good(v) })
	})
	if stands {
		p.claim(j, u, nd, nodes)
	}
	return stands
}

// withClaimsAfter asks with the claims of later jobs in the books, as they were when a job's claim was made.
// They may fill a guarantee that would else stand in its way, and it would be dropped and made again in every pass.
func (p *pass) withClaimsAfter(id api.JobID, ask func() bool) bool {
	count := func(sign func(state.Resources) state.Resources) {
		p.claimants.Ascend(id+1, func(later api.JobID) bool {
			j := p.state.Job(later)
			p.queues[j.Spec.Queue].user(j.Owner.UID).take(sign(totalOf(j.Claims)))
			return true
		})
	}
	count(func(r state.Resources) state.Resources { return r })
	defer count(negative)
	return ask()
}
