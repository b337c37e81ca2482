package api

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ResizePolicy makes the bookings of a queue's running tasks follow what they demand. Gangs and scavengers are left alone.
type ResizePolicy struct {
	// Interval is the time between two bookings, from 1s to 3h: 10m if zero. A task gets none before it has run for MinElapsed.
	Interval   Duration `json:"interval,omitzero"`
	MinElapsed Duration `json:"minElapsed,omitzero"`
	// CPU and Mem are [ResizeNone] if empty.
	CPU ResizeMode `json:"cpu,omitempty"`
	Mem ResizeMode `json:"mem,omitempty"`
	// MemBasis is [BasisMax] if empty.
	MemBasis MemBasis `json:"memBasis,omitempty"`
	// Window is how far back use counts: 1h if zero.
	Window Duration `json:"window,omitzero"`
	// Headroom is added to the use. If it is nil, each task gets what its own ups and downs call for.
	Headroom *Percent `json:"headroom,omitempty"`
	// Max bounds growth. Its Mem is also the hard limit of a task whose memory may grow.
	Max Booking `json:"max,omitzero"`
}

// ResizeMode says which way a booking may move.
type ResizeMode string

// The modes.
const (
	ResizeNone   ResizeMode = "none"
	ResizeInc    ResizeMode = "inc"
	ResizeDec    ResizeMode = "dec"
	ResizeIncDec ResizeMode = "inc-dec"
)

// MemBasis is the figure of a window that memory follows.
type MemBasis string

// The bases.
const (
	BasisMax MemBasis = "max"
	BasisAve MemBasis = "ave"
)

// Booking is CPUs and memory for one task. What is zero is left as it is, or has no bound.
type Booking struct {
	CPUs CPUs `json:"cpus,omitzero"`
	Mem  Size `json:"mem,omitzero"`
}

// Validate checks what can be checked without a pool.
func (b Booking) Validate() error { return Resources{CPUs: b.CPUs, Mem: b.Mem}.validate() }

// Percent is a share, in tenths of a percent. It is written as in "10%".
type Percent int

// ParsePercent reads a [Percent], up to 1000%.
func ParsePercent(s string) (Percent, error) {
	digits, signed := strings.CutSuffix(strings.TrimSpace(s), "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || !signed && n != 0 || !(n >= 0 && n <= 1000) {
		return 0, fmt.Errorf("%s is not a percentage from 0%% to 1000%%: write it as 10%%", quote(s))
	}
	return Percent(math.Round(10 * n)), nil
}

func (p Percent) String() string { return strconv.FormatFloat(float64(p)/10, 'f', -1, 64) + "%" }

// MarshalText writes what [Percent.String] does.
func (p Percent) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what [ParsePercent] does.
func (p *Percent) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePercent(string(text))
	return err
}

// UnmarshalJSON reads a JSON string, or the number 0.
func (p *Percent) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, p) }

const (
	minResizeInterval, maxResizeInterval = Duration(time.Second), Duration(3 * time.Hour)
	maxResizeWindow                      = Duration(30 * 24 * time.Hour)
)

func (r *ResizePolicy) validate() error {
	switch {
	case r == nil:
		return nil
	case r.Interval != 0 && (r.Interval < minResizeInterval || r.Interval > maxResizeInterval):
		return fmt.Errorf("interval is %s; it must be from %s to %s", r.Interval, minResizeInterval, maxResizeInterval)
	case r.Window != 0 && (r.Window < minResizeInterval || r.Window > maxResizeWindow):
		return fmt.Errorf("window is %s; it must be from %s to %s", r.Window, minResizeInterval, maxResizeWindow)
	case r.MinElapsed < 0:
		return errors.New("minElapsed must not be negative")
	case r.Headroom != nil && (*r.Headroom < 0 || *r.Headroom > 10_000):
		return fmt.Errorf("headroom is %s; it must be from 0%% to 1000%%", r.Headroom)
	}
	return cmp.Or(
		checkChoice("cpu", r.CPU, ResizeIncDec, ResizeInc, ResizeDec, ResizeNone), checkChoice("mem", r.Mem, ResizeIncDec, ResizeInc, ResizeDec, ResizeNone),
		checkChoice("memBasis", r.MemBasis, BasisMax, BasisAve), within("max", r.Max.Validate()),
	)
}

// JobUsage is what a job's ended attempts have used beside what they booked, for one task.
type JobUsage struct {
	// Booked and the means are over all the time that attempts ran; the peaks are the highest of any.
	Booked        Booking `json:"booked"`
	MeanCPUs      CPUs    `json:"meanCpus"`
	PeakCPUs      CPUs    `json:"peakCpus"`
	PeakCPUDemand CPUs    `json:"peakCpuDemand"`
	MeanMem       Size    `json:"meanMem"`
	PeakMem       Size    `json:"peakMem"`
	// Next is the request to make next time.
	Next Booking `json:"next"`
}
