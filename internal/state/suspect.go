package state

import (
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
	// Turned is no proof: an array did well there up to some task, and none from that one on has done well anywhere.
	Turned Evidence = iota + 1
	// Untried is none either: one user's jobs have failed, and have not run on another node lately.
	Untried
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
	last, count, jobsOf := left[len(left)-1], 0, map[uint32]int{}
	most := last.UID
	for _, f := range left {
		if count, jobsOf[f.UID] = count+f.Count, jobsOf[f.UID]+1; jobsOf[f.UID] > jobsOf[most] {
			most = f.UID
		}
	}
	switch {
	case k.Unstarted >= LongStreak && last == k.Jobs[len(k.Jobs)-1] && !isJobsOwn(k.Last):
		return CannotStart
	case len(left) < fewJobs && last.Job == k.After && k.turned(LongStreak) && len(q.jobs[last.Job].ran) > 1:
		return Turned
	case len(left) < fewJobs || count < LongStreak:
		return 0
	case len(left)-jobsOf[most] > 1: // one stray failure must not make a fault of somebody's debugging
		return ManyUsers
	}
	for id, at := range q.users[most].passed {
		if id != n.ID && at >= k.Since {
			return OthersPass
		}
	}
	return Untried
}

// passesElsewhere reports whether some work does so much better on other nodes that chance does not explain its streak on one.
func (q inquiry) passesElsewhere(work *fortune, n *Node) bool {
	here, sound := work.failing[n.ID], len(work.ran)-len(work.failing)
	if here < LongStreak || 2*sound < len(work.failing) {
		return false
	}
	// A node that fails tasks at once takes a whole array before any task has ended on another.
	outlasting, _ := slices.BinarySearch(work.running, q.now.Add(-2*n.Streak.Lasted-2*time.Second))
	passed, since := float64(outlasting), n.Streak.Since
	// Work that used to pass here too has changed, or else the node has. Only what has come of it since can tell which.
	if work.passed[n.ID] == 0 {
		since = since.Add(-lately)
	}
	if work.wentWell >= since {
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
