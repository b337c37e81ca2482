package fit

import (
	"slices"
)

// Resize chooses for a running task that has a grant, which taken includes, and now asks for r. It keeps its GPUs, and as many of its CPUs as it can.
// It fails, and never moves to other NUMA nodes, if that would break its policy. That the node's totals cover it is for the caller to check.
//
// A NUMA node stays in Bound for good, even with nothing booked on it, since it may hold pages of the task. For the policy it then no longer counts.
func (m *Machine) Resize(taken Taken, has Grant, r Request) (Grant, bool) {
	if r.CPUs <= 0 || len(has.CPUs) == 0 { // a task stays pinned, or shared
		return has, r.CPUs <= 0 && len(has.CPUs) == 0
	}
	g, nodes, ok := has, m.nodesOf(has), true
	if more := r.CPUs - has.CPUs.Len(); more > 0 {
		g.CPUs, nodes, ok = m.grow(m.root.cpus.Without(taken.CPUs), has, nodes, &r)
	} else if more < 0 {
		g.CPUs, nodes, ok = m.shrink(has, &r)
	}
	if ok && len(has.Bound) > 0 {
		g.Bound, ok = m.rebind(taken.Without(has), g, nodes, &r)
	}
	if !ok {
		return has, false
	}
	return g, true
}

// nodesOf is the NUMA nodes on which a task has CPUs, GPUs or a booking of memory.
func (m *Machine) nodesOf(g Grant) CPUSet {
	var nodes []int
	for i := range m.nodes {
		if n := &m.nodes[i]; n.cpus.Common(g.CPUs) > 0 || g.boundOn(n.id) > 0 {
			nodes = append(nodes, i)
		}
	}
	return NewCPUSet(nodes...).Union(m.homesOf(g.GPUs))
}

func (m *Machine) homesOf(gpus CPUSet) (homes CPUSet) {
	for gpu := range gpus.All() {
		if gpu < len(m.gpus) && m.gpus[gpu].home != anywhere {
			homes = homes.Union(NewCPUSet(m.gpus[gpu].home))
		}
	}
	return homes
}

func (g Grant) boundOn(id int) int64 { return Taken{Bound: g.Bound}.BoundOn(id) }

// grow adds free CPUs, the nearest to a task's own first.
func (m *Machine) grow(free CPUSet, has Grant, nodes CPUSet, r *Request) (cpus, wider CPUSet, ok bool) {
	var cores, caches, beside CPUSet
	for _, core := range m.cores {
		if core.Common(has.CPUs) > 0 {
			cores = cores.Union(core)
		}
	}
	for _, node := range m.root.parts {
		for _, cache := range node.parts {
			if cache.cpus.Common(has.CPUs) > 0 {
				caches, beside = caches.Union(cache.cpus), beside.Union(node.cpus)
			}
		}
	}
	more := r.CPUs - has.CPUs.Len()
	added, ok := m.widen(nodes, free, more, m.policyFor(r) != None, func(node int) [2]int64 {
		return [2]int64{m.distance(node, nodes), -int64(m.nodes[node].cpus.Common(free))}
	})
	if wider = nodes.Union(NewCPUSet(added...)); !ok || wider.Len() > m.allowedWidth(r) {
		return nil, nil, false
	}
	tiers := []CPUSet{cores, caches, beside, m.cpusOf(nodes)}
	for _, node := range added {
		tiers = append(tiers, m.nodes[node].cpus)
	}
	return has.CPUs.Union(m.pickByTiers(free, more, tiers...)), wider, true
}

// shrink keeps some of a task's CPUs: those beside its GPUs, and then those of the fewest NUMA nodes, with the most of its memory.
func (m *Machine) shrink(has Grant, r *Request) (cpus, nodes CPUSet, ok bool) {
	homes := m.homesOf(has.GPUs)
	added, ok := m.widen(homes, has.CPUs, r.CPUs, true, func(node int) [2]int64 {
		n := &m.nodes[node]
		return [2]int64{-has.boundOn(n.id), -int64(n.cpus.Common(has.CPUs))}
	})
	if nodes = homes.Union(NewCPUSet(added...)); !ok || nodes.Len() > m.allowedWidth(r) {
		return nil, nil, false
	}
	return m.pickByTiers(has.CPUs, r.CPUs, m.cpusOf(homes), m.cpusOf(nodes)), nodes, true
}

// widen lists the NUMA nodes to add to a set so that it has n of some CPUs, by rising rank. It can be told to add the fewest that will do.
func (m *Machine) widen(set, cpus CPUSet, n int, fewest bool, rank func(node int) [2]int64) (added []int, ok bool) {
	if n -= m.cpusOf(set).Common(cpus); n <= 0 {
		return nil, true
	}
	type candidate struct {
		node, cpus int
		rank       [2]int64
	}
	var left []candidate
	for node := range m.nodes {
		if there := m.nodes[node].cpus.Common(cpus); there > 0 && !set.Has(node) {
			left = append(left, candidate{node, there, rank(node)})
		}
	}
	slices.SortStableFunc(left, func(a, b candidate) int { return slices.Compare(a.rank[:], b.rank[:]) })
	for n > 0 {
		sizes := make([]int, len(left))
		for i, c := range left {
			sizes[i] = c.cpus
		}
		slices.SortFunc(sizes, func(a, b int) int { return b - a })
		// The roomiest up to last would do. Any node that can stand in for that one keeps the number as low.
		last, _ := slices.BinarySearch(runningSums(sizes), n)
		if last == len(sizes) {
			return nil, false
		}
		least := n
		if last > 0 {
			least -= sizes[last-1]
		}
		i := slices.IndexFunc(left, func(c candidate) bool { return !fewest || c.cpus >= least })
		added, n = append(added, left[i].node), n-left[i].cpus
		left = slices.Delete(left, i, i+1)
	}
	return added, true
}

// pickByTiers chooses n of some CPUs, and from a tier only once those before it are used up.
func (m *Machine) pickByTiers(from CPUSet, n int, tiers ...CPUSet) (picked CPUSet) {
	for _, tier := range tiers {
		there := from.within(tier).Without(picked)
		picked = picked.Union(m.pickOf(there, min(there.Len(), n-picked.Len())))
	}
	return picked
}

// rebind fits the bound memory of a grant to its new CPUs and to a request. What is booked stays where its pages are, if the policy lets it.
func (m *Machine) rebind(others Taken, g Grant, nodes CPUSet, r *Request) ([]Portion, bool) {
	strict, bound := m.policyFor(r) >= Restricted, slices.Clone(g.Bound)
	var kept int64
	for i, p := range bound {
		switch node, listed := m.indexOf(p.NUMA); {
		case listed && strict && !nodes.Has(node):
			bound[i].Mem = 0
		case listed:
			nodes = nodes.Union(NewCPUSet(node))
		}
		kept += bound[i].Mem
	}
	mem := max(r.Mem, 0)
	if mem < kept {
		scaleDown(bound, kept, mem)
	}
	taken, more := others.With(Grant{Bound: bound}), max(mem-kept, 0)
	added := m.bind(&taken, g.CPUs, more, nodes)
	if added == nil && !strict {
		added = m.bind(&taken, g.CPUs, more, nil)
	}
	for _, p := range added {
		bound = addPortion(bound, p.NUMA, p.Mem)
	}
	return bound, added != nil
}

// scaleDown lowers portions in proportion, from one sum to another.
func scaleDown(portions []Portion, from, to int64) {
	for i, p := range portions {
		if p.Mem > 0 {
			part := partOf(to, p.Mem, from)
			portions[i].Mem, from, to = part, from-p.Mem, to-part
		}
	}
}
