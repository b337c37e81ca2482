package state

import (
	"slices"
	"time"

	"github.com/muster/muster/api"
)

// firstEpoch is that of a pool that has never been restored.
const firstEpoch = 1

// The ids that a new epoch skips. They grow with the age of the state, so that
// a second restore of one backup also clears the ids given since the first.
const (
	skippedIDs          = 1_000_000
	skippedIDsPerSecond = 100
)

// Gap is the job ids, From to To, that a restore skipped, and when it did.
type Gap struct {
	From api.JobID `cbor:"1,keyasint"`
	To   api.JobID `cbor:"2,keyasint"`
	At   Time      `cbor:"3,keyasint"`
}

// NewEpoch comes first after a restore or a recovery. The pool may have gone
// on beyond this state, so nothing that it could have done since is done again unasked.
type NewEpoch struct {
	Epoch uint64 `cbor:"1,keyasint"`
	// Age is how long ago the state last changed.
	Age time.Duration `cbor:"2,keyasint,omitempty"`
}

func (c *NewEpoch) apply(s *State) error {
	if c.Epoch <= s.Epoch || c.Age < 0 {
		return api.Conflict.Errorf("epoch %d, %s later, does not follow epoch %d", c.Epoch, c.Age, s.Epoch)
	}
	const round = 1000 // ids that people can say
	from := s.LastJob + 1
	s.LastJob = (s.LastJob+skippedIDs+api.JobID(c.Age/time.Second)*skippedIDsPerSecond)/round*round + round
	s.LastEvent += uint64(s.LastJob - from) // or a reader who follows the events would miss the next ones
	s.Epoch, s.Gaps = c.Epoch, append(slices.Clip(s.Gaps), Gap{from, s.LastJob, s.Now})
	for _, j := range slices.Collect(s.Unfinished()) {
		j = s.editJob(j.ID)
		for _, t := range slices.Collect(j.Tasks(api.Running)) {
			t.Inherited = true
			s.closeLane(j, &t) // its tasks are held below, like all others that may have run
			s.setTask(j, &t)
		}
		if (j.HasPending() || j.Spec.Retries > 0) && j.Spec.Service == "" {
			j.Held, j.HeldByRestore = true, true
		}
		if j.Spec.Fence {
			j.FencedUntil = s.leaseEnd().Add(fenceMargin)
		}
	}
	s.pauseWorkflows()
	return nil
}

// Skipped returns when a restore skipped a job id, or 0.
func (s *State) Skipped(id api.JobID) Time {
	for _, gap := range s.Gaps {
		if gap.From <= id && id <= gap.To {
			return gap.At
		}
	}
	return 0
}
