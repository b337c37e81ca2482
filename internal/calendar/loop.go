package calendar

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

const (
	// maxSteps bounds the instances and dependencies that one check follows.
	maxSteps = 5_000_000
	// runaway is how much later an instance of its own workflow must be for one that waits for it to be taken to wait for ever.
	runaway = 7 * day
)

// checkLoop looks for an instance that waits for itself. Workflows may well depend on each other, as long as the way
// round leads back in time, so where the rules alone do not show that, it follows the instances.
func (c *checker) checkLoop(loop []*vertex) (string, error) {
	if leadsBack(loop) {
		return "", nil
	}
	// The lines are tried without start and end, so that the answer does not change with the day of asking.
	for _, first := range c.sampleDays(loop) {
		if name, err := c.walkFrom(loop, interval{first, first + day - 1}, func(s *Schedule) *Schedule { return s.own.alone() }); err != nil {
			return name, err
		}
	}
	// Times are paired differently on a day on which a schedule starts, ends or is edited.
	edges := []int64{c.now}
	for _, v := range loop {
		edges = append(edges, v.Schedule.bounds.first, v.Schedule.bounds.last)
	}
	slices.Sort(edges)
	for _, u := range slices.Compact(edges) {
		if u >= c.now && u < dusk {
			if name, err := c.walkFrom(loop, interval{max(u-day, c.now), u + day}, func(s *Schedule) *Schedule { return s }); err != nil {
				return name, err
			}
		}
	}
	return "", nil
}

// lead is the most by which an instance that the edge selects can be later than the one that waits. Below 0, it gives only the sign.
func (e edge) lead(from *vertex) int64 {
	switch ruleFor(from.Schedule.own.period, e.Dependency, e.up.Schedule.own.period) {
	case inWindow:
		return window(e.Window).last
	case lastBefore, dayBefore, hourBefore:
		return -1
	case sincePrevious:
		return 0
	case sameHour:
		return hour
	default:
		return day
	}
}

// leadsBack reports whether no dependency looks ahead, and each way round has one that looks back.
func leadsBack(loop []*vertex) bool {
	cleared := map[*vertex]bool{} // false while it is being followed
	var follow func(v *vertex) bool
	follow = func(v *vertex) bool {
		if done, seen := cleared[v]; seen {
			return done
		}
		cleared[v] = false
		for _, e := range v.edges {
			if lead := e.lead(v); lead > 0 || lead == 0 && !follow(e.up) {
				return false
			}
		}
		cleared[v] = true
		return true
	}
	return !slices.ContainsFunc(loop, func(v *vertex) bool { return !follow(v) })
}

// sampleDays picks one of each kind of day that is to come. Two are of a kind if the same lines fire on the days
// around them, and the clocks stand and change alike. Dates and weekdays repeat after 28 years.
func (c *checker) sampleDays(loop []*vertex) []int64 {
	var patterns []days
	var zones []*zone
	around, count := int64(5), int64(1)
	for _, v := range loop {
		l := v.Schedule.own
		if !slices.Contains(zones, l.zone) && l.zone.index(c.now-2*day) < len(l.zone.stretches)-1 {
			zones, count = append(zones, l.zone), max(count, 2*366)
		}
		if !slices.Contains(patterns, l.days) && !l.days.all() {
			patterns, count = append(patterns, l.days), 28*366
		}
		for _, e := range v.edges {
			if e.Window != nil && e.Window.To > 0 {
				around = min(around+e.lead(v)/day+1, 63)
			}
		}
	}
	key := fmt.Sprint(patterns, around)
	for _, z := range zones {
		key += " " + z.location.String()
	}
	if picked, ok := c.samples[key]; ok {
		return picked
	}
	var picked []int64
	var kind []byte
	seen, fired := map[string]bool{}, make([]uint64, len(patterns))
	for i := -around; i < count && c.steps <= maxSteps; i++ {
		first := floor(c.now, day) + i*day
		near := interval{first - 2*day, first + (around-2)*day - 1}
		kind, c.steps = kind[:0], c.steps+(len(patterns)+len(zones))/8
		for j, p := range patterns {
			if fired[j] = fired[j] << 1 & (1<<around - 1); p.has(near.last) {
				fired[j] |= 1
			}
			kind = binary.AppendUvarint(kind, fired[j])
		}
		for _, z := range zones {
			s := z.stretches[z.index(near.first)]
			kind = binary.AppendVarint(binary.AppendVarint(kind, s.offset), min(s.last, near.last)-first)
		}
		if i >= 0 && !seen[string(kind)] {
			seen[string(kind)], picked = true, append(picked, first)
		}
	}
	c.samples[key] = picked
	return picked
}

// walk follows instances to those that they wait for. Every cycle has an earliest instance, so to find the cycles that
// begin in an interval it need not go back beyond that.
type walk struct {
	*checker
	tracks map[*vertex]*track
	path   []visit
}

// track is what a walk knows of one workflow.
type track struct {
	schedule *Schedule
	// from is where its instances begin that are not known to be clear.
	from int64
	// cleared is false for an instance on the path, and open lists those.
	cleared map[int64]bool
	open    []int64
}

type visit struct {
	*vertex
	t int64
}

func (c *checker) walkFrom(loop []*vertex, v interval, view func(*Schedule) *Schedule) (string, error) {
	w := &walk{checker: c, tracks: make(map[*vertex]*track, len(loop))}
	for _, m := range loop {
		w.tracks[m] = &track{schedule: view(m.Schedule), from: v.first, cleared: map[int64]bool{}}
	}
	for _, m := range loop {
		if w.followAll(m, v) {
			continue
		}
		if c.steps > maxSteps {
			name := loop[slices.IndexFunc(loop, func(v *vertex) bool { return v.named })].name
			return name, fmt.Errorf("it is one of %d workflows that depend on each other, and following %d of their instances has not shown that none waits for itself: "+
				"apply fewer at once, or have them look only back, with recent: true, cycle: previous or a window", len(loop), maxSteps)
		}
		return w.explain(loop)
	}
	return "", nil
}

// followAll clears a workflow's instances in an interval. If it cannot, the path ends with the one at fault.
func (w *walk) followAll(m *vertex, v interval) bool {
	k := w.tracks[m]
	for {
		t, ok := k.schedule.first(interval{max(v.first, k.from), v.last})
		if !ok {
			return true
		}
		if !w.follow(m, k, t) {
			return false
		}
		if v.first <= k.from {
			k.from = t + 1
		}
		v.first = t + 1
	}
}

func (w *walk) follow(m *vertex, k *track, t int64) bool {
	w.steps++
	done, seen := k.cleared[t]
	if done {
		return true
	}
	w.path = append(w.path, visit{m, t})
	if w.steps += len(m.edges); seen || w.steps > maxSteps || len(k.open) > 0 && t > k.open[0]+runaway {
		return false
	}
	k.cleared[t], k.open = false, append(k.open, t)
	for _, e := range m.edges {
		if !w.followAll(e.up, k.schedule.selects(t, e.Dependency, w.tracks[e.up].schedule)) {
			return false
		}
	}
	k.cleared[t], k.open, w.path = true, k.open[:len(k.open)-1], w.path[:len(w.path)-1]
	return true
}

// explain words the path, and blames a named workflow on it if there is one.
func (w *walk) explain(loop []*vertex) (string, error) {
	end := w.path[len(w.path)-1]
	chain, fault := w.path[slices.Index(w.path, end):], "itself"
	if len(chain) == 1 {
		chain, fault = w.path[slices.IndexFunc(w.path, func(v visit) bool { return v.vertex == end.vertex }):], "ever later ones"
	}
	var blamed string
	var words []string
	const shown = 8
	for i, v := range chain {
		if v.named {
			blamed = cmp.Or(blamed, v.name)
		}
		if i < shown || i == len(chain)-1 {
			words = append(words, api.InstanceRef{Workflow: v.name, Planned: time.Unix(v.t, 0).In(v.Schedule.Location())}.String())
		} else if i == shown {
			words = append(words, fmt.Sprintf("%d more", len(chain)-1-shown))
		}
	}
	blamed = cmp.Or(blamed, loop[slices.IndexFunc(loop, func(v *vertex) bool { return v.named })].name)
	return blamed, fmt.Errorf("the dependencies form a cycle, in which an instance would wait for %s: %s; "+
		"have the way round lead back in time, with recent: true, cycle: previous or a window", fault, strings.Join(words, " waits for "))
}
