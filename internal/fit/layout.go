// Package fit chooses which CPUs, NUMA nodes and GPUs of one node a task gets.
package fit

import (
	"cmp"
	"math/bits"
	"slices"
)

// CPU is one hardware thread, and what it shares with others.
type CPU struct {
	ID, Core, Cache, NUMA int
}

// Layout is a node's CPUs as a tree: NUMA nodes hold last-level caches, which hold cores.
type Layout struct {
	root domain
	// lone is the CPUs of flat domains, cores the other leaves, and threads the size of the largest core.
	lone    CPUSet
	cores   []CPUSet
	threads int
}

// A domain is CPUs that share something. One without parts is a core, unless it is flat.
type domain struct {
	cpus  CPUSet
	parts []domain
	// flat marks a cache whose every CPU is a core of its own. They are all alike, so it needs no parts.
	flat bool
}

// NewLayout arranges CPUs.
func NewLayout(cpus []CPU) *Layout {
	l := &Layout{threads: 1, root: split(cpus,
		func(c CPU) int { return c.NUMA },
		func(c CPU) int { return c.Cache },
		func(c CPU) int { return c.Core },
	)}
	l.root.eachLeaf(func(d domain) {
		if d.flat {
			l.lone = l.lone.Union(d.cpus)
		} else {
			l.cores, l.threads = append(l.cores, d.cpus), max(l.threads, d.cpus.Len())
		}
	})
	return l
}

func split(cpus []CPU, levels ...func(CPU) int) domain {
	ids := make([]int, len(cpus))
	for i, c := range cpus {
		ids[i] = c.ID
	}
	d := domain{cpus: NewCPUSet(ids...)}
	if len(levels) == 0 {
		return d
	}
	key := levels[0]
	d.flat = len(levels) == 1
	for i := 1; d.flat && i < len(cpus); i++ {
		d.flat = cpus[i-1].ID < cpus[i].ID && key(cpus[i-1]) < key(cpus[i])
	}
	if d.flat {
		return d
	}
	rest := slices.SortedStableFunc(slices.Values(cpus), func(a, b CPU) int { return cmp.Compare(key(a), key(b)) })
	for len(rest) > 0 {
		n := 1
		for n < len(rest) && key(rest[n]) == key(rest[0]) {
			n++
		}
		d.parts, rest = append(d.parts, split(rest[:n], levels[1:]...)), rest[n:]
	}
	return d
}

// CPUs is every CPU of the layout.
func (l *Layout) CPUs() CPUSet { return l.root.cpus }

// Pick chooses n CPUs that are not taken: whole cores first, then the fewest
// NUMA nodes and caches. It returns nil if there are not that many.
func (l *Layout) Pick(taken CPUSet, n int) CPUSet {
	if n <= 0 {
		return nil
	}
	return l.pickOf(l.root.cpus.Without(taken), n)
}

func (l *Layout) pickOf(free CPUSet, n int) CPUSet {
	if n <= 0 || free.Len() < n {
		return nil
	}
	whole, widest := l.wholeCores(free)
	picked := make(CPUSet, len(free))
	switch inWhole := whole.Len(); {
	case n < widest && free.Len()-inWhole >= n:
		// Less than a core does best on a core that is already split, which keeps the whole ones whole.
		l.root.take(free.Without(whole), picked, n)
	case inWhole >= n:
		l.root.take(whole, picked, n)
	default:
		copy(picked, whole)
		l.root.take(free.Without(whole), picked, n-inWhole)
	}
	return picked.trimmed()
}

// wholeCores is the cores that are free entirely, and the most threads that one of them has.
func (l *Layout) wholeCores(free CPUSet) (whole CPUSet, widest int) {
	whole = make(CPUSet, len(free))
	for i := range min(len(free), len(l.lone)) {
		whole[i] = free[i] & l.lone[i]
	}
	for _, core := range l.cores {
		if size := core.Len(); core.Common(free) == size {
			for i, word := range core {
				whole[i] |= word
			}
			widest = max(widest, size)
		}
	}
	return whole.trimmed(), widest
}

func (d domain) eachLeaf(visit func(domain)) {
	if len(d.parts) == 0 {
		visit(d)
	}
	for _, part := range d.parts {
		part.eachLeaf(visit)
	}
}

// take moves n of the domain's CPUs from free to picked, from as few of its parts as will do.
func (d *domain) take(free, picked []uint64, n int) {
	if len(d.parts) == 0 {
		for i := range min(len(free), len(d.cpus)) {
			for ; n > 0 && d.cpus[i]&free[i] != 0; n-- {
				lowest := uint64(1) << bits.TrailingZeros64(d.cpus[i]&free[i])
				free[i], picked[i] = free[i]&^lowest, picked[i]|lowest
			}
		}
		return
	}
	for n > 0 {
		// The tightest part that holds the rest leaves the roomy ones to others; failing that, the roomiest.
		best, room := 0, 0
		for i := range d.parts {
			if r := d.parts[i].cpus.Common(free); room < n && r > room || r >= n && r < room {
				best, room = i, r
			}
		}
		d.parts[best].take(free, picked, min(n, room))
		n -= min(n, room)
	}
}
