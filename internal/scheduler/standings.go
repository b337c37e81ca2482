package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// standings keeps a leaf's waiting users in order, so that a search for the first class in line can stop after a few of them.
type standings struct {
	// ranking is brought up to date only when it is read. stirred lists the users whose place may have changed since, unless all have by rankedAs.
	ranking  []standing
	stirred  []*user
	rankedAs rankedAs
	users    int
}

// A standing is the best place in line that any class of a user has.
type standing struct {
	priority int
	rank     float64
	job      api.JobID
	user     *user
}

func (a standing) compare(b standing) int {
	switch {
	case a.priority != b.priority:
		return cmp.Compare(b.priority, a.priority)
	case a.rank != b.rank:
		return cmp.Compare(a.rank, b.rank)
	}
	return cmp.Compare(a.job, b.job)
}

// stir notes that the line of a leaf's user has changed, or what the user holds.
func (u *user) stir() {
	if s := &u.queue.standings; !u.stirred {
		u.stirred, s.stirred = true, append(s.stirred, u)
	}
}

func (p *pass) standingOf(u *user) standing {
	p.rankUser(u)
	first := u.line.first()
	u.standing = standing{first.priority, u.rank, first.job, u}
	return u.standing
}

// ranking returns the standings of a leaf's users, the best first.
func (p *pass) ranking(q *queue) []standing {
	s, as := &q.standings, rankedAs{minute: p.now / state.Time(time.Minute), capacity: p.capacity}
	const few = 8
	anew := len(s.stirred) > few || q.order == api.OrderFair && (s.rankedAs != as || s.users != len(q.users))
	for _, u := range s.stirred {
		switch listed := u.standing.user != nil; {
		case anew && !listed:
			s.ranking = append(s.ranking, standing{user: u})
		case !anew:
			p.move(u, listed)
		}
		u.stirred = false
	}
	if s.stirred, s.rankedAs, s.users = s.stirred[:0], as, len(q.users); !anew {
		return s.ranking
	}
	all := s.ranking
	s.ranking = s.ranking[:0]
	for _, old := range all {
		if u := old.user; u.line.empty() {
			u.standing = standing{}
		} else {
			s.ranking = append(s.ranking, p.standingOf(u))
		}
	}
	slices.SortFunc(s.ranking, standing.compare)
	return s.ranking
}

// move finds one user's new place.
func (p *pass) move(u *user, listed bool) {
	s := &u.queue.standings
	if listed {
		i, _ := slices.BinarySearchFunc(s.ranking, u.standing, standing.compare)
		s.ranking, u.standing = slices.Delete(s.ranking, i, i+1), standing{}
	}
	if !u.line.empty() {
		i, _ := slices.BinarySearchFunc(s.ranking, p.standingOf(u), standing.compare)
		s.ranking = slices.Insert(s.ranking, i, u.standing)
	}
}

// leads reports whether a class comes before all that have a standing, or a worse one.
func (q *queue) leads(c *class, s standing) bool {
	switch {
	case c.first.priority != s.priority:
		return c.first.priority > s.priority
	case c == q.sticky || q.order == api.OrderShortFirst:
		return c == q.sticky
	}
	return standing{c.first.priority, c.user.rank, c.first.job, nil}.compare(s) < 0
}
