package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// scarcest is the resource of which a queue is given the least of what it asks for.
func (q *queue) scarcest() state.Resource {
	scarcest := state.CPUs
	for k := range state.Kinds {
		if q.demand.Of(k) > 0 && compareRatios(q.deserved.Of(k), q.demand.Of(k), q.deserved.Of(scarcest), q.demand.Of(scarcest)) < 0 {
			scarcest = k
		}
	}
	return scarcest
}

// sharesOf sums up what has set a queue's share of its scarcest resource.
func (p *pass) sharesOf(q *queue) *api.Finding {
	k := q.scarcest()
	how, remedy := q.account(k)
	return &api.Finding{Reason: api.ReasonShare, Remedy: remedy, Message: fmt.Sprintf("it deserves %s, and holds %s: %s", k.Format(q.deserved.Of(k)), k.Format(q.booked.Of(k)), how)}
}

// account puts in words how a queue came by its share of a resource, and what would raise that.
func (q *queue) account(k state.Resource) (how, remedy string) {
	const notWeight = "; a higher weight would change nothing"
	amount := func(r state.Resources) string { return k.Format(r.Of(k)) }
	asks, parent := "it asks for "+amount(q.demand), "the pool's "
	if q.parent.parent != nil {
		parent = q.parent.name + "'s "
	}
	switch setBy := q.setBy(k); {
	case setBy == byDemand:
		return "that is all that it asks for", "weight counts only among queues that ask for more than they get"
	case setBy == byGuarantee && q.guarantee.Of(k) < q.asked.Of(k):
		return fmt.Sprintf("that is its guarantee of %s, shrunk because the guarantees add up to more than there is", amount(q.asked)), "add nodes, or lower other guarantees"
	case setBy == byGuarantee:
		return "that is its guarantee, which is at least what its weight or its demand would give", ""
	case setBy == byDeserved:
		return fmt.Sprintf("its deserved is set to %s, out of %s%s", amount(q.rules.Deserved), parent, amount(q.parent.deserved)), "change or remove its deserved" + notWeight
	case setBy == byCeiling && q.deserved.Of(k) == q.rules.Capability.Of(k):
		return asks + ", and is held to its capability", "raise the capability" + notWeight
	case setBy == byCeiling && q.deserved.Of(k) < q.ceiling.Of(k):
		return asks + ", and the limits of the queues beneath it allow no more", "raise those" + notWeight
	case setBy == byCeiling:
		return fmt.Sprintf("%s, and its siblings' guarantees leave no more of %s%s", asks, parent, amount(q.parent.ceiling)), "lower their guarantees" + notWeight
	}
	weights, rest := 0, q.parent.deserved.Of(k)
	for _, sibling := range q.parent.children {
		if sibling.setBy(k) == byWeight {
			weights += sibling.rules.Weight
		} else {
			rest -= sibling.deserved.Of(k)
		}
	}
	of := parent + amount(q.parent.deserved)
	if q.parent.parent == nil && q.parent.deserved.Of(k) < q.parent.ceiling.Of(k) {
		of = parent + "unreserved " + amount(q.parent.deserved)
	}
	if rest < q.parent.deserved.Of(k) {
		of = fmt.Sprintf("the %s that are left of %s beside the shares that are not set by weight", k.Format(rest), of)
	}
	switch {
	case weights > q.rules.Weight:
		return fmt.Sprintf("%s, and by weight gets %d/%d of %s", asks, q.rules.Weight, weights, of), "a higher weight or a guarantee would raise it"
	case rest < q.parent.deserved.Of(k):
		return asks + ", and gets " + of, "a guarantee would raise it, and a higher weight might"
	case q.parent.parent != nil:
		return asks + ", and gets all of " + of, "muster why queue " + q.parent.name
	}
	return asks + ", and gets all of " + of, "add nodes"
}

func (p *pass) shares(leaf *queue) []api.Share {
	shares := []api.Share{}
	for k := range state.Kinds {
		if k != state.CPUs && leaf.demand.Max(leaf.deserved).Of(k) == 0 {
			continue
		}
		unit := cmp.Or(map[state.Resource]float64{state.Mem: 1}[k], float64(api.CPU))
		number := func(r state.Resources) float64 { return float64(r.Of(k)) / unit }
		for q, top := leaf, len(shares); q != p.root; q = q.parent {
			how, _ := q.account(k)
			shares = slices.Insert(shares, top, api.Share{
				Queue: q.name, Resource: k.String(), Of: number(q.parent.deserved), Weight: q.rules.Weight, Guarantee: number(q.guarantee),
				Ceiling: number(q.ceiling), Demand: number(q.demand), Deserved: number(q.deserved), SetBy: string(q.setBy(k)), Message: how,
			})
		}
	}
	return shares
}
