package leader

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// silence tracks the nodes that have no session. Links carry the heartbeats, so a node that has one is alive.
// Its times are monotonic: a clock that is set forward must not end a lease early.
type silence struct {
	since map[state.NodeID]time.Time
	// next is the earliest time at which one of them needs a look.
	next time.Time
}

func (s *silence) begin(id state.NodeID, since time.Time) {
	s.since[id], s.next = since, time.Now()
}

func (s *silence) lookAt(t time.Time) {
	if s.next.IsZero() || t.Before(s.next) {
		s.next = t
	}
}

// silentNodes returns the commands that silence calls for now, and when it next will.
func (l *Leader) silentNodes() (commands []state.Command, next state.Time) {
	s, now := &l.silence, time.Now()
	if !s.next.IsZero() && !s.next.After(now) {
		s.next = time.Time{}
		for _, id := range slices.Sorted(maps.Keys(s.since)) {
			if c := l.judgeSilence(id, now); c != nil {
				commands = append(commands, c)
			}
		}
	}
	if !s.next.IsZero() {
		next = state.At(now.Add(s.next.Sub(now)))
	}
	return commands, next
}

func (l *Leader) judgeSilence(id state.NodeID, now time.Time) state.Command {
	s, n := &l.silence, l.head.Node(id)
	switch unreachable, lost := s.since[id].Add(api.UnreachableAfter), s.since[id].Add(l.lostAfter); {
	case n == nil:
		delete(s.since, id)
	case unreachable.After(now):
		s.lookAt(unreachable)
	case lost.After(now):
		if s.lookAt(lost); n.Unreachable == 0 {
			l.log.Warn("node is unreachable", "node", n.Name)
			return &state.MarkSilent{ID: id}
		}
	default:
		if delete(s.since, id); n.Unreachable == 0 || n.Tasks > 0 {
			l.log.Warn("node is lost", "node", n.Name, "tasks", n.Tasks)
			return &state.MarkSilent{ID: id, Lost: true}
		}
	}
	return nil
}
