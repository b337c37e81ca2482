package scheduler

import (
	"encoding/binary"
	"maps"
	"reflect"
	"slices"

	"github.com/tidwall/btree"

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
	// filed is its entry in byRoom, if that has a host. moved is set while that may be out of date.
	filed indexed
	moved bool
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
	byRoom *btree.BTreeG[indexed]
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

type indexed struct {
	free   state.Resources
	prefix uint64
	host   *host
}

// before puts the fullest node first, and then that of the lowest id. One without a host comes before its equals.
func (r indexed) before(o indexed) bool {
	switch {
	case r.free.GPUs != o.free.GPUs:
		return r.free.GPUs < o.free.GPUs
	case r.free.CPUs != o.free.CPUs:
		return r.free.CPUs < o.free.CPUs
	case r.free.Mem != o.free.Mem:
		return r.free.Mem < o.free.Mem
	case r.prefix != o.prefix:
		return r.prefix < o.prefix
	}
	return r.host != o.host && o.host != nil && (r.host == nil || r.host.id < o.host.id)
}

func (h *host) indexed() indexed { return indexed{h.free, h.prefix, h} }

func newHostIndex() hostIndex {
	return hostIndex{hosts: map[state.NodeID]*host{}, byRoom: sorted(indexed.before), layout: 1}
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

// sortedHosts returns the open nodes by their free room.
func (x *hostIndex) sortedHosts() *btree.BTreeG[indexed] {
	for _, h := range x.moved {
		if h.moved = false; h.open && h.filed == h.indexed() {
			continue
		}
		if h.filed.host != nil {
			x.byRoom.Delete(h.filed)
		}
		if h.filed = (indexed{}); h.open {
			h.filed = h.indexed()
			x.byRoom.Set(h.filed)
		}
	}
	x.moved = x.moved[:0]
	return x.byRoom
}

// withRoom yields the open nodes that have an amount free, the fullest first, until visit returns false.
func (sch *Scheduler) withRoom(amount state.Resources, visit func(*host) bool) {
	for from, more := (indexed{free: amount}), true; more; {
		more = false
		sch.sortedHosts().Ascend(from, func(r indexed) bool {
			// Leap over the other nodes that have as much of one resource free, but too little of the next.
			switch sch.Probes++; {
			case r.free.CPUs < amount.CPUs:
				from, more = indexed{free: state.Resources{GPUs: r.free.GPUs, CPUs: amount.CPUs, Mem: amount.Mem}}, true
			case r.free.Mem < amount.Mem:
				from, more = indexed{free: state.Resources{GPUs: r.free.GPUs, CPUs: r.free.CPUs, Mem: amount.Mem}}, true
			default:
				return visit(r.host)
			}
			return false
		})
	}
}

// withMostRoom is withRoom, the emptiest first.
func (sch *Scheduler) withMostRoom(amount state.Resources, visit func(*host) bool) {
	sch.sortedHosts().Reverse(func(r indexed) bool {
		if sch.Probes++; !r.free.Covers(amount) {
			return compareAmounts(r.free, amount) > 0
		}
		return visit(r.host)
	})
}

// openHosts yields the open nodes that suit a need, the fullest first.
func (sch *Scheduler) openHosts(nd *need, visit func(*host) bool) {
	sch.sortedHosts().Scan(func(r indexed) bool {
		sch.Probes++
		return nd.suits(&r.host.node) != fits || visit(r.host)
	})
}

// openAmong is openHosts for nil, and else yields those of some nodes, in their order.
func (sch *Scheduler) openAmong(only []*host, nd *need, visit func(*host) bool) {
	if only == nil {
		sch.openHosts(nd, visit)
	}
	for _, h := range only {
		if sch.Probes++; h.open && nd.suits(&h.node) == fits && !visit(h) {
			return
		}
	}
}
