package scheduler

import (
	"cmp"
	"maps"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// room is a ready node's place in the index.
type room struct {
	free state.Resources
	node state.NodeID
}

// compare puts the fullest node first. Packing keeps whole nodes free for large tasks.
func (r room) compare(o room) int {
	return cmp.Or(cmp.Compare(r.free.CPUs, o.free.CPUs), cmp.Compare(r.free.Mem, o.free.Mem), cmp.Compare(r.node, o.node))
}

// nodeIndex holds the ready nodes by free capacity.
type nodeIndex struct {
	byRoom *btree.BTreeG[room]
	seen   map[state.NodeID]seenNode
}

type seenNode struct {
	room
	labels   api.Labels
	onlyUser *state.User
}

func newNodeIndex() nodeIndex {
	return nodeIndex{newTree(room.compare), map[state.NodeID]seenNode{}}
}

// update files a node, which is nil if it is out of reach, and reports whether anything could fit there that did not before.
func (x nodeIndex) update(id state.NodeID, n *state.Node) (gained bool) {
	old, known := x.seen[id]
	if known {
		x.byRoom.Delete(old.room)
	}
	if n == nil || n.State() != api.NodeReady {
		delete(x.seen, id)
		return false
	}
	now := seenNode{room{n.Free(), id}, n.Labels, n.OnlyUser}
	x.seen[id] = now
	x.byRoom.Set(now.room)
	return !known || !old.free.Covers(now.free) || old.onlyUser != now.onlyUser || !maps.Equal(old.labels, now.labels)
}

func (sch *Scheduler) refreshNode(id state.NodeID) {
	var n *state.Node
	if sch.connected(id) {
		n = sch.state.Node(id)
	}
	if sch.nodes.update(id, n) {
		sch.wake(n)
	}
}

// find returns the fullest node on which a class fits, or nil.
func (sch *Scheduler) find(c *class) (best *state.Node) {
	if _, limited := sch.limited[c]; limited {
		for _, id := range c.woken {
			sch.Probes++
			n := sch.state.Node(id)
			if n != nil && c.judge(n) == fits && (best == nil || (room{n.Free(), id}).compare(room{best.Free(), best.ID}) < 0) {
				best = n
			}
		}
		return best
	}
	for from, more := (room{free: c.request}), true; more && best == nil; {
		more = false
		sch.nodes.byRoom.Ascend(from, func(r room) bool {
			if sch.Probes++; r.free.Mem < c.request.Mem {
				// Leap over the other nodes that have these CPUs free but too little memory.
				from, more = room{free: state.Resources{CPUs: r.free.CPUs, Mem: c.request.Mem}}, true
			} else if n := sch.state.Node(r.node); c.judge(n) == fits {
				best = n
			}
			return !more && best == nil
		})
	}
	return best
}
