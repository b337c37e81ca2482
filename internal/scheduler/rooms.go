package scheduler

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// byRoom holds nodes by their free room, the fullest first: by GPUs, then CPUs, then memory, and then by id.
type byRoom []shelf

// A shelf holds the nodes that have as many GPUs and CPUs free, and is never empty.
type shelf struct {
	// most is the room of its last node, by which a search passes over all of them.
	most  state.Resources
	hosts *btree.BTreeG[shelved]
}

// shelvesPerProbe is how many a search passes over in the time of one probe.
const shelvesPerProbe = 16

type shelved struct {
	mem    api.Size
	prefix uint64
	host   *host
}

// before puts one without a host ahead of its equals.
func (s shelved) before(o shelved) bool {
	switch {
	case s.mem != o.mem:
		return s.mem < o.mem
	case s.prefix != o.prefix:
		return s.prefix < o.prefix
	}
	return s.host != o.host && o.host != nil && (s.host == nil || s.host.id < o.host.id)
}

// shelfFor returns the place of the shelf for some room, or that which it would get.
func (b byRoom) shelfFor(room state.Resources) (int, bool) {
	return slices.BinarySearchFunc(b, room, func(s shelf, room state.Resources) int {
		return cmp.Or(cmp.Compare(s.most.GPUs, room.GPUs), cmp.Compare(s.most.CPUs, room.CPUs))
	})
}

func (b *byRoom) add(h *host, room state.Resources) {
	i, found := b.shelfFor(room)
	if !found {
		*b = slices.Insert(*b, i, shelf{room, sorted(shelved.before)})
	}
	s := &(*b)[i]
	s.hosts.Set(shelved{room.Mem, h.prefix, h})
	s.most.Mem = max(s.most.Mem, room.Mem)
}

// remove takes out a node that was added with that room.
func (b *byRoom) remove(h *host, room state.Resources) {
	i, _ := b.shelfFor(room)
	s := &(*b)[i]
	if s.hosts.Delete(shelved{room.Mem, h.prefix, h}); s.hosts.Len() == 0 {
		*b = slices.Delete(*b, i, i+1)
	} else if room.Mem == s.most.Mem {
		last, _ := s.hosts.Max()
		s.most.Mem = last.mem
	}
}

// sortedHosts returns the open nodes by their free room.
func (x *hostIndex) sortedHosts() byRoom {
	for _, h := range x.moved {
		if h.moved = false; h.open && h.shelved && h.shelvedWith == h.free {
			continue
		}
		if h.shelved {
			x.byRoom.remove(h, h.shelvedWith)
		}
		if h.shelved, h.shelvedWith = h.open, h.free; h.open {
			x.byRoom.add(h, h.free)
		}
	}
	x.moved = x.moved[:0]
	return x.byRoom
}

// withRoom yields the open nodes that have an amount free, the fullest first, until visit returns false.
func (sch *Scheduler) withRoom(amount state.Resources, visit func(*host) bool) {
	shelves, more := sch.sortedHosts(), true
	for i, _ := shelves.shelfFor(amount); i < len(shelves) && more; i++ {
		if i%shelvesPerProbe == 0 {
			sch.Probes++
		}
		if s := &shelves[i]; s.most.CPUs >= amount.CPUs && s.most.Mem >= amount.Mem {
			s.hosts.Ascend(shelved{mem: amount.Mem}, func(e shelved) bool {
				sch.Probes++
				more = visit(e.host)
				return more
			})
		}
	}
}

// withMostRoom is withRoom, the emptiest first.
func (sch *Scheduler) withMostRoom(amount state.Resources, visit func(*host) bool) {
	shelves, more := sch.sortedHosts(), true
	for i := len(shelves) - 1; i >= 0 && more; i-- {
		if s := &shelves[i]; s.most.Covers(amount) {
			s.hosts.Reverse(func(e shelved) bool {
				if sch.Probes++; amount.Mem > 0 && e.mem < amount.Mem {
					return false
				}
				more = visit(e.host)
				return more
			})
		}
	}
}

// openHosts yields the open nodes that suit a need, the fullest first.
func (sch *Scheduler) openHosts(nd *need, visit func(*host) bool) {
	shelves, more := sch.sortedHosts(), true
	for i := 0; i < len(shelves) && more; i++ {
		shelves[i].hosts.Scan(func(e shelved) bool {
			sch.Probes++
			more = nd.suits(&e.host.node) != fits || visit(e.host)
			return more
		})
	}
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
