package scheduler

import (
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
	// backlog is what a leaf's classes ask for, and queued the number of their tasks.
	backlog state.Resources
	queued  int
	// staked is its most as of the latest division, and pourings are those of each resource among its children.
	staked   state.Resources
	pourings *[state.Kinds]pouring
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

// divide works out the deserved shares, as far as anything has changed.
func (sch *Scheduler) divide() {
	sch.bound()
	root := sch.root
	if sch.divided && !root.touched && sch.summed == sch.layout {
		return
	}
	all := !sch.divided || sch.summed != sch.layout
	sch.addUpBacklogs()
	sch.addUpDemand(root, all)
	// Reserved room that stands idle is no queue's to have. Were it divided, one could hold all the rest and not be overused.
	deserved := sch.pool.Minus(sch.idleReserved()).Max(root.asked.Min(sch.pool))
	root.divideAmongChildren(deserved, all)
	sch.divided = true
}

// most is the largest share that it can be given.
func (q *queue) most() state.Resources {
	return q.usable.Min(q.ceiling).Min(q.rules.Deserved).Max(q.guarantee)
}

// divideAmongChildren gives it a share. Unless all is set, it divides that anew only in the resources in which a change could matter.
func (q *queue) divideAmongChildren(deserved state.Resources, all bool) {
	before := q.deserved
	if q.deserved, q.weighed, q.touched = deserved, false, false; len(q.children) == 0 {
		return
	}
	var anew [state.Kinds]bool
	for _, child := range q.children {
		if !all && !child.touched {
			continue
		}
		most := child.most()
		for k := range state.Kinds {
			// A child that wants more than its weight gives it, before and after, changes nobody's share.
			unsated := min(most.Of(k), child.staked.Of(k)) > child.deserved.Of(k) && child.rules.Deserved.Of(k) == state.Unbounded
			anew[k] = anew[k] || most.Of(k) != child.staked.Of(k) && !unsated
		}
		child.staked = most
	}
	if q.pourings == nil {
		q.pourings = new([state.Kinds]pouring)
	}
	poured := false
	for k := range state.Kinds {
		if all || anew[k] || deserved.Of(k) != before.Of(k) {
			q.divideOne(k)
			poured = true
		}
	}
	for i, child := range q.children {
		if !poured && !child.touched {
			continue
		}
		if share := state.Each(func(k state.Resource) int64 { return q.pourings[k].stakes[i].share }); all || child.touched || share != child.deserved {
			child.divideAmongChildren(share, all)
		}
	}
}

// divideOne gives explicit shares first, shrunk alike if they do not fit, and the rest by weight.
func (q *queue) divideOne(k state.Resource) {
	p := &q.pourings[k]
	p.stakes = p.stakes[:0]
	spare, explicit := q.deserved.Of(k), int64(0)
	for _, child := range q.children {
		s := stake{weight: int64(child.rules.Weight), least: child.guarantee.Of(k), most: child.staked.Of(k)}
		if spare -= s.least; child.rules.Deserved.Of(k) != state.Unbounded {
			explicit = min(explicit+s.most-s.least, state.Unbounded)
		}
		p.stakes = append(p.stakes, s)
	}
	for i := 0; i < len(q.children) && explicit > 0; i++ {
		if s := &p.stakes[i]; q.children[i].rules.Deserved.Of(k) != state.Unbounded {
			if explicit > spare {
				s.most = s.least + portion(max(spare, 0), s.most-s.least, explicit)
			}
			s.least = s.most
		}
	}
	p.pour(q.deserved.Of(k))
}

// setBy is what has decided its share of a resource.
func (q *queue) setBy(k state.Resource) setter {
	switch share := q.deserved.Of(k); {
	case share == q.usable.Min(q.demand).Of(k) && share == q.demand.Of(k):
		return byDemand
	case share > 0 && share == q.guarantee.Of(k):
		return byGuarantee
	case share == q.usable.Min(q.ceiling).Of(k) && share < q.parent.deserved.Of(k):
		return byCeiling
	case q.rules.Deserved.Of(k) != state.Unbounded:
		return byDeserved
	}
	return byWeight
}
