package resize

const (
	wholeCPU = 1000
	mib      = 1 << 20
	// leastCPUs is the least that a shared task books.
	leastCPUs = wholeCPU / 100

	// A booking shrinks at once by more than a tenth. By less, it does when it could have for patience intervals in a row, and by
	// less than a twenty-fifth never.
	atOnce, atAll, patience = 10, 25, 6
	// mostEaten is the thousandths of the use by which the headroom may fall short before the booking grows, if that leaves half of it.
	mostEaten = 50
)

// Want returns the booking that a task should have after its latest sample, if one is due then: at most once in each interval.
// That may be the one which it has. It counts as asking, so the next is due an interval later.
func (h *History) Want(p Policy, t Task) (want Booking, due bool) {
	if p.Interval <= 0 || h.Brief.Span > 0 || len(h.Buckets) == 0 {
		return t.Booked, false
	}
	// Intervals are counted from the start, so that late samples do not add up to a drift.
	tick := h.Last.End - h.Last.End%p.Interval
	if tick <= h.Asked || tick < p.MinElapsed {
		return t.Booked, false
	}
	h.Asked = tick

	used := h.over(p.Window)
	cpu := need{use: used.Demand, headroom: h.CPU.Swing.headroom(p, used.Demand, cpuCaution), step: 1, least: leastCPUs, noise: leastCPUs / 2}
	mem := need{use: used.Mem, headroom: h.Mem.Swing.headroom(p, used.Mem, memCaution), step: mib, least: max(h.Last.Mem, mib), noise: mib}
	if t.Pinned {
		// Half a CPU less, rounded up, is the nearest whole number.
		cpu = need{use: used.Demand, less: wholeCPU/2 - 1, step: wholeCPU, least: wholeCPU}
	}
	if p.MeanMem {
		mem.use = used.MeanMem
	}
	if t.Protected {
		p.Mem &^= Dec
	}
	return Booking{
		CPUs: cpu.within(p.CPU, p.MaxCPUs, t.Booked.CPUs, h.CPU.settle(cpu, t.Booked.CPUs)),
		Mem:  mem.within(p.Mem, p.MaxMem, t.Booked.Mem, h.Mem.settle(mem, t.Booked.Mem)),
	}, true
}

// Settled reports whether Want has given its last new answer, if every further sample is like the latest.
func (h *History) Settled(p Policy) bool {
	for _, t := range []*track{&h.CPU, &h.Mem} {
		if t.Lower > 0 || p.Headroom == Adaptive && t.Swing.typical() > 0 {
			return false
		}
	}
	return h.Asked > 0 && h.Last.End-h.Asked < p.Interval && h.Asked-h.Changed > max(p.Window, p.Interval)+p.Window/bucketsPerWindow+h.Last.Span
}

// A need is what the rule asks for, of one resource.
type need struct {
	// headroom is in thousandths of the use.
	use, headroom int64
	// A booking is lowered by less, raised to least, and rounded up to a step.
	less, least, step int64
	// noise is a change too small to hurry for, however small the booking.
	noise int64
}

// booking is that for some use, without headroom.
func (n need) booking(use int64) int64 { return roundUp(max(use-n.less, n.least), n.step) }

func (n need) with(headroom int64) int64 { return scale(n.use, 1000+headroom, 1000) }

// within holds a booking to the ways in which it may move, and to its maximum.
func (n need) within(mode Mode, most, booked, want int64) int64 {
	if most > 0 {
		want = min(want, max(most-most%n.step, booked))
	}
	if want > booked && mode&Inc == 0 || want < booked && mode&Dec == 0 {
		return booked
	}
	return want
}

func roundUp(n, step int64) int64 { return (n + step - 1) / step * step }

// A track is what is remembered of one resource from one interval to the next.
type track struct {
	// Wanted is the last answer, before the policy's bounds.
	Wanted int64 `cbor:"1,keyasint,omitempty"`
	// Lower counts the intervals in a row in which a little less would have done, and Enough is the most that those needed.
	Lower  int   `cbor:"2,keyasint,omitempty"`
	Enough int64 `cbor:"3,keyasint,omitempty"`
	Swing  swing `cbor:"4,keyasint,omitzero"`
}

// settle returns what a need asks for, or else the last answer if that is near enough. It goes by that answer and not by what is
// booked, so that a task which is held back does not ask for something slightly different each time.
func (t *track) settle(n need, booked int64) int64 {
	use := n.with(n.headroom)
	exact, enough := n.booking(use), n.booking(n.with(n.headroom-min(n.headroom/2, mostEaten)))
	if t.Wanted != 0 && enough <= booked && booked < t.Wanted { // it was held back, and no longer needs the rest
		t.Wanted = booked
	}
	switch {
	case t.Wanted < enough || t.Wanted > n.booking(use+max(use/atOnce, n.noise)):
		t.Wanted = exact
	case t.Wanted > exact+exact/atAll:
		if t.Lower, t.Enough = t.Lower+1, max(t.Enough, exact); t.Lower < patience {
			return t.Wanted
		}
		if t.Wanted = t.Enough; t.Wanted > exact+exact/atAll { // it is still on its way down
			t.Lower, t.Enough = 1, exact
			return t.Wanted
		}
	}
	t.Lower, t.Enough = 0, 0
	return t.Wanted
}
