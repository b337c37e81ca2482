package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/state"
)

// An offer is the room that a node has for a need. Of offers that will do, the most preferred is taken, and then that of the best score.
type offer struct {
	node      *state.Node
	room      state.Resources
	preferred int64
	score     float64
}

func (o offer) covers(p part) bool { return o.room.Covers(p.costOn(o.node)) }

// arrange returns a node for each part, or nil, and leaves the parts seated in the sketch. It takes the
// fullest that will do, which keeps whole nodes free; a gang that needs several takes the fewest.
func (nd *need) arrange(offers []offer, sk *sketch) []state.NodeID {
	slices.SortFunc(offers, func(a, b offer) int {
		return cmp.Or(cmp.Compare(b.preferred, a.preferred), cmp.Compare(b.score, a.score), compareAmounts(a.room, b.room), cmp.Compare(a.node.ID, b.node.ID))
	})
	const mostSteps = 8 // from the most preferred nodes alone to ever more of them
	for i, steps := 1, 0; i < len(offers) && steps < mostSteps; i++ {
		if offers[i].preferred == offers[i-1].preferred {
			continue
		}
		if nodes := nd.arrangeOn(offers[:i], sk); nodes != nil {
			return nodes
		}
		steps++
	}
	return nd.arrangeOn(offers, sk)
}

func (nd *need) arrangeOn(offers []offer, sk *sketch) []state.NodeID {
	if nd.apart {
		return nd.fill(offers, sk)
	}
	whole, tried := nd.whole(), 0
	for _, o := range offers {
		// A gang's own rules may forbid any one node, so it does not try them all.
		if o.covers(whole) && (tried < mostCompared || len(nd.parts) == 1) {
			tried++
			if nodes := nd.fillFrom([]offer{o}, sk); nodes != nil {
				return nodes
			}
		}
	}
	if len(nd.parts) == 1 {
		return nil
	}
	nodes := nd.fill(slices.SortedStableFunc(slices.Values(offers), func(a, b offer) int {
		if nd.total.GPUs == 0 { // it keeps away from free GPUs
			a.room.GPUs, b.room.GPUs = min(b.room.GPUs, 1), min(a.room.GPUs, 1)
		}
		return cmp.Or(cmp.Compare(b.preferred, a.preferred), compareAmounts(b.room, a.room))
	}), sk)
	if nodes == nil && nd.smallest() != nd.largest().amount { // unlike members may fit where the largest take the tightest room
		return nd.fill(slices.SortedStableFunc(slices.Values(offers), func(a, b offer) int { return compareAmounts(a.room, b.room) }), sk)
	}
	return nodes
}

func (nd *need) largestFirst() []int { return nd.largestAmong(func(int) bool { return true }) }

func (nd *need) largestAmong(chosen func(part int) bool) (order []int) {
	for i := range nd.parts {
		if chosen(i) {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return compareAmounts(nd.parts[b].amount, nd.parts[a].amount) })
	return order
}

// byDomain groups what lies on nodes by the values of some labels, in the order in which those first come.
func byDomain[T any](items []T, keys []string, nodeOf func(T) *state.Node) (groups [][]T) {
	places := map[string]int{}
	for _, item := range items {
		values := ""
		for _, key := range keys {
			values += nodeOf(item).Labels[key] + " "
		}
		if _, listed := places[values]; !listed {
			places[values], groups = len(groups), append(groups, nil)
		}
		groups[places[values]] = append(groups[places[values]], item)
	}
	return groups
}

// fill is fillFrom, but tries one domain after another for a gang whose members must be near each other.
// Under several spreads the first member's node can block all the rest, so a few others are tried first in turn.
func (nd *need) fill(offers []offer, sk *sketch) []state.NodeID {
	const mostTurns = 8
	groups, turns := [][]offer{offers}, 1
	if keys := sk.gathersBy(nd); keys != nil {
		groups = byDomain(offers, keys, func(o offer) *state.Node { return o.node })
	}
	if len(nd.spec.Placing.Spread) > 1 {
		turns = mostTurns
	}
	for _, group := range groups {
		for first := range min(turns, len(group)) {
			if nodes := nd.fillFrom(slices.Concat(group[first:], group[:first]), sk); nodes != nil {
				return nodes
			}
		}
	}
	return nil
}

// fillFrom gives each part, largest first, to the first offer that still has room for it. It uses the offers up.
func (nd *need) fillFrom(offers []offer, sk *sketch) []state.NodeID {
	order, before := nd.largestFirst(), len(sk.seats)
	nodes, next := make([]state.NodeID, len(nd.parts)), 0
	for rank, i := range order {
		p := nd.parts[i]
		if rank > 0 && (p.amount != nd.parts[order[rank-1]].amount || nd.counted && nd.spec.Gang.RoleAt(p.first).Name != nd.spec.Gang.RoleAt(nd.parts[order[rank-1]].first).Name) {
			next = 0
		}
		for next < len(offers) && (!offers[next].covers(p) || sk.seat(nd, p, offers[next].node) != fits) {
			next++
		}
		if next == len(offers) {
			sk.rollBack(before)
			return nil
		}
		o := &offers[next]
		if nodes[i], o.room = o.node.ID, o.room.Minus(p.costOn(o.node)); nd.apart {
			o.room = state.Resources{}
		}
	}
	return nodes
}

// rooms adds up the cost of the parts on each of their nodes, which must exist.
func (sch *Scheduler) rooms(nd *need, nodes []state.NodeID) (rooms []state.Room) {
	at := map[state.NodeID]int{}
	for i, id := range nodes {
		if _, listed := at[id]; !listed {
			at[id], rooms = len(rooms), append(rooms, state.Room{Node: id})
		}
		rooms[at[id]].Amount = rooms[at[id]].Amount.Plus(nd.parts[i].costOn(&sch.hosts[id].node))
	}
	return rooms
}
