package leader

import (
	"maps"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// silence tracks the nodes that have no session. Links carry the heartbeats, so a node that has one is alive.
type silence struct {
	since map[state.NodeID]state.Time
	// next is the earliest time at which one of them needs a look, under lostAfter.
	next      state.Time
	lostAfter state.Time
}

func (s *silence) begin(id state.NodeID, since state.Time) {
	s.since[id], s.next = since, state.Sooner(s.next, since)
}

// takeOver restarts every node's clock, since nobody can tell how long the
// pool was without a leader, and finishes removals that the last one left half done.
func (l *Leader) takeOver() {
	members := map[state.NodeID]bool{}
	for _, m := range l.Pool.Members() {
		members[state.NodeID(m.ID)] = true
	}
	for _, n := range slices.Collect(l.head.Nodes()) {
		if members[n.ID] || l.apply(&state.RemoveNode{ID: n.ID}) != nil {
			l.silence.begin(n.ID, l.round.Now)
		}
	}
}

// silentNodes returns the commands that silence calls for now, and when it next will.
func (l *Leader) silentNodes() (commands []state.Command, next state.Time) {
	s, now, lostAfter := &l.silence, l.round.Now, state.Time(l.head.Policy.LostAfter)
	if s.lostAfter == lostAfter && (s.next == 0 || s.next > now) {
		return nil, s.next
	}
	for _, id := range slices.Sorted(maps.Keys(s.since)) {
		n, unreachable, lost := l.head.Node(id), s.since[id].Add(api.UnreachableAfter), s.since[id]+lostAfter
		switch {
		case n == nil:
			delete(s.since, id)
		case unreachable > now:
			next = state.Sooner(next, unreachable)
		case lost > now:
			if next = state.Sooner(next, lost); n.Unreachable == 0 {
				l.log.Warn("node is unreachable", "node", n.Name)
				commands = append(commands, &state.MarkSilent{ID: id})
			}
		default:
			if delete(s.since, id); n.Unreachable == 0 || n.Tasks > 0 {
				l.log.Warn("node is lost", "node", n.Name, "tasks", n.Tasks)
				commands = append(commands, &state.MarkSilent{ID: id, Lost: true})
			}
		}
	}
	s.next, s.lostAfter = next, lostAfter
	return commands, next
}
