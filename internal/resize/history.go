package resize

import "time"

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
}

// Add takes the next sample.
func (h *History) Add(_ Policy, s Sample) { h.Last = s }

// Want returns the booking that a task should have after its latest sample, if one is due then: at most once in each interval.
// That may be the one which it has. It counts as asking, so the next is due an interval later.
func (h *History) Want(_ Policy, t Task) (want Booking, due bool) { return t.Booked, false }

// Advise is the request to make next time, for a task whose demand and memory had these peaks.
func Advise(peak Booking, _ bool) Booking { return peak }
