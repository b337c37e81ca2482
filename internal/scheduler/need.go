package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A need is what must be found for one start: of a task, or of the members of a gang.
type need struct {
	// parts each go on one node; if apart is set, each on a node of its own.
	parts []part
	apart bool
	total state.Resources

	// selectors are the job's and its queues'; require is their text.
	selectors []api.Selector
	require   string
	uid       uint32
	limit     time.Duration
	evictable bool
	// joins is set for a member that would join a running gang. It goes on only, or else on none of avoid.
	joins bool
	only  state.NodeID
	avoid []state.NodeID
}

// A part is the tasks from first on that go to one node.
type part struct {
	first, count int
	amount       state.Resources
}

func baseNeed(s *state.State, spec *state.Spec, uid uint32) *need {
	nd := &need{uid: uid, limit: spec.Time, evictable: spec.Evictable()}
	var texts []string
	add := func(selector api.Selector) {
		if !selector.IsZero() {
			nd.selectors, texts = append(nd.selectors, selector), append(texts, selector.String())
		}
	}
	add(spec.Require.Selector)
	for q := range s.Path(spec.Queue) {
		add(q.Rules.Require.Selector)
	}
	nd.require = strings.Join(texts, ",")
	return nd
}

// single makes it the need of one task.
func (nd *need) single(position int, amount state.Resources) *need {
	nd.parts, nd.total = []part{{position, 1, amount}}, amount
	return nd
}

// members is the need of the first count members of a gang.
func (nd *need) members(spec *state.Spec, count int, request func(position int) state.Resources) *need {
	gang := *nd
	gang.parts, gang.total, gang.apart = nil, state.Resources{}, spec.Gang.Nodes > 0
	for position := range count {
		amount := request(position)
		if gang.total = gang.total.Plus(amount); gang.apart && spec.Part(position) < len(gang.parts) {
			last := &gang.parts[len(gang.parts)-1]
			last.count, last.amount = last.count+1, last.amount.Plus(amount)
		} else {
			gang.parts = append(gang.parts, part{position, 1, amount})
		}
	}
	return &gang
}

// gangNeed is a gang's minimum or, while it runs, its next member.
func gangNeed(s *state.State, j *state.Job) *need {
	nd := baseNeed(s, j.Spec, j.Owner.UID)
	if j.Running == 0 {
		return nd.members(j.Spec, j.Spec.Gang.Min, j.RequestOf)
	}
	position := j.Spec.Array.Len() - 1
	if len(j.Waiting) > 0 {
		position = j.Waiting[0].From
	}
	for t := range j.Tasks(api.Pending) {
		position = min(position, t.Position)
	}
	for t := range j.Tasks(api.Running) {
		switch {
		case j.Spec.Gang.Nodes == 0:
		case j.Spec.Part(t.Position) == j.Spec.Part(position):
			nd.only = t.Node
		default:
			nd.avoid = append(nd.avoid, t.Node)
		}
	}
	nd.joins = true
	return nd.single(position, j.RequestOf(position))
}

// smallest is what a node must have for any part.
func (nd *need) smallest() state.Resources {
	least := nd.total
	for _, p := range nd.parts {
		least = least.Min(p.amount)
	}
	return least
}

// until is when it would end if it started at a time.
func (nd *need) until(start state.Time) state.Time {
	if nd.limit == 0 || start > never-state.Time(nd.limit) {
		return never
	}
	return start.Add(nd.limit)
}

// A verdict is the first rule that keeps a task off a node. Later ones are nearer to a fit.
type verdict int

const (
	submitOnly verdict = iota
	otherUser
	unmatched
	tooSmall
	takesNoWork
	busy
	fits
)

// suits is the one place that says whether a node is of a kind for a need: it returns fits, or what is wrong.
func (nd *need) suits(n *state.Node) verdict {
	switch {
	case n.SubmitOnly:
		return submitOnly
	case n.OnlyUser != nil && n.OnlyUser.UID != nd.uid:
		return otherUser
	case !matchesAll(nd.selectors, n), nd.only != "" && nd.only != n.ID, nd.only == "" && slices.Contains(nd.avoid, n.ID):
		return unmatched
	}
	return fits
}

func matchesAll(selectors []api.Selector, n *state.Node) bool {
	for _, selector := range selectors {
		if !selector.Matches(n.Labels) {
			return false
		}
	}
	return true
}

// An offer is the room that a node has for a need.
type offer struct {
	node state.NodeID
	room state.Resources
}

// compareAmounts puts GPUs first, as the scarcest.
func compareAmounts(a, b state.Resources) int {
	return cmp.Or(cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(a.CPUs, b.CPUs), cmp.Compare(a.Mem, b.Mem))
}

// arrange returns a node for each part, or nil. It takes the fullest that
// will do, which keeps whole nodes free; a gang that needs several takes the fewest.
func (nd *need) arrange(offers []offer) []state.NodeID {
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Or(compareAmounts(a.room, b.room), cmp.Compare(a.node, b.node)) })
	if !nd.apart {
		if i := slices.IndexFunc(offers, func(o offer) bool { return o.room.Covers(nd.total) }); i >= 0 {
			return slices.Repeat([]state.NodeID{offers[i].node}, len(nd.parts))
		}
		slices.SortStableFunc(offers, func(a, b offer) int { return compareAmounts(b.room, a.room) })
	}
	return nd.fill(offers)
}

func (nd *need) largestFirst() []int {
	order := make([]int, len(nd.parts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return compareAmounts(nd.parts[b].amount, nd.parts[a].amount) })
	return order
}

// fill gives each part, largest first, to the first offer that still has room for it.
func (nd *need) fill(offers []offer) []state.NodeID {
	order := nd.largestFirst()
	offers, nodes, next := slices.Clone(offers), make([]state.NodeID, len(nd.parts)), 0
	for rank, i := range order {
		amount := nd.parts[i].amount
		if rank > 0 && amount != nd.parts[order[rank-1]].amount {
			next = 0
		}
		for next < len(offers) && !offers[next].room.Covers(amount) {
			next++
		}
		if next == len(offers) {
			return nil
		}
		if nodes[i], offers[next].room = offers[next].node, offers[next].room.Minus(amount); nd.apart {
			offers[next].room = state.Resources{}
		}
	}
	return nodes
}

// rooms adds up the parts on each of their nodes.
func (nd *need) rooms(nodes []state.NodeID) (rooms []state.Room) {
	at := map[state.NodeID]int{}
	for i, id := range nodes {
		if _, listed := at[id]; !listed {
			at[id], rooms = len(rooms), append(rooms, state.Room{Node: id})
		}
		rooms[at[id]].Amount = rooms[at[id]].Amount.Plus(nd.parts[i].amount)
	}
	return rooms
}
