package scheduler

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// A sketch is the pool as it would be with some runs gone and some tasks seated. Amounts tell where a task may
// fit; a sketch tells whether it does, by its CPUs, NUMA nodes and GPUs, its counted resources and its rules.
type sketch struct {
	state *state.State
	// sch is nil for a pool in which nothing runs. gone is nil if no run is.
	sch  *Scheduler
	gone func(*run) bool
	// heeds, if set, makes seats keep the pledges that count in a view, for a start at a time.
	heeds *pass
	view  view
	start state.Time
	// complete seats even the tasks that cannot fail to fit, so that all have their grants.
	complete bool

	seats []seat
	// given is what is taken of the nodes that have seats, and on lists those by their places. Both are nil until there is a second seat.
	given   map[*state.Node]fit.Taken
	on      map[*state.Node][]int
	tallies map[crowdKey]*tally

	// refused is the nearest to a fit that any task has come without one, on the node refuser; for want of short, or by brokenRule.
	refused    verdict
	refuser    *state.Node
	short      state.Count
	brokenRule *rule
}

// A seat is one task on a node.
type seat struct {
	need     *need
	position int
	node     *state.Node
	grant    fit.Grant
	// uncounted marks what a run would grow by, which adds nothing to any crowd.
	uncounted bool
}

func (s *seat) counted() state.Counts { return s.need.spec.CountedAt(s.position) }

// A tally is a crowd in a sketch. seated counts the first so many seats.
type tally struct {
	of              crowdOf
	staying, seated map[string]int64
	seats           int
}

func idleSketch(s *state.State) *sketch { return &sketch{state: s} }

func (sch *Scheduler) sketch(gone func(*run) bool) *sketch {
	return &sketch{state: sch.state, sch: sch, gone: gone}
}

// sketchFor is what a start at a time finds, in a view.
func (p *pass) sketchFor(start state.Time, v view) *sketch {
	sk := p.sketch(p.gone(start, v))
	sk.heeds, sk.view, sk.start = p, v, start
	return sk
}

// sketchNow is sketchFor a leaf's need that starts now.
func (p *pass) sketchNow(leaf *queue, nd *need, v view) *sketch {
	return p.sketchFor(p.now, p.viewOf(leaf, nd, v))
}

// briefSketch is sketchNow, but lasts only until the next call. It spares each start three allocations.
func (p *pass) briefSketch(leaf *queue, nd *need, v view) *sketch {
	v = p.viewOf(leaf, nd, v)
	p.brief = sketch{state: p.state, sch: p.Scheduler, gone: p.gone(p.now, v), heeds: p, view: v, start: p.now, seats: p.brief.seats[:0]}
	return &p.brief
}

// viewOf passes over the promises outside a queue whose guarantee covers a need. As in [pass.roomFor], that cannot be promised to others.
func (p *pass) viewOf(leaf *queue, nd *need, v view) view {
	for q, more := leaf, nd.total; v == (view{}) && p.root.kept != p.root.taken && q != p.root; q = q.parent {
		if more = q.passedOn(more); more == (state.Resources{}) {
			v = view{overPromises: true, bound: q}
		}
	}
	return v
}

// reconsider is for when gone has come to say otherwise. The seats stay.
func (sk *sketch) reconsider() *sketch {
	clear(sk.given)
	for _, t := range sk.tallies {
		clear(t.staying)
	}
	return sk
}

func (sk *sketch) taken(n *state.Node) (taken fit.Taken) {
	if taken, known := sk.given[n]; known {
		return taken
	}
	if sk.sch != nil {
		taken = n.Taken
	}
	if sk.gone != nil {
		for _, r := range sk.sch.hosts[n.ID].runs {
			if sk.gone(r) {
				taken = taken.Without(r.grant)
			}
		}
	}
	if sk.on == nil && len(sk.seats) == 1 && sk.seats[0].node == n {
		return taken.With(sk.seats[0].grant)
	}
	for _, i := range sk.on[n] {
		taken = taken.With(sk.seats[i].grant)
	}
	return taken
}

func (sk *sketch) tally(of *crowdOf) *tally {
	t := sk.tallies[of.crowdKey]
	if t == nil {
		if t = (&tally{of: *of, staying: map[string]int64{}, seated: map[string]int64{}}); sk.tallies == nil {
			sk.tallies = map[crowdKey]*tally{}
		}
		sk.tallies[of.crowdKey] = t
	}
	for ; t.seats < len(sk.seats); t.seats++ {
		t.count(&sk.seats[t.seats], 1)
	}
	return t
}

func (t *tally) count(s *seat, sign int64) {
	if value, in := t.of.domainOf(s.node); in && !s.uncounted {
		t.seated[value] += sign * t.of.weigh(s.need.who, s.counted())
	}
}

// count is the weight of a crowd in a node's domain. What a task is to be near never counts as gone: it is not to go.
func (sk *sketch) count(of *crowdOf, n *state.Node) (weight int64) {
	value, in := of.domainOf(n)
	if !in {
		return 0
	}
	if len(sk.seats) > 0 {
		weight = sk.tally(of).seated[value]
	}
	if sk.sch == nil {
		return weight
	}
	d := sk.sch.crowd(of).domains[value]
	switch {
	case d == nil:
		return weight
	case sk.gone == nil || of.kind == sought:
		return weight + d.sum
	}
	t := sk.tally(of)
	staying, known := t.staying[value]
	if !known {
		for r, w := range d.weights {
			if !sk.gone(r) {
				staying += w
			}
		}
		t.staying[value] = staying
	}
	return weight + staying
}

// founds reports whether a task may be the first of those that it is to be near, of which it is itself one.
func (sk *sketch) founds(nd *need, r *rule) bool {
	return r.weigh(nd.who, nil) > 0 && (sk.sch == nil || len(sk.sch.crowd(&r.crowdOf).members) == 0) &&
		!slices.ContainsFunc(sk.seats, func(s seat) bool { return r.weigh(s.need.who, nil) > 0 })
}

// gathersBy is the labels within one value of which the first of a gang's members would bind the rest.
func (sk *sketch) gathersBy(nd *need) (keys []string) {
	for i := range nd.rules {
		if r := &nd.rules[i]; r.kind == sought && sk.founds(nd, r) {
			keys = append(keys, r.key)
		}
	}
	return keys
}

// shortOf returns a counted resource of which a node, or the pool, has too little for a task, or nil.
func (sk *sketch) shortOf(counted state.Counts, n *state.Node) *state.Count {
	for i, c := range counted {
		ofPool, pooled := sk.state.Policy.Counted.Of(c.Name)
		ofNode, local := n.Counted.Of(c.Name)
		if pooled && sk.count(new(countingCrowd(c.Name, "")), n)+c.N > ofPool ||
			(local || !pooled) && sk.count(new(countingCrowd(c.Name, api.NameLabel)), n)+c.N > ofNode {
			return &counted[i]
		}
	}
	return nil
}

// broken returns a rule that one more task on a node would break, or nil. In an idle pool, what it is to be near may yet come.
func (sk *sketch) broken(nd *need, n *state.Node) *rule {
	for i := range nd.rules {
		r := &nd.rules[i]
		switch members := sk.count(&r.crowdOf, n); {
		case r.kind != sought && members > r.most, r.kind == sought && members == 0 && sk.sch != nil && !sk.founds(nd, r):
			return r
		}
	}
	return nil
}

// judge holds one task against a node that has its amounts free. Under a NUMA policy, width is the number of NUMA nodes that it would take.
func (sk *sketch) judge(nd *need, position int, n *state.Node) (v verdict, width int) {
	if nd.counted {
		if short := sk.shortOf(nd.spec.CountedAt(position), n); short != nil {
			if sk.refuse(countedTaken, n) {
				sk.short = *short
			}
			return countedTaken, 0
		}
	}
	width, obstacle := n.Machine().Check(sk.taken(n), nd.requestAt(position))
	if obstacle != fit.Fits {
		v = [...]verdict{fit.NoCPUs: busy, fit.NoGPUs: gpusSplit, fit.NoNUMA: numaSplit}[obstacle]
		sk.refuse(v, n)
		return v, 0
	}
	if r := sk.broken(nd, n); r != nil {
		if v = [...]verdict{ownTasks: spreadFull, sought: notNear, shunned: notApart, shunning: notApart}[r.kind]; sk.refuse(v, n) {
			sk.brokenRule = r
		}
		return v, 0
	}
	return fits, width
}

// refuse notes a verdict, and reports whether it is the nearest so far.
func (sk *sketch) refuse(v verdict, n *state.Node) bool {
	if sk.refuser != nil && v <= sk.refused {
		return false
	}
	sk.refused, sk.refuser = v, n
	return true
}

// try is seat, but leaves nothing seated.
func (sk *sketch) try(nd *need, p part, n *state.Node) verdict {
	if p.count == 1 && nd.intricate(n) && !sk.watched(nd, n) {
		v, _ := sk.judge(nd, p.first, n)
		return v
	}
	defer sk.rollBack(len(sk.seats))
	return sk.seat(nd, p, n)
}

// seat seats all the tasks of a part on a node that has its amounts free, or none.
func (sk *sketch) seat(nd *need, p part, n *state.Node) verdict {
	if !sk.complete && !nd.intricate(n) && !sk.watched(nd, n) {
		return fits
	}
	before := len(sk.seats)
	for position := p.first; position < p.first+p.count; position++ {
		v, _ := sk.judge(nd, position, n)
		if v == fits {
			v = sk.seatTask(nd, position, n)
		}
		if v != fits {
			sk.rollBack(before)
			return v
		}
	}
	return fits
}

// seatAll seats the parts on their nodes, in the order in which they were arranged; with only set, just those on that node.
func (sk *sketch) seatAll(nd *need, nodes []state.NodeID, only *state.Node) bool {
	if len(nodes) == 1 && only == nil {
		return sk.seat(nd, nd.parts[0], &sk.sch.host(nodes[0]).node) == fits
	}
	before := len(sk.seats)
	for _, i := range nd.largestAmong(func(i int) bool { return only == nil || only.ID == nodes[i] }) {
		if sk.seat(nd, nd.parts[i], &sk.sch.hosts[nodes[i]].node) != fits {
			sk.rollBack(before)
			return false
		}
	}
	return true
}

// seatTask gives a task that fits its best grant or, if that breaks a pledge, one that keeps clear of what is pledged.
func (sk *sketch) seatTask(nd *need, position int, n *state.Node) verdict {
	request, taken := nd.requestAt(position), sk.taken(n)
	if sk.heeds != nil && request.GPUs%fit.Whole != 0 {
		request.OnGPU = sk.heeds.gpuFor(n, taken, nd.amountAt(position))
	}
	for range 2 {
		grant, obstacle := n.Machine().Place(taken, request)
		if obstacle != fit.Fits {
			break
		}
		sk.push(seat{need: nd, position: position, node: n, grant: grant})
		pledgedGrants, harms := sk.harms()
		if !harms {
			return fits
		}
		sk.rollBack(len(sk.seats) - 1)
		for _, g := range pledgedGrants {
			taken = taken.With(g)
		}
		request.OnGPU = 0
	}
	return pledged
}

func (sk *sketch) push(s seat) {
	switch {
	case sk.on != nil:
	case len(sk.seats) == 0:
		sk.seats = append(sk.seats, s)
		return
	default:
		sk.given, sk.on = map[*state.Node]fit.Taken{}, map[*state.Node][]int{sk.seats[0].node: {0}}
	}
	sk.given[s.node] = sk.taken(s.node).With(s.grant)
	sk.seats, sk.on[s.node] = append(sk.seats, s), append(sk.on[s.node], len(sk.seats))
}

// rollBack keeps the first n seats.
func (sk *sketch) rollBack(n int) {
	if n == len(sk.seats) {
		return
	}
	for _, t := range sk.tallies {
		for ; t.seats > n; t.seats-- {
			t.count(&sk.seats[t.seats-1], -1)
		}
	}
	for _, s := range sk.seats[n:] {
		if sk.on != nil {
			sk.on[s.node] = sk.on[s.node][:len(sk.on[s.node])-1]
			delete(sk.given, s.node)
		}
	}
	sk.seats = sk.seats[:n]
}
