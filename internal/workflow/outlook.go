package workflow

import (
	"fmt"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// Outlook says, of a workflow that has just been applied, what is to come of it, and what in it cannot work as the pool is.
func (v *View) Outlook(w *state.Workflow) (notes, warnings []string) {
	f := w.Wanted()
	for _, step := range f.Steps {
		if _, err := v.admit(f, step); err != nil {
			warnings = append(warnings, fmt.Sprintf("step %s cannot be submitted now: %v", step.Spec.Name, err))
			break
		}
	}
	for _, d := range f.DependsOn {
		switch window, previous := d.From != d.To, d.Cycle == api.CyclePrevious; {
		case window && (d.Recent || previous):
			warnings = append(warnings, fmt.Sprintf("the window on %s overrules its recent and cycle", d.Workflow))
		case d.Recent && previous:
			warnings = append(warnings, fmt.Sprintf("recent on %s overrules its cycle", d.Workflow))
		}
		if v.state.Workflow(d.Workflow).Stopped && d.Workflow != w.Name {
			warnings = append(warnings, fmt.Sprintf("the schedule of %s is stopped, so instances that wait for it will be cancelled", d.Workflow))
		}
	}
	if w.Paused {
		warnings = append(warnings, fmt.Sprintf("it is paused: `muster workflow resume %s` lets its steps start", w.Name))
	}
	s, next := v.schedule(w), v.upcoming(w)
	switch {
	case s == nil:
		return []string{fmt.Sprintf("it has no schedule: `muster workflow trigger %s` runs it", w.Name)}, warnings
	case w.Stopped:
		return nil, append(warnings, fmt.Sprintf("its schedule is stopped: `muster workflow start %s` starts it", w.Name))
	case next == 0:
		return nil, append(warnings, "its schedule has no time left before its end")
	case next <= v.now:
		notes = append(notes, v.missed(w, next))
	}
	if next = state.At(s.Next(v.now.Time())); next != 0 {
		notes = append(notes, "its next instance is "+v.Ref(keyOf(w, next)).String()+v.awaited(w, next))
	}
	return notes, warnings
}

func (v *View) missed(w *state.Workflow, since state.Time) string {
	count := v.count(w, state.Span{First: since, Last: v.now}, 1000)
	follows := map[api.CatchUp]string{api.CatchUpAll: "each will run", api.CatchUpLast: "only the last will run", api.CatchUpNone: "none will run"}
	catchUp := w.Wanted().CatchUp
	return fmt.Sprintf("planned times that have passed: %s, from %s on; %s (catchUp: %s)", count, v.local(w, since), follows[catchUp], catchUp)
}

// count words the number of planned times in a span. Once a file of many workflows has cost enough, it stops at a few.
func (v *View) count(w *state.Workflow, within state.Span, most int) string {
	if v.work > maxSearch {
		most = 10
	}
	n := len(take(times(v.schedule(w), within), most+1))
	if v.work += n; n > most {
		return fmt.Sprint("more than ", most)
	}
	return fmt.Sprint(n)
}

// awaited is the end of a sentence on an instance: what it will wait for.
func (v *View) awaited(w *state.Workflow, t state.Time) string {
	if len(w.Wanted().DependsOn) == 0 {
		return ""
	}
	var parts []string
	for s := range v.selections(w, t) {
		part := v.Ref(keyOf(s.up, s.span.First)).String()
		if s.span.First < s.span.Last {
			part = fmt.Sprintf("%s instances of %s from %s to %s", v.count(s.up, s.span, limit.Selected), s.up.Name, v.local(s.up, s.span.First), v.local(s.up, s.span.Last))
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		return ", which will wait for nothing: its dependencies select no time within their workflows' schedules"
	}
	return ", which will wait for " + strings.Join(parts, ", and for ")
}
