package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

const (
	note    = api.SeverityOK
	warning = api.SeverityWarning
	fault   = api.SeverityFault
)

const (
	// mostApart is how many findings of a kind are shown one by one.
	mostApart = 3
	// mostNames is how many nodes a message names, and mostNodes how many a finding lists.
	mostNames, mostNodes = 3, 100
)

// A report folds findings that are alike, so that its size does not depend on the pool's.
type report struct {
	groups []*group
	byKind map[kind]*group
	// well is what to say of each check that was made, if it finds nothing.
	well map[api.Check]string
}

// A kind's name is always the doctor's own word, so that no node can add to the kinds.
type kind struct {
	check    api.Check
	severity api.Severity
	name     string
}

type group struct {
	kind
	// first has the first few findings, of count.
	first []finding
	count int
	nodes []string
	// differ is set unless all have one message.
	differ bool
}

type finding struct{ node, message, remedy string }

func newReport() *report { return &report{byKind: map[kind]*group{}, well: map[api.Check]string{}} }

func (r *report) ok(check api.Check, message string) { r.well[check] = message }

// add takes a finding, which is about one node unless that is "". A node has only one of a kind.
func (r *report) add(check api.Check, severity api.Severity, name, node, message, remedy string) {
	k := kind{check, severity, name}
	g := r.byKind[k]
	if g == nil {
		g = &group{kind: k}
		r.byKind[k], r.groups = g, append(r.groups, g)
	}
	if node != "" && len(g.nodes) > 0 && g.nodes[len(g.nodes)-1] == node {
		return
	}
	if g.count++; len(g.first) < mostApart {
		g.first = append(g.first, finding{node, message, remedy})
	}
	if g.differ = g.differ || message != g.first[0].message; node != "" {
		g.nodes = append(g.nodes, node)
	}
}

// findings are by check, and the worst first. A note is left out beside anything worse.
func (r *report) findings() []api.Diagnosis {
	rank := []api.Severity{fault, warning, note}
	slices.SortStableFunc(r.groups, func(a, b *group) int {
		return cmp.Compare(slices.Index(rank, a.severity), slices.Index(rank, b.severity))
	})
	all := []api.Diagnosis{}
	for _, check := range Checks {
		before := len(all)
		for _, g := range r.groups {
			if g.check == check && (g.severity != note || len(all) == before) {
				all = append(all, g.fold()...)
			}
		}
		if message, made := r.well[check]; made && len(all) == before {
			all = append(all, api.Diagnosis{Check: check, Severity: api.SeverityOK, Message: message})
		}
	}
	return all
}

func (g *group) fold() (folded []api.Diagnosis) {
	say := func(f finding, nodes []string) {
		listed := nodes[:min(len(nodes), mostNodes)]
		folded = append(folded, api.Diagnosis{
			Check: g.check, Severity: g.severity, Message: f.message, Remedy: f.remedy, Nodes: listed, MoreNodes: len(nodes) - len(listed),
		})
	}
	switch f := g.first[0]; {
	case len(g.nodes) == 0:
		for _, f := range g.first {
			say(f, nil)
		}
		if more := g.count - len(g.first); more > 0 {
			folded[len(folded)-1].Message += fmt.Sprintf(" (and %d more like this)", more)
		}
	case !g.differ:
		f.message = list(g.nodes) + ": " + f.message
		say(f, g.nodes)
	case g.count > mostApart || g.severity == note:
		f.message = fmt.Sprintf("%s: %s (and likewise %s)", f.node, f.message, list(g.nodes[1:]))
		say(f, g.nodes)
	default:
		for _, f := range g.first {
			f.message = f.node + ": " + f.message
			say(f, []string{f.node})
		}
	}
	return folded
}

// list names the first few, and counts the rest.
func list(names []string) string {
	if len(names) > mostNames+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNames], ", "), len(names)-mostNames)
	} else if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func noneOf(n int, noun, state string) string {
	if n == 0 {
		return "there are none"
	}
	return count(n, noun) + ", and none is " + state
}

// span has two units at most, which is all that a reader wants.
func span(d time.Duration) string {
	unit := 100 * time.Millisecond
	switch {
	case d >= 10*24*time.Hour:
		unit = 24 * time.Hour
	case d >= 24*time.Hour:
		unit = time.Hour
	case d >= time.Hour:
		unit = time.Minute
	case d >= 10*time.Second:
		unit = time.Second
	case d < time.Second:
		unit = time.Millisecond
	}
	return api.Duration(d.Round(unit)).String()
}

func date(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// word quotes a name or a path for a command that somebody may paste.
func word(s string) string {
	if s != "" && s[0] != '-' && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789/._-:@") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
