package leader

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// For a task of a few milliseconds, the round trip through the log costs more than the task. So an array
// that has proved to be of those gets lanes, no longer than its run of brief tasks so far.
const (
	shortestLane = 8
	// longestLane also bounds what one lost CPU costs, since all of a lane is lost with its node.
	longestLane = 64
)

// paces holds, for the arrays whose latest tasks were brief, how many were. A new leader begins again from none.
type paces map[api.JobID]int

// note takes in the end of t, before the state does.
func (p paces) note(j *state.Job, t state.Task, end wire.Attempt) {
	switch {
	case !end.Brief || len(j.Waiting) == 0:
		delete(p, j.ID)
	case t.Lane.Len() > 0 && end.Lane != wire.LanePassed:
		p.cutShort(j.ID)
	default:
		p[j.ID] = min(p[j.ID]+1, 2*longestLane)
	}
}

// cutShort follows a lane that has come back unfinished.
func (p paces) cutShort(id api.JobID) {
	if p[id] /= 2; p[id] == 0 {
		delete(p, id)
	}
}

// openLanes follows a pass, so that lanes take only tasks for which the pool has no room.
func (l *Leader) openLanes(decided []state.Command) error {
	for _, c := range decided {
		start, ok := c.(*state.Start)
		if !ok || l.paces[start.Job] < shortestLane {
			continue
		}
		j := l.head.Job(start.Job)
		t, _ := j.Task(start.Position)
		if len(j.Waiting) == 0 || !j.MayLead(t) {
			continue
		}
		// Lanes shrink towards the array's end, so that all come to theirs at about the same time.
		from := j.Waiting[0].From
		length := min(l.paces[j.ID], longestLane, j.Waiting[0].Len(), j.Waiting.Len()/j.Running)
		if length < shortestLane {
			continue
		}
		if err := l.apply(&state.OpenLane{Job: j.ID, Position: t.Position, Lane: state.Run{From: from, To: from + length}}); err != nil {
			return err
		}
	}
	return nil
}

// closeLane follows a node's report that an attempt runs.
func (l *Leader) closeLane(s *session, key wire.Key) {
	if j, t, current := l.attempt(s, key); current && t.Lane.Len() > 0 {
		l.paces.cutShort(j.ID)
		l.applyChecked(&state.CloseLane{Job: j.ID, Position: t.Position, Node: s.node})
	}
}

// laneOf lists the indexes that may follow t.
func (l *Leader) laneOf(j *state.Job, t state.Task) (indexes []int) {
	if l.head.LaneIsWanted(j, t) {
		for position := t.Lane.From; position < t.Lane.To; position++ {
			indexes = append(indexes, j.Spec.Array.Index(position))
		}
	}
	return indexes
}

var laneEnds = map[wire.LaneEnd]state.LaneEnd{wire.LaneBack: state.LaneBack, wire.LanePassed: state.LanePassed, wire.LaneUnknown: state.LaneLost}
