package fit

import (
	"math"
	"slices"
)

const (
	// siteWork is the steps after which one placement settles for the best set of NUMA nodes so far.
	siteWork = 1 << 13
	// lastWork is what each further search still gets then.
	lastWork = 1 << 6
)

// A cost ranks sets of equally many NUMA nodes: the first difference decides, and lower is better.
type cost struct {
	// apart is what the task would suffer: nodes without CPUs, the sum of distances, and CPUs missing or on split cores.
	apart [3]int64
	// spare is the CPUs, GPUs and memory that it would leave there. Leaving little keeps the roomy nodes whole.
	spare [worth]int64
}

func (c *cost) below(o *cost) bool {
	if order := slices.Compare(c.apart[:], o.apart[:]); order != 0 {
		return order < 0
	}
	return slices.Compare(c.spare[:], o.spare[:]) < 0
}

// A site is a set of NUMA nodes, with its cost.
type site struct {
	nodes CPUSet
	cost
}

// A siting looks for the best of the narrowest sets.
type siting struct {
	search
	m       *Machine
	width   int
	set     []int
	best    site
	scratch []int64
}

// newSiting goes on from a search that has found its width.
func (m *Machine) newSiting(found search, width int, free CPUSet) *siting {
	s := &siting{search: found, m: m, width: width}
	whole, _ := m.wholeCores(free)
	for i := range s.offers {
		s.offers[i].has[wholeCPUs] = int64(m.nodes[i].cpus.Common(whole))
	}
	s.need[wholeCPUs] = s.need[freeCPUs] - s.need[freeCPUs]%int64(m.threads)
	s.rank(measures)
	s.work = siteWork
	return s
}

// kept is the set by which the width was found.
func (s *siting) kept() CPUSet {
	var nodes []int
	for i, o := range s.offers {
		if o.kept {
			nodes = append(nodes, i)
		}
	}
	return NewCPUSet(nodes...)
}

// around finds the best set that includes some nodes. It has no nodes if none was found.
func (s *siting) around(homes CPUSet) site {
	s.best, s.set = site{}, s.set[:0]
	if homes.Len() > s.width {
		return s.best
	}
	s.work = max(s.work, lastWork)
	need, sofar := s.need, cost{}
	for node := range homes.All() {
		need, sofar = s.push(node, need, sofar)
	}
	s.extend(0, need, sofar)
	for _, node := range s.set {
		s.offers[node].in, s.offers[node].passed = false, false
	}
	return s.best
}

func (s *siting) push(node int, need amounts, c cost) (amounts, cost) {
	if len(s.m.nodes[node].cpus) == 0 {
		c.apart[0]++
	}
	c.apart[1] += s.distanceTo(node)
	o := &s.offers[node]
	s.set, o.in, o.passed = append(s.set, node), true, true
	return need.minus(&o.has), c
}

func (s *siting) distanceTo(node int) (sum int64) {
	distances := s.m.nodes[node].distances
	for _, other := range s.set {
		sum += distances[other]
	}
	return sum
}

// extend tries the ways to complete the set with offers from the one at from.
func (s *siting) extend(from int, need amounts, sofar cost) {
	n, i := s.width-len(s.set), from
	for ; s.work > 0; i++ {
		if s.work--; !s.reaches(n, &need) {
			break
		}
		bound := s.bound(n, &need, sofar)
		if s.best.nodes != nil && !bound.below(&s.best.cost) {
			break
		}
		if n == 0 {
			s.best = site{NewCPUSet(s.set...), bound}
			break
		}
		for i < len(s.offers) && s.at(i).in {
			i++
		}
		if i+n > len(s.offers) {
			break
		}
		node := int(s.offers[i].ranked[worth])
		left, c := s.push(node, need, sofar)
		s.extend(i+1, left, c)
		s.set, s.offers[node].in = s.set[:len(s.set)-1], false
	}
	s.reopen(from, i)
}

// bound is the least that the set can cost with n more nodes.
func (s *siting) bound(n int, need *amounts, c cost) cost {
	if n > 0 {
		// Each newcomer adds its distances to the set, and half of those to the other newcomers.
		adds := s.scratch[:0]
		for node := range s.offers {
			if !s.offers[node].passed {
				adds = append(adds, 2*s.distanceTo(node)+s.m.nodes[node].nearest[n-1])
			}
		}
		if s.scratch = adds; len(adds) < n {
			c.apart[0] = math.MaxInt64
			return c
		}
		slices.Sort(adds)
		var twice int64
		for _, add := range adds[:n] {
			twice += add
		}
		c.apart[1] += twice / 2
	}
	c.apart[2] = max(need[wholeCPUs]-s.most(wholeCPUs, n), 0)
	for d := range c.spare {
		c.spare[d] = max(s.least(d, n)-need[d], 0)
	}
	return c
}
