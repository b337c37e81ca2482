package calendar

import (
	"math/bits"
	"time"
)

// period is the kind of a cron line, by which its dependencies and the changes of the clocks treat it.
type period int

const (
	byMinute period = iota // more than one minute
	byHour                 // one minute; hours *, a range or a step
	listed                 // one minute; a list of hours
	byDay                  // one minute and one hour
)

// line is a cron line in a zone. Its fields are sets of bits.
type line struct {
	minutes, hours uint64
	days           days
	period         period
	zone           *zone
}

type days struct {
	ofMonth, months, ofWeek uint64
	// either is set where neither kind of day is *: then a day need only be of one.
	either bool
}

// all reports whether no day is left out.
func (d days) all() bool {
	ofMonth, ofWeek := bits.OnesCount64(d.ofMonth) == 31, bits.OnesCount64(d.ofWeek) == 7
	return bits.OnesCount64(d.months) == 12 && (ofMonth && ofWeek || d.either && (ofMonth || ofWeek))
}

// has reports whether the day of a wall time is one of them.
func (d days) has(wall int64) bool {
	t := time.Unix(wall, 0).UTC()
	_, month, date := t.Date()
	ofMonth, ofWeek := d.ofMonth>>date&1 != 0, d.ofWeek>>t.Weekday()&1 != 0
	return d.months>>month&1 != 0 && (ofMonth && ofWeek || d.either && (ofMonth || ofWeek))
}

// lowest is the least member of a set that is at least n, or 64.
func lowest(set uint64, n int64) int64 { return int64(bits.TrailingZeros64(set >> n << n)) }

// highest is the greatest member of a set that is at most n, or -1.
func highest(set uint64, n int64) int64 { return int64(bits.Len64(set&(1<<(n+1)-1))) - 1 }

// wallFrom is the first wall time from this one on that fits the line.
func (l *line) wallFrom(wall int64) int64 {
	wall = floor(wall+minute-1, minute)
	midnight := floor(wall, day)
	h, m := (wall-midnight)/hour, (wall-midnight)%hour/minute
	if m = lowest(l.minutes, m); m == 64 || l.hours>>h&1 == 0 {
		h, m = lowest(l.hours, h+1), lowest(l.minutes, 0)
	}
	for h == 64 || !l.days.has(midnight) {
		midnight, h, m = midnight+day, lowest(l.hours, 0), lowest(l.minutes, 0)
	}
	return midnight + h*hour + m*minute
}

// wallUpTo is the last wall time up to this one that fits the line.
func (l *line) wallUpTo(wall int64) int64 {
	midnight := floor(wall, day)
	h, m := (wall-midnight)/hour, (wall-midnight)%hour/minute
	if m = highest(l.minutes, m); m < 0 || l.hours>>h&1 == 0 {
		h, m = highest(l.hours, h-1), highest(l.minutes, 59)
	}
	for h < 0 || !l.days.has(midnight) {
		midnight, h, m = midnight-day, highest(l.hours, 23), highest(l.minutes, 59)
	}
	return midnight + h*hour + m*minute
}

// first is the first instant of an interval at which the line fires. A day or listed line fires when the clocks
// first reach one of its times, and the others whenever the clocks show one.
func (l *line) first(v interval) (int64, bool) {
	if v.empty() {
		return 0, false
	}
	z := l.zone
	if l.period >= listed {
		u := z.reaches(l.wallFrom(z.reached(v.first-1) + 1))
		return u, u <= v.last
	}
	for i := z.index(v.first); ; i++ {
		s := z.stretches[i]
		if u := l.wallFrom(max(v.first, s.first)+s.offset) - s.offset; u <= s.last || s.last >= v.last {
			return u, u <= v.last
		}
	}
}

// last is the last instant of an interval at which the line fires.
func (l *line) last(v interval) (int64, bool) {
	if v.empty() {
		return 0, false
	}
	z := l.zone
	if l.period >= listed {
		u := z.reaches(l.wallUpTo(z.reached(v.last)))
		return u, u >= v.first
	}
	for i := z.index(v.last); ; i-- {
		s := z.stretches[i]
		if u := l.wallUpTo(min(v.last, s.last)+s.offset) - s.offset; u >= s.first || s.first <= v.first {
			return u, u >= v.first
		}
	}
}
