package scheduler

import (
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A pass is one look at all that waits.
type pass struct {
	*Scheduler
	apply func(state.Command) error
	// budget is the number of starts that are left.
	budget int
	err    error
	// started and rearranged say whether it has started anything, or changed who holds what in another way.
	started, rearranged bool
	contended           bool
	// layoutAfter is the layout that it has left.
	layoutAfter int
	// scoring counts the probes that chose among nodes that would all have done.
	scoring int
	resumption

	// held lists the nodes that have holds. reserved is what reservations in force keep unused, and standing the whole of those without an end.
	held               []*host
	reserved, standing state.Resources
	claimed            []claimed
	// promises are in the order in which they were made; the first settled of them have their holds.
	promises []*promise
	settled  int
	// sparing is set once a promise leaves only so much of the room that is guaranteed to nobody.
	sparing bool
	// headrooms lists the jobs that each limit holds back, and cappedLeaves the keys that are not of perUser, in order.
	headrooms    map[limitOn][]*headroom
	cappedLeaves []limitOn
	// gatherings holds the room that is kept inside each reservation.
	gatherings map[string]*gathering
	// yielded holds the classes that have not started because a job would evict them at once, and that job.
	yielded map[*class]api.JobID
	// harmful holds the classes that have not started because of a pledge, and that pledge. broken is the latest that a seat would have broken.
	harmful map[*class]*pledge
	broken  *pledge
	// lowest is the lowest priority that may be evicted in each leaf, once that is asked for.
	lowest map[*queue]int
	// pledged is set once it has made a pledge. ruling lists those that a task on any node could break.
	pledged bool
	ruling  []*pledge
	// scratch spares each search for victims a list of all nodes.
	scratch []shortfall
	brief   sketch
}

type claimed struct {
	user   *user
	amount state.Resources
}

// run is the whole policy. Each step has the room that the steps before it have left.
func (p *pass) run() {
	p.bound()
	p.shrink()
	p.holdReservations()
	p.clearReservations()
	p.settleClaims()
	p.startInReservations()
	p.refillBuffers()

	for _, q := range p.leaves {
		if p.form(q); len(q.heap) > 0 {
			q.activate(1)
			p.shuffle(q) // in case this pass is cut short
		}
	}
	p.contended = p.root.active > 1
	for _, c := range p.gatherers() {
		p.turnToGather(c)
	}
	// Where room can be reclaimed, it is lent only once every queue has had its own. Else it would be taken back at once.
	// The leaves that have a job within its share further back in line borrow first, or that job would take it back.
	if p.state.Policy.Reclaim && p.contended {
		p.turns(func(q *queue) bool { return !p.wouldBorrow(q, q.heap[0].need) })
		p.turns(func(q *queue) bool {
			return slices.ContainsFunc(q.heap, func(c *class) bool { return !p.wouldBorrow(q, c.need) })
		})
	}
	p.turns(func(*queue) bool { return true })
	for _, q := range p.leaves {
		q.activate(-q.active)
	}
	p.grow()
	p.scavenge()
}

// finish ends a pass. Unless another is to follow, all room has been offered to all that waits.
func (p *pass) finish(again bool) (bool, error) {
	if p.layoutAfter, p.resumed = p.layout, 0; !again {
		p.forgetGains()
		p.forgetGaps()
		p.forgetShuffles()
	}
	return again, p.err
}

// turns gives the leaves their turns by their shares, each for as long as it may.
func (p *pass) turns(may func(*queue) bool) {
	var putOff []*queue
	for q := p.nextLeaf(); q != nil && p.goesOn(); q = p.nextLeaf() {
		if may(q) {
			p.turn(q)
		} else {
			q.activate(-1)
			putOff = append(putOff, q)
		}
	}
	for _, q := range putOff {
		q.activate(1)
	}
}

func (p *pass) wouldBorrow(q *queue, nd *need) bool {
	p.divide()
	return !q.deserves(nd.total, p.root)
}

func (p *pass) goesOn() bool { return p.budget > 0 && p.err == nil }

// again reports whether another pass could do more. A start can shift the order among queues, who may be evicted, what is held, and who is near.
func (p *pass) again() bool {
	evictions := p.state.Policy.Reclaim || p.state.Policy.Preempt || p.claimants.Len() > 0
	return p.budget == 0 || p.rearranged || p.started && (p.contended || evictions || len(p.headrooms)+len(p.seekers)+len(p.ruling) > 0 || len(p.held) > 0 && p.hasReservations())
}

// undo takes its holds back, for the next pass to make anew.
func (p *pass) undo() {
	for _, h := range p.held {
		h.holds, h.marks = h.holds[:0], h.marks[:0]
		p.gain(h)
	}
	for _, c := range p.claimed {
		c.user.take(negative(c.amount))
	}
	p.held, p.claimed, p.promises, p.headrooms, p.gatherings, p.ruling = nil, nil, nil, nil, nil, nil
}

func (p *pass) do(c state.Command) {
	if p.err != nil {
		return
	}
	p.Observe(p.state.Changing(func() {
		if err := p.apply(c); err != nil {
			p.err = fmt.Errorf("the scheduler proposed what the state refuses: %w", err)
		}
	}))
}

// turn deals with the class that is first in a leaf's line.
func (p *pass) turn(q *queue) {
	if !p.goesOn() {
		return
	}
	switch c := q.heap[0]; {
	case c.tasks == 0:
		q.pop()
	case p.start(c), p.yielded[c] == 0 && p.evictFor(c):
		p.moveOn(q)
	case p.yielded[c] != 0: // a promise would keep the room from the job that it has yielded to
		q.pop()
	case q.promise != nil && c.first.priority > q.promise.priority && p.mayBePromised(c):
		p.displace(q)
	case q.promise == nil && p.mayBePromised(c):
		q.pop()
		p.promise(c)
		q.keepOnly(func(c *class) bool {
			return p.state.Policy.Backfill != api.BackfillNone && (p.hasRoom(c.shape) || p.mayEvict(c, p.powers()) || c.beyondLimit())
		})
	default:
		q.pop()
		if h := p.keepHeadroom(c); h != nil && q.capped == nil && (h.reason != api.ReasonUserLimit || h.queue != q) {
			if q.capped = h; h.reason != api.ReasonUserLimit && p.state.Policy.Backfill == api.BackfillNone {
				q.heap = q.heap[:0]
			}
		}
	}
	if len(q.heap) > 0 {
		return
	}
	switch q.activate(-1); {
	case q.promise != nil:
	case q.capped != nil:
		p.record(q, q.capped.job)
	case p.state.Queue(q.name).Promised != 0 && p.yielded[p.promisedClass(q)] == 0:
		p.do(&state.Promise{Queue: q.name})
		p.rearranged = p.rearranged || q.limited // another class may now be the first that a limit holds back
	}
}

// start starts a class's first task, or its gang, if its limits and all holds allow.
func (p *pass) start(c *class) bool {
	if !p.hasRoom(c.shape) {
		return false
	}
	if p.fullLimit(c.user, c.need.total).reason == "" {
		if p.settlePromises(); p.startAs(c, view{}, func(nd *need) bool { return p.allows(c, nd) }) {
			return true
		}
	}
	p.doubt(c)
	return false
}

// allows reports whether a need of a class may start as far as amounts go, wherever it runs.
func (p *pass) allows(c *class, nd *need) bool {
	return p.fullLimit(c.user, nd.total).reason == "" && p.harmed(c.user, nd) == nil && p.encroaches(c, nd) == nil && p.crowded(c.user, nd) == nil
}

// startAs starts as much of a class's first job as there is room for in a view, and allowed lets it.
func (p *pass) startAs(c *class, v view, allowed func(*need) bool) bool {
	choose := func(nd *need) *placement {
		if !allowed(nd) {
			return nil
		}
		return p.choose(nd, c, v)
	}
	nd, j := c.need, p.state.Job(c.first.job)
	probes := p.Probes
	p.broken = nil
	chosen := choose(nd)
	if p.noteHarm(c, chosen == nil); chosen == nil || v.inside == nil && p.forestalled(c, nd, chosen.nodes) {
		return false
	}
	p.scoring += p.Probes - probes
	if g := j.Spec.Gang; g != nil && !j.Underway() {
		// An elastic gang starts as large as it can, so that its members agree on their number. Beside other queues, it borrows only member by member.
		for fits, tooMany := g.Min, j.Spec.Array.Len()+1; fits+1 < tooMany; {
			size := (fits + tooMany) / 2
			larger := c.need.members(size, j.RequestOf)
			if found := choose(larger); found != nil && (!p.contended || !p.wouldBorrow(c.queue(), larger)) {
				fits, nd, chosen = size, larger, found
			} else {
				tooMany = size
			}
		}
	}
	seats := p.seatsOf(c.queue(), nd, chosen.nodes, v)
	if seats == nil {
		return false
	}
	p.spend(c, nd)
	c.latest = p.host(chosen.nodes[0])
	p.launch(j, c.first, seats, chosen.choice)
	return true
}
