package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api"
)

// Streak is the attempts that have failed on a node since its last success. [State.Suspects] says whose fault that is.
type Streak struct {
	Count int  `cbor:"1,keyasint,omitempty"`
	Since Time `cbor:"2,keyasint,omitempty"`
	// Jobs are the last few, the latest last. The list is never changed in place.
	Jobs []Failures `cbor:"3,keyasint,omitempty"`
	// Unstarted counts the latest, in a row, that could not be started.
	Unstarted int `cbor:"4,keyasint,omitempty"`
	// Last is how the latest ended, and Lasted how long it ran.
	Last   Outcome       `cbor:"5,keyasint,omitzero"`
	Lasted time.Duration `cbor:"6,keyasint,omitempty"`
	// After is the job of that last success.
	After api.JobID `cbor:"7,keyasint,omitempty"`
}

// Failures is one job's part of a streak.
type Failures struct {
	_     struct{} `cbor:",toarray"`
	Job   api.JobID
	UID   uint32
	Count int
	// From is the position of the first task that failed.
	From int
}

const streakJobs = 8

// extendStreak counts only what a task came to by itself: not a cancellation, an eviction or a loss.
func (s *State) extendStreak(t *Task, end *End) {
	switch how := end.Outcome; {
	case t.Stop != 0 || how.Reason == api.ReasonEvicted || how.Reason == api.ReasonLost:
	case how.Reason == "":
		s.editNode(t.Node).Streak = Streak{After: end.Job}
	default:
		k := &s.editNode(t.Node).Streak
		k.Count, k.Since, k.Last, k.Lasted = k.Count+1, cmp.Or(k.Since, s.Now), how, s.Now.Sub(t.Started)
		if k.Unstarted++; how.Reason != api.ReasonStartFailed {
			k.Unstarted = 0
		}
		latest, jobs := Failures{Job: end.Job, UID: s.Job(end.Job).Owner.UID, From: end.Position}, slices.Clone(k.Jobs)
		if i := slices.IndexFunc(jobs, func(f Failures) bool { return f.Job == end.Job }); i >= 0 {
			latest = jobs[i]
			jobs = slices.Delete(jobs, i, i+1)
		}
		latest.Count++
		jobs = append(jobs, latest)
		k.Jobs = jobs[max(0, len(jobs)-streakJobs):]
	}
}

// turned reports whether the job that last succeeded on the node has since failed there, at least so many times.
func (k Streak) turned(times int) bool {
	return slices.ContainsFunc(k.Jobs, func(f Failures) bool { return f.Job == k.After && f.Count >= times })
}

// forgotten counts the failures of the jobs that the streak no longer lists.
func (k Streak) forgotten() int {
	n := k.Count
	for _, f := range k.Jobs {
		n -= f.Count
	}
	return n
}
