package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

// A figure is how often something happened in a run.
type figure struct {
	name  string
	count int
	// needed says that a full run proves too little without it.
	needed bool
}

func count[T any](list []T, holds func(T) bool) (n int) {
	for _, item := range list {
		if holds(item) {
			n++
		}
	}
	return n
}

// figures counts from the logs and the outcomes, not from what the schedule meant to bring about.
func figures(e *evidence) []figure {
	logged := func(message string) int {
		return count(e.Events, func(line event) bool { return line.Message == message })
	}
	answered := func(a answer) int { return count(e.Submissions, func(s submission) bool { return s.Answer == a }) }
	d := newDossier(e)
	var lost, fenced, restarted int
	for _, j := range e.Jobs {
		if d.submission[j.Name].Gang && slices.ContainsFunc(j.Tasks, func(t api.Task) bool { return t.Attempt > 1 }) {
			restarted++
		}
		for _, t := range j.Tasks {
			if t.Reason == api.ReasonLost && strings.Contains(t.Message, "lease") {
				fenced++
			} else if t.Reason == api.ReasonLost {
				lost++
			}
		}
	}
	evicted := func(queue string) int {
		return count(e.Attempts, func(a attempt) bool {
			s := d.submission[a.Name]
			return s.Queue == queue && d.evicted(a) && !d.mayLose(s, a.Node, a.Seen)
		})
	}
	succeeded := func(planned bool) int {
		return count(e.Instances, func(i api.InstanceSummary) bool {
			return i.State.Succeeded() && (e.workflow(i.Workflow).Every != 0) == planned
		})
	}
	// An outage counts if the pool was really of no use, once the answers under way had arrived.
	stalled := func(gap span) bool {
		return gap.Until-gap.From > 3*time.Second && !slices.ContainsFunc(e.Submissions, func(s submission) bool {
			return s.Answer == acknowledged && s.From > gap.From && s.Until < gap.Until
		})
	}
	return []figure{
		{"faults on the leader", count(e.Faults, func(f injection) bool { return f.Leader == f.Node }), true},
		{"faults while nobody led", count(e.Faults, func(f injection) bool { return f.Leader == "" }), false},
		{"jobs acknowledged", answered(acknowledged), true},
		{"submissions unanswered", answered(unanswered), false},
		{"cancels acknowledged", count(e.Submissions, func(s submission) bool { return s.Cancel != nil && s.Cancel.Answer == acknowledged }), true},
		{"jobs succeeded", count(e.Jobs, func(j job) bool { return j.Status.State == api.Succeeded }), true},
		{"attempts", len(e.Attempts), true},
		{"attempts beside a live earlier one", count(e.Attempts, func(a attempt) bool { return a.Rival }), false},
		{"elections", max(0, logged(loggedElection)-1), true}, // The founder's is none.
		{"quorums lost", count(e.NoQuorum, stalled), true},
		{"nodes unreachable", e.Unreachable, true},
		{"nodes lost", logged(loggedLostNode), true},
		{"attempts lost", lost, true},
		{"fenced kills", fenced, true},
		{"gangs restarted", restarted, true},
		{"service changes acknowledged", count(e.ServiceChanges, func(c serviceChange) bool { return c.Answer == acknowledged }), true},
		{"planned instances succeeded", succeeded(true), true},
		{"triggered instances succeeded", succeeded(false), true},
		{"instances failed or cancelled", count(e.Instances, func(i api.InstanceSummary) bool { return i.State.Ended() && !i.State.Succeeded() }), false},
		{"triggers unanswered", count(e.Triggers, func(t trigger) bool { return t.Answer == unanswered }), false},
		{"attempts reclaimed", evicted(flatQueue), true},
		{"attempts preempted or reclaimed", evicted(rankedQueue), true},
		{"resizes", count(e.Events, func(line event) bool { return strings.Contains(line.Message, loggedResize) }), true},
		{"voters replaced", logged(loggedDemotion), true},
		{"keepers upgraded", logged(loggedUpgrade), true},
		{"errors logged", count(e.Events, func(line event) bool { return line.Level == "ERROR" }), false},
	}
}

// missed names what a full run must have brought about, and this one did not.
func missed(e *evidence) (names []string) {
	for _, f := range figures(e) {
		if f.needed && f.count == 0 {
			names = append(names, f.name)
		}
	}
	return names
}

func summary(e *evidence, found []violation, took time.Duration) string {
	var out strings.Builder
	row := func(name string, value any) { fmt.Fprintf(&out, "%-36s %7v\n", name, value) }
	row("faults", len(e.Faults))
	for _, kind := range faultKinds {
		row("  "+string(kind), count(e.Faults, func(f injection) bool { return f.Kind == kind }))
	}
	for _, f := range figures(e) {
		row(f.name, f.count)
	}
	row("violations", len(found))
	byRule := map[string]int{}
	for _, v := range found {
		byRule[v.Rule]++
	}
	for _, rule := range slices.Sorted(maps.Keys(byRule)) {
		row("  "+rule, byRule[rule])
	}
	row("time", took.Round(time.Second))
	return out.String()
}
