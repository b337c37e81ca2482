package calendar

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// Node is a workflow as the calendar sees it. Schedule is nil if it has none.
type Node struct {
	Schedule  *Schedule
	DependsOn []api.Dependency
}

// Check refuses, for the named workflows, an upstream that is unknown or has no schedule, a dependency that selects
// more than [limit.Selected] or all that do more than [limit.SelectedInAll], and dependencies by which an instance would wait for itself or for ever later ones.
// It returns the name of the workflow at fault. find returns nil for an unknown workflow, and is asked once for each
// that the named ones reach.
func Check(names []string, find func(name string) *Node, now time.Time) (string, error) {
	c := &checker{find: find, now: now.Unix(), vertices: map[string]*vertex{}, samples: map[string][]int64{}, peaks: map[reach]peak{}}
	for _, name := range names {
		if v := c.vertex(name); v != nil {
			v.named = true
			if err := c.checkUpstreams(v); err != nil {
				return name, err
			}
		}
	}
	for _, name := range names {
		if v := c.vertex(name); v != nil && v.Schedule != nil && v.order == 0 {
			c.findLoops(v)
		}
	}
	for _, loop := range c.loops {
		if name, err := c.checkLoop(loop); err != nil {
			return name, err
		}
	}
	return "", nil
}

type checker struct {
	find     func(string) *Node
	now      int64
	vertices map[string]*vertex

	visited int
	stack   []*vertex
	// loops are the groups of workflows, with a named one in each, in which all reach all.
	loops [][]*vertex

	samples map[string][]int64
	peaks   map[reach]peak
	steps   int
}

type vertex struct {
	*Node
	name  string
	named bool
	// edges are its dependencies on workflows that reach it in turn.
	edges []edge
	// order, low and group are those of Tarjan's search.
	order, low, group int
}

type edge struct {
	api.Dependency
	up *vertex
}

func (c *checker) vertex(name string) *vertex {
	v, asked := c.vertices[name]
	if !asked {
		if node := c.find(name); node != nil {
			v = &vertex{Node: node, name: name}
		}
		c.vertices[name] = v
	}
	return v
}

func (c *checker) checkUpstreams(v *vertex) error {
	var all int64
	for _, d := range v.DependsOn {
		switch up := c.vertex(d.Workflow); {
		case v.Schedule == nil:
			return fmt.Errorf("it depends on %s, so it needs a schedule", d.Workflow)
		case up == nil:
			return fmt.Errorf("it depends on %s, and there is no such workflow", d.Workflow)
		case up.Schedule == nil:
			return fmt.Errorf("it depends on %s, which has no schedule, and so no planned instances to wait for", d.Workflow)
		default:
			most := c.peakOf(v.Schedule.own, d, up.Schedule.own)
			if all += most.n; most.n > limit.Selected {
				return fmt.Errorf("its instance at %s would wait for %d of %s; the limit is %d: give a shorter window, or recent: true",
					v.Schedule.time(most.t, true).Format(time.RFC3339), most.n, d.Workflow, limit.Selected)
			} else if c.steps > maxSteps {
				return errors.New("too many different dependencies reach over more than a month to count what they select: apply fewer at once, or give shorter windows")
			}
		}
	}
	if all > limit.SelectedInAll {
		return fmt.Errorf("its dependencies together may select some %d instances for one of its own; the limit is %d: give shorter windows, or recent: true", all, limit.SelectedInAll)
	}
	return nil
}

// alone is the schedule that a line makes if it rules at all times.
func (l *line) alone() *Schedule { return &Schedule{l, []reign{{always, l}}, always} }

const years = 8 * 366 * day

// peak is the most instances that a dependency selects for one, and that one's time.
type peak struct{ t, n int64 }

// reach is what a peak depends on.
type reach struct {
	a, b   line
	window api.Window
}

// peakOf is only an estimate, without a time, where the limit is plainly out of reach.
func (c *checker) peakOf(a *line, d api.Dependency, b *line) peak {
	var longest int64
	switch r := ruleFor(a.period, d, b.period); {
	case r == inWindow:
		longest = window(d.Window).last - window(d.Window).first
	case r == sincePrevious && (bits.OnesCount64(a.days.months) < 12 || bits.OnesCount64(a.days.ofMonth) < 31 && !a.days.either):
		longest = years // any other line fires each week
	}
	if bound := (longest/day + 2) * b.before(day); bound <= limit.Selected {
		return peak{n: bound}
	}
	key := reach{a: *a, b: *b}
	if d.Window != nil {
		key.window = *d.Window
	}
	most, known := c.peaks[key]
	if !known {
		most = c.findPeak(a, d, b)
		c.peaks[key] = most
	}
	return most
}

// findPeak tries the first instance of each day, for long enough to meet a leap day or until one selects
// more than it may. It counts as if the clocks never changed.
func (c *checker) findPeak(a *line, d api.Dependency, b *line) (most peak) {
	// sums[i] counts b's times in the i days from origin.
	origin, sums := floor(c.now, day)-2*years, []int64{0}
	rank := func(u int64) int64 {
		wall := max(b.zone.reached(u), origin)
		i := int((wall - origin) / day)
		for len(sums) <= i {
			sums = append(sums, sums[len(sums)-1])
			if b.days.has(origin + int64(len(sums)-2)*day) {
				sums[len(sums)-1] += b.before(day)
			}
		}
		if b.days.has(wall) {
			return sums[i] + b.before((wall-origin)%day)
		}
		return sums[i]
	}
	ours, theirs, end := a.alone(), b.alone(), min(c.now+years, dusk)
	for t, ok := ours.first(interval{c.now, end}); ok; t, ok = ours.first(interval{a.zone.day(t).last + 1, end}) {
		if v := ours.selects(t, d, theirs); !v.empty() {
			if n := rank(v.last) - rank(v.first) + 1; n > most.n {
				most = peak{t, n}
			}
		}
		if c.steps++; most.n > limit.Selected {
			break
		}
	}
	c.steps += len(sums)
	return most
}

// before counts the line's times in the first seconds of one of its days.
func (l *line) before(seconds int64) int64 {
	h, m := seconds/hour, seconds%hour/minute
	n := bits.OnesCount64(l.hours&(1<<h-1)) * bits.OnesCount64(l.minutes)
	if l.hours>>h&1 != 0 {
		n += bits.OnesCount64(l.minutes & (1<<m - 1))
	}
	return int64(n)
}

// findLoops is Tarjan's search for strongly connected components.
func (c *checker) findLoops(v *vertex) {
	c.visited++
	v.order, v.low = c.visited, c.visited
	base := len(c.stack)
	c.stack = append(c.stack, v)
	for _, d := range v.DependsOn {
		up := c.vertex(d.Workflow)
		if up == nil || up.Schedule == nil {
			continue
		}
		if up.order == 0 {
			c.findLoops(up)
		}
		if up.group == 0 { // still on the stack, so it reaches v
			v.low = min(v.low, up.low)
			v.edges = append(v.edges, edge{d, up})
		}
	}
	if v.low < v.order {
		return
	}
	members := c.stack[base:]
	for _, m := range members {
		m.group = v.order
	}
	if len(v.edges) > 0 && slices.ContainsFunc(members, func(m *vertex) bool { return m.named }) {
		c.loops = append(c.loops, slices.Clone(members))
	}
	c.stack = c.stack[:base]
}
