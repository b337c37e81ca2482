package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

// gridInstances is how many instances the details of a workflow show, unless more are asked for.
const gridInstances = 12

func (f *getFlags) workflowsView(s subject) (view, error) {
	names, err := parseEach(s.names, parseWorkflowName)
	if err != nil {
		return nil, err
	}
	detailed := len(names) == 1 && (*f.format == formatTable || *f.format == formatWide)
	if f.limit != 0 && !detailed {
		return nil, usagef("--limit is for the instances in the table of one workflow")
	}
	return func(ctx context.Context, a *app) error {
		workflows, err := fetchNamed(ctx, names, a.listWorkflows(!f.format.forPrograms()), a.client().Workflow)
		if err != nil {
			return err
		}
		workflows = slices.DeleteFunc(workflows, func(w api.Workflow) bool { return cmp.Or(f.selection.User, w.User) != w.User })
		l := listing[api.Workflow]{items: all(workflows), columns: workflowColumns(), single: len(names) == 1, none: "no workflows"}
		if f.selection.User != "" {
			l.none = "no workflow matches"
		}
		switch {
		case *f.format == formatDot:
			return printDot(a.stdout, workflows)
		case detailed && len(workflows) == 1:
			return a.printWorkflow(ctx, &workflows[0], cmp.Or(f.limit, gridInstances), *f.format)
		}
		return l.print(a, *f.format)
	}, nil
}

func (a *app) listWorkflows(brief bool) func(context.Context) ([]api.Workflow, error) {
	return func(ctx context.Context) ([]api.Workflow, error) {
		return a.client().Workflows(ctx, api.WorkflowQuery{Brief: brief})
	}
}

func workflowColumns() []column[api.Workflow] {
	schedule := func(w api.Workflow) *api.Schedule { return cmp.Or(w.Schedule, &api.Schedule{}) }
	last := func(w api.Workflow) *api.InstanceSummary { return cmp.Or(w.Status.Last, &api.InstanceSummary{}) }
	return []column[api.Workflow]{
		{"NAME", false, func(w api.Workflow) string { return w.Name }},
		{"USER", false, func(w api.Workflow) string { return w.User }},
		{"STATE", false, func(w api.Workflow) string { return string(w.Status.State) }},
		{"SCHEDULE", false, func(w api.Workflow) string { return shorten(schedule(w).Cron, 40) }},
		{"ZONE", true, func(w api.Workflow) string { return ifKnown(w.Schedule != nil, cmp.Or(schedule(w).TimeZone, "UTC")) }},
		{"NEXT", false, func(w api.Workflow) string { return zoned(w.Status.Next) }},
		{"LAST", false, func(w api.Workflow) string { return zoned(last(w).Planned) }},
		{"LAST-STATE", false, func(w api.Workflow) string { return string(last(w).State) }},
		{"WAITING", false, func(w api.Workflow) string { return strconv.Itoa(w.Status.Waiting) }},
		{"ACTIVE", false, func(w api.Workflow) string { return strconv.Itoa(w.Status.Active) }},
		{"STEPS", true, func(w api.Workflow) string { return strconv.Itoa(len(w.Steps)) }},
		{"DEPENDS-ON", true, func(w api.Workflow) string { return firstFew(upstreamOf(&w)) }},
		{"LAST-SUCCESS", true, func(w api.Workflow) string { return zoned(w.Status.LastSuccess) }},
		{"REVISION", true, func(w api.Workflow) string { return strconv.Itoa(w.Status.Revision) }},
		{"MESSAGE", true, func(w api.Workflow) string { return w.Status.Message }},
	}
}

// upstreamOf names the workflows that one depends on, each once.
func upstreamOf(w *api.Workflow) (names []string) {
	for _, d := range w.DependsOn {
		if !slices.Contains(names, d.Workflow) {
			names = append(names, d.Workflow)
		}
	}
	return names
}

// zoned writes a time of a workflow as the pool gave it: in that workflow's zone.
func zoned(t time.Time) string { return ifKnown(!t.IsZero(), t.Format(time.RFC3339)) }

// printWorkflow writes its settings, its steps and its latest instances.
func (a *app) printWorkflow(ctx context.Context, w *api.Workflow, limit int, f format) error {
	q := api.InstanceQuery{Workflow: w.Name, Brief: true, Limit: limit}
	instances, err := a.client().Instances(ctx, q)
	if last := w.Status.Last; err == nil && last != nil && len(instances) > 0 && last.Planned.Before(instances[0].Planned) {
		// Rows that all wait would hide the one that tells why.
		q.To = last.Planned.Add(time.Second)
		instances, err = a.client().Instances(ctx, q)
	}
	if err != nil {
		return err
	}
	if err := a.resultLines(append(workflowLines(w), "")); err != nil {
		return err
	}
	g := newGrid(w, instances)
	if _, err := printTable(a.stdout, f, stepColumns(g), all(w.Steps)); err != nil {
		return err
	}
	if len(instances) == 0 {
		return a.resultLines([]string{"", "no instances"})
	}
	fmt.Fprintln(a.stdout)
	if _, err := printTable(a.stdout, f, g.columns(), all(instances)); err != nil {
		return err
	}
	lines := g.legend()
	if !q.To.IsZero() {
		lines = slices.Insert(lines, 0, "later ones have not begun: muster get instances "+w.Name+" lists them")
	}
	return a.resultLines(lines)
}

func workflowLines(w *api.Workflow) (lines []string) {
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, fmt.Sprintf("%-13s %s", label+":", text))
		}
	}
	lines = append(lines, describeState("workflow "+w.Name, api.State(w.Status.State), "", w.Status.Message))
	add("user", w.User)
	if s := w.Schedule; s == nil {
		add("schedule", "none; muster workflow trigger "+w.Name+" runs it")
	} else {
		add("schedule", s.Cron+" in "+cmp.Or(s.TimeZone, "UTC")+ifKnown(!s.Start.IsZero(), ", from "+zoned(s.Start))+ifKnown(!s.End.IsZero(), ", through "+zoned(s.End)))
	}
	add("next", zoned(w.Status.Next))
	for _, d := range w.DependsOn {
		add("depends on", fmt.Sprintf("%s (%s; onFailure: %s)", d.Workflow, describeSelection(d), d.OnFailure))
	}
	add("overlap", string(w.Overlap)+ifKnown(w.MaxActive > 0, fmt.Sprint(", up to ", w.MaxActive)))
	add("catchUp", string(w.CatchUp))
	add("deadline", ifKnown(w.Deadline > 0, w.Deadline.String()))
	if n := w.Notify; n != nil {
		add("notify", fmt.Sprintf("%s, when %s", briefCommand(n.Command), strings.Join(texts(n.When), " or ")))
	}
	add("revision", strconv.Itoa(w.Status.Revision))
	add("instances", fmt.Sprintf("%d waiting, %d active", w.Status.Waiting, w.Status.Active))
	add("last success", zoned(w.Status.LastSuccess))
	return lines
}

// describeSelection says which of a dependency's fields rules.
func describeSelection(d api.Dependency) string {
	switch {
	case d.Window != nil:
		return fmt.Sprintf("window %s to %s", d.Window.From, d.Window.To)
	case d.Recent:
		return "recent"
	}
	return string(cmp.Or(d.Cycle, api.CycleSame)) + " cycle"
}

// briefCommand is for the eye, and not for a shell.
func briefCommand(command []string) string {
	words := slices.Clone(command)
	for i, word := range words {
		if word == "" || strings.Contains(word, " ") {
			words[i] = "'" + word + "'"
		}
	}
	return shorten(strings.Join(words, " "), 60)
}

func stepColumns(g grid) []column[api.Step] {
	columns := []column[api.Step]{
		{"STEP", false, func(s api.Step) string { return s.Name }},
		{"NEEDS", false, func(s api.Step) string { return shorten(strings.Join(s.Needs, ","), 60) }},
		{"ON-FAILURE", false, func(s api.Step) string { return string(s.OnFailure) }},
		{"RETRIES", true, func(s api.Step) string { return strconv.Itoa(s.Retries) }},
		{"QUEUE", true, func(s api.Step) string { return s.Queue }},
		{"COMMAND", false, func(s api.Step) string { return cmp.Or(briefCommand(s.Command), "(a script)") }},
	}
	if g.packed() {
		return slices.Insert(columns, 0, column[api.Step]{"#", false, func(s api.Step) string { return strconv.Itoa(g.places[s.Name] + 1) }})
	}
	return columns
}
