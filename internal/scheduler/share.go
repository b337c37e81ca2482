package scheduler

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// share is a queue's part of the pool. Each resource is divided on its own, from the top down.
type share struct {
	// asked is its own guarantee or its children's sum, and guarantee what the pool can keep of that.
	asked, guarantee state.Resources
	ceiling          state.Resources
	// elsewhere is what is guaranteed to the queues beside it, and beside those above it.
	elsewhere state.Resources
	// demand is what runs and waits; usable is how much of that the ceilings beneath it allow.
	demand, usable state.Resources
	waiting        int
	deserved       state.Resources
	setBy          [state.Kinds]setter
}

// A setter is what has decided a deserved share.
type setter string

const (
	byWeight    setter = "weight"
	byDemand    setter = "demand"
	byCeiling   setter = "ceiling"
	byGuarantee setter = "guarantee"
	byDeserved  setter = "deserved"
)

// portion is amount × part ÷ whole, rounded down, for a part no larger than the whole.
func portion(amount, part, whole int64) int64 {
	high, low := bits.Mul64(uint64(amount), uint64(part))
	quotient, _ := bits.Div64(high, low, uint64(whole))
	return int64(quotient)
}

// bound works out guarantees and ceilings, if the pool's capacity has changed.
func (sch *Scheduler) bound() {
	if sch.pool == sch.capacity {
		return
	}
	sch.pool, sch.divided = sch.capacity, false
	sch.root.ask()
	sch.root.guarantee, sch.root.ceiling = sch.pool, sch.pool
	sch.root.boundChildren()
	sch.root.guarantee = state.Resources{}
}

func (q *queue) ask() state.Resources {
	var sum state.Resources
	for _, child := range q.children {
		sum = sum.Plus(child.ask())
	}
	q.asked = sum.Max(q.rules.Guarantee)
	return q.asked
}

func (q *queue) boundChildren() {
	var asked, granted state.Resources
	for _, child := range q.children {
		asked = asked.Plus(child.asked)
	}
	for _, child := range q.children {
		child.guarantee = state.Each(func(k state.Resource) int64 {
			if asked.Of(k) <= q.guarantee.Of(k) {
				return child.asked.Of(k)
			}
			return portion(q.guarantee.Of(k), child.asked.Of(k), asked.Of(k))
		})
		granted = granted.Plus(child.guarantee)
	}
	if q.kept = q.taken; len(q.children) > 0 {
		q.kept = state.Resources{}
	}
	for _, child := range q.children {
		child.ceiling = child.rules.Capability.Min(q.ceiling.Minus(granted.Minus(child.guarantee)))
		child.elsewhere = q.elsewhere.Plus(granted.Minus(child.guarantee))
		child.boundChildren()
		q.kept = q.kept.Plus(child.kept.Max(child.guarantee))
	}
}

// divide works out the deserved shares, if anything has changed.
func (sch *Scheduler) divide() {
	if sch.bound(); sch.divided {
		return
	}
	for _, q := range sch.leaves {
		q.demand, q.waiting = q.booked, 0
		for _, c := range q.classes {
			if q.waiting += c.tasks; !sch.counts(c) {
				continue
			} else if c.gang != 0 {
				q.demand = q.demand.Plus(c.wanted)
			} else {
				q.demand = q.demand.Plus(c.need.total.Times(c.tasks))
			}
		}
	}
	for c := range sch.scavengers {
		c.queue().waiting += c.tasks
	}
	sch.claimants.Scan(func(id api.JobID) bool {
		j := sch.state.Job(id)
		q := sch.queues[j.Spec.Queue]
		if j.Spec.Gang != nil {
			q.demand, q.waiting = q.demand.Plus(sch.waitingMembers(j)), q.waiting+j.Counts().Pending
			return true
		}
		for _, claim := range j.Claims {
			q.demand, q.waiting = q.demand.Plus(claim.Amount), q.waiting+1
		}
		return true
	})
	sch.root.addUpDemand()
	// Reserved room that stands idle is no queue's to have. Were it divided, one could hold all the rest and not be overused.
	sch.root.deserved = sch.pool.Minus(sch.idleReserved()).Max(sch.root.asked.Min(sch.pool))
	sch.root.divideAmongChildren()
	sch.divided = true
}

// counts reports whether any node could take a class's tasks. One that no node can must not shrink the others' shares.
func (sch *Scheduler) counts(c *class) bool {
	if c.counted != sch.layout {
		c.counted, c.runnable = sch.layout, false
		for _, h := range sch.hosts {
			if c.runnable = h.node.Capacity().Covers(c.shape.amount) && c.shape.suits(&h.node); c.runnable {
				break
			}
		}
	}
	return c.runnable
}

func (q *queue) addUpDemand() {
	if q.usable = q.demand; len(q.children) > 0 {
		q.demand, q.usable, q.waiting = state.Resources{}, state.Resources{}, 0
	}
	for _, child := range q.children {
		child.addUpDemand()
		q.demand, q.usable, q.waiting = q.demand.Plus(child.demand), q.usable.Plus(child.most()), q.waiting+child.waiting
	}
}

// most is the largest share that it can be given.
func (q *queue) most() state.Resources {
	return q.usable.Min(q.ceiling).Min(q.rules.Deserved).Max(q.guarantee)
}

func (q *queue) divideAmongChildren() {
	if len(q.children) == 0 {
		return
	}
	var shares [state.Kinds][]int64
	for k := range state.Kinds {
		shares[k] = q.divideOne(k)
	}
	for i, child := range q.children {
		child.deserved = state.Each(func(k state.Resource) int64 { return shares[k][i] })
		child.divideAmongChildren()
	}
}

// A stake is one child's claim on one resource.
type stake struct{ weight, least, most int64 }

// divideOne gives explicit shares first, shrunk alike if they do not fit, and the rest by weight.
func (q *queue) divideOne(k state.Resource) []int64 {
	stakes := make([]stake, len(q.children))
	spare, explicit := q.deserved.Of(k), int64(0)
	for i, child := range q.children {
		stakes[i] = stake{int64(child.rules.Weight), child.guarantee.Of(k), child.most().Of(k)}
		if spare -= stakes[i].least; child.rules.Deserved.Of(k) != state.Unbounded {
			explicit = min(explicit+stakes[i].most-stakes[i].least, state.Unbounded)
		}
	}
	for i, child := range q.children {
		if s := &stakes[i]; child.rules.Deserved.Of(k) != state.Unbounded {
			if explicit > spare {
				s.most = s.least + portion(max(spare, 0), s.most-s.least, explicit)
			}
			s.least = s.most
		}
	}
	shares := pour(q.deserved.Of(k), stakes)
	for i, child := range q.children {
		switch share := shares[i]; {
		case share == child.usable.Min(child.demand).Of(k) && share == child.demand.Of(k):
			child.setBy[k] = byDemand
		case share > 0 && share == child.guarantee.Of(k):
			child.setBy[k] = byGuarantee
		case share == child.usable.Min(child.ceiling).Of(k) && share < q.deserved.Of(k):
			child.setBy[k] = byCeiling
		case child.rules.Deserved.Of(k) != state.Unbounded:
			child.setBy[k] = byDeserved
		default:
			child.setBy[k] = byWeight
		}
	}
	return shares
}

// pour gives each stake its weight times a common level, held between its least and its most.
// The level rises until the amount is used up, or every stake has its most.
func pour(amount int64, stakes []stake) []int64 {
	// A stake starts to rise at one level, and stops at another.
	type step struct {
		stake int
		stops bool
		at    int64
	}
	var steps []step
	shares, rising := make([]int64, len(stakes)), make([]bool, len(stakes))
	for i, s := range stakes {
		if shares[i], amount = s.least, amount-s.least; s.most > s.least {
			steps = append(steps, step{i, false, s.least}, step{i, true, s.most})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return compareRatios(a.at, stakes[a.stake].weight, b.at, stakes[b.stake].weight) })
	// From here on amount is what the rising stakes have between them, and weight is theirs.
	var weight int64
	for _, step := range steps {
		s := stakes[step.stake]
		if weight > 0 && compareRatios(max(amount, 0), weight, step.at, s.weight) < 0 {
			break
		}
		if rising[step.stake] = !step.stops; step.stops {
			shares[step.stake], amount, weight = s.most, amount-s.most, weight-s.weight
		} else {
			amount, weight = amount+s.least, weight+s.weight
		}
	}
	for i, s := range stakes {
		if rising[i] {
			shares[i] = max(s.least, portion(max(amount, 0), s.weight, weight))
		}
	}
	return shares
}

// compareRatios compares a ÷ b with c ÷ d exactly.
func compareRatios(a, b, c, d int64) int {
	leftHigh, leftLow := bits.Mul64(uint64(a), uint64(d))
	rightHigh, rightLow := bits.Mul64(uint64(c), uint64(b))
	return cmp.Or(cmp.Compare(leftHigh, rightHigh), cmp.Compare(leftLow, rightLow))
}
