package leader

import (
	"maps"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

func (s *session) dropUnknown(key wire.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.unknown, key)
}

// Unknown lists the attempts that run on a node without the pool's knowledge, in no order.
func (l *Leader) Unknown(id state.NodeID) []wire.Key {
	s := l.session(id)
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.unknown))
}

// Recalling lists the connected nodes that have records of a job which a restore has held.
func (l *Leader) Recalling(job api.JobID) (nodes []state.NodeID) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for id, s := range l.sessions {
		if slices.Contains(s.recalls, job) {
			nodes = append(nodes, id)
		}
	}
	slices.Sort(nodes)
	return nodes
}
