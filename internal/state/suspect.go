package state

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

// Evidence is why a streak is put down to its node. Each kind is stronger than the one before.
type Evidence int

// The kinds of evidence.
const (
	// Untried is no proof: one user's jobs have failed, and none of them has run on another node lately.
	Untried Evidence = iota + 1
	// OthersPass means that other jobs of that user's have meanwhile succeeded elsewhere.
	OthersPass
	// ManyUsers have had jobs fail there.
	ManyUsers
	// CannotStart means that the node starts nothing, for a cause that is none of the job's.
	CannotStart
	// SamePasses means that the very work that fails there does well elsewhere.
	SamePasses
)

// A Suspect is a node whose streak no broken job explains.
type Suspect struct {
	Node     *Node
	Evidence Evidence
}

// Proven reports whether the node is to blame, rather than perhaps so.
func (s Suspect) Proven() bool { return s.Evidence > Untried }

const (
	// LongStreak is the length from which a streak is looked into.
	LongStreak = 5
	// fewJobs are enough to say that it is not one job's doing.
	fewJobs = 3
	// recentJobs is how many of the newest are compared, besides those of the streaks.
	recentJobs = 2000
	// lately is for how long before a streak a success counts: the program behind a command may have been changed since.
	lately = 5 * time.Minute
	// byChance is how often a job that fails now and then may bring blame on a sound node.
	byChance = 0.01
)

// Suspects lists the nodes on which every task fails, by id. It costs one look at each node unless one has a long streak.
func (s *State) Suspects(now Time) (suspects []Suspect) {
	var streaky []*Node
	for n := range s.Nodes() {
		if n.Streak.Count >= LongStreak {
			streaky = append(streaky, n)
		}
	}
	if len(streaky) == 0 {
		return nil
	}
	q := s.inquire(streaky, max(now, s.Now))
	for _, n := range streaky {
		if e := q.weigh(n); e != 0 {
			suspects = append(suspects, Suspect{n, e})
		}
	}
	return suspects
}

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
	add := func(j *Job) {
		if j == nil || q.jobs[j.ID] != nil {
			return
		}
		const head = 4096 // of a script, which may be large
		p := j.Spec.Program
		work := fortuneOf(commands, sha256.Sum256(fmt.Appendf(nil, "%d %q %d %s", j.Owner.UID, p.Command, len(p.Script), p.Script[:min(len(p.Script), head)])))
		q.jobs[j.ID] = work
		work.add(j, now)
		fortuneOf(q.users, j.Owner.UID).add(j, now)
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

func (r *fortune) add(j *Job, now Time) {
	if len(j.Succeeded) > 0 {
		r.wentWell = max(r.wentWell, cmp.Or(j.Ended, now))
	}
	r.succeeded, r.failed = r.succeeded+j.Succeeded.Len(), r.failed+j.Failed.Len()+j.Retrying
	for _, id := range j.Nodes {
		if r.ran[id] = true; j.State() == api.Succeeded {
			r.passed[id] = max(r.passed[id], j.Ended)
		}
	}
	if j.Running > 0 {
		for t := range j.Tasks(api.Running) {
			r.running = append(r.running, t.Started)
		}
	}
}

// weigh sets aside the jobs that fail on other nodes too, and judges by the rest. It returns 0 if they do not tell against the node.
func (q inquiry) weigh(n *Node) Evidence {
	k := n.Streak
	var left []Failures
	for _, f := range k.Jobs {
		work, user := q.jobs[f.Job], q.users[f.UID]
		switch {
		case q.passesElsewhere(work, n):
			return SamePasses
		case len(work.ran) > 1 && work.failed > work.failing[n.ID]+k.forgotten():
		case len(work.failing) > 1, len(user.failing) > 1 && 2*len(user.failing) > len(user.ran):
		default:
			left = append(left, f)
		}
	}
	if len(left) == 0 {
		return 0
	}
	last, count := left[len(left)-1], 0
	for _, f := range left {
		count += f.Count
	}
	switch {
	case k.Unstarted >= LongStreak && last == k.Jobs[len(k.Jobs)-1] && !isJobsOwn(k.Last):
		return CannotStart
	case len(left) < fewJobs || count < LongStreak:
		return 0
	case slices.ContainsFunc(left, func(f Failures) bool { return f.UID != last.UID }):
		return ManyUsers
	}
	for id, at := range q.users[last.UID].passed {
		if id != n.ID && at >= k.Since {
			return OthersPass
		}
	}
	return Untried
}

// forgotten counts the failures of the jobs that the streak no longer lists.
func (k Streak) forgotten() int {
	n := k.Count
	for _, f := range k.Jobs {
		n -= f.Count
	}
	return n
}

// passesElsewhere reports whether some work does so much better on other nodes that chance does not explain its streak on one.
func (q inquiry) passesElsewhere(work *fortune, n *Node) bool {
	here, sound := work.failing[n.ID], len(work.ran)-len(work.failing)
	if here < LongStreak || 2*sound < len(work.failing) {
		return false
	}
	// A node that fails tasks at once takes a whole array before any task has ended on another.
	outlasting, _ := slices.BinarySearch(work.running, q.now.Add(-2*n.Streak.Lasted-2*time.Second))
	passed := float64(outlasting)
	if work.wentWell >= n.Streak.Since.Add(-lately) {
		passed += float64(work.succeeded)
	}
	failed := float64(max(work.failed-work.inStreaks-n.Streak.forgotten(), 0))
	rate := (failed + 0.5) / (failed + passed + 1)
	return passed > 0 && math.Pow(rate, float64(here))*float64(len(work.ran)) < byChance
}

// isJobsOwn reports whether a start has failed on a command or a path that the job has named.
func isJobsOwn(how Outcome) bool {
	if how.ExitCode == nil || *how.ExitCode != api.ExitNeverRan {
		return true
	}
	return slices.ContainsFunc([]string{"cannot enter folder", "output file", "for the output", "envFile"}, func(words string) bool {
		return strings.Contains(how.Message, words)
	})
}
