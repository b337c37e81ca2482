// Package resize turns what a task has been measured to demand into the booking that it should have.
package resize

import "time"

// Mode says which ways a booking may move.
type Mode uint8

// The modes. The zero Mode is neither.
const (
	Inc Mode = 1 << iota
	Dec
)

// Adaptive is a headroom that is left to each task's own history.
const Adaptive = -1

// Policy is a queue's settings, with defaults filled in. CPUs are in thousandths and memory is in bytes, as everywhere in this package.
type Policy struct {
	Interval   time.Duration `cbor:"1,keyasint"`
	MinElapsed time.Duration `cbor:"2,keyasint,omitempty"`
	Window     time.Duration `cbor:"3,keyasint"`
	CPU        Mode          `cbor:"4,keyasint,omitempty"`
	Mem        Mode          `cbor:"5,keyasint,omitempty"`
	// MeanMem makes memory follow its mean, and not its peak.
	MeanMem bool `cbor:"6,keyasint,omitempty"`
	// Headroom is in thousandths of the use, or [Adaptive].
	Headroom int `cbor:"7,keyasint,omitempty"`
	// MaxCPUs and MaxMem bound growth, unless they are 0. They shrink nothing.
	MaxCPUs int64 `cbor:"8,keyasint,omitempty"`
	MaxMem  int64 `cbor:"9,keyasint,omitempty"`
}

// Booking is CPUs and memory.
type Booking struct {
	CPUs int64 `cbor:"1,keyasint"`
	Mem  int64 `cbor:"2,keyasint"`
}
