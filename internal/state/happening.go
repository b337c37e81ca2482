package state

import (
	"time"

	"github.com/muster/muster/api"
)

// Happening is something that befell an attempt, for those who count. It is no part of the state.
type Happening struct {
	Kind  HappeningKind
	Queue string
	// Waited goes with a start, Reason with an end, Cause with an eviction, and Change with a resize.
	Waited time.Duration
	Reason api.Reason
	Cause  EvictionCause
	Change Resources
}

// HappeningKind is what has happened.
type HappeningKind uint8

// The kinds. An attempt that is evicted also ends.
const (
	AttemptStarted HappeningKind = iota
	AttemptEnded
	AttemptEvicted
	AttemptResized
)

func (s *State) happened(j *Job, h Happening) {
	h.Queue = j.Spec.Queue
	s.changes.Happenings = append(s.changes.Happenings, h)
}

// noteStartable keeps [Job.Startable] for the jobs that a command has edited.
func (s *State) noteStartable(edited []api.JobID) {
	for i, id := range edited {
		if i > 0 && id == edited[i-1] {
			continue
		}
		if j := s.Job(id); j != nil && j.startable(s.Now) != j.Startable {
			s.editJob(id).Startable = j.startable(s.Now)
		}
	}
}

func (j *Job) startable(now Time) Time {
	switch {
	case len(j.Waiting) == 0 && j.Retrying == 0 || j.Obstacle(Always.Last) != "":
		return 0
	case j.Startable == 0 || j.Startable > now || j.NotBefore() > now:
		return max(now, j.NotBefore())
	}
	return j.Startable
}

// waitOf is how long a task that is due has been.
func (j *Job) waitOf(position int, now Time) time.Duration {
	if j.Startable == 0 {
		return 0
	}
	since := j.Startable
	if j.Retrying > 0 && j.Record(position) != nil {
		since = max(since, j.Record(position).NotBefore)
	}
	return max(now.Sub(since), 0)
}

// LongestWait is how long the first of its tasks has waited for the pool, and for nothing of its own.
func (j *Job) LongestWait(now Time) (longest time.Duration) {
	if len(j.Waiting) > 0 {
		return j.waitOf(j.Waiting[0].From, now)
	}
	if j.Startable != 0 {
		for t := range j.Tasks(api.Pending) {
			longest = max(longest, j.waitOf(t.Position, now))
		}
	}
	return longest
}
