// Package workflow decides what becomes of workflows: when an instance is made, when it begins, which step
// starts next and when its record goes. An [Engine] does what is due by itself, an [Editor] what users ask,
// and a [View] describes and explains. All three judge an instance by the same code.
package workflow

import (
	"cmp"
	"iter"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/calendar"
	"github.com/muster/muster/internal/state"
)

// maxSearch bounds the work of one request, or of the notices of one pass, where a search can be cut short.
const maxSearch = 10 * maxWork

// View reads the workflows of a state. It is for one goroutine.
type View struct {
	state     *state.State
	now       state.Time
	calendars map[string]parsed
	// work counts what has been looked at, by which long searches are cut short.
	work int
}

// parsed is a timetable made ready for use. schedule is nil for none.
type parsed struct {
	of       *state.Timetable
	schedule *calendar.Schedule
	zone     *time.Location
}

// NewView reads a state as of a time.
func NewView(s *state.State, now state.Time) *View {
	return &View{state: s, now: max(now, s.Now), calendars: map[string]parsed{}}
}

func parse(t *state.Timetable) (parsed, error) {
	none := parsed{of: t, zone: time.UTC}
	if t == nil {
		return none, nil
	}
	var eras []calendar.Era
	for _, e := range t.Eras {
		eras = append(eras, calendar.Era{Cron: e.Cron, Zone: e.Zone, From: e.From.Time(), Through: e.Through.Time()})
	}
	schedule, errSchedule := calendar.New(api.Schedule{Cron: t.Cron, TimeZone: t.Zone, Start: t.First().Time(), End: t.End.Time()}, eras...)
	zone, errZone := calendar.Zone(t.Zone)
	if err := cmp.Or(errSchedule, errZone); err != nil {
		return none, err
	}
	return parsed{t, schedule, zone}, nil
}

func (v *View) calendar(w *state.Workflow) parsed {
	p, known := v.calendars[w.Name]
	if !known || p.of != w.Timetable {
		p, _ = parse(w.Timetable) // only a leader with older zone data than the one that took it can fail, and Describe tells of that
		v.calendars[w.Name] = p
	}
	return p
}

// schedule is nil for a workflow that has none.
func (v *View) schedule(w *state.Workflow) *calendar.Schedule { return v.calendar(w).schedule }

// Ref names an instance as users see it: in its workflow's zone.
func (v *View) Ref(key state.InstanceKey) api.InstanceRef {
	ref := api.InstanceRef{Workflow: key.Workflow, Planned: key.Planned.Time()}
	if w := v.state.Workflow(key.Workflow); w != nil {
		ref.Planned = ref.Planned.In(v.calendar(w).zone)
	}
	return ref
}

// local writes a time in a workflow's zone.
func (v *View) local(w *state.Workflow, t state.Time) string {
	return t.Time().In(v.calendar(w).zone).Format(time.RFC3339)
}

func keyOf(w *state.Workflow, t state.Time) state.InstanceKey {
	return state.InstanceKey{Workflow: w.Name, Planned: t}
}

func spanOf(s calendar.Span) state.Span {
	return state.Span{First: state.At(s.First), Last: state.At(s.Last)}
}

func calendarSpan(s state.Span) calendar.Span {
	return calendar.Span{First: s.First.Time(), Last: s.Last.Time()}
}

// times yields those of a schedule in a span.
func times(s *calendar.Schedule, within state.Span) iter.Seq[state.Time] {
	return func(yield func(state.Time) bool) {
		for t := range s.In(calendarSpan(within)) {
			if !yield(state.At(t)) {
				return
			}
		}
	}
}

// previous is the time before t that a workflow's line gives, even before its start; or 0.
func (v *View) previous(w *state.Workflow, t state.Time) state.Time {
	if s := v.schedule(w); s != nil {
		return max(state.At(s.Unbounded().Previous(t.Time())), 0)
	}
	return 0
}

// upcoming is the first planned time that the schedule has yet to reach, or 0.
func (v *View) upcoming(w *state.Workflow) state.Time {
	if s := v.schedule(w); s != nil {
		return state.At(s.Next(max(w.Through, w.Timetable.First()-1).Time()))
	}
	return 0
}

// known is the standing of an instance that has a record or a past.
func (v *View) known(key state.InstanceKey) (state.Standing, bool) {
	v.work++
	if i := v.state.Instance(key); i != nil {
		return i.Standing, true
	}
	past, found := v.state.PastAt(key)
	return state.Standing{State: past.State, Reason: past.Reason}, found
}

// standing is that of the instance at any of a workflow's planned times, made or not.
func (v *View) standing(w *state.Workflow, t state.Time) state.Standing {
	if standing, known := v.known(keyOf(w, t)); known {
		return standing
	}
	reason, table := api.ReasonBegin, w.Timetable
	switch {
	case t <= w.Through || table == nil || t < table.First() || table.End != 0 && t > table.End:
		reason = api.ReasonNotMade
	case w.Stopped:
		return state.Standing{State: api.InstanceCancelled, Reason: api.ReasonStopped}
	case t <= v.now:
		reason = api.ReasonCatchUp
	}
	return state.Standing{State: api.InstanceWaiting, Reason: reason}
}

// Find returns the workflow of an instance that has a record, or whose time its line gives.
func (v *View) Find(key state.InstanceKey) (*state.Workflow, error) {
	w, err := v.state.FindWorkflow(key.Workflow)
	if err != nil || v.state.Instance(key) != nil {
		return w, err
	}
	s := v.schedule(w)
	if s == nil {
		return nil, api.NotFound.Errorf("instance %s is unknown: `muster get instances %s` lists those that are remembered", v.Ref(key), w.Name)
	}
	if s = s.Unbounded(); !s.Has(key.Planned.Time()) {
		return nil, api.NotFound.Errorf("workflow %s plans nothing at %s; the nearest times are %s and %s",
			w.Name, v.local(w, key.Planned), v.local(w, v.previous(w, key.Planned)), v.local(w, state.At(s.Next(key.Planned.Time()))))
	}
	return w, nil
}

// again reports whether somebody has asked for an instance after its time. Those have no deadline, and let the others go first.
func again(i *state.Instance) bool { return i.Origin == api.OriginBackfill || i.Reruns > 0 }

func first[T any](all iter.Seq[T]) (found T, ok bool) {
	for found = range all {
		return found, true
	}
	return found, false
}

// take collects at most n, which is above 0.
func take[T any](all iter.Seq[T], n int) (some []T) {
	for item := range all {
		if some = append(some, item); len(some) == n {
			break
		}
	}
	return some
}
