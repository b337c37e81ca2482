package scheduler

import (
	"cmp"
	"math/bits"
	"slices"
)

// A stake is one child's claim on one resource, and the share that it gets.
type stake struct {
	weight, least, most, share int64
	rising                     bool
}

// A pouring divides one resource. It keeps its steps, which are nearly in order for the next time.
type pouring struct {
	stakes []stake
	steps  []step
}

// A stake starts to rise at the level of one step, and stops at that of another: at ÷ weight.
type step struct {
	stake      int
	stops      bool
	at, weight int64
}

// pour gives each stake its weight times a common level, held between its least and its most.
// The level rises until the amount is used up, or every stake has its most.
func (p *pouring) pour(amount int64) {
	var wanted int64
	for i := range p.stakes {
		s := &p.stakes[i]
		s.share, amount, wanted = s.least, amount-s.least, min(wanted+s.most-s.least, 1<<62)
	}
	if wanted <= amount {
		for i := range p.stakes {
			p.stakes[i].share = p.stakes[i].most
		}
		return
	}
	p.sortSteps()
	// From here on amount is what the rising stakes have between them, and weight is theirs.
	var weight int64
	for _, step := range p.steps {
		s := &p.stakes[step.stake]
		if s.most <= s.least {
			continue
		}
		if weight > 0 && compareRatios(max(amount, 0), weight, step.at, s.weight) < 0 {
			break
		}
		if s.rising = !step.stops; step.stops {
			s.share, amount, weight = s.most, amount-s.most, weight-s.weight
		} else {
			amount, weight = amount+s.least, weight+s.weight
		}
	}
	for i := range p.stakes {
		if s := &p.stakes[i]; s.rising {
			s.share = max(s.least, portion(max(amount, 0), s.weight, weight))
		}
	}
}

func (p *pouring) sortSteps() {
	for i := len(p.steps) / 2; i < len(p.stakes); i++ {
		p.steps = append(p.steps, step{stake: i}, step{stake: i, stops: true})
	}
	var moved []step
	kept := p.steps[:0]
	for _, st := range p.steps {
		s := &p.stakes[st.stake]
		now := step{st.stake, st.stops, s.least, s.weight}
		if st.stops {
			now.at = s.most
		}
		if now == st {
			kept = append(kept, st)
		} else {
			moved = append(moved, now)
		}
	}
	for _, st := range moved {
		i, _ := slices.BinarySearchFunc(kept, st, func(a, b step) int { return compareRatios(a.at, a.weight, b.at, b.weight) })
		kept = slices.Insert(kept, i, st)
	}
	p.steps = kept
}

// portion is amount × part ÷ whole, rounded down, for a part no larger than the whole.
func portion(amount, part, whole int64) int64 {
	high, low := bits.Mul64(uint64(amount), uint64(part))
	quotient, _ := bits.Div64(high, low, uint64(whole))
	return int64(quotient)
}

// compareRatios compares a ÷ b with c ÷ d exactly.
func compareRatios(a, b, c, d int64) int {
	leftHigh, leftLow := bits.Mul64(uint64(a), uint64(d))
	rightHigh, rightLow := bits.Mul64(uint64(c), uint64(b))
	if leftHigh != rightHigh {
		return cmp.Compare(leftHigh, rightHigh)
	}
	return cmp.Compare(leftLow, rightLow)
}
