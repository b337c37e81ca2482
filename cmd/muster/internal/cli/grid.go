package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// grid has a row for each instance of a workflow, and a mark in it for each step.
type grid struct {
	// steps names the workflow's own, and then those that only earlier revisions had. places is its inverse.
	steps  []string
	places map[string]int
	own    int
}

// marks are plain ASCII, so that the grid needs neither colour nor a font.
var marks = map[api.State]string{api.Succeeded: "+", api.Failed: "X", api.Running: ">", api.Pending: "o", api.Paused: "=", api.Cancelled: "c", "": "."}

const marksLegend = "+ succeeded  X failed  > running  o pending  = paused  c cancelled  . not submitted"

func newGrid(w *api.Workflow, instances []api.Instance) grid {
	g := grid{places: map[string]int{}, own: len(w.Steps)}
	add := func(name string) {
		if _, known := g.places[name]; !known {
			g.places[name], g.steps = len(g.steps), append(g.steps, name)
		}
	}
	for _, s := range w.Steps {
		add(s.Name)
	}
	for _, i := range instances {
		for _, s := range i.Steps {
			add(s.Name)
		}
	}
	return g
}

// packed reports whether the names of the steps are too long to head a column each.
func (g grid) packed() bool { return len(strings.Join(g.steps, "  ")) > 60 }

func (g grid) row(i api.Instance) []string {
	row := slices.Repeat([]string{marks[""]}, len(g.steps))
	for _, s := range i.Steps {
		row[g.places[s.Name]] = marks[s.State]
	}
	return row
}

func (g grid) columns() []column[api.Instance] {
	const group = 10
	columns := []column[api.Instance]{
		{"PLANNED", false, func(i api.Instance) string { return zoned(i.Planned) }},
		{"STATE", false, func(i api.Instance) string { return string(i.State) + ifKnown(i.Late, ", late") }},
		{"TIME", false, instanceTime},
	}
	for at, name := range g.steps {
		if !g.packed() {
			columns = append(columns, column[api.Instance]{name, false, func(i api.Instance) string { return g.row(i)[at] }})
		} else if end := min(at+group, len(g.steps)); at%group == 0 {
			title := fmt.Sprint(at+1, ifKnown(end > at+1, fmt.Sprint("-", end)))
			columns = append(columns, column[api.Instance]{title, false, func(i api.Instance) string { return strings.Join(g.row(i)[at:end], "") }})
		}
	}
	return append(columns, column[api.Instance]{"MESSAGE", true, func(i api.Instance) string { return i.Message }})
}

func (g grid) legend() []string {
	lines := []string{"", marksLegend}
	if g.packed() && len(g.steps) > g.own {
		lines = append(lines, fmt.Sprintf("from %d on, the steps of earlier revisions: %s", g.own+1, strings.Join(g.steps[g.own:], ", ")))
	}
	return lines
}
