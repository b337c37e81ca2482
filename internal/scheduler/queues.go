package scheduler

import (
	"cmp"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// tree is the queues, under a root that stands for the pool.
type tree struct {
	root   *queue
	queues map[string]*queue
	leaves []*queue
	// pool is the capacity for which guarantees and ceilings were worked out. divided is set while the shares are up to date but for the queues that are touched.
	pool    state.Resources
	divided bool
	// summed is the layout as of which the leaves' backlogs are added up.
	summed int
}

// A queue's amounts are those of all beneath it.
type queue struct {
	// burden is its load, while weighed is set.
	burden  float64
	weighed bool
	// touched is set if its demand may have changed since the shares were worked out.
	touched bool
	// spent is the round of a resumed pass in which nothing at or beneath it could start.
	spent int

	name     string
	rules    *state.Rules
	parent   *queue
	children []*queue
	order    api.Order
	users    map[uint32]*user
	classes  []*class
	// limited is set if it, or a queue above it, has a capability or a perUser limit.
	limited bool

	// booked is what runs. taken also counts claims and, in a trial, leaves out victims.
	booked, taken state.Resources
	running       int
	// kept is what it takes, and what is guaranteed to idle queues beneath it.
	kept state.Resources
	// endless is what services hold in a leaf, outside reservations.
	endless state.Resources
	// passers is what runs of the tasks that have started after since, when room began to be gathered for its promised job.
	passers state.Resources
	since   state.Time
	share
	line
}

// A user is one user's part of a queue.
type user struct {
	uid     uint32
	queue   *queue
	parent  *user
	taken   state.Resources
	running int
	// line holds its classes in a leaf, and standing is its entry in that leaf's ranking, if it has one.
	line     waiters
	standing standing
	stirred  bool
	// rank orders the users of a leaf. It was worked out from account, and from what ranked has.
	rank    float64
	ranked  rankedAs
	account state.Account
}

type rankedAs struct {
	minute          state.Time
	taken, capacity state.Resources
}

func newTree(s *state.State) tree {
	t := tree{root: &queue{rules: state.NewRules(&api.Queue{}), order: api.OrderFair}, queues: map[string]*queue{}}
	var all []*queue
	for stored := range s.Queues() {
		parent := cmp.Or(t.queues[state.ParentOf(stored.Name)], t.root)
		q := &queue{name: stored.Name, rules: stored.Rules, parent: parent, order: cmp.Or(stored.Rules.Order, parent.order)}
		q.limited = parent.limited || q.rules.Capability.Min(q.rules.PerUser) != state.NoLimit
		t.queues[q.name], parent.children, all = q, append(parent.children, q), append(all, q)
	}
	for _, q := range all {
		if len(q.children) == 0 {
			t.leaves = append(t.leaves, q)
		}
	}
	return t
}

func (q *queue) user(uid uint32) *user {
	if q.parent == nil {
		return nil
	}
	if q.users == nil {
		q.users = map[uint32]*user{}
	}
	if q.users[uid] == nil {
		q.users[uid] = &user{uid: uid, queue: q, parent: q.parent.user(uid)}
	}
	return q.users[uid]
}

// book counts tasks that have started or, negated, ended.
func (u *user) book(amount state.Resources, tasks int) {
	if u.running += tasks; tasks < 0 {
		u.ranked = rankedAs{}
	}
	u.queue.touch()
	for q := u.queue; q != nil; q = q.parent {
		q.booked, q.running = q.booked.Plus(amount), q.running+tasks
	}
	u.take(amount)
}

// take counts an amount, which may be negative, against every limit above a user of a leaf.
func (u *user) take(amount state.Resources) {
	u.stir()
	for at := u; at != nil; at = at.parent {
		at.taken = at.taken.Plus(amount)
	}
	for q, more := u.queue, amount; q != nil; q = q.parent {
		q.taken, q.kept, more = q.taken.Plus(amount), q.kept.Plus(more), q.passedOn(more)
		q.weighed = false
	}
}

// passedOn is the part of an addition that its guarantee does not cover, and that its parent must therefore find.
func (q *queue) passedOn(more state.Resources) state.Resources {
	return q.kept.Plus(more).Max(q.guarantee).Minus(q.kept.Max(q.guarantee))
}

// A barrier is what keeps a user from taking more. Its reason is empty if nothing does.
type barrier struct {
	reason   api.Reason
	queue    *queue
	resource state.Resource
}

// limit checks an amount against the queues' own limits. fromPool is how much of it no guarantee covers.
func (u *user) limit(amount state.Resources) (l barrier, fromPool state.Resources) {
	more := amount
	for at := u; at != nil; at = at.parent {
		q := at.queue
		if k := q.rules.PerUser.Minus(at.taken).Short(amount); k != state.Kinds {
			return barrier{api.ReasonUserLimit, q, k}, more
		}
		if k := q.rules.Capability.Minus(q.taken).Short(amount); k != state.Kinds {
			return barrier{api.ReasonCapability, q, k}, more
		}
		if k := q.rules.Capability.Minus(q.kept).Short(more); k != state.Kinds {
			return barrier{api.ReasonGuarantee, q, k}, more
		}
		more = q.passedOn(more)
	}
	return barrier{}, more
}

// unguaranteed is what the pool can still hand out beyond guarantees. It is unbounded where none stands idle.
func (p *pass) unguaranteed() state.Resources {
	if p.root.kept == p.root.taken {
		return state.NoLimit
	}
	left := p.capacity.Plus(p.stranded).Minus(p.root.kept).Minus(p.reserved)
	return state.Each(func(k state.Resource) int64 {
		if p.root.kept.Of(k) == p.root.taken.Of(k) {
			return state.Unbounded
		}
		return left.Of(k)
	})
}

// fullLimit is [user.limit], and the guarantees of the pool's top queues too.
func (p *pass) fullLimit(u *user, amount state.Resources) barrier {
	l, fromPool := u.limit(amount)
	if k := p.unguaranteed().Short(fromPool); l.reason == "" && k != state.Kinds {
		return barrier{api.ReasonGuarantee, p.root, k}
	}
	return l
}

// load is how much of its deserved share it takes, in the resource of which that is most.
func (q *queue) load() float64 {
	if !q.weighed {
		q.weigh()
	}
	return q.burden
}

func (q *queue) weigh() {
	q.burden, q.weighed = 0, true
	for k := range state.Kinds {
		if q.taken.Of(k) > 0 {
			q.burden = max(q.burden, float64(q.taken.Of(k))/float64(q.deserved.Of(k)))
		}
	}
}

// deserves reports whether it, and each queue above it up to but for top, would be within its share with an amount more.
func (q *queue) deserves(amount state.Resources, top *queue) bool {
	for ; q != top; q = q.parent {
		if !q.deserved.Covers(q.taken.Plus(amount)) {
			return false
		}
	}
	return true
}

func (q *queue) within(ancestor *queue) bool {
	for q != nil && q != ancestor {
		q = q.parent
	}
	return q != nil
}

// meets returns the lowest queue above both.
func (q *queue) meets(o *queue) *queue {
	for !o.within(q) {
		q = q.parent
	}
	return q
}
