package resize

import "math"

// The adaptive headroom, in thousandths of the use.
const (
	leastHeadroom, mostHeadroom = 30, 200
	// mostRise keeps one leap, such as that of a start, from outweighing all else.
	mostRise = 500
	// remembered is about the number of intervals whose rises count.
	remembered = 64
)

// A caution is a headroom of base, and so many halves of a typical rise.
type caution struct{ base, halves int64 }

// CPU demand jitters all the time, and a shortfall only slows a task. Memory lies still and then leaps, and a shortfall can get it evicted.
var cpuCaution, memCaution = caution{base: 40, halves: 3}, caution{halves: 10}

// A swing is how a task's peak has risen from each interval to the next, in thousandths of the window's peak. A fall counts as no rise.
type swing struct {
	// Peak is that of the interval so far, and Before that of the last.
	Peak   int64 `cbor:"1,keyasint,omitempty"`
	Before int64 `cbor:"2,keyasint,omitempty"`
	// Squares is the sum of the squares of so many Intervals' rises.
	Squares   int64 `cbor:"3,keyasint,omitempty"`
	Intervals int64 `cbor:"4,keyasint,omitempty"`
}

// headroom ends an interval, and returns the thousandths to add to the use. It learns under any policy, since that may change.
func (s *swing) headroom(p Policy, peak int64, c caution) int64 {
	peak = max(peak, 1)
	latest := min(s.Peak, peak)
	if s.Intervals == remembered {
		s.Squares, s.Intervals = s.Squares*(remembered-1)/remembered, remembered-1
	}
	if s.Intervals > 0 { // the first has nothing to rise from
		rise := min(scale(max(latest-s.Before, 0), 1000, peak), mostRise)
		s.Squares += rise * rise
	}
	s.Peak, s.Before, s.Intervals = 0, latest, s.Intervals+1
	if p.Headroom != Adaptive {
		return int64(max(p.Headroom, 0))
	}
	// A task that has fallen from its peak has that much room already, but may well return: half of it counts.
	fallen := scale(peak-latest, 1000, peak)
	return min(max(c.base+(c.halves*s.typical()-fallen)/2, leastHeadroom), mostHeadroom)
}

// typical is the root of the mean square of the rises.
func (s *swing) typical() int64 { return int64(math.Sqrt(float64(s.Squares / max(s.Intervals, 1)))) }
