package state

import (
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/resize"
)

// Used sums up the measured attempts of a job. Its uses are over the time that they Ran in all.
type Used struct {
	Ran time.Duration `cbor:"1,keyasint"`
	// Booked and Mean are means over that time, and Peak has the highest use of any attempt.
	Booked     Resources `cbor:"2,keyasint"`
	Mean       Resources `cbor:"3,keyasint"`
	Peak       Resources `cbor:"4,keyasint"`
	PeakDemand api.CPUs  `cbor:"5,keyasint,omitempty"`
}

// with returns the sum with one more attempt.
func (u *Used) with(ran time.Duration, booked, mean Resources, m *Measurement) *Used {
	var sum Used
	if u != nil {
		sum = *u
	}
	sum.Ran = min(sum.Ran+ran, Unbounded)
	weight := float64(ran) / float64(sum.Ran)
	toward := func(old, next Resources) Resources {
		return Each(func(k Resource) int64 { return old.Of(k) + int64(float64(float64(next.Of(k)-old.Of(k))*weight)) })
	}
	sum.Booked, sum.Mean = toward(sum.Booked, booked), toward(sum.Mean, mean)
	// An attempt too short for a sample has only its mean to go by.
	sum.Peak = sum.Peak.Max(Resources{CPUs: max(m.PeakCPUs, mean.CPUs), Mem: max(m.PeakMem, mean.Mem)})
	sum.PeakDemand = max(sum.PeakDemand, m.PeakDemand, sum.Peak.CPUs)
	return &sum
}

// Usage is what a job's ended attempts have used, or nil if none was measured.
func (j *Job) Usage() *api.JobUsage {
	u := j.Used
	if u == nil {
		return nil
	}
	next := resize.Advise(resize.Booking{CPUs: int64(u.PeakDemand), Mem: int64(u.Peak.Mem)}, int64(u.Mean.CPUs), j.Spec.CPUs.Whole())
	if j.Failure != nil && j.Failure.Reason == api.ReasonOOM { // it was never seen to have enough
		next.Mem = max(next.Mem, 2*int64(max(u.Peak.Mem, j.Spec.Mem)))
	}
	return &api.JobUsage{
		Booked: api.Booking{CPUs: u.Booked.CPUs, Mem: u.Booked.Mem}, MeanCPUs: u.Mean.CPUs, PeakCPUs: u.Peak.CPUs, PeakCPUDemand: u.PeakDemand,
		MeanMem: u.Mean.Mem, PeakMem: u.Peak.Mem, Next: api.Booking{CPUs: api.CPUs(next.CPUs), Mem: api.Size(next.Mem)},
	}
}
