package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// finding is what can be said of one instance, without following what it waits for.
type finding struct {
	api.Holdup
	remedy string
	// behind lists the instances that hold it up, and job is the step that does.
	behind []state.InstanceKey
	job    api.JobID
	weight weight
}

// weight ranks what holds an instance up, so that the worst is told.
type weight uint8

const (
	byTheClock weight = iota + 1
	byWork
	untilSomebodyActs
)

func (f *finding) say(w weight, reason api.Reason, format string, args ...any) {
	f.weight, f.Reason, f.Message = w, reason, fmt.Sprintf(format, args...)
}

func (v *View) examine(w *state.Workflow, t state.Time) *finding {
	s, i := v.standing(w, t), v.state.Instance(keyOf(w, t))
	f := &finding{Holdup: api.Holdup{InstanceSummary: v.Summary(w, t), Reason: s.Reason, Message: s.Message}, job: s.Job}
	switch {
	case s.State.Ended():
		v.examineEnded(f, w, t, s)
	case i == nil && s.Reason == api.ReasonNotMade && t > v.now:
		f.say(untilSomebodyActs, s.Reason, "this time is not between the schedule's start and end, so the instance will not be made")
	case i == nil && s.Reason == api.ReasonNotMade:
		f.say(untilSomebodyActs, s.Reason, "the schedule did not cover this time when it passed, so the instance was never made")
		f.remedy = fmt.Sprintf("run `muster workflow backfill %s --from %s --to %s`", w.Name, v.local(w, t), v.local(w, t.Add(minute)))
	case t > v.now && (i == nil || i.Origin != api.OriginTrigger):
		f.say(byTheClock, api.ReasonBegin, "its time has not come")
	case i == nil:
		f.say(byWork, s.Reason, "its time has come, and the schedule has yet to reach it; %d earlier instances wait", w.Records[state.Waiting])
		if earliest, waits := first(v.state.InstancesIn(w.Name, state.Waiting)); waits && v.room(w) <= 0 {
			f.behind = []state.InstanceKey{earliest.InstanceKey}
		}
	case w.Paused && s.State != api.InstanceSuspended:
		f.say(untilSomebodyActs, api.ReasonPaused, "its workflow is paused, so no step starts")
		if f.remedy = "run `muster workflow resume " + w.Name + "`"; w.PausedByRestore {
			f.Message += ": " + restored
		}
	case i.Phase() == state.Waiting:
		v.examineWaiting(f, w, t)
	default:
		v.examineSteps(f, w, i)
	}
	return f
}

func (v *View) examineEnded(f *finding, w *state.Workflow, t state.Time, s state.Standing) {
	i := v.state.Instance(keyOf(w, t))
	if s.Message == "" && s.Reason == api.ReasonStopped {
		f.Message = "its schedule was stopped"
	} else if i == nil {
		f.Message = "it is remembered only as " + string(s.State)
	}
	if !failed(s) {
		return
	}
	f.weight, f.remedy = untilSomebodyActs, fmt.Sprintf("run `muster instance rerun %s`, or `muster instance force %[1]s` to count it as succeeded", f.InstanceRef)
	switch s.Reason {
	case api.ReasonFrozen:
		f.remedy = fmt.Sprintf("run `muster instance unfreeze %s`", f.InstanceRef)
	case api.ReasonStopped:
		if w.Stopped {
			f.remedy = fmt.Sprintf("run `muster workflow start %s`; `muster workflow backfill` makes up the times that have passed", w.Name)
		}
	case api.ReasonUpstreamFailed, api.ReasonUpstreamStopped:
		if g := v.gate(w, t); g.fatal.State != "" {
			f.behind = []state.InstanceKey{g.cause}
		}
	case api.ReasonStep:
		f.remedy = strings.Replace(f.remedy, "rerun", "rerun --failed", 1)
	}
}

func (v *View) examineWaiting(f *finding, w *state.Workflow, t state.Time) {
	switch g := v.gate(w, t); {
	case g.fatal.State != "":
		f.Reason, f.Message, f.behind = g.fatal.Reason, g.fatal.Message, []state.InstanceKey{g.cause}
	case len(g.failed) > 0:
		f.behind = g.failed
		f.say(untilSomebodyActs, api.ReasonUpstreamFailed, "it waits for %s, which %s", v.Ref(g.failed[0]), fate(v.standing(v.state.Workflow(g.failed[0].Workflow), g.failed[0].Planned).State))
	case len(g.undone) > 0:
		slices.SortStableFunc(g.undone, func(a, b state.InstanceKey) int { return cmp.Compare(a.Planned, b.Planned) })
		f.behind = g.undone
		if f.say(byWork, api.ReasonUpstream, "it waits for %s", v.Ref(g.undone[0])); len(g.undone) > 1 {
			f.Message += fmt.Sprintf(" and %d more of its %d upstream instances", len(g.undone)-1, g.total)
		}
	default:
		for i := range v.state.InstancesIn(w.Name, state.Active) {
			f.behind = append(f.behind, i.InstanceKey)
		}
		if most := w.Wanted().MaxActive; len(f.behind) < most {
			f.behind = nil
			f.say(byTheClock, api.ReasonBegin, "it is about to begin")
		} else if f.say(byWork, api.ReasonOverlap, "it waits for %s to end (overlap: %s)", v.Ref(f.behind[0]), w.Wanted().Overlap); most > 1 {
			f.say(byWork, api.ReasonOverlap, "%d instances of its workflow have not ended, and maxActive is %d", len(f.behind), most)
		}
	}
}

func (v *View) examineSteps(f *finding, w *state.Workflow, i *state.Instance) {
	form := w.FormOf(i)
	p := progressOf(form, i)
	if i.State == api.InstanceSuspended {
		f.weight, f.remedy = untilSomebodyActs, fmt.Sprintf("run `muster instance resume %s` to try the step again, or add --skip to go on without it", f.InstanceRef)
		return
	}
	var names []string
	for _, at := range p.open {
		j := v.state.Job(i.Steps[at].Job)
		if names = append(names, fmt.Sprintf("%s (job %d, %s)", i.Steps[at].Name, j.ID, j.State())); f.job == 0 || j.State() != api.Running {
			f.job = j.ID
		}
	}
	ended := len(slices.DeleteFunc(slices.Clone(i.Steps), func(r state.StepRun) bool { return r.State == "" }))
	if f.say(byWork, "", "%d of %d steps have ended", ended, len(i.Steps)); len(names) > 0 {
		f.Message += "; now " + state.FirstFew(names, " and ")
	}
	if len(p.failing) > 0 {
		f.say(byWork, api.ReasonStep, "%s; it fails once these have ended: %s", failures(i, p.failing), state.FirstFew(names, " and "))
		return
	}
	for _, at := range p.due {
		if _, err := v.admit(form, form.Steps[at]); err != nil {
			f.say(untilSomebodyActs, api.ReasonRefused, "step %s waits to be submitted: %v", i.Steps[at].Name, err)
			f.job = 0
			return
		}
	}
}

// Why explains an instance that [View.Find] finds. It also returns the job at the end of the chain, or 0, for the scheduler to explain.
func (v *View) Why(w *state.Workflow, t state.Time) (api.InstanceWhy, api.JobID) {
	chain := v.worstChain(keyOf(w, t))
	own, last := chain[0], chain[len(chain)-1]
	why := api.InstanceWhy{InstanceSummary: own.InstanceSummary, Reason: own.Reason, Message: cmp.Or(own.Message, "it has "+string(own.State)), Remedy: last.remedy}
	for _, f := range chain[1:] {
		why.Chain = append(why.Chain, f.Holdup)
	}
	if len(chain) > 1 {
		why.Message = fmt.Sprintf("it is held up by %s, which %s: %s", last.InstanceRef, fate(last.State), last.Message)
	}
	if len(chain) > 1 && own.State.Ended() {
		why.Message = fmt.Sprintf("it was cancelled because of %s, which %s: %s", last.InstanceRef, fate(last.State), last.Message)
	}
	if slices.ContainsFunc(chain[:len(chain)-1], func(f *finding) bool { return f.State.Ended() }) {
		why.Remedy += "; then rerun what was cancelled because of it, as `muster instance rerun --downstream` does"
	}
	return why, last.job
}

// worstChain searches all that holds an instance up, and returns the shortest way to the weightiest cause.
func (v *View) worstChain(key state.InstanceKey) (chain []*finding) {
	type visit struct {
		*finding
		from *visit
	}
	look := func(key state.InstanceKey, from *visit) *visit {
		v.work += lookCost
		return &visit{v.examine(v.state.Workflow(key.Workflow), key.Planned), from}
	}
	seen := map[state.InstanceKey]bool{key: true}
	var worst, at *visit
	for queue := []*visit{look(key, nil)}; len(queue) > 0 && (worst == nil || worst.weight < untilSomebodyActs); queue = queue[1:] {
		if at = queue[0]; len(at.behind) == 0 && (worst == nil || at.weight > worst.weight) {
			worst = at
		}
		for _, next := range at.behind {
			if !seen[next] && v.work < maxSearch {
				seen[next], queue = true, append(queue, look(next, at))
			}
		}
	}
	for at = cmp.Or(worst, at); at != nil; at = at.from {
		chain = append(chain, at.finding)
	}
	slices.Reverse(chain)
	return chain
}
