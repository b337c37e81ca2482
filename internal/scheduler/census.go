package scheduler

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A census is how every node judges the largest part of a need.
type census struct {
	count [fits + 1]int
	// best is the nearest that any node comes to a fit, and example the roomiest of the nodes that come so near.
	best    verdict
	example *state.Node
}

// everFits judges a node as if nothing ran on it, and all of its GPUs were sound.
func (nd *need) everFits(idle *sketch, p part, n *state.Node) verdict {
	if v := nd.suits(n); v != fits {
		return v
	} else if !n.Cost(n.Installed(), len(n.CPUs)).Covers(p.costOn(n)) {
		return tooSmall
	}
	switch idle.try(nd, p, n) {
	case countedTaken:
		return lacksCounted
	case numaSplit:
		return lacksNUMA
	}
	return fits
}

// takeCensus asks now about the nodes that could ever fit, for a verdict and their room. Without it, it stops at the first of those.
func takeCensus(s *state.State, nd *need, nodes iter.Seq[*state.Node], now func(*state.Node) (verdict, state.Resources)) (c census) {
	p, idle, nearest := nd.largest(), idleSketch(s), 0.0
	for n := range nodes {
		v, has := nd.everFits(idle, p, n), n.Installed()
		if v == fits && now != nil {
			v, has = now(n)
		}
		near := fraction(has, p.amount)
		if c.count[v]++; c.example == nil || v > c.best || v == c.best && (near > nearest || near == nearest && has.CPUs > c.example.Capacity().CPUs) {
			c.best, c.example, nearest = v, n, near
		}
		if v == fits && now == nil {
			break
		}
	}
	return c
}

// census is that of the pool as it is, whatever is held.
func (p *pass) census(nd *need) census { return p.censusOf(nd, p.state.Nodes()) }

// briefCensus is that of one node on which a class could run, if it is known to have one. That leads to the same reason as all would.
func (p *pass) briefCensus(c *class) census {
	if c.scavenges || !p.fitsEmptyPool(c) {
		return p.census(c.need)
	}
	brief := p.censusOf(c.need, slices.Values([]*state.Node{&c.shape.home.node}))
	if brief.best < busy { // a gang's largest part lies elsewhere
		return p.census(c.need)
	}
	return brief
}

func (p *pass) censusOf(nd *need, nodes iter.Seq[*state.Node]) census {
	largest, sk := nd.largest(), p.sketch(nil)
	return takeCensus(p.state, nd, nodes, func(n *state.Node) (verdict, state.Resources) {
		h := p.hosts[n.ID]
		if h == nil || !h.open {
			return takesNoWork, n.Capacity()
		}
		free, room := h.free, h.free.Covers(largest.costOn(n))
		if nd.spec.Scavenges() {
			free, _ = p.unused(h)
			free = free.Minus(h.scavenged)
			room, _ = p.takesScavenger(h, nd.total)
		}
		if !room {
			return busy, free
		}
		return sk.try(nd, largest, &h.node), n.Capacity()
	})
}

// verdicts has each one's rule, for scripts, and its words.
var verdicts = [fits + 1]struct{ rule, words string }{
	submitOnly: {"submit-only", "submit-only"}, otherUser: {"user", "whose agent is not root"}, unmatched: {"require", "not matching"},
	unlabelled: {"label", "without the label"}, burstOnly: {"burst", "for burst work only"}, tooSmall: {"size", "too small"},
	otherSize:    {"size", "too large to have whole"},
	lacksCounted: {"counted", "without enough of a counted resource"}, lacksNUMA: {"numa", "with NUMA nodes too small"},
	takesNoWork: {"state", "drained or unreachable"}, busy: {"resources", "busy"}, countedTaken: {"counted", "short of a counted resource"},
	gpusSplit: {"gpus", "with GPUs in pieces"}, numaSplit: {"numa", "ruled out by numa"}, spreadFull: {"spread", "ruled out by spread"},
	notNear: {"near", "ruled out by near"}, notApart: {"apart", "ruled out by apart"}, fits: {"", "with room"},
}

// String counts the nodes that each rule ruled out.
func (c census) String() string {
	var parts []string
	for v := fits; v >= 0; v-- {
		if c.count[v] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", c.count[v], verdicts[v].words))
		}
	}
	return strings.Join(parts, ", ")
}

func (c census) ruledOut() (counts []api.RuledOut) {
	for v, nodes := range c.count[:fits] {
		if i := slices.IndexFunc(counts, func(r api.RuledOut) bool { return r.Rule == verdicts[v].rule }); i >= 0 {
			counts[i].Nodes += nodes
		} else if nodes > 0 {
			counts = append(counts, api.RuledOut{Rule: verdicts[v].rule, Nodes: nodes})
		}
	}
	return counts
}
