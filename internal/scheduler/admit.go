package scheduler

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A census is how every node judges one need.
type census struct {
	count [fits + 1]int
	// best is the nearest that any node comes to a fit, and example the roomiest of the nodes that come so near.
	best    verdict
	example *state.Node
}

// takeCensus stops at the first node whose verdict is at least enough.
func takeCensus(s *state.State, nd need, enough verdict) (c census) {
	for n := range s.Nodes() {
		v := nd.judge(n)
		if c.count[v]++; c.example == nil || v > c.best || v == c.best && nd.cover(n, v) > nd.cover(c.example, v) {
			c.best, c.example = v, n
		}
		if v >= enough {
			break
		}
	}
	return c
}

// cover is how much of the request a node has, in the resource that it is shortest of.
func (nd need) cover(n *state.Node, v verdict) float64 {
	has := n.Free()
	if v != busy {
		has = n.Capacity()
	}
	return min(float64(has.CPUs)/float64(nd.request.CPUs), float64(has.Mem)/float64(nd.request.Mem))
}

// Admit refuses a job that no known node could ever run. One whose selector
// matches no node yet is let in, to wait for such a node.
func Admit(s *state.State, spec *state.Spec, owner state.User) error {
	nd := needOf(spec, owner, 0, func(state.NodeID) bool { return true })
	switch c := takeCensus(s, nd, takesNoWork); {
	case c.example == nil:
	case c.best == otherUser:
		return api.Invalid.Errorf("no node can run a job of %s: %s", owner.Name, notRoot(c.example))
	case c.best == tooSmall:
		return api.Invalid.Errorf("%s", nd.tooLarge(spec, c.example))
	}
	return nil
}

func notRoot(n *state.Node) string {
	return "an agent that is not root runs only its own user's jobs, as node " + n.Name + " does for " + n.OnlyUser.Name
}

func (nd need) tooLarge(spec *state.Spec, largest *state.Node) string {
	text := "a task asks for " + nd.request.String()
	if spec.Mem == 0 && nd.request.Mem > largest.Capacity().Mem {
		text += " (the default of 256M for each CPU)"
	}
	text += ", more than any node"
	if nd.require != "" {
		text += " that matches " + nd.require
	}
	return text + " has; the largest that would fit is " + largest.Capacity().String() + ", on " + largest.Name
}
