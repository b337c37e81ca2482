package state

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
)

// A Trail is a sort of event. Each is bounded by itself, so that a flood of one cannot wash the others out.
type Trail uint8

// The trails.
const (
	AdminTrail  Trail = iota // what admins do to the pool
	SubmitTrail              // submissions
	WorkTrail                // all else that users do to their work
	NodeTrail                // what the pool finds of its nodes
	TaskTrail                // what the pool does to work
	trails
)

// Event is a line of the audit trail. Its words are the leader's, so no replay depends on them.
type Event struct {
	// ID and At are given when it is recorded.
	ID    uint64 `cbor:"1,keyasint,omitempty"`
	At    Time   `cbor:"2,keyasint,omitempty"`
	Trail Trail  `cbor:"3,keyasint,omitempty"`
	// User and Node are empty for the pool's own.
	User    string `cbor:"4,keyasint,omitempty"`
	Node    string `cbor:"5,keyasint,omitempty"`
	Action  string `cbor:"6,keyasint"`
	Kind    string `cbor:"7,keyasint"`
	Name    string `cbor:"8,keyasint,omitempty"`
	Message string `cbor:"9,keyasint,omitempty"`
}

// Shown is the event as users see it.
func (e *Event) Shown() api.Event {
	return api.Event{ID: e.ID, Time: e.At.Time(), User: e.User, Node: e.Node, Action: e.Action, Kind: e.Kind, Name: e.Name, Message: e.Message}
}

type eventTrails [trails]btree.Map[uint64, *Event]

func (t *eventTrails) clone() (clone eventTrails) {
	for i := range t {
		clone[i] = *t[i].Copy()
	}
	return clone
}

// Record adds events, and drops the oldest of any trail that has more than the policy keeps.
type Record struct {
	Events []Event `cbor:"1,keyasint"`
}

func (c *Record) apply(s *State) error {
	for _, e := range c.Events {
		if e.Trail >= trails {
			return api.Invalid.Errorf("there is no trail %d of events", e.Trail)
		}
	}
	for _, e := range c.Events {
		s.LastEvent++
		e.ID, e.At = s.LastEvent, s.Now
		s.events[e.Trail].Load(e.ID, &e)
	}
	for i := range s.events {
		for s.events[i].Len() > s.Policy.HistoryEvents {
			s.events[i].PopMin()
		}
	}
	return nil
}

// EventsAfter yields the events with higher ids than one, oldest first.
func (s *State) EventsAfter(id uint64) iter.Seq[*Event] {
	return s.mergeTrails(
		func(it *btree.MapIter[uint64, *Event]) bool { return id < s.LastEvent && it.Seek(id+1) },
		(*btree.MapIter[uint64, *Event]).Next, func(a, b uint64) bool { return a < b })
}

// LatestEvents yields all events, newest first.
func (s *State) LatestEvents() iter.Seq[*Event] {
	return s.mergeTrails((*btree.MapIter[uint64, *Event]).Last, (*btree.MapIter[uint64, *Event]).Prev, func(a, b uint64) bool { return a > b })
}

func (s *State) mergeTrails(begin, step func(*btree.MapIter[uint64, *Event]) bool, before func(a, b uint64) bool) iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		var open []*btree.MapIter[uint64, *Event]
		for i := range s.events {
			if it := new(s.events[i].Iter()); begin(it) {
				open = append(open, it)
			}
		}
		for len(open) > 0 {
			next := 0
			for i, it := range open {
				if before(it.Key(), open[next].Key()) {
					next = i
				}
			}
			if !yield(open[next].Value()) {
				return
			}
			if !step(open[next]) {
				open = append(open[:next], open[next+1:]...)
			}
		}
	}
}
