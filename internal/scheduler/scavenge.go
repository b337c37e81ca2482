package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A measured node takes a scavenger for which it lacks up to startsShort percent of a CPU, or of its request if that is
// less, and evicts it once it lacks stopsShort. At idle priority it takes nothing from others meanwhile.
const startsShort, stopsShort = 40, 70

const (
	// spareMem is the percentage of a measured node's memory that a scavenger must leave when it starts.
	spareMem = 5
	// settling is how long a task that has started counts with all that it books, since its node has yet to measure it.
	settling = 5 * time.Second
)

// gleaning is what the scheduler keeps for scavengers, which stand in no queue's line.
type gleaning struct {
	scavengers map[*class]struct{}
	// scavenging counts those that run, and stirred holds the nodes whose unused room may have changed since they were looked at.
	scavenging int
	stirred    map[*host]struct{}
	// shunStirred is set once a task may have come to be beside a scavenger that it shuns.
	shunStirred bool
	// gleaned is the layout as of that look.
	gleaned int
}

func newGleaning() gleaning {
	return gleaning{scavengers: map[*class]struct{}{}, stirred: map[*host]struct{}{}}
}

// Measure takes what a node's tasks, scavengers aside, use. On a node that never tells, they count with what they book.
func (sch *Scheduler) Measure(id state.NodeID, used state.Resources) {
	sch.measured[id] = used
	if h := sch.hosts[id]; h != nil && (len(sch.scavengers) > 0 || h.scavenged != state.Resources{}) {
		sch.stirred[h], sch.stale = struct{}{}, true
	}
}

func (g *gleaning) stir(h *host) {
	if len(g.scavengers)+g.scavenging > 0 {
		g.stirred[h] = struct{}{}
	}
}

// unused is what scavengers may have of a node, in all. Room that is reserved or claimed is not.
func (p *pass) unused(h *host) (unused state.Resources, measured bool) {
	used, measured := p.measured[h.id]
	if !measured {
		used = h.node.Booked
	}
	if len(h.holds) > 0 {
		used = used.Plus(h.node.Amount(h.free.Beyond(p.roomAt(h, p.now, view{overPromises: true}))))
	}
	return h.node.Capacity().Minus(used), measured
}

func tolerated(amount state.Resources, percent api.CPUs) state.Resources {
	return state.Resources{CPUs: min(amount.CPUs, api.CPU) * percent / 100}
}

// takesScavenger reports whether a node has an amount unused. If it will have once a new task has settled, it returns that task.
func (p *pass) takesScavenger(h *host, amount state.Resources) (takes bool, unsettled *run) {
	unused, measured := p.unused(h)
	if unused = unused.Minus(h.scavenged); measured {
		unused = unused.Plus(tolerated(amount, startsShort)).Minus(state.Resources{Mem: h.node.Mem / 100 * spareMem})
	}
	if !unused.Covers(amount) || !h.node.Capacity().Covers(amount) {
		return false, nil
	}
	for _, r := range h.runs {
		if measured && r.started.Add(settling) > p.now && r.amount != (state.Resources{}) {
			if unused = unused.Minus(r.amount); unsettled == nil || r.started < unsettled.started {
				unsettled = r
			}
		}
	}
	if unused.Covers(amount) {
		return true, nil
	}
	return false, unsettled
}

// scavenge comes last in a pass: it evicts the scavengers whose room is needed, and starts others on what is left.
func (p *pass) scavenge() {
	if len(p.scavengers)+p.scavenging == 0 || !p.goesOn() {
		return
	}
	all := func() []*host { return slices.Collect(maps.Values(p.hosts)) }
	for _, h := range p.held {
		p.stir(h)
	}
	stirred := slices.Collect(maps.Keys(p.stirred))
	if clear(p.stirred); p.gleaned != p.layout {
		stirred, p.gleaned = all(), p.layout
	}
	slices.SortFunc(stirred, func(a, b *host) int { return cmp.Compare(a.id, b.id) })
	for _, h := range stirred {
		p.shed(h)
	}
	p.shedShunned()
	spots := map[*class][]*host{}
	for c := range p.scavengers {
		hosts := stirred
		if !c.parked || c.need.ruled() || len(p.ruling) > 0 {
			hosts = all()
		}
		if hosts, c.parked = p.spotsFor(c, hosts), true; len(hosts) > 0 {
			spots[c] = hosts
		}
	}
	for len(spots) > 0 && p.goesOn() {
		c := slices.MinFunc(slices.Collect(maps.Keys(spots)), func(a, b *class) int {
			return cmp.Or(cmp.Compare(b.first.priority, a.first.priority), cmp.Compare(a.user.running, b.user.running), a.first.compare(b.first))
		})
		if spots[c] = p.glean(c, spots[c]); len(spots[c]) == 0 || c.tasks == 0 {
			delete(spots, c)
		}
	}
	for c := range spots {
		c.parked = false
	}
	for _, h := range p.held { // which the next pass may no longer hold
		p.stir(h)
	}
}

// shed evicts scavengers, the least important first, until the rest fit in what is unused.
func (p *pass) shed(h *host) {
	if h.scavenged == (state.Resources{}) || !h.open {
		return
	}
	unused, measured := p.unused(h)
	var staying []*run
	for _, r := range h.runs {
		if r.scavenged != (state.Resources{}) && r.evictable && !r.leaving {
			staying, unused = append(staying, r), unused.Minus(r.scavenged)
		}
	}
	slices.SortFunc(staying, func(a, b *run) int {
		return cmp.Or(cmp.Compare(p.state.Job(a.job).Spec.Priority, p.state.Job(b.job).Spec.Priority), cmp.Compare(b.started, a.started), b.key().compare(a.key()))
	})
	for _, r := range staying {
		left := unused
		if measured {
			left = left.Plus(tolerated(r.scavenged, stopsShort))
		}
		if left.CPUs < 0 || left.Mem < 0 {
			unused = unused.Plus(r.scavenged)
			p.do(&state.Evict{Job: r.job, Position: r.position, Message: "it is a scavenger, and node " + h.node.Name + " needs the room", Cause: state.AsScavenger})
		}
	}
}

// shedShunned evicts the scavengers that other tasks must be apart from.
func (p *pass) shedShunned() {
	if !p.shunStirred || len(p.shuns) == 0 || p.scavenging == 0 {
		return
	}
	p.shunStirred = false
	var shunned []*run
	sk := p.sketch(nil)
	for r := range p.runs.All() {
		if r.spec.Scavenges() && r.evictable && !r.leaving && slices.ContainsFunc(p.shunsOf(r.who), func(by rule) bool {
			by.scavengers = false
			return sk.count(&by.crowdOf, &r.host.node) > 0
		}) {
			shunned = append(shunned, r)
		}
	}
	slices.SortFunc(shunned, func(a, b *run) int { return a.key().compare(b.key()) })
	for _, r := range shunned {
		p.do(&state.Evict{Job: r.job, Position: r.position, Message: "it is a scavenger, and another task must be apart from it", Cause: state.AsScavenger})
	}
}

// spotsFor lists the nodes that have room for a class of scavengers, the best first.
func (p *pass) spotsFor(c *class, hosts []*host) []*host {
	var found []candidate
	balancer := p.state.BalancerFor(c.need.spec)
	for _, h := range hosts {
		if p.Probes++; !h.open || c.need.suits(&h.node) != fits {
			continue
		}
		switch takes, unsettled := p.takesScavenger(h, c.need.total); {
		case takes:
			found = append(found, p.spot(c.need, balancer, h))
		case unsettled != nil:
			p.stir(h)
			p.timers.Set(timer{unsettled.started.Add(settling), unsettled.job, unsettled.position})
		}
	}
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(b.compare(a.rank), cmp.Compare(b.fit, a.fit), cmp.Compare(a.id, b.id))
	})
	hosts = make([]*host, len(found))
	for i := range found {
		hosts[i] = found[i].host
	}
	return hosts
}

// spot scores a node for a scavenger by how much of it is unused, whatever the policy.
func (p *pass) spot(nd *need, balancer *state.Balancer, h *host) candidate {
	c := candidate{host: h, rank: rankOf(nd, balancer, h)}
	if unused, _ := p.unused(h); !h.node.Bursts() {
		c.fit = 100 * max(0, float64(unused.CPUs-h.scavenged.CPUs)) / float64(h.node.Capacity().CPUs)
	}
	return c
}

// glean starts one scavenger on the first of some nodes, if it still can, and returns those that are left. That one goes behind its equals.
func (p *pass) glean(c *class, hosts []*host) []*host {
	h, nd, balancer := hosts[0], c.need, p.state.BalancerFor(c.need.spec)
	seats := p.seatsOf(c.queue(), nd, []state.NodeID{h.id}, view{})
	if takes, _ := p.takesScavenger(h, nd.total); !takes || seats == nil {
		return hosts[1:]
	}
	spot := p.spot(nd, balancer, h)
	choice := p.choiceOf(&spot, len(hosts))
	if choice.Balance = true; balancer != nil {
		choice.Balancer = balancer.Name
	}
	p.launch(p.state.Job(c.first.job), c.first, seats, choice)
	equals, _ := slices.BinarySearchFunc(hosts, spot.rank, func(o *host, r rank) int { return compareBools(rankOf(nd, balancer, o) != r, true) })
	if equals == len(hosts) {
		return append(hosts[1:], h)
	}
	copy(hosts, hosts[1:equals])
	hosts[equals-1] = h
	return hosts
}
