package state

import (
	"slices"

	"github.com/muster/muster/api"
)

// Changes lists what commands have touched, perhaps more than once each.
type Changes struct {
	Jobs  []api.JobID
	Tasks []TaskRef
	Nodes []NodeID
	// Workflows names those that have changed as a whole.
	Workflows []string
	Instances []InstanceKey
	// Forgotten holds the last records of jobs that have left the state.
	Forgotten  []*Job
	Happenings []Happening
	// Settings is set if the policy, a balancer or the tree of queues has changed, and Reservations if any of those has.
	Settings, Reservations bool
	// From and To count the commands that the state had applied before these changes, and after. An observer can tell by them what it has seen.
	From, To uint64
}

// TakeChanges returns what has changed since it was last called.
func (s *State) TakeChanges() Changes {
	c := &s.changes
	taken := c.clipped()
	*c = Changes{Jobs: spare(c.Jobs), Tasks: spare(c.Tasks), Nodes: spare(c.Nodes), Happenings: spare(c.Happenings), From: c.To, To: c.To}
	return taken
}

// spare is an empty list to follow one that has been handed out. Many short ones share one allocation.
func spare[T any](list []T) []T {
	const least, chunk = 4, 128
	if len(list) > 0 && cap(list)-len(list) < least {
		return make([]T, 0, chunk)
	}
	return list[len(list):]
}

// clipped shares no spare room with c.
func (c Changes) clipped() Changes {
	c.Jobs, c.Tasks, c.Nodes, c.Happenings = slices.Clip(c.Jobs), slices.Clip(c.Tasks), slices.Clip(c.Nodes), slices.Clip(c.Happenings)
	return c
}

// Applied is the [Changes.To] of the latest command.
func (s *State) Applied() uint64 { return s.changes.To }

// Changing calls change, and returns what that has touched. TakeChanges will return it again.
func (s *State) Changing(change func()) Changes {
	before := s.changes
	s.changes.Settings, s.changes.Reservations = false, false
	change()
	now := s.changes
	s.changes.Settings, s.changes.Reservations = before.Settings || now.Settings, before.Reservations || now.Reservations
	now.Jobs, now.Tasks, now.Nodes, now.Forgotten = now.Jobs[len(before.Jobs):], now.Tasks[len(before.Tasks):], now.Nodes[len(before.Nodes):], now.Forgotten[len(before.Forgotten):]
	now.Workflows, now.Instances = now.Workflows[len(before.Workflows):], now.Instances[len(before.Instances):]
	now.Happenings, now.From = now.Happenings[len(before.Happenings):], before.To
	return now
}
