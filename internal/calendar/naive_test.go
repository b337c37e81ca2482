package calendar

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// This file is a second implementation, which looks at each minute in turn and shares only the zone data with the first.

// field is a field of a cron line, with the values that it was written from.
type field struct {
	text   string
	values []int
}

func stepped(text string, from, to, step int) field {
	f := field{text: text}
	for v := from; v <= to; v += step {
		f.values = append(f.values, v)
	}
	return f
}

// randomField makes a field of one of five forms: *, one value, a step, a range and a list.
func randomField(r *rand.Rand, low, high int, likely []int, forms string) field {
	value := func() int {
		if len(likely) > 0 && r.IntN(3) > 0 {
			return likely[r.IntN(len(likely))]
		}
		return low + r.IntN(high-low+1)
	}
	switch a, b, step := value(), value(), 2+r.IntN((high-low)/2); forms[r.IntN(len(forms))] {
	case '*':
		return stepped("*", low, high, 1)
	case '1':
		return field{fmt.Sprint(a), []int{a}}
	case '/':
		return stepped(fmt.Sprint("*/", step), low, high, step)
	case '-':
		step = 1 + r.IntN(2)
		return stepped(fmt.Sprintf("%d-%d/%d", min(a, b), max(a, b), step), min(a, b), max(a, b), step)
	default:
		values := []int{a, b, value()}[:2+r.IntN(2)]
		text := strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ",")
		slices.Sort(values)
		return field{text, slices.Compact(values)}
	}
}

type naiveLine struct {
	minute, hour, date, month, weekday field
	zone                               *time.Location
}

func randomLine(r *rand.Rand, zone *time.Location, near time.Time) naiveLine {
	dates := []int{min(near.Day(), 28), min(near.AddDate(0, 0, 1).Day(), 28)}
	l := naiveLine{
		randomField(r, 0, 59, []int{0, 0, 15, 30, 45}, "1111111111/,"), randomField(r, 0, 23, []int{0, 1, 2, 3, 23}, "**11/-,,,"),
		randomField(r, 1, 28, dates, "*******1-,"), randomField(r, 1, 12, []int{int(near.Month())}, "*********1-"), randomField(r, 0, 7, nil, "******1-,"), zone,
	}
	if r.IntN(40) == 0 {
		l.minute = stepped("*", 0, 59, 1)
	}
	return l
}

func (l naiveLine) String() string {
	return strings.Join([]string{l.minute.text, l.hour.text, l.date.text, l.month.text, l.weekday.text}, " ")
}

func (l naiveLine) period() string {
	switch {
	case len(l.minute.values) > 1:
		return "minute"
	case len(l.hour.values) == 1:
		return "day"
	case strings.Contains(l.hour.text, ","):
		return "listed"
	}
	return "hour"
}

func (l naiveLine) fits(wall time.Time) bool {
	if !slices.Contains(l.minute.values, wall.Minute()) || !slices.Contains(l.hour.values, wall.Hour()) || !slices.Contains(l.month.values, int(wall.Month())) {
		return false
	}
	date := l.date.text == "*" || slices.Contains(l.date.values, wall.Day())
	weekday := slices.ContainsFunc(l.weekday.values, func(v int) bool { return v%7 == int(wall.Weekday()) })
	if l.date.text != "*" && l.weekday.text != "*" {
		return date || weekday
	}
	return date && weekday
}

// tick is one minute in a zone. Days and hours are numbered as they come.
type tick struct {
	t, wall   time.Time
	day, hour int
}

func ticks(from, to time.Time, zone *time.Location) (all []tick) {
	var last tick
	var date string
	for t := from; t.Before(to); t = t.Add(time.Minute) {
		_, offset := t.In(zone).Zone()
		now := tick{t, t.UTC().Add(time.Duration(offset) * time.Second), last.day, last.hour}
		if now.wall.Minute() == 0 || now.wall.Sub(last.wall) != time.Minute {
			now.hour++
			if today := now.wall.Format(time.DateOnly); today > date {
				date, now.day = today, now.day+1
			}
		}
		all, last = append(all, now), now
	}
	return all
}

// fires lists the minutes, by their index, at which the line fires.
func (l naiveLine) fires(clock []tick) (indexes []int) {
	shown, realTime := clock[0].wall, l.period() == "minute" || l.period() == "hour"
	for i, now := range clock {
		fires := realTime && l.fits(now.wall)
		for ; !realTime && !shown.After(now.wall); shown = shown.Add(time.Minute) {
			fires = fires || l.fits(shown)
		}
		if fires {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func keep(list []int, wanted func(int) bool) []int {
	return slices.DeleteFunc(slices.Clone(list), func(i int) bool { return !wanted(i) })
}

// naiveSelect is the table, row by row. It also names the cell that it has used.
func naiveSelect(clock []tick, a, b string, as, bs []int, t int, d api.Dependency) ([]int, string) {
	last := func(list []int) []int { return list[max(len(list)-1, 0):] }
	today := func(i int) bool { return clock[i].day == clock[t].day }
	before := func(i int) bool { return i < t }
	previous := slices.Max(append(keep(as, before), -1))
	since := func(i int) bool { return previous < i && i <= t }
	same := d.Cycle != api.CyclePrevious
	switch {
	case d.Window != nil:
		return keep(bs, func(i int) bool {
			offset := api.Offset(clock[i].t.Sub(clock[t].t))
			return d.Window.From <= offset && offset < d.Window.To
		}), "window"
	case d.Recent:
		return last(keep(bs, before)), "recent"
	case (a == "day" || b == "day") && same:
		return keep(bs, today), "day"
	case a == "day" || b == "day":
		return last(keep(bs, func(i int) bool { return clock[i].day == clock[t].day-1 })), "day, previous"
	case b == "minute" && same:
		return keep(bs, since), "minute"
	case b == "minute":
		return last(keep(bs, before)), "minute, previous"
	case (a == "listed" || b == "listed") && a != "minute":
		ours, theirs := keep(as, today), keep(bs, today)
		if len(ours) == len(theirs) {
			return []int{theirs[slices.Index(ours, t)]}, "listed, equal"
		} else if found := keep(theirs, since); len(found) > 0 {
			return found, "listed, since"
		}
		later := keep(theirs, func(i int) bool { return i > t })
		return later[:min(len(later), 1)], "listed, next"
	case same:
		return keep(bs, func(i int) bool { return clock[i].hour == clock[t].hour }), "hour"
	}
	return last(keep(bs, func(i int) bool { return clock[i].hour < clock[t].hour })), "hour, previous"
}

// changes are days on which the clocks do something of note.
var changes = []struct{ zone, day string }{
	{"UTC", "2028-02-29"}, {"Asia/Kathmandu", "2027-12-31"}, {"Asia/Shanghai", "2027-01-31"},
	{"America/New_York", "2027-03-14"}, {"America/New_York", "2027-11-07"}, {"America/New_York", "2040-12-31"}, {"Europe/Berlin", "2100-03-28"},
	{"Europe/Dublin", "2027-10-31"}, {"Pacific/Chatham", "2027-04-04"}, {"Pacific/Chatham", "2027-09-26"}, // at 2:45
	{"Australia/Lord_Howe", "2027-04-04"}, {"Australia/Lord_Howe", "2027-10-03"}, // by half an hour
	{"Antarctica/Troll", "2027-03-28"}, {"Antarctica/Troll", "2027-10-31"}, // by two hours
	{"America/Havana", "2027-03-14"}, {"America/Havana", "2027-11-07"}, // no midnight, and two
	{"America/Santiago", "2027-04-04"}, {"America/Santiago", "2027-09-05"}, {"America/Nuuk", "2027-03-28"},
	{"America/St_Johns", "2010-11-07"}, // back from 0:01 into the day before
	{"Pacific/Apia", "2011-12-30"},     // a day left out
	{"Asia/Kathmandu", "1986-01-01"},   // by a quarter of an hour
}

func randomDependency(r *rand.Rand) api.Dependency {
	d := api.Dependency{Cycle: []api.Cycle{"", api.CycleSame, api.CyclePrevious}[r.IntN(3)], Recent: r.IntN(8) == 0}
	if r.IntN(8) == 0 {
		from := time.Duration(r.IntN(97)-72) * 30 * time.Minute
		d.Window = &api.Window{From: api.Offset(from), To: api.Offset(from + time.Duration(1+r.IntN(48))*30*time.Minute + time.Duration(r.IntN(2)))}
	}
	return d
}

// subject is a random schedule in both implementations. It may have had another line for a while.
type subject struct {
	*Schedule
	lines  []naiveLine
	clocks [][]tick
	era    [2]int
	// all are its times, and bounded those between its start and its end.
	all, bounded []int
}

// rules is the index of the line that rules at a minute.
func (s subject) rules(i int) int {
	if s.era[0] <= i && i <= s.era[1] {
		return 1
	}
	return 0
}

func (s subject) String() string {
	return fmt.Sprintf("%q in %s (%q in %s for %v) %v", s.lines[0], s.lines[0].zone, s.lines[1], s.lines[1].zone, s.era, s.bounds)
}

func randomSubject(t *testing.T, r *rand.Rand, clock func(*time.Location) []tick, zone string, near time.Time) subject {
	s := subject{era: [2]int{0, -1}}
	for range 2 {
		name := zone
		if r.IntN(5) == 0 {
			name = changes[r.IntN(len(changes))].zone
		}
		location, err := Zone(name)
		must(t, err)
		s.lines, s.clocks = append(s.lines, randomLine(r, location, near)), append(s.clocks, clock(location))
	}
	minutes := s.clocks[0]
	halfHour := func() int { return 30 * r.IntN(len(minutes)/30) }
	var eras []Era
	if a, b := halfHour(), halfHour(); r.IntN(4) == 0 {
		s.era = [2]int{min(a, b), max(a, b)}
		eras = []Era{{s.lines[1].String(), s.lines[1].zone.String(), minutes[s.era[0]].t, minutes[s.era[1]].t}}
	}
	start, end := 60, len(minutes)-1
	if a, b := max(halfHour(), start), max(halfHour(), start); r.IntN(4) == 0 {
		start, end = min(a, b), max(a, b)
	}
	for n, l := range s.lines {
		s.all = append(s.all, keep(l.fires(s.clocks[n]), func(i int) bool { return s.rules(i) == n })...)
	}
	slices.Sort(s.all)
	s.bounded = keep(s.all, func(i int) bool { return start <= i && i <= end })
	var err error
	s.Schedule, err = New(api.Schedule{Cron: s.lines[0].String(), TimeZone: s.lines[0].zone.String(), Start: minutes[start].t, End: minutes[end].t}, eras...)
	must(t, err)
	return s
}

func TestAgainstNaive(t *testing.T) {
	cells := map[string]int{}
	for n, change := range changes {
		near := at(t, change.day+"T00:00:00Z")
		from, clocks := near.AddDate(0, 0, -4), map[*time.Location][]tick{}
		clock := func(zone *time.Location) []tick {
			if clocks[zone] == nil {
				clocks[zone] = ticks(from, near.AddDate(0, 0, 4), zone)
			}
			return clocks[zone]
		}
		for seed := range uint64(40) {
			r := rand.New(rand.NewPCG(uint64(n), seed))
			c := comparison{t, r, from, randomSubject(t, r, clock, change.zone, near), randomSubject(t, r, clock, change.zone, near)}
			c.times()
			for range 3 {
				d := randomDependency(r)
				c.selections(d, cells)
				c.inverse(d)
			}
		}
	}
	for cell, n := range cells {
		if n < 100 {
			t.Errorf("the cell %q has selected something only %d times", cell, n)
		}
	}
	equal(t, "cells of the table", len(cells), 11)
}

type comparison struct {
	*testing.T
	r    *rand.Rand
	from time.Time
	a, b subject
}

const minutesADay = 24 * 60

func (c comparison) time(i int) time.Time { return c.from.Add(time.Duration(i) * time.Minute) }

// same compares times with minutes. A zero time stands for none.
func (c comparison) same(got []time.Time, want []int, what ...any) {
	c.Helper()
	got = slices.DeleteFunc(got, time.Time.IsZero)
	if !slices.EqualFunc(got, want, func(t time.Time, i int) bool { return t.Equal(c.time(i)) }) {
		c.Fatalf("A is %s\nB is %s\n%+v gives %v, want minutes %v from %s", c.a, c.b, what, got, want, c.from)
	}
}

// some picks a few of a list, in order.
func (c comparison) some(list []int) []int {
	return keep(list, func(int) bool { return c.r.IntN(len(list)) < 24 })
}

func (c comparison) times() {
	a := c.a
	c.same(slices.Collect(a.In(Span{c.from, c.from.AddDate(1, 0, 0)})), a.bounded, "In")
	for _, i := range append(c.some(a.all), 0, 3*minutesADay+c.r.IntN(2*minutesADay), 4*minutesADay+30*c.r.IntN(16), 9*minutesADay) {
		for _, nudge := range []time.Duration{-1, 0, 1, 30 * time.Second} {
			t := c.time(i).Add(nudge)
			n, found := slices.BinarySearchFunc(a.bounded, t, func(i int, t time.Time) int { return c.time(i).Compare(t) })
			equal(c.T, "Has "+t.String(), a.Has(t), found)
			c.same([]time.Time{a.Previous(t)}, a.bounded[max(n-1, 0):n], "Previous", t)
			if found {
				n++
			}
			c.same([]time.Time{a.Next(t)}, a.bounded[n:min(n+1, len(a.bounded))], "Next", t)
		}
	}
}

func (c comparison) selections(d api.Dependency, cells map[string]int) {
	for _, i := range c.some(keep(c.a.all, func(i int) bool { return i >= 3*minutesADay && i < 6*minutesADay })) {
		n := c.a.rules(i)
		want, cell := naiveSelect(c.a.clocks[n], c.a.lines[n].period(), c.b.lines[c.b.rules(i)].period(), c.a.all, c.b.bounded, i, d)
		span := c.a.Select(c.time(i), d, c.b.Schedule)
		c.same(slices.Collect(c.b.In(span)), want, cell, d, c.time(i))
		if len(want) > 0 {
			cells[cell]++
			want = []int{want[0], want[len(want)-1]}
		}
		c.same([]time.Time{span.First, span.Last}, want, "the ends of", cell, d, c.time(i))
	}
}

func (c comparison) inverse(d api.Dependency) {
	within := Span{c.time(c.r.IntN(2 * minutesADay)), c.time(6*minutesADay + c.r.IntN(3*minutesADay))}
	spans := map[int]Span{}
	ours := keep(c.a.bounded, func(i int) bool { return within.has(c.time(i)) })
	for _, i := range ours {
		spans[i] = c.a.Select(c.time(i), d, c.b.Schedule)
	}
	for _, j := range c.some(c.b.all) {
		t, planned := c.time(j), slices.Contains(c.b.bounded, j)
		c.same(slices.Collect(c.a.Selecting(within, d, c.b.Schedule, t)), keep(ours, func(i int) bool { return planned && spans[i].has(t) }), "Selecting", d, t)
	}
}

func (s Span) has(t time.Time) bool {
	return !s.Last.IsZero() && !t.Before(s.First) && !t.After(s.Last)
}
