package resize

import (
	"math/bits"
	"slices"
	"time"
)

// Sample is what a task did in a span of its run.
type Sample struct {
	// End is how long it had run by then, pauses left out, and Span how long the sample took.
	End, Span time.Duration
	// Demand is the mean of its time on a CPU and its time waiting for one.
	Demand int64
	// Mem is what cannot be reclaimed, at End.
	Mem int64
}

// Task is what is known of a task, beside its samples.
type Task struct {
	Booked Booking
	// Pinned is set if it owns whole CPUs.
	Pinned bool
	// Protected is set if it may not be evicted, and so must never shrink in memory.
	Protected bool
}

// History is what is kept of one attempt's samples. Its size is bounded, and it can be stored as CBOR. The zero History is that of a new attempt.
type History struct {
	Last Sample `cbor:"1,keyasint"`
	// Buckets cover the window, oldest first.
	Buckets []bucket `cbor:"2,keyasint,omitempty"`
	// Brief is the mean of the latest samples, for as long as they are together too short to tell the demand.
	Brief Sample `cbor:"3,keyasint,omitzero"`
	// Asked is when the last booking was due.
	Asked time.Duration `cbor:"4,keyasint,omitempty"`
	CPU   track         `cbor:"5,keyasint,omitzero"`
	Mem   track         `cbor:"6,keyasint,omitzero"`
	// Changed is the end of the last sample that differed from the one before it.
	Changed time.Duration `cbor:"7,keyasint,omitempty"`
}

const (
	// A window is cut into so many buckets, so a peak is forgotten at most that part of it late.
	bucketsPerWindow = 24
	// maxBuckets is reached only after the window has been made longer.
	maxBuckets = 2 * bucketsPerWindow
	// shortestSpan is the least over which demand counts: in a few milliseconds, any start of a process looks like several CPUs.
	shortestSpan = 500 * time.Millisecond
	// mostUse is beyond every machine, and leaves room to add any headroom.
	mostUse = 1 << 56
)

// A bucket stands for a row of samples.
type bucket struct {
	_ struct{} `cbor:",toarray"`
	// Start and End include gaps between the samples, and Span does not.
	Start, End, Span time.Duration
	Demand, Mem      int64
	MeanMem          int64
}

func (b bucket) and(next bucket) bucket {
	return bucket{
		Start: b.Start, End: next.End, Span: b.Span + next.Span,
		Demand: max(b.Demand, next.Demand), Mem: max(b.Mem, next.Mem), MeanMem: mean(b.MeanMem, b.Span, next.MeanMem, next.Span),
	}
}

// mean weighs two values by their spans.
func mean(a int64, aSpan time.Duration, b int64, bSpan time.Duration) int64 {
	if bSpan <= 0 {
		return a
	} else if b < a {
		return a - scale(a-b, int64(bSpan), int64(aSpan+bSpan))
	}
	return a + scale(b-a, int64(bSpan), int64(aSpan+bSpan))
}

// scale is n × by ÷ per, rounded up, and at most mostUse. None is negative. Integers round alike on every processor.
func scale(n, by, per int64) int64 {
	hi, lo := bits.Mul64(uint64(n), uint64(by)) //nolint:gosec // not negative
	if hi >= uint64(per) {                      //nolint:gosec // not negative
		return mostUse
	}
	quotient, rest := bits.Div64(hi, lo, uint64(per)) //nolint:gosec // not negative
	return int64(min(min(quotient, mostUse)+min(rest, 1), mostUse))
}

// Add takes the next sample.
func (h *History) Add(p Policy, s Sample) {
	s.End = max(s.End, 0)
	s.Span, s.Demand, s.Mem = min(max(s.Span, 0), s.End), min(max(s.Demand, 0), mostUse), min(max(s.Mem, 0), mostUse)
	h.Buckets = slices.Clone(h.Buckets) // a copy of the History may be on its way to the disk
	if s.End < h.Last.End {
		h.setBack(h.Last.End - (s.End - s.Span))
	}
	if s.Demand != h.Last.Demand || s.Mem != h.Last.Mem {
		h.Changed = s.End
	}
	h.Last = s

	b := bucket{Start: s.End - s.Span, End: s.End, Span: s.Span, Mem: s.Mem, MeanMem: s.Mem}
	h.Brief = Sample{Span: h.Brief.Span + s.Span, Demand: mean(h.Brief.Demand, h.Brief.Span, s.Demand, s.Span)}
	if h.Brief.Span >= shortestSpan {
		b.Demand, h.Brief = h.Brief.Demand, Sample{}
	}
	h.CPU.Swing.Peak, h.Mem.Swing.Peak = max(h.CPU.Swing.Peak, b.Demand), max(h.Mem.Swing.Peak, b.Mem)

	h.Buckets = slices.DeleteFunc(h.Buckets, func(b bucket) bool { return b.End <= s.End-p.Window })
	if last := len(h.Buckets) - 1; last >= 0 && h.Buckets[last].End-h.Buckets[last].Start < p.Window/bucketsPerWindow && s.End-h.Buckets[last].End < p.Window/bucketsPerWindow {
		h.Buckets[last] = h.Buckets[last].and(b)
	} else if h.Buckets = append(h.Buckets, b); len(h.Buckets) > maxBuckets {
		h.joinShortest()
	}
}

// setBack follows a node that has lost count of how long the task has run.
func (h *History) setBack(by time.Duration) {
	for i := range h.Buckets {
		h.Buckets[i].Start -= by
		h.Buckets[i].End -= by
	}
	h.Asked, h.Changed = max(h.Asked-by, 0), h.Changed-by
}

// joinShortest makes one bucket of the two neighbours that cover the least time.
func (h *History) joinShortest() {
	best, b := 0, h.Buckets
	for i := range len(b) - 1 {
		if b[i+1].End-b[i].Start < b[best+1].End-b[best].Start {
			best = i
		}
	}
	h.Buckets = slices.Replace(b, best, best+2, b[best].and(b[best+1]))
}

// over sums up the window that ends with the latest sample, which always counts.
func (h *History) over(window time.Duration) bucket {
	from, sum := h.Last.End-window, bucket{MeanMem: h.Last.Mem}
	for i, b := range h.Buckets {
		if b.End <= from && i < len(h.Buckets)-1 {
			continue
		}
		if b.Start < from && from < b.End {
			b.Span = time.Duration(scale(int64(b.Span), int64(b.End-from), int64(b.End-b.Start)))
		}
		sum = sum.and(b)
	}
	return sum
}
