package scheduler

import (
	"fmt"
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

func (nd *need) largest() state.Resources {
	return slices.MaxFunc(nd.parts, func(a, b part) int { return compareAmounts(a.amount, b.amount) }).amount
}

// takeCensus stops at the first node whose verdict is at least enough. A nil connected counts every node as connected.
func takeCensus(s *state.State, nd *need, connected Connected, enough verdict) (c census) {
	amount, nearest := nd.largest(), 0.0
	for n := range s.Nodes() {
		v, has := nd.suits(n), n.Capacity()
		switch {
		case v != fits:
		case !has.Covers(amount):
			v = tooSmall
		case n.State() != api.NodeReady || connected != nil && !connected(n.ID):
			v = takesNoWork
		case !n.Free().Covers(amount):
			v, has = busy, n.Free()
		}
		near := fraction(has, amount)
		if c.count[v]++; c.example == nil || v > c.best || v == c.best && (near > nearest || near == nearest && has.CPUs > c.example.Capacity().CPUs) {
			c.best, c.example, nearest = v, n, near
		}
		if v >= enough {
			break
		}
	}
	return c
}

// String counts the nodes that each rule ruled out.
func (c census) String() string {
	names := [fits + 1]string{
		submitOnly: "submit-only", otherUser: "for another user only", unmatched: "not matching",
		tooSmall: "too small", takesNoWork: "drained or unreachable", busy: "busy", fits: "with room",
	}
	var parts []string
	for v := fits; v >= 0; v-- {
		if c.count[v] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", c.count[v], names[v]))
		}
	}
	return strings.Join(parts, ", ")
}

func notRoot(n *state.Node) string {
	return "an agent that is not root runs only its own user's jobs, as node " + n.Name + " does for " + n.OnlyUser.Name
}

func (nd *need) tasks() int {
	last := nd.parts[len(nd.parts)-1]
	return last.first + last.count - nd.parts[0].first
}

func (nd *need) subject() string {
	if nd.tasks() == 1 {
		return "a task"
	}
	return fmt.Sprintf("the gang of %d tasks", nd.tasks())
}

func (nd *need) tooLarge(spec *state.Spec, largest *state.Node) string {
	text := "a task asks for " + nd.largest().String()
	if nd.tasks() > len(nd.parts) {
		text = nd.subject() + " asks for " + nd.largest().String() + " on one node"
	}
	if spec.Mem == 0 && spec.DefaultMem == 0 && nd.largest().Mem > largest.Capacity().Mem {
		text += " (the default of 256M for each CPU)"
	}
	text += ", more than any node"
	if nd.require != "" {
		text += " that matches " + nd.require
	}
	return text + " has; the largest that would fit is " + largest.Capacity().String() + ", on " + largest.Name
}

// holds is how many of the need's largest part some offers have room for.
func (nd *need) holds(offers []offer) (n int) {
	for _, o := range offers {
		if count := o.room.Holds(nd.largest()); nd.apart {
			n += min(count, 1)
		} else {
			n += count
		}
	}
	return n
}

// beyond says how far a need is beyond the pool, or a reservation.
func (nd *need) beyond(offers []offer, r *state.Reservation) string {
	where := "the pool"
	if r != nil {
		where = "reservation " + r.Name
	}
	switch {
	case len(offers) == 0 && nd.require == "":
		return fmt.Sprintf("%s has no node that could run %s", where, nd.subject())
	case len(nd.parts) == 1 && len(offers) == 0:
		return fmt.Sprintf("%s has no node that matches %s", where, nd.require)
	case len(nd.parts) == 1:
		largest := slices.MaxFunc(offers, func(a, b offer) int { return compareAmounts(a.room, b.room) })
		return fmt.Sprintf("%s asks for %s on one node; the largest that would fit in %s is %s", nd.subject(), nd.total, where, largest.room)
	case nd.apart:
		return fmt.Sprintf("%s needs %d nodes with up to %s each; the most that would fit in %s is %d", nd.subject(), len(nd.parts), nd.largest(), where, nd.holds(offers))
	}
	return fmt.Sprintf("%s asks for %s; the largest that would fit in %s is %d tasks of %s", nd.subject(), nd.total, where, nd.holds(offers), nd.largest())
}
