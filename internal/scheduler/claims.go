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
		message := fmt.Sprintf("preempted by job %d, of priority %d", j.ID, j.Spec.Priority)
		if v.user.queue != c.queue() {
			message = fmt.Sprintf("queue %s took back its share, for job %d", j.Spec.Queue, j.ID)
		}
		p.do(&state.Evict{Job: v.job, Position: v.position, Message: message})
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

func (p *pass) claim(j *state.Job, u *user, nd *need, nodes []state.NodeID) {
	held := hold{from: p.now, until: never, job: j.ID, claim: true, inside: p.state.Booking(j.Spec.Reservation)}
	held.pledge = p.pledge(held, nd, nodes, func(r *run) bool { return r.leaving })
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
	for _, id := range p.claimants.Keys() {
		j := p.state.Job(id)
		var kept []state.Room
		if j.Spec.Gang != nil {
			if due := p.due(j); len(due) > 0 && j.Running == 0 && p.settleClaim(j, due[0], j.Claims) {
				kept = j.Claims
			}
		} else {
			kept = p.settleEach(j)
		}
		if p.err == nil && !slices.Equal(p.state.Job(id).Claims, kept) {
			p.do(&state.Claim{Job: id, Rooms: kept})
		}
	}
}

func (p *pass) settleEach(j *state.Job) (kept []state.Room) {
	waiting := map[state.Resources]int{}
	for _, room := range j.Claims {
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
	inside := p.state.Booking(j.Spec.Reservation)
	if !slices.EqualFunc(claims, nd.parts, func(claim state.Room, part part) bool { return claim.Amount == part.amount }) || inside != nil && inside.Start > p.now {
		return false
	}
	nodes := make([]state.NodeID, len(claims))
	for i, claim := range claims {
		if h := p.hosts[claim.Node]; h == nil || !h.open || nd.suits(&h.node) != fits || nd.spec.Scavenges() {
			return false
		}
		nodes[i] = claim.Node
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
