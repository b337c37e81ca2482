package fit

import (
	"cmp"
	"math/bits"
	"slices"
)

// placeNarrowly places a request for which a policy holds.
func (m *Machine) placeNarrowly(taken *Taken, r *Request, g Grant) (Grant, Obstacle) {
	found := m.survey(taken, r, nil)
	width := found.narrowest(m.allowedWidth(r))
	if width == 0 {
		return Grant{}, NoNUMA
	}
	free := m.root.cpus.Without(taken.CPUs)
	s := m.newSiting(found, width, free)
	var nodes CPUSet
	if g.Share == 0 {
		nodes = s.around(nil).nodes
	} else {
		g.GPUs, nodes = m.chooseGPUs(taken, r, &gpuRule{width: width, site: func(homes CPUSet) (site, bool) {
			best := s.around(homes)
			return best, best.nodes != nil
		}, tired: func() bool { return s.work <= lastWork }})
	}
	if nodes == nil { // the search for the best gave up
		nodes = s.kept()
		g.GPUs, _ = m.chooseGPUs(m.onlyOn(nodes, *taken), r, nil)
	}
	g.CPUs = m.pickOf(free.within(m.cpusOf(nodes)), r.CPUs)
	if m.binds {
		g.Bound = m.bind(taken, g.CPUs, r.Mem, nodes)
	}
	return g, Fits
}

// onlyOn counts the GPUs of all other nodes as taken.
func (m *Machine) onlyOn(nodes CPUSet, taken Taken) *Taken {
	shares := make([]int64, len(m.gpus))
	copy(shares, taken.GPUs)
	for gpu, d := range m.gpus {
		if d.home != anywhere && !nodes.Has(d.home) {
			shares[gpu] = Whole
		}
	}
	taken.GPUs = shares
	return &taken
}

// placeFreely places a request that owns CPUs, and for which no policy holds.
func (m *Machine) placeFreely(taken *Taken, r *Request, g Grant) Grant {
	free := m.root.cpus.Without(taken.CPUs)
	if g.Share > 0 {
		var homes CPUSet
		g.GPUs, homes = m.chooseGPUs(taken, r, &gpuRule{width: len(m.nodes), site: func(homes CPUSet) (site, bool) {
			return m.beside(homes, free, r.CPUs), true
		}})
		// All that is beside the GPUs is taken before anything further away.
		for near := homes; near != nil; near = near.Union(NewCPUSet(m.nearestTo(near, nil))) {
			there := free.within(m.cpusOf(near))
			if g.CPUs.Len()+there.Len() >= r.CPUs {
				free = there
				break
			}
			g.CPUs, free = g.CPUs.Union(there), free.Without(there)
		}
	}
	first := g.CPUs
	if g.CPUs = m.pickOf(free, r.CPUs-first.Len()); len(first) > 0 {
		g.CPUs = g.CPUs.Union(first)
	}
	if !r.Limited || !m.binds {
		return g
	}
	if len(first) == 0 && m.memBeside(taken, g.CPUs) < r.Mem {
		if there := m.withMemory(taken, r, free); there != nil {
			g.CPUs = m.pickOf(there, r.CPUs)
		}
	}
	g.Bound = m.bind(taken, g.CPUs, r.Mem, nil)
	return g
}

// beside rates the NUMA nodes of some GPUs as a place for a task's CPUs.
func (m *Machine) beside(homes, free CPUSet, cpus int) site {
	s := site{nodes: homes}
	if homes == nil {
		return s
	}
	spare := -cpus
	for a := range homes.All() {
		spare += m.nodes[a].cpus.Common(free)
		s.apart[1] += m.distance(a, homes)
	}
	s.apart[2], s.spare[freeCPUs] = int64(max(-spare, 0)), int64(spare)
	return s
}

// memBeside is the free memory of the NUMA nodes of some CPUs.
func (m *Machine) memBeside(taken *Taken, cpus CPUSet) (mem int64) {
	for i := range m.nodes {
		if n := &m.nodes[i]; n.cpus.Common(cpus) > 0 {
			mem += n.freeMem(taken)
		}
	}
	return mem
}

// withMemory is those of some free CPUs that are on few NUMA nodes which hold both a request's CPUs and its memory, or nil.
func (m *Machine) withMemory(taken *Taken, r *Request, free CPUSet) (there CPUSet) {
	var room [exactUpTo]offer
	s := m.survey(taken, &Request{CPUs: r.CPUs, Mem: r.Mem}, room[:0])
	for i := range s.offers {
		o := &s.offers[i]
		if o.has[freeCPUs] = int64(m.nodes[i].cpus.Common(free)); o.has[freeCPUs] == 0 {
			o.has[freeMem] = 0
		}
		if left := s.need.minus(&o.has); left.met() {
			there = there.Union(m.nodes[i].cpus)
		}
	}
	if there == nil && s.greedy() > 0 {
		for i := range s.offers {
			if s.offers[i].kept {
				there = there.Union(m.nodes[i].cpus)
			}
		}
	}
	if there == nil {
		return nil
	}
	return free.within(there)
}

func (m *Machine) cpusOf(nodes CPUSet) (cpus CPUSet) {
	for node := range nodes.All() {
		cpus = cpus.Union(m.nodes[node].cpus)
	}
	return cpus
}

func (m *Machine) distance(from int, to CPUSet) (sum int64) {
	for node := range to.All() {
		sum += m.nodes[from].distances[node]
	}
	return sum
}

// nearestTo is the node outside a set that is nearest to it, nodes without CPUs last, or -1. If there is
// a worth, nodes that have none are left out, and of equally near ones it takes that with the most.
func (m *Machine) nearestTo(set CPUSet, worth func(node int) int64) int {
	best, least := -1, [3]int64{}
	for node := range m.nodes {
		if set.Has(node) {
			continue
		}
		key := [3]int64{1: m.distance(node, set)}
		if len(m.nodes[node].cpus) == 0 {
			key[0] = 1
		}
		if worth != nil {
			if key[2] = -worth(node); key[2] == 0 {
				continue
			}
		}
		if best < 0 || slices.Compare(key[:], least[:]) < 0 {
			best, least = node, key
		}
	}
	return best
}

// bind books memory on the NUMA nodes of some CPUs, in proportion to them, and what they cannot hold on the nearest
// others, of those allowed if any are named. It returns nil if all of them are too little.
func (m *Machine) bind(taken *Taken, cpus CPUSet, mem int64, allowed CPUSet) []Portion {
	type giver struct {
		node       int
		cpus, room int64
	}
	var room [exactUpTo]giver
	givers, weight := room[:0], int64(0)
	for i := range m.nodes {
		if n := int64(m.nodes[i].cpus.Common(cpus)); n > 0 {
			givers, weight = append(givers, giver{i, n, m.nodes[i].freeMem(taken)}), weight+n
		}
	}
	// Those that are short of their part come first, so that the others share what is left over.
	slices.SortStableFunc(givers, func(a, b giver) int {
		return cmp.Compare(float64(a.room)/float64(a.cpus), float64(b.room)/float64(b.cpus))
	})
	bound, mem := make([]Portion, len(givers)), max(mem, 0)
	for i, g := range givers {
		bound[i] = Portion{NUMA: m.nodes[g.node].id, Mem: min(partOf(mem, g.cpus, weight), g.room)}
		mem, weight = mem-bound[i].Mem, weight-g.cpus
	}
	var used CPUSet
	for i := 0; mem > 0 && i < len(givers); i++ { // rounding may have left a little room
		more := min(mem, givers[i].room-bound[i].Mem)
		bound[i].Mem, mem, used = bound[i].Mem+more, mem-more, used.Union(NewCPUSet(givers[i].node))
	}
	for mem > 0 {
		node := m.nearestTo(used, func(node int) int64 {
			if allowed != nil && !allowed.Has(node) {
				return 0
			}
			return m.nodes[node].freeMem(taken)
		})
		if node < 0 {
			return nil
		}
		part := min(mem, m.nodes[node].freeMem(taken))
		bound, mem, used = append(bound, Portion{NUMA: m.nodes[node].id, Mem: part}), mem-part, used.Union(NewCPUSet(node))
	}
	slices.SortFunc(bound, func(a, b Portion) int { return cmp.Compare(a.NUMA, b.NUMA) })
	return bound
}

// partOf is amount × part ÷ whole, rounded down, with no overflow if the part is no more than the whole.
func partOf(amount, part, whole int64) int64 {
	high, low := bits.Mul64(uint64(amount), uint64(part))
	quotient, _ := bits.Div64(high, low, uint64(whole))
	return int64(quotient)
}
