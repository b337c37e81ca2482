package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// A placement is where a need goes, and what chose that.
type placement struct {
	nodes  []state.NodeID
	choice *state.Choice
}

// The nodes of the best rank that are scored for one task. They come fullest first for pack and emptiest first for
// balance, so the best is mostly among the first few; fragments of GPUs and of NUMA nodes are in no such order.
const fewCompared, manyCompared = 128, 2048

// A pool of more than manyCompared nodes has a good one among the first few, and the tasks of a large array will take all the good ones anyway.
const hurriedFew, hurriedMany, largeArray = 8, 24, 128

// A rank is the part of a node's score that its labels settle.
type rank struct {
	tier   int
	prefer int64
}

func (r rank) compare(o rank) int {
	return cmp.Or(cmp.Compare(r.tier, o.tier), cmp.Compare(r.prefer, o.prefer))
}

func preference(prefer []state.Preference, n *state.Node) (score int64) {
	for _, p := range prefer {
		if p.Selector.Matches(n.Labels) {
			score += 100 * int64(p.Weight)
		}
	}
	return score
}

func rankOf(nd *need, balancer *state.Balancer, h *host) rank {
	return rank{balancer.TierOf(&h.node), h.preferred + preference(nd.spec.Placing.Prefer, &h.node)}
}

// topRank is the best that any node has for a class.
func (p *pass) topRank(c *class, balancer *state.Balancer) rank {
	if balancer == nil && len(p.state.Policy.Prefer)+len(c.need.spec.Placing.Prefer) == 0 {
		return rank{}
	}
	if c.ranked != p.layout {
		c.top, c.ranked = rank{math.MinInt, 0}, p.layout
		for _, h := range p.hosts {
			if r := rankOf(c.need, balancer, h); h.open && r.compare(c.top) > 0 {
				c.top = r
			}
		}
	}
	return c.top
}

type candidate struct {
	*host
	rank
	// width is its number of NUMA nodes, under a policy.
	width     int
	numa, fit float64
}

func (c *candidate) total() float64 { return float64(c.prefer) + c.numa + c.fit }

// offerOn is a node's room for a need that starts now. Its node is nil if it is not for that need.
func (p *pass) offerOn(h *host, nd *need, leaf *queue, v view) offer {
	switch {
	case nd.suits(&h.node) != fits:
		return offer{}
	case len(h.holds) > 0 || v.inside != nil:
		return offer{node: &h.node, room: p.roomFor(leaf, h, nd, v)}
	}
	return offer{node: &h.node, room: h.free}
}

// place returns any nodes on which a need could start now, one for each part, or nil.
func (p *pass) place(nd *need, c *class, v view) (nodes []state.NodeID) {
	var offers []offer
	sk := p.sketchNow(c.queue(), nd, v)
	p.candidates(c.shape, false, func(h *host) bool {
		switch o := p.offerOn(h, nd, c.queue(), v); {
		case o.node == nil:
		case len(nd.parts) > 1:
			offers = append(offers, o)
		case o.covers(nd.parts[0]) && sk.try(nd, nd.parts[0], o.node) == fits:
			nodes = []state.NodeID{h.id}
		}
		return nodes == nil
	})
	if len(offers) > 0 {
		return nd.arrange(offers, sk)
	}
	return nodes
}

// choose is place, but returns the best.
func (p *pass) choose(nd *need, c *class, v view) *placement {
	if len(nd.parts) > 1 {
		return p.chooseForGang(nd, c, v)
	}
	sk, one, balancer := p.briefSketch(c.queue(), nd, v), nd.parts[0], p.state.BalancerFor(nd.spec)
	top, few, many := p.topRank(c, balancer), fewCompared, manyCompared
	inArray := len(p.hosts) > fewCompared && c.gang == 0 && nd.spec.Array.Len() >= largeArray
	if inArray || len(p.hosts) > manyCompared {
		few, many = hurriedFew, hurriedMany
	}
	numa, most := nd.spec.Placing.NUMA > fit.None || p.policed > 0, few
	if nd.total.GPUs > 0 || numa {
		most = many
	}
	takes := func(h *host) bool {
		o := p.offerOn(h, nd, c.queue(), v)
		return o.node != nil && o.covers(one) && sk.try(nd, one, o.node) == fits
	}
	// A large array fills one node before it looks for the next: that was the best, and has only come to be fuller.
	if h := c.latest; inArray && h != nil && h.open && !numa && !p.balances() && rankOf(nd, balancer, h) == top && takes(h) {
		return p.best([]candidate{{host: h, rank: top, fit: p.fitScore(h, one)}}, balancer)
	}
	found, best, asGood, narrow := p.compared[:0], rank{}, 0, 0
	p.candidates(c.shape, p.balances(), func(h *host) bool {
		r := rankOf(nd, balancer, h)
		order := r.compare(best)
		if len(found) >= most && (order < 0 || order == 0 && asGood >= most) {
			return best != top || asGood < most
		}
		if !takes(h) {
			return true
		}
		next := candidate{host: h, rank: r, fit: p.fitScore(h, one)}
		if numa {
			_, next.width = sk.judge(nd, one.first, &h.node)
		}
		if order > 0 || len(found) == 0 {
			best, asGood = r, 0
		}
		if found = append(found, next); r == best {
			asGood++
		}
		if r == top && next.width <= 1 && nd.total.GPUs == 0 { // none could have a better NUMA score
			narrow++
		}
		return narrow < few
	})
	if p.compared = found; len(found) == 0 {
		return nil
	}
	p.scoreWidths(found, best.tier)
	return p.best(found, balancer)
}

// scoreWidths scores the narrow sets of NUMA nodes against the widest in the best tier.
func (p *pass) scoreWidths(found []candidate, tier int) {
	widest := 0
	for _, c := range found {
		if c.tier == tier {
			widest = max(widest, c.width)
		}
	}
	for i, c := range found {
		if c.width > 0 && c.width < widest {
			found[i].numa = float64(p.state.Policy.NUMAWeight * (100 - 100*c.width/widest))
		}
	}
}

func (p *pass) best(found []candidate, balancer *state.Balancer) *placement {
	before := func(a, b *candidate) bool {
		switch {
		case a.tier != b.tier:
			return a.tier > b.tier
		case a.total() != b.total():
			return a.total() > b.total()
		case a.node.Bursts() != b.node.Bursts():
			return b.node.Bursts()
		case a.free != b.free:
			return compareAmounts(a.free, b.free) > 0 == p.balances()
		case a.prefix != b.prefix:
			return a.prefix < b.prefix
		}
		return a.id < b.id
	}
	var first, second *candidate
	for i := range found {
		if c := &found[i]; first == nil || before(c, first) {
			first, second = c, first
		} else if second == nil || before(c, second) {
			second = c
		}
	}
	choice := p.choiceOf(first, len(found))
	p.atHand = first.host
	if balancer != nil {
		choice.Balancer = balancer.Name
	}
	if second != nil {
		choice.Second, choice.SecondTier, choice.SecondTotal = second.node.Name, second.tier, hundredths(second.total())
	}
	return &placement{[]state.NodeID{first.id}, choice}
}

func (p *pass) choiceOf(c *candidate, compared int) *state.Choice {
	return &state.Choice{Tier: c.tier, Prefer: 100 * c.prefer, NUMA: hundredths(c.numa), Fit: hundredths(c.fit), Balance: p.balances(), Compared: compared}
}

func hundredths(score float64) int64 { return int64(math.Round(100 * score)) }

// chooseForGang scores each node for all of a gang if it could have that, and else for its largest part.
func (p *pass) chooseForGang(nd *need, c *class, v view) *placement {
	var offers []offer
	var found []candidate
	whole, largest, sk := nd.whole(), nd.largest(), p.sketch(nil)
	p.candidates(c.shape, false, func(h *host) bool {
		o := p.offerOn(h, nd, c.queue(), v)
		if o.node == nil {
			return true
		}
		next := candidate{host: h, rank: rankOf(nd, nil, h)}
		if !nd.apart && o.covers(whole) {
			next.fit = p.fitScore(h, whole)
		} else if o.covers(largest) {
			next.fit = p.fitScore(h, largest)
		}
		if max(nd.spec.Placing.NUMA, h.node.NUMAPolicy) > fit.None {
			_, next.width = sk.judge(nd, largest.first, &h.node)
		}
		offers, found = append(offers, o), append(found, next)
		return true
	})
	p.scoreWidths(found, 0)
	for i, c := range found {
		if offers[i].score, offers[i].preferred = c.fit, 2*(c.prefer+int64(c.numa)); !c.node.Bursts() {
			offers[i].preferred++
		}
	}
	nodes := nd.arrange(offers, p.sketchNow(c.queue(), nd, v))
	if nodes == nil {
		return nil
	}
	first := &found[slices.IndexFunc(found, func(c candidate) bool { return c.id == nodes[0] })]
	return &placement{nodes, p.choiceOf(first, len(found))}
}

func (sch *Scheduler) balances() bool { return sch.state.Policy.Placement == api.PlaceBalance }
