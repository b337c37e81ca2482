package scheduler

import (
	"slices"

	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// A pledge stands behind the holds of a promise, a claim or a reservation whose amounts do not say all: no task may start that would keep
// the need from fitting on its nodes once those runs have gone for which it waits.
type pledge struct {
	// hold says when it counts, and in which views.
	hold
	need  *need
	nodes []state.NodeID
	gone  func(*run) bool
}

// pledge returns one, or none where the amounts do say all.
func (p *pass) pledge(held hold, nd *need, nodes []state.NodeID, gone func(*run) bool) []*pledge {
	if !p.intricateOn(nd, nodes) {
		return nil
	}
	pl := &pledge{held, new(*nd), nodes, gone}
	if p.pledged = true; nd.ruled() {
		p.ruling = append(p.ruling, pl)
	}
	return []*pledge{pl}
}

func (p *pass) intricateOn(nd *need, nodes []state.NodeID) bool {
	return slices.ContainsFunc(nodes, func(id state.NodeID) bool { return nd.intricate(&p.hosts[id].node) })
}

// watched reports whether a seat on a node could break a pledge.
func (p *pass) watched(nd *need, h *host) bool {
	return slices.ContainsFunc(h.holds, func(h hold) bool { return len(h.pledges) > 0 }) ||
		slices.ContainsFunc(p.ruling, func(pl *pledge) bool { return pl.need.counted && nd.counted || pl.need.minds(nd.who, nil) })
}

func (sk *sketch) watched(nd *need, n *state.Node) bool {
	return sk.heeds != nil && sk.heeds.pledged && len(sk.heeds.held) > 0 && sk.heeds.watched(nd, sk.sch.host(n.ID))
}

// pledgesOver lists those that a seat could break: first so many from anywhere, by their rules, and then the others of its node.
func (sk *sketch) pledgesOver(s *seat) (over []*pledge, byRules int) {
	counts := func(pl *pledge) bool {
		if r := pl.reservation; r != nil && pl.from > sk.start && (s.need.evictable || r.Buffer) { // it can be evicted in time
			return false
		}
		return sk.view.heeds(pl.hold) && pl.from < s.need.until(sk.start) && sk.start < pl.until
	}
	for _, pl := range sk.heeds.ruling {
		if counts(pl) && pl.need.minds(s.need.who, s.counted()) {
			over = append(over, pl)
		}
	}
	byRules = len(over)
	for _, held := range sk.sch.hosts[s.node.ID].holds {
		for _, pl := range held.pledges {
			if counts(pl) && !slices.Contains(over[:byRules], pl) {
				over = append(over, pl)
			}
		}
	}
	return over, byRules
}

// harms reports whether the latest seat breaks a pledge, and returns what that would have had on its node.
func (sk *sketch) harms() (pledgedGrants []fit.Grant, harms bool) {
	last := &sk.seats[len(sk.seats)-1]
	if !sk.watched(last.need, last.node) {
		return nil, false
	}
	over, byRules := sk.pledgesOver(last)
	for i, pl := range over {
		// All claims wait for the same runs, and so do the slots of one reservation.
		if slices.ContainsFunc(over[:i], func(o *pledge) bool { return o.claim && pl.claim || o.need == pl.need }) {
			continue
		}
		_, broken := sk.beside(pl, over, byRules, sk.seats)
		if len(broken) == 0 {
			continue
		}
		without, anyway := sk.beside(pl, over, byRules, sk.seats[:len(sk.seats)-1])
		if i := slices.IndexFunc(broken, func(o *pledge) bool { return !slices.Contains(anyway, o) }); i >= 0 {
			sk.heeds.broken = broken[i]
			return without.grantsOn(last), true
		}
	}
	return nil, false
}

// noteHarm keeps the pledge by which a class was refused. An explanation could not find it again: beside pledges that come later, it may be broken anyway.
func (p *pass) noteHarm(c *class, refused bool) {
	switch {
	case !refused || p.broken == nil:
		delete(p.harmful, c)
	case p.harmful == nil:
		p.harmful = map[*class]*pledge{c: p.broken}
	default:
		p.harmful[c] = p.broken
	}
}

// beside seats the pledges that count when one does, beside some seats, and lists those that do not fit.
func (sk *sketch) beside(pl *pledge, over []*pledge, byRules int, seats []seat) (then *sketch, broken []*pledge) {
	then = sk.sch.sketch(func(r *run) bool { return pl.gone(r) || sk.gone != nil && sk.gone(r) })
	n, from := sk.seats[len(sk.seats)-1].node, max(pl.from, sk.start)
	for _, s := range seats {
		if byRules > 0 || s.node == n {
			then.push(s)
		}
	}
	for i, o := range over {
		only := n
		if i < byRules {
			only = nil
		}
		if o.from <= from && from < o.until && !then.seatAll(o.need, o.nodes, only) {
			broken = append(broken, o)
		}
	}
	return then, broken
}

// grantsOn lists what other jobs have been seated on beside a seat, as far as nothing else would do for them.
func (sk *sketch) grantsOn(beside *seat) (grants []fit.Grant) {
	for _, s := range sk.seats {
		if s.node != beside.node || s.need == beside.need {
			continue
		}
		if max(s.need.spec.Placing.NUMA, s.node.NUMAPolicy) <= fit.BestEffort {
			s.grant.CPUs, s.grant.Bound = nil, nil
		}
		grants = append(grants, s.grant)
	}
	return grants
}

// gather chooses where room is gathered for a need of which no time limits tell, and returns the runs for which it then waits.
// Those are the oldest that will do. Tasks that pass it are younger, and keep clear of it, so the number only falls.
func (p *pass) gather(nd *need, s *shape, only []*host) (nodes []state.NodeID, gone func(*run) bool) {
	nodes = p.nearestRoom(nd, only)
	if !p.intricateOn(nd, nodes) {
		return nodes, nil
	}
	// Among the nodes that have its amounts free, none is nearer than another but by those runs.
	var ready, nearest []offer
	look := func(h *host) bool {
		if h.free.Covers(s.amount) && nd.suits(&h.node) == fits {
			ready = append(ready, offer{node: &h.node, room: p.room(h, nd, p.now, view{})})
		}
		return true
	}
	if only == nil {
		p.withRoom(s.amount, look)
	} else {
		p.openAmong(only, nd, look)
	}
	for _, room := range p.rooms(nd, nodes) {
		nearest = append(nearest, offer{node: &p.hosts[room.Node].node, room: room.Amount})
	}
	for _, offers := range [][]offer{ready, nearest} {
		if found, gone := p.byAge(nd, offers); found != nil {
			return found, gone
		}
	}
	return nodes, mayEnd
}

// freedFirst is the cost on a node of the runs for whose end a gathering waits anyway, by its rules. So much need not stand idle meanwhile.
func (p *pass) freedFirst(nd *need, h *host, gone func(*run) bool) (sum state.Resources) {
	if !nd.ruled() || p.sketch(nil).try(nd, nd.largest(), &h.node) == fits {
		return sum
	}
	for _, r := range h.runs {
		if gone(r) && nd.minds(r.who, r.counted) {
			sum = sum.Plus(r.cost())
		}
	}
	return sum
}

func mayEnd(r *run) bool { return !r.endless }

func (p *pass) byAge(nd *need, offers []offer) ([]state.NodeID, func(*run) bool) {
	upTo := func(started state.Time) func(*run) bool {
		return func(r *run) bool { return r.leaving || r.started <= started && !r.endless }
	}
	arrange := func(started state.Time) []state.NodeID { return nd.arrange(offers, p.sketch(upTo(started))) }
	if arrange(never) == nil {
		return nil, nil
	}
	starts := []state.Time{0}
	for _, o := range offers {
		for _, r := range p.hosts[o.node.ID].runs {
			starts = append(starts, r.started)
		}
	}
	for _, r := range p.minded(nd, nil) {
		starts = append(starts, r.started)
	}
	slices.Sort(starts)
	starts = append(slices.Compact(starts), never)
	first, _ := slices.BinarySearchFunc(starts, true, func(started state.Time, _ bool) int { return compareBools(arrange(started) != nil, true) })
	return arrange(starts[first]), upTo(starts[first])
}

// minded lists, in no order, the runs that count against a need's rules and the pool's counted resources: on a node or, for nil, anywhere.
func (sch *Scheduler) minded(nd *need, on *state.Node) (runs []*run) {
	var crowds []crowdOf
	for _, r := range nd.rules {
		if r.kind != sought {
			crowds = append(crowds, r.crowdOf)
		}
	}
	for _, c := range nd.counts() {
		if _, pooled := sch.state.Policy.Counted.Of(c.Name); pooled {
			crowds = append(crowds, countingCrowd(c.Name, ""))
		}
	}
	listed := map[*run]bool{}
	for _, of := range crowds {
		c := sch.crowd(&of)
		var in *domain
		if on != nil {
			value, _ := of.domainOf(on)
			in = c.domains[value]
		}
		for r, d := range c.members {
			if (on == nil || d == in) && !listed[r] {
				listed[r], runs = true, append(runs, r)
			}
		}
	}
	return runs
}

// counts adds up the counted resources of all of its tasks.
func (nd *need) counts() (sum state.Counts) {
	if whole := nd.whole(); nd.counted {
		for position := whole.first; position < whole.first+whole.count; position++ {
			sum = sum.Plus(nd.spec.CountedAt(position))
		}
	}
	return sum
}
