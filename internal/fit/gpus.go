package fit

import (
	"slices"
)

const (
	// anywhere is the home of a GPU that goes with any set of NUMA nodes.
	anywhere = -1
	// gpuWork is the steps after which the best GPUs so far will do. It is enough to try every choice among 16.
	gpuWork = 1 << 15
)

type device struct {
	faulty bool
	// numa is the ID of its node, and home the index, or anywhere.
	numa, home int
	// links has every GPU, and is the same in both directions.
	links []int64
	// kind is the first GPU that differs from this one in nothing but its number.
	kind int
}

func (m *Machine) arrangeGPUs(gpus []GPU) {
	link := func(a, b int) int64 {
		if a == b || b >= len(gpus[a].Links) {
			return 0
		}
		return int64(max(gpus[a].Links[b], 0))
	}
	linked := slices.ContainsFunc(gpus, func(g GPU) bool { return len(g.Links) > 0 })
	m.gpus = make([]device, len(gpus))
	zeros := make([]int64, len(gpus))
	for a, gpu := range gpus {
		d := &m.gpus[a]
		*d = device{faulty: gpu.Fault != "", numa: gpu.NUMA, home: anywhere, links: zeros, kind: a}
		if i, listed := m.indexOf(gpu.NUMA); listed && gpu.NUMA >= 0 && len(m.nodes[i].cpus) > 0 {
			d.home = i
		}
		if linked {
			d.links = make([]int64, len(gpus))
			for b := range gpus {
				d.links[b] = max(link(a, b), link(b, a))
			}
		}
		for b := range a {
			if m.gpus[b].kind == b && m.gpus[b].numa == d.numa && (!linked || m.linkedAlike(a, b)) {
				d.kind = b
				break
			}
		}
	}
}

func (m *Machine) linkedAlike(a, b int) bool {
	for c, link := range m.gpus[a].links {
		if c != a && c != b && link != m.gpus[b].links[c] {
			return false
		}
	}
	return true
}

// A gpuRule ties the choice of GPUs to that of NUMA nodes.
type gpuRule struct {
	// width is the most nodes that the GPUs may be on.
	width int
	// site finds the task's place, given those nodes.
	site func(homes CPUSet) (site, bool)
	// tired, if set, says that sites have become too dear to break ties with.
	tired func() bool
}

// closeness ranks choices of GPUs: the first difference decides, and higher is better.
type closeness [3]int64

const (
	weakestLink = iota // or, for a fraction, how full its GPU is
	sumOfLinks
	fewNodes // the number of NUMA nodes, negated
)

// A gpuSearch tries the choices of GPUs.
type gpuSearch struct {
	m     *Machine
	rule  *gpuRule
	count int
	// free lists the GPUs that have room, those of one kind together, and strongest is the best link among them.
	free      []int
	strongest int64
	set       []int
	work      int

	best      []int
	closeness closeness
	site      site
	broken    [2]int64
}

// chooseGPUs chooses the closest GPUs that the rule, if any, has a site for. Of equally close ones it takes those with the better
// site, and then those that leave groups whole. It returns none if it had to give up on the rule.
func (m *Machine) chooseGPUs(taken *Taken, r *Request, rule *gpuRule) (gpus, nodes CPUSet) {
	count, share := r.gpus()
	if count == 0 {
		return nil, nil
	}
	room := make([]int, 0, len(m.gpus)+2*count)
	s := gpuSearch{m: m, rule: rule, count: count, work: gpuWork + count, set: room[:0:count], best: room[count : count : 2*count], free: room[2*count : 2*count]}
	for gpu := range m.gpus {
		if m.freeOf(taken.GPUs, gpu) == Whole {
			s.free = append(s.free, gpu)
		}
	}
	if share < Whole {
		for gpu := range m.gpus {
			if free := m.freeOf(taken.GPUs, gpu); free >= share {
				if gpu == r.OnGPU-1 {
					free = 0
				}
				s.set = append(s.set[:0], gpu)
				s.consider(closeness{weakestLink: -free})
			}
		}
		return NewCPUSet(s.best...), s.site.nodes
	}
	slices.SortStableFunc(s.free, func(a, b int) int { return m.gpus[a].kind - m.gpus[b].kind })
	for i := 0; count > 1 && i < len(s.free); i++ {
		for _, other := range s.free[:i] {
			s.strongest = max(s.strongest, m.gpus[s.free[i]].links[other])
		}
	}
	s.extend(0, closeness{weakestLink: s.strongest}, 0)
	return NewCPUSet(s.best...), s.site.nodes
}

// extend tries the ways to complete the set, which has so many homes, with the free GPUs from one on.
func (s *gpuSearch) extend(from int, sofar closeness, homes int) {
	have := len(s.set)
	if have == s.count {
		s.consider(sofar)
		return
	}
	pairsToCome := int64(s.count*(s.count-1)-have*(have+1)) / 2
	for i := from; i+s.count-have <= len(s.free) && s.work > 0; i++ {
		d := &s.m.gpus[s.free[i]]
		if i > from && d.kind == s.m.gpus[s.free[i-1]].kind {
			continue
		}
		s.work--
		next, nextHomes, newNode := sofar, homes, true
		for _, other := range s.set {
			next[weakestLink] = min(next[weakestLink], d.links[other])
			next[sumOfLinks] += d.links[other]
			newNode = newNode && s.m.gpus[other].numa != d.numa
		}
		if newNode {
			if next[fewNodes]--; d.home != anywhere {
				nextHomes++
			}
		}
		bound := next
		bound[sumOfLinks] += pairsToCome * s.strongest
		if s.compare(bound) >= 0 && (s.rule == nil || nextHomes <= s.rule.width) {
			s.set = append(s.set, s.free[i])
			s.extend(i+1, next, nextHomes)
			s.set = s.set[:have]
		}
	}
}

// compare is positive if a closeness beats the best so far.
func (s *gpuSearch) compare(c closeness) int {
	if len(s.best) == 0 {
		return 1
	}
	return slices.Compare(c[:], s.closeness[:])
}

// consider keeps the set if it is the best so far.
func (s *gpuSearch) consider(c closeness) {
	order := s.compare(c)
	if order < 0 || order == 0 && s.rule != nil && s.rule.tired != nil && s.rule.tired() {
		return
	}
	var at site
	if s.rule != nil {
		homes := make(CPUSet, len(s.m.nodes)/64+1)
		for _, gpu := range s.set {
			if home := s.m.gpus[gpu].home; home != anywhere {
				homes[home/64] |= 1 << (home % 64)
			}
		}
		if homes = homes.trimmed(); len(homes) == 0 {
			homes = nil
		}
		var ok bool
		if at, ok = s.rule.site(homes); !ok {
			return
		}
	}
	if order == 0 {
		if order = slices.Compare(s.site.apart[:], at.apart[:]); order < 0 {
			return
		}
	}
	broken := s.breaks()
	if order == 0 {
		order = slices.Compare(s.broken[:], broken[:])
	}
	if order > 0 || order == 0 && at.below(&s.site.cost) {
		s.best, s.closeness, s.site, s.broken = append(s.best[:0], s.set...), c, at, broken
	}
}

// breaks is the strongest tie between the set and the wholly free GPUs that it leaves, and the sum of those ties.
// They are least where the set uses up a group, or what is left of one.
func (s *gpuSearch) breaks() (broken [2]int64) {
	for _, left := range s.free {
		if slices.Contains(s.set, left) {
			continue
		}
		d := &s.m.gpus[left]
		for _, gpu := range s.set {
			tie := 2 * d.links[gpu]
			if d.numa == s.m.gpus[gpu].numa {
				tie++
			}
			broken = [2]int64{max(broken[0], tie), broken[1] + tie}
		}
	}
	return broken
}
