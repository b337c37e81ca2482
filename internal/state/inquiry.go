package state

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/api"
)

// A fortune is how the tasks of one command of one user's have fared, or those of all of a user's jobs.
type fortune struct {
	// ran holds the nodes that have had any. failing counts the failures in long streaks, by node, and inStreaks in all.
	ran       map[NodeID]bool
	failing   map[NodeID]int
	inStreaks int
	// failed includes those that wait for a retry.
	succeeded, failed int
	// wentWell is the latest end of a job that has had a success, where now stands for one that goes on.
	wentWell Time
	// running is since when each task that still runs has, the earliest first.
	running []Time
	// passed is when a job last succeeded, by node.
	passed map[NodeID]Time
}

type inquiry struct {
	now   Time
	jobs  map[api.JobID]*fortune
	users map[uint32]*fortune
}

func fortuneOf[K comparable](fortunes map[K]*fortune, key K) *fortune {
	if fortunes[key] == nil {
		fortunes[key] = &fortune{ran: map[NodeID]bool{}, failing: map[NodeID]int{}, passed: map[NodeID]Time{}}
	}
	return fortunes[key]
}

func (s *State) inquire(streaky []*Node, now Time) inquiry {
	q, commands := inquiry{now, map[api.JobID]*fortune{}, map[uint32]*fortune{}}, map[[sha256.Size]byte]*fortune{}
	turns := s.turns(streaky)
	add := func(j *Job) {
		if j == nil || q.jobs[j.ID] != nil {
			return
		}
		const head = 4096 // of a script, which may be large
		p := j.Spec.Program
		work := fortuneOf(commands, sha256.Sum256(fmt.Appendf(nil, "%d %q %d %s", j.Owner.UID, p.Command, len(p.Script), p.Script[:min(len(p.Script), head)])))
		q.jobs[j.ID] = work
		work.add(j, turns[j.ID], now)
		fortuneOf(q.users, j.Owner.UID).add(j, turns[j.ID], now)
	}
	s.jobs.Reverse(func(_ api.JobID, j *Job) bool {
		if len(j.Nodes) > 0 {
			add(j)
		}
		return len(q.jobs) < recentJobs
	})
	for _, n := range streaky {
		for _, f := range n.Streak.Jobs {
			add(s.Job(f.Job))
			for _, r := range []*fortune{fortuneOf(q.jobs, f.Job), fortuneOf(q.users, f.UID)} {
				r.ran[n.ID], r.failing[n.ID], r.inStreaks = true, r.failing[n.ID]+f.Count, r.inStreaks+f.Count
			}
		}
	}
	for _, work := range commands {
		slices.Sort(work.running)
	}
	return q
}

// turns finds the arrays that have gone from success to failure on some node, and the position at which their long streaks
// begin. Their earlier tasks prove nothing: the later ones may lack their input, and would fail anywhere.
func (s *State) turns(streaky []*Node) map[api.JobID]int {
	turned, turns := map[api.JobID]bool{}, map[api.JobID]int{}
	for n := range s.Nodes() {
		if n.Streak.turned(1) {
			turned[n.Streak.After] = true
		}
	}
	for _, n := range streaky {
		for _, f := range n.Streak.Jobs {
			if from, known := turns[f.Job]; turned[f.Job] && (!known || f.From < from) {
				turns[f.Job] = f.From
			}
		}
	}
	return turns
}

// add takes no task before a position for a sign that the job does well.
func (r *fortune) add(j *Job, from int, now Time) {
	succeeded := Positions{{From: from, To: math.MaxInt}}.common(j.Succeeded).Len()
	if succeeded > 0 {
		r.wentWell = max(r.wentWell, cmp.Or(j.Ended, now))
	}
	r.succeeded, r.failed = r.succeeded+succeeded, r.failed+j.Failed.Len()+j.Retrying
	for _, id := range j.Nodes {
		if r.ran[id] = true; j.State() == api.Succeeded {
			r.passed[id] = max(r.passed[id], j.Ended)
		}
	}
	if j.Running > 0 {
		for t := range j.Tasks(api.Running) {
			if t.Position >= from {
				r.running = append(r.running, t.Started)
			}
		}
	}
}
