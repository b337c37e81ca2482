// Package calendar says when a workflow's instances are planned, and which of them waits for which.
// It reads no clock and no file, and may be used by many goroutines at once.
package calendar

import (
	"iter"
	"sort"
	"time"

	"github.com/muster/muster/api"
)

// Era is a line that a schedule had for a while: from From to Through, both included.
type Era struct {
	Cron, Zone    string
	From, Through time.Time
}

// Schedule is a set of planned times. It is never changed, and gives its times in its own zone.
type Schedule struct {
	own *line
	// reigns cover all time, in order.
	reigns []reign
	bounds interval
}

// reign is a time in which one line rules.
type reign struct {
	interval
	line *line
}

// New reads a schedule, whose Start may be zero for none. The earlier eras are in order, and do not overlap;
// at all other times its own line rules. Start and End bound the eras too. An error names the line or zone at fault.
func New(s api.Schedule, earlier ...Era) (*Schedule, error) {
	own, err := newLine(s.Cron, s.TimeZone)
	if err != nil {
		return nil, err
	}
	made := &Schedule{own: own, bounds: interval{ceil(s.Start), dusk}.within(always)}
	if !s.End.IsZero() {
		made.bounds.last = min(s.End.Unix(), dusk)
	}
	left := always
	rule := func(l *line, through int64) {
		if v := left.within(interval{dawn, through}); !v.empty() {
			made.reigns = append(made.reigns, reign{v, l})
			left.first = v.last + 1
		}
	}
	for _, era := range earlier {
		l, err := newLine(era.Cron, era.Zone)
		if err != nil {
			return nil, err
		}
		rule(own, ceil(era.From)-1)
		rule(l, era.Through.Unix())
	}
	rule(own, dusk)
	return made, nil
}

// ceil is the first instant that is not before t.
func ceil(t time.Time) int64 {
	if t.Nanosecond() > 0 {
		return t.Unix() + 1
	}
	return t.Unix()
}

// Location is the schedule's own zone.
func (s *Schedule) Location() *time.Location { return s.own.zone.location }

// Unbounded is the schedule without its start and end.
func (s *Schedule) Unbounded() *Schedule { return &Schedule{s.own, s.reigns, always} }

// Next is the first planned time after t, or zero.
func (s *Schedule) Next(t time.Time) time.Time { return s.time(s.first(interval{t.Unix() + 1, dusk})) }

// Previous is the last planned time before t, or zero.
func (s *Schedule) Previous(t time.Time) time.Time {
	return s.time(s.last(interval{dawn, ceil(t) - 1}))
}

// Has reports whether t is a planned time.
func (s *Schedule) Has(t time.Time) bool {
	_, ok := s.first(Span{t, t}.interval())
	return ok
}

// Span is the times from First to Last, both included. The zero span is empty.
type Span struct{ First, Last time.Time }

func (s Span) interval() interval { return interval{ceil(s.First), s.Last.Unix()} }

// In yields the planned times in a span, in order.
func (s *Schedule) In(span Span) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for u := range s.in(span.interval()) {
			if !yield(s.time(u, true)) {
				return
			}
		}
	}
}

func (s *Schedule) in(v interval) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for u, ok := s.first(v); ok && yield(u); {
			u, ok = s.first(interval{u + 1, v.last})
		}
	}
}

func (s *Schedule) time(u int64, ok bool) time.Time {
	if !ok {
		return time.Time{}
	}
	return time.Unix(u, 0).In(s.Location())
}

// index finds the reign of an instant.
func (s *Schedule) index(u int64) int {
	return sort.Search(len(s.reigns)-1, func(i int) bool { return s.reigns[i].last >= u })
}

func (s *Schedule) first(v interval) (int64, bool) {
	v = v.within(s.bounds)
	for i := s.index(v.first); i < len(s.reigns) && s.reigns[i].first <= v.last; i++ {
		if u, ok := s.reigns[i].line.first(v.within(s.reigns[i].interval)); ok {
			return u, true
		}
	}
	return 0, false
}

func (s *Schedule) last(v interval) (int64, bool) {
	v = v.within(s.bounds)
	for i := s.index(v.last); i >= 0 && s.reigns[i].last >= v.first; i-- {
		if u, ok := s.reigns[i].line.last(v.within(s.reigns[i].interval)); ok {
			return u, true
		}
	}
	return 0, false
}
