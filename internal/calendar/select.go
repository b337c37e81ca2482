package calendar

import (
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/api"
)

// rule is a cell of the table of dependencies: what A, planned at t, selects of B.
type rule int

const (
	inWindow      rule = iota // every B in the window
	lastBefore                // the last B before t
	sameDay                   // every B of t's day
	dayBefore                 // the last B of the day before
	sincePrevious             // every B after A's previous time, up to t
	paired                    // the i-th B of the day for the i-th A, or the nearest to that
	sameHour                  // the B of t's hour
	hourBefore                // the last B before t's hour
)

func ruleFor(a period, d api.Dependency, b period) rule {
	byCycle := func(same, previous rule) rule {
		if d.Cycle == api.CyclePrevious {
			return previous
		}
		return same
	}
	switch {
	case d.Window != nil:
		return inWindow
	case d.Recent:
		return lastBefore
	case a == byDay || b == byDay:
		return byCycle(sameDay, dayBefore)
	case b == byMinute:
		return byCycle(sincePrevious, lastBefore)
	case a != byMinute && (a == listed || b == listed):
		return paired
	}
	return byCycle(sameHour, hourBefore)
}

// window is the seconds that a window covers, counted from the planned time.
func window(w *api.Window) interval {
	seconds := func(o api.Offset) int64 { return ceil(time.Unix(0, int64(o))) }
	return interval{seconds(w.From), seconds(w.To) - 1}
}

// Select is the first and the last of up's times that s's instance at t waits for. t may lie outside s's start and end,
// which make no difference here. The lines that rule at t decide the row of the table.
func (s *Schedule) Select(t time.Time, d api.Dependency, up *Schedule) Span {
	v := s.selects(t.Unix(), d, up)
	return Span{up.time(v.first, !v.empty()), up.time(v.last, !v.empty())}
}

func (s *Schedule) selects(t int64, d api.Dependency, up *Schedule) interval {
	a, b := s.reigns[s.index(t)].line, up.reigns[up.index(t)].line
	switch ruleFor(a.period, d, b.period) {
	case inWindow:
		w := window(d.Window)
		return up.every(interval{t + w.first, t + w.last})
	case lastBefore:
		return only(up.last(interval{dawn, t - 1}))
	case sameDay:
		return up.every(a.zone.day(t))
	case dayBefore:
		return only(up.last(a.zone.day(a.zone.day(t).first - 1)))
	case sincePrevious:
		return up.every(s.since(t))
	case paired:
		return s.pair(t, a.zone.day(t), up)
	case sameHour:
		return up.every(a.zone.hour(t))
	default:
		return only(up.last(interval{dawn, a.zone.hour(t).first - 1}))
	}
}

func only(u int64, ok bool) interval {
	if !ok {
		return never
	}
	return interval{u, u}
}

// every narrows an interval to the first and the last planned time in it.
func (s *Schedule) every(v interval) interval {
	first, ok := s.first(v)
	if !ok {
		return never
	}
	last, _ := s.last(v)
	return interval{first, last}
}

// since is the time after the previous planned one, up to t.
func (s *Schedule) since(t int64) interval {
	if previous, ok := s.Unbounded().last(interval{dawn, t - 1}); ok {
		return interval{previous + 1, t}
	}
	return interval{dawn, t}
}

func (s *Schedule) pair(t int64, today interval, up *Schedule) interval {
	ours := slices.AppendSeq(make([]int64, 0, 25), s.Unbounded().in(today))
	theirs := slices.AppendSeq(make([]int64, 0, 25), up.in(today))
	if i := slices.Index(ours, t); i >= 0 && len(ours) == len(theirs) {
		return only(theirs[i], true)
	}
	if v := up.every(s.since(t).within(today)); !v.empty() {
		return v
	}
	return only(up.first(interval{t + 1, today.last}))
}

// Selecting yields, in order, s's times in a span whose instances wait for up's at t.
func (s *Schedule) Selecting(within Span, d api.Dependency, up *Schedule, t time.Time) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		if !up.Has(t) {
			return
		}
		// One rule holds for as long as neither line changes.
		for left := within.interval().within(s.bounds); !left.empty(); {
			a, b := s.reigns[s.index(left.first)], up.reigns[up.index(left.first)]
			part := left.within(a.interval).within(b.interval)
			left.first = part.last + 1
			for u := range s.in(part.within(s.maySelect(ruleFor(a.line.period, d, b.line.period), d, a.line.zone, up, t.Unix()))) {
				if s.selects(u, d, up).has(t.Unix()) && !yield(s.time(u, true)) {
					return
				}
			}
		}
	}
}

// maySelect is an interval outside which no instance of s, in zone z, selects up's at t by a rule.
func (s *Schedule) maySelect(r rule, d api.Dependency, z *zone, up *Schedule, t int64) interval {
	next := func(of *Schedule, from int64) int64 {
		if u, ok := of.first(interval{from, dusk}); ok {
			return u
		}
		return dusk
	}
	switch r {
	case inWindow:
		w := window(d.Window)
		return interval{t - w.last, t - w.first}
	case lastBefore:
		return interval{t + 1, next(up, t+1)}
	case sameDay, paired:
		return z.day(t)
	case dayBefore:
		return z.day(z.day(t).last + 1)
	case sincePrevious:
		return interval{t, next(s, t)}
	case sameHour:
		return z.hour(t)
	default:
		return interval{z.hour(t).last + 1, z.hour(next(up, t+1)).last}
	}
}
