package workflow

import (
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// Records are swept this often, and each stays at least that long: as long as the policy's age, within these bounds.
const minSweep, maxSweep = 10 * time.Second, 10 * time.Minute

// glut is the surplus of records that does not wait for a sweep: years of missed instances may be cancelled within minutes.
const glut = 1000

// sweep prunes a workflow's records by age and number. How each ended stays known, as its past.
func (e *Engine) sweep(w *state.Workflow) error {
	t, policy := e.tracks[w.Name], e.state.Policy
	period := min(max(policy.HistoryAge, minSweep), maxSweep)
	due := t.sweepAt != 0 && t.sweepAt <= e.now
	if t.sweepAt = 0; w.Records[state.Over] == 0 {
		return nil
	}
	// All workflows share these times, so that they wake the leader once. They lie between the minutes, on which instances start.
	offset := state.Time(period / 20)
	t.sweepAt = e.now - (e.now-offset)%state.Time(period) + state.Time(period)
	surplus := w.Records[state.Over] - policy.HistoryInstances
	if e.alarms.set(keyOf(w, 0), t.sweepAt); !due && surplus <= glut {
		return nil
	}
	// Those that were frozen or cancelled ahead of their time are no history yet.
	for i := range e.state.Instances(w.Name, state.Span{First: e.now + 1, Last: state.Always.Last}) {
		if e.work++; i.Phase() == state.Over {
			surplus--
		}
	}
	c, hurry := &state.PruneInstances{Workflow: w.Name}, surplus > glut
	for i := range e.state.Instances(w.Name, state.Span{Last: e.now}) {
		if e.work++; i.Phase() != state.Over {
			continue
		}
		age := e.now.Sub(max(i.Ended, i.Planned))
		// Whoever has triggered one may be waiting to hear how it ended, which its record alone tells.
		ripe := age >= period || hurry && i.Origin != api.OriginTrigger
		if surplus--; ripe && (surplus >= 0 || age >= policy.HistoryAge) {
			c.Spans = append(c.Spans, e.remembered(w, i))
		}
		if len(c.Spans) == limit.Instances {
			t.sweepAt = e.now
			break
		}
	}
	if e.work += len(c.Spans) * lookCost / 4; len(c.Spans) == 0 {
		return nil
	}
	return e.apply(c)
}

// remembered is the span for which an instance's past will stand. It reaches back to the one before, so that like ones join.
func (v *View) remembered(w *state.Workflow, i *state.Instance) state.Span {
	span := state.Span{First: i.Planned, Last: i.Planned}
	if i.Origin == api.OriginTrigger {
		span.First = 0
	} else if before := v.previous(w, i.Planned); before != 0 {
		span.First = before + 1
	}
	return span
}
