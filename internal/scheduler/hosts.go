package scheduler

import (
	"encoding/binary"
	"maps"
	"reflect"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A host is what the scheduler keeps of a node.
type host struct {
	// open is set while it takes work.
	open bool
	// size and free are the cost that it has room for, when idle and now.
	size, free state.Resources
	id         state.NodeID
	// prefix is the start of its id, which settles most ties.
	prefix uint64
	runs   []*run
	// endless is what services hold outside reservations, and scavenged what scavengers have asked for.
	endless   part
	scavenged state.Resources
	// preferred is its score by the policy's prefer.
	preferred int64

	// holds are those of the latest pass. marks caches the room that they leave, as of the time marked.
	holds  []hold
	marks  []mark
	marked state.Time
	heldAt int // in pass.held
	// shelved is set while byRoom has it, with so much room. moved is set while that may be out of date.
	shelvedWith    state.Resources
	shelved, moved bool
	// gain is the number of its latest gain, plus 1. gaping is set while it is among the gaps, and swept once it has been offered to the shapes.
	gain          int
	gaping, swept bool
	// walk and gained are the scratch of one search for a promise.
	walk   int
	gained state.Resources
	listed bool

	// node is a copy, since the state changes its own in place.
	node state.Node
}

// hostIndex holds the nodes, and those that are open by their free room.
type hostIndex struct {
	hosts map[state.NodeID]*host
	// atHand is the latest that was chosen or refreshed.
	atHand *host
	// byRoom is brought up to date only when it is read. moved lists the nodes that have changed since.
	byRoom byRoom
	moved  []*host
	// ring lists the nodes, for samples to be drawn in turn.
	ring []*host
	// capacity is that of the nodes that are ready, and stranded what is booked on the others.
	// While fractions run on oversold nodes, capacity has so much more, or queues could not divide what those book.
	capacity, stranded, oversold state.Resources
	// layout rises whenever what could ever fit may have changed.
	layout, walks int
	// policed counts the nodes that have a NUMA policy.
	policed int
}

func newHostIndex() hostIndex {
	return hostIndex{hosts: map[state.NodeID]*host{}, layout: 1}
}

// host returns that of a node, or nil.
func (x *hostIndex) host(id state.NodeID) *host {
	if h := x.atHand; h != nil && h.id == id {
		return h
	}
	return x.hosts[id]
}

// count adds a node to the pool's sums or, with a sign of -1, takes it out.
func (x *hostIndex) count(n *state.Node, sign int) {
	add := func(sum *state.Resources, r state.Resources) {
		if sign > 0 {
			*sum = sum.Plus(r)
		} else {
			*sum = sum.Minus(r)
		}
	}
	switch {
	case n.Unreachable != 0 || n.Drain != nil:
		add(&x.stranded, n.Booked)
	case n.Oversell > api.CPU:
		extra := oversold(n, n.Booked, n.Taken.CPUs.Len())
		add(&x.capacity, extra)
		add(&x.oversold, extra)
		fallthrough
	default:
		add(&x.capacity, n.Capacity())
	}
}

func (sch *Scheduler) refreshNode(id state.NodeID) {
	h, n := sch.host(id), sch.state.Node(id)
	if h == nil {
		var prefix [8]byte
		copy(prefix[:], id)
		h = &host{id: id, prefix: binary.BigEndian.Uint64(prefix[:])}
		sch.hosts[id], sch.ring = h, append(sch.ring, h)
	}
	old, wasOpen, had := &h.node, h.open, h.free
	sch.atHand = h
	if sch.count(old, -1); n == nil {
		sch.atHand = nil
		delete(sch.hosts, id)
		sch.ring = slices.DeleteFunc(sch.ring, func(o *host) bool { return o == h })
		n = &state.Node{Unreachable: 1}
	}
	sch.count(n, 1)
	sch.policed += int(min(n.NUMAPolicy, 1)) - int(min(old.NUMAPolicy, 1))
	sch.divided = sch.divided && old.State() == n.State() // reserved room counts only on nodes that are ready
	// The state replaces a node's labels whenever they or its host may have changed.
	changed := reflect.ValueOf(old.Labels).UnsafePointer() != reflect.ValueOf(n.Labels).UnsafePointer()
	relabelled := changed && !maps.Equal(old.Labels, n.Labels)

	h.node, h.size, h.free, h.marks = *n, n.Room(), n.Free(), h.marks[:0]
	if sch.stir(h); len(sch.measured) > 0 && !sch.connected(id) {
		delete(sch.measured, id)
	}
	h.open = n.Unreachable == 0 && n.Drain == nil && sch.connected(id)
	if !h.moved {
		h.moved, sch.moved = true, append(sch.moved, h)
	}
	if relabelled {
		if h.preferred = preference(sch.state.Policy.Prefer, n); len(h.runs) > 0 {
			clear(sch.tracked)
		}
	}
	if changed = changed || wasOpen != h.open; changed {
		sch.layout, sch.divided = sch.layout+1, false
	}
	if h.open && (changed || !had.Covers(h.free)) {
		sch.gain(h)
	} else if len(h.holds) > 0 {
		sch.gapVersion++
	}
}
