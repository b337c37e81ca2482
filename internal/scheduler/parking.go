package scheduler

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/muster/muster/internal/state"
)

// gainIndex follows the room that comes free, so that a shape which fitted nowhere looks only there.
type gainIndex struct {
	// gains lists the nodes that have gained room, or lost a hold, since a pass last came to its end. Only a node's latest entry is
	// not nil. Entries are numbered for good, and forgotten is the number of the first.
	gains     []*host
	forgotten int
	// awake holds the shapes that may fit on a node without holds. woken holds those of them that are parked.
	awake, woken bitset
	// offered is the largest rooms that have woken shapes since any last fell asleep. A smaller one can wake no other.
	offered []state.Resources
	// listed spares each look at the candidates a list.
	listed []*host
}

type parking struct {
	// A parked shape can fit only on the nodes that have holds, and on the gains from the one numbered seen.
	parked bool
	seen   int
	// witness is a node on which it fitted when last asked. lacked is the number of the next gain, plus 1, when it last fitted on none.
	witness *host
	lacked  int
}

// mostListed is the number of gains past which the index of all nodes is quicker.
const mostListed = 128

func (x *gainIndex) nextGain() int { return x.forgotten + len(x.gains) }

// gain wakes the shapes for which a node's amounts would do.
func (sch *Scheduler) gain(h *host) {
	if h.gain > sch.forgotten {
		sch.gains[h.gain-1-sch.forgotten] = nil
	}
	sch.gains = append(sch.gains, h)
	if h.gain = sch.nextGain(); len(h.holds) > 0 {
		sch.openGap(h)
		return
	}
	var larger bool
	if sch.offered, larger = withLargest(sch.offered, h.free); !larger {
		return
	}
	for i, awake := range sch.awake {
		if ^awake == 0 || i >= len(sch.ladders) {
			continue
		}
		if woken := sch.coveredBy(h.free, i) &^ awake; woken != 0 {
			sch.woken.add(i*64 + bits.TrailingZeros64(woken))
			sch.awake[i], sch.woken[i] = awake|woken, sch.woken[i]|woken
		}
	}
}

// withLargest adds a room unless it has no CPU or another covers it, and drops those that it covers.
func withLargest(rooms []state.Resources, room state.Resources) (_ []state.Resources, added bool) {
	if room.CPUs <= 0 || slices.ContainsFunc(rooms, func(r state.Resources) bool { return r.Covers(room) }) {
		return rooms, false
	}
	return append(slices.DeleteFunc(rooms, room.Covers), room), true
}

// doze puts back to sleep, in one sweep, the woken shapes for which no gain has the amounts any more.
func (sch *Scheduler) doze() {
	if len(sch.gains) > mostListed {
		return
	}
	rooms := make([]state.Resources, 0, 16)
	for _, h := range sch.gains {
		if h != nil && len(h.holds) == 0 {
			rooms, _ = withLargest(rooms, h.free)
		}
	}
	sch.offered = sch.offered[:0]
	for i, sleepy := range sch.woken {
		for k := 0; k < len(rooms) && sleepy != 0; k++ {
			sleepy &^= sch.coveredBy(rooms[k], i)
		}
		sch.awake[i], sch.woken[i] = sch.awake[i]&^sleepy, sch.woken[i]&^sleepy
	}
}

// unseen returns the gains on which a parked shape may fit. If the index is to be asked instead, it returns false.
func (sch *Scheduler) unseen(s *shape) ([]*host, bool) {
	if !s.parked {
		return nil, false
	}
	if s.seen = max(s.seen, sch.forgotten); !sch.awake.has(s.number) {
		s.seen = sch.nextGain()
	}
	gains := sch.gains[s.seen-sch.forgotten:]
	return gains, len(gains) <= mostListed
}

// fitsUnheld reports whether a shape fits on a node that has no holds, and parks it if not.
func (sch *Scheduler) fitsUnheld(s *shape) bool {
	if !sch.awake.has(s.number) {
		return false
	}
	fits := func(h *host) bool { return h != nil && len(h.holds) == 0 && s.fitsOn(h) }
	if fits(s.witness) {
		return true
	}
	s.witness = nil
	if gains, _ := sch.unseen(s); s.parked {
		for _, h := range gains {
			if sch.Probes++; fits(h) {
				s.witness = h
				return true
			}
			s.seen++
		}
	} else if sch.withRoom(s.amount, func(h *host) bool {
		if fits(h) {
			s.witness = h
		}
		return s.witness == nil
	}); s.witness != nil {
		return true
	}
	s.parked, s.seen, sch.offered = true, sch.nextGain(), sch.offered[:0]
	sch.awake.remove(s.number)
	sch.woken.remove(s.number)
	return false
}

// forgetGains unparks the shapes that still fit on one of them.
func (sch *Scheduler) forgetGains() {
	for number := range sch.woken.common(sch.awake) {
		if s := sch.numbered[number]; sch.fitsUnheld(s) {
			s.parked = false
		}
	}
	clear(sch.woken)
	sch.gains, sch.forgotten = sch.gains[:0], sch.nextGain()
}

// hasRoom reports whether a shape has any candidate.
func (p *pass) hasRoom(s *shape) bool {
	switch {
	case s.number < 0: // its last task has started
		return false
	case s.witness != nil && s.fitsOn(s.witness), p.fitsUnheld(s):
		return true
	case s.lacked == p.nextGain()+1:
		return false
	}
	if i := slices.IndexFunc(p.held, s.fitsOn); i >= 0 {
		s.witness = p.held[i]
		return true
	}
	s.lacked = p.nextGain() + 1
	return false
}

// candidates yields the nodes that have room for a shape, whatever is held there: the fullest first, or the emptiest.
func (p *pass) candidates(s *shape, emptiest bool, visit func(*host) bool) {
	gains, few := p.unseen(s)
	held := p.held
	if p.unheldOnly {
		held = nil
	}
	if !few || len(held) > 2*mostListed {
		if each := func(h *host) bool { return !s.fitsOn(h) || visit(h) }; emptiest {
			p.withMostRoom(s.amount, each)
		} else {
			p.withRoom(s.amount, each)
		}
		return
	}
	found := p.listed[:0]
	for _, h := range gains {
		if h != nil && len(h.holds) == 0 && s.fitsOn(h) {
			found = append(found, h)
		}
	}
	for _, h := range held {
		if s.fitsOn(h) {
			found = append(found, h)
		}
	}
	p.Probes, p.listed = p.Probes+len(gains)+len(held), nil // a visit may ask for others
	slices.SortFunc(found, func(a, b *host) int {
		if a.free != b.free {
			return compareAmounts(a.free, b.free)
		} else if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return cmp.Compare(a.id, b.id)
	})
	if emptiest {
		slices.Reverse(found)
	}
	for _, h := range found {
		if !visit(h) {
			break
		}
	}
	p.listed = found
}
