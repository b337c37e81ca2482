package workflow

import (
	"fmt"
	"iter"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// skipped reports whether an instance was left out by its workflow's own rules, and so holds up nothing.
func skipped(s state.Standing) bool {
	return s.State == api.InstanceCancelled && (s.Reason == api.ReasonOverlap || s.Reason == api.ReasonCatchUp)
}

// failed reports whether an instance counts as failed to its dependants.
func failed(s state.Standing) bool { return s.State.Ended() && !s.State.Succeeded() && !skipped(s) }

// selection is what one dependency selects for one instance.
type selection struct {
	state.Dependency
	up   *state.Workflow
	span state.Span
}

// selections yields those that are not empty, for a planned time of a workflow.
func (v *View) selections(w *state.Workflow, t state.Time) iter.Seq[selection] {
	return func(yield func(selection) bool) {
		if i := v.state.Instance(keyOf(w, t)); v.schedule(w) == nil || i != nil && i.Origin == api.OriginTrigger {
			return
		}
		for _, d := range w.Wanted().DependsOn {
			up := v.state.Workflow(d.Workflow)
			if up == nil || v.schedule(up) == nil {
				continue // apply refuses both
			}
			span := spanOf(v.schedule(w).Select(t.Time(), d.Manifest(), v.schedule(up)))
			if span.Last != 0 && !yield(selection{d, up, span}) {
				return
			}
		}
	}
}

// gate is how the upstream instances of one instance stand.
type gate struct {
	selected []state.Waited
	total    int
	// undone have not ended. failed have, and keep it waiting.
	undone, failed []state.InstanceKey
	// fatal, if it has a state, is why the instance is to be cancelled, and cause by which.
	fatal state.Standing
	cause state.InstanceKey
}

func (v *View) gate(w *state.Workflow, t state.Time) (g gate) {
	for s := range v.selections(w, t) {
		g.selected = append(g.selected, state.Waited{Workflow: s.up.Name, Span: s.span})
		for at := range times(v.schedule(s.up), s.span) {
			g.total++
			switch key, standing := keyOf(s.up, at), v.standing(s.up, at); {
			case !standing.State.Ended():
				g.undone = append(g.undone, key)
			case standing.Reason == api.ReasonStopped:
				return doomed(key, api.ReasonUpstreamStopped, "it waits for %s, and the schedule of %s was stopped", v.Ref(key), s.up.Name)
			case !failed(standing):
			case s.OnFailure == api.UpstreamCancel:
				return doomed(key, api.ReasonUpstreamFailed, "it waits for %s, which %s", v.Ref(key), fate(standing.State))
			case s.OnFailure == api.UpstreamWait:
				g.failed = append(g.failed, key)
			}
		}
	}
	return g
}

func doomed(cause state.InstanceKey, reason api.Reason, format string, args ...any) gate {
	return gate{cause: cause, fatal: state.Standing{State: api.InstanceCancelled, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

// blocker is an upstream instance without a change of which the gate cannot open: the one that is likely to end last.
func (g gate) blocker() (last state.InstanceKey, blocked bool) {
	if len(g.failed) > 0 {
		return g.failed[0], true
	}
	for _, key := range g.undone {
		if key.Planned >= last.Planned {
			last = key
		}
	}
	return last, len(g.undone) > 0
}

// fate follows the name of an instance in a sentence.
func fate(s api.InstanceState) string {
	if s == api.InstanceFailed {
		return "has failed"
	}
	return "is " + string(s)
}

// selecting yields the planned times of a workflow, within a span, that wait for an upstream instance by a dependency.
func (v *View) selecting(w *state.Workflow, within state.Span, d state.Dependency, key state.InstanceKey) iter.Seq[state.Time] {
	return func(yield func(state.Time) bool) {
		up := v.state.Workflow(key.Workflow)
		if d.Workflow != key.Workflow || within.First > within.Last || v.schedule(w) == nil || v.schedule(up) == nil {
			return
		}
		for t := range v.schedule(w).Unbounded().Selecting(calendarSpan(within), d.Manifest(), v.schedule(up), key.Planned.Time()) {
			if v.work++; !yield(state.At(t)) {
				return
			}
		}
	}
}
