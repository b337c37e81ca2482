package leader

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// silence tracks the nodes that have no session. Links carry the heartbeats, so a node that has one is alive.
// Its times are monotonic: a clock that is set forward must not end a lease early.
type silence struct {
	since map[state.NodeID]time.Time
	// next is the earliest time at which one of them needs a look.
	next time.Time
}

// A leader that has itself been paused must not take that for its nodes' silence. So once a link has closed, and
// once a look comes later than lateLook, a node still has timeToReturn. That only ever delays a loss.
const (
	timeToReturn = 5 * time.Second
	lateLook     = 2 * time.Second
)

func (s *silence) begin(id state.NodeID, heard time.Time) {
	now := time.Now()
	s.since[id] = later(heard, now.Add(timeToReturn-limit.Silence))
	s.lookAt(now)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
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
		late := now.Sub(s.next) > lateLook
		s.next = time.Time{}
		for _, id := range slices.Sorted(maps.Keys(s.since)) {
			if late {
				s.since[id] = later(s.since[id], now.Add(timeToReturn-l.lostAfter))
			}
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
	switch unreachable, lost := s.since[id].Add(limit.Silence), s.since[id].Add(l.lostAfter); {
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
