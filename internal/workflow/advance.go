package workflow

import (
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

const (
	// missedAfter is long enough for an election, and shorter than the time between two instances.
	missedAfter = 30 * time.Second
	// maxMade bounds the records that one command of the engine makes.
	maxMade = 1000
	// In a pool with crowded instances that are not over, a workflow makes no more once fewWaiting wait.
	crowded, fewWaiting = 1_000_000, 100
)

var waiting = state.Standing{State: api.InstanceWaiting}

// advance makes the instances whose time has come. The workflow's cursor moves in the
// command that makes them, so no leader makes one twice or leaves one out.
func (e *Engine) advance(w *state.Workflow) error {
	next, t := e.upcoming(w), e.tracks[w.Name]
	if next == 0 || w.Stopped {
		return nil
	} else if next > e.now {
		e.alarms.set(keyOf(w, 0), next)
		return nil
	}
	f, onTime, firstRun := w.Wanted(), max(e.now.Add(-missedAfter), w.Timetable.Applied), next
	switch f.CatchUp {
	case api.CatchUpNone:
		firstRun = onTime
	case api.CatchUpLast:
		firstRun = state.At(e.schedule(w).Previous((e.now + 1).Time()))
	}
	switch {
	case next < firstRun:
		return e.skip(w, state.Span{First: next, Last: firstRun - 1})
	case next >= onTime && f.Overlap == api.OverlapSkip && w.Records[state.Active] > 0:
		running, _ := first(e.state.InstancesIn(w.Name, state.Active))
		message := "skipped, since " + e.Ref(running.InstanceKey).String() + " had not ended"
		return e.plan(w, []state.Time{next}, state.Standing{State: api.InstanceCancelled, Reason: api.ReasonOverlap, Message: message})
	}
	switch room := e.room(w); {
	case room <= 0: // it has a turn whenever one of its instances changes
		return nil
	case next >= onTime:
		return e.plan(w, []state.Time{next}, waiting)
	case t.caughtUp == e.now: // the other workflows get their turn between two batches
		e.alarms.set(keyOf(w, 0), e.now+1)
		return nil
	default:
		t.caughtUp = e.now
		return e.plan(w, take(times(e.schedule(w), state.Span{First: next, Last: onTime - 1}), min(room, maxMade)), waiting)
	}
}

// room is how many more of a workflow's instances may wait.
func (v *View) room(w *state.Workflow) int {
	if v.state.OpenInstances() >= crowded {
		return fewWaiting - w.Records[state.Waiting]
	}
	return limit.Instances - w.Records[state.Waiting]
}

// skip cancels missed instances. Only the latest get records, so that years cost no more than hours.
func (e *Engine) skip(w *state.Workflow, missed state.Span) error {
	var latest []state.Time
	t := missed.Last + 1
	for {
		if t = state.At(e.schedule(w).Previous(t.Time())); t < missed.First || len(latest) == min(e.state.Policy.HistoryInstances, maxMade) {
			break
		}
		latest = append(latest, t)
	}
	if t >= missed.First {
		if err := e.apply(passOver(w, t, api.ReasonCatchUp)); err != nil {
			return err
		}
	}
	slices.Reverse(latest)
	message := "it was missed, and catchUp is " + string(w.Wanted().CatchUp)
	return e.plan(w, latest, state.Standing{State: api.InstanceCancelled, Reason: api.ReasonCatchUp, Message: message})
}

// passOver gives up the times that a schedule has yet to reach, through one.
func passOver(w *state.Workflow, through state.Time, reason api.Reason) *state.PassOver {
	return &state.PassOver{Workflow: w.Name, Span: state.Span{First: max(w.Through+1, w.Timetable.First()), Last: through}, Reason: reason}
}

// plan moves the schedule on through some times, and makes the instances that nobody has frozen or backfilled meanwhile.
func (e *Engine) plan(w *state.Workflow, due []state.Time, as state.Standing) error {
	c := &state.AddInstances{Workflow: w.Name, Origin: api.OriginSchedule, Through: due[len(due)-1], Standing: as}
	for _, t := range due {
		if _, known := e.known(keyOf(w, t)); !known {
			c.Times = append(c.Times, t)
		}
	}
	e.work += lookCost * len(c.Times)
	e.alarms.set(keyOf(w, 0), workflowChanged)
	return e.apply(c)
}
