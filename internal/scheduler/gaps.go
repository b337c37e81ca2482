package scheduler

import (
	"github.com/muster/muster/internal/state"
)

// gapIndex follows the room that stands idle for promises, which a resumed pass may fill with what ends in time.
type gapIndex struct {
	// gaps lists the nodes whose holds, or whose room beside them, have changed since a pass last came to its end.
	gaps []*host
	// gapped holds the shapes that may fit in one of those or, if they have a new class, beside any hold.
	gapped bitset
	// doubted holds those of which a class was refused for what may run anywhere, and so may start though no gap changes.
	doubted bitset
	// gapVersion rises whenever a gap may have changed, and gapsOpened if that may be for the better.
	gapVersion, gapsOpened int
}

// A gap is how long a shape's tasks may run on the nodes that have holds.
type gap struct {
	// longest is 0 if they do not fit, and never if they need no limit. It is as of a gapVersion.
	longest  state.Time
	measured int
	// most is less than the limit of any class that was refused there all the same.
	most state.Time
	// anywhere is set if it has a class that has been offered no gap yet.
	anywhere bool
}

type timedClass struct {
	limit  state.Time
	serial int
	leaf   *queue
}

func (a timedClass) before(b timedClass) bool {
	return a.limit < b.limit || a.limit == b.limit && a.serial < b.serial
}

// span is how long a task of the class may run.
func (c *class) span() state.Time { return c.need.until(0) }

func (sch *Scheduler) openGap(h *host) {
	if sch.gapVersion++; !h.gaping {
		h.gaping, sch.gaps = true, append(sch.gaps, h)
	}
	h.swept = false
	sch.gapsOpened++
}

func (sch *Scheduler) offerGaps(s *shape) {
	if !sch.gapped.has(s.number) {
		sch.gapped.add(s.number)
		s.anywhere = false
	}
	s.most, s.measured = never, 0
}

// doubt notes a class that has not started though its shape has room.
func (p *pass) doubt(c *class) {
	if c.need.ruled() || len(p.ruling) > 0 || p.fullLimit(c.user, c.need.total).reason != "" || p.harmed(c.user, c.need) != nil {
		p.doubted.add(c.shape.number)
	}
}

func (sch *Scheduler) offerGapsAgain() {
	for number := range sch.doubted.common(sch.doubted) {
		sch.offerAllGaps(sch.numbered[number])
	}
	clear(sch.doubted)
}

func (sch *Scheduler) offerAllGaps(s *shape) {
	sch.offerGaps(s)
	s.anywhere = true
}

// sweepGaps finds the shapes that may fit in the gaps that have changed.
func (p *pass) sweepGaps() {
	for _, h := range p.gaps {
		if h.swept || len(h.holds) == 0 || !h.open {
			continue
		}
		h.swept = true
		// Tasks that outlast the start of the first hold have only what that leaves.
		now, first := p.roomAt(h, p.now, view{}), never
		for _, held := range h.holds {
			if held.from > p.now {
				first = min(first, held.from)
			}
		}
		later := now
		if first != never {
			later = now.Min(p.roomAt(h, first, view{}))
		}
		for number := 0; number < len(p.outlines) && now.CPUs > 0; number++ {
			o := &p.outlines[number]
			if (o.shortest <= first-p.now || later.CPUs >= o.amount.CPUs && later.Covers(o.amount)) && now.Covers(o.amount) && p.numbered[number] != nil {
				p.offerGaps(p.numbered[number])
			}
		}
	}
}

// gapOn is the longest that an amount can be had on a node from now.
func (p *pass) gapOn(h *host, amount state.Resources) state.Time {
	if !p.roomAt(h, p.now, view{}).Covers(amount) {
		return 0
	}
	longest := never
	for _, held := range h.holds {
		if held.from > p.now && !p.roomAt(h, held.from, view{}).Covers(amount) {
			longest = min(longest, held.from-p.now)
		}
	}
	return longest
}

// gapFor is the longest limit with which a task of a shape may fit beside holds, or 0.
func (p *pass) gapFor(s *shape) state.Time {
	if !p.gapped.has(s.number) {
		return 0
	}
	if s.measured != p.gapVersion {
		hosts := p.gaps
		if s.anywhere {
			hosts = p.held
		}
		s.longest, s.measured = 0, p.gapVersion
		for _, h := range hosts {
			if len(h.holds) > 0 && s.fitsOn(h) {
				s.longest = max(s.longest, p.gapOn(h, h.node.Cost(s.amount, s.request.CPUs)))
			}
		}
		p.Probes += len(hosts)
	}
	if longest := min(s.longest, s.most); longest >= p.outlines[s.number].shortest {
		return longest
	}
	p.gapped.remove(s.number)
	return 0
}

// fillsGap reports whether a leaf has a class of a shape that may fit beside holds.
func (p *pass) fillsGap(q *queue, s *shape) (fills bool) {
	longest := p.gapFor(s)
	if longest == 0 || longest == never {
		return longest == never
	}
	s.timed.Scan(func(c timedClass) bool {
		fills = c.leaf == q && c.limit <= longest
		return !fills && c.limit <= longest
	})
	return fills
}

func (sch *Scheduler) forgetGaps() {
	for _, h := range sch.gaps {
		h.gaping = false
	}
	sch.gaps = sch.gaps[:0]
	clear(sch.gapped)
}
