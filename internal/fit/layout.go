// Package fit chooses which CPUs, NUMA nodes and GPUs of one node a task gets.
package fit

import (
	"cmp"
	"slices"
)

// CPU is one hardware thread, and what it shares with others.
type CPU struct {
	ID, Core, Cache, NUMA int
}

// Layout is a node's CPUs as a tree: NUMA nodes hold last-level caches, which hold cores.
type Layout struct {
	root domain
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
	return &Layout{split(cpus,
		func(c CPU) int { return c.NUMA },
		func(c CPU) int { return c.Cache },
		func(c CPU) int { return c.Core },
	)}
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
	free := l.root.cpus.Without(taken)
	if n <= 0 || free.Len() < n {
		return nil
	}
	var whole CPUSet
	widest := 0
	l.root.eachLeaf(func(d domain) {
		if size := d.cpus.Len(); d.flat {
			whole = whole.Union(d.cpus.Without(taken))
		} else if d.cpus.Common(free) == size {
			whole, widest = whole.Union(d.cpus), max(widest, size)
		}
	})
	// Less than a core does best on a core that is already split, which keeps the whole ones whole.
	if scraps := free.Without(whole); n < widest && scraps.Len() >= n {
		return l.root.take(scraps, n)
	}
	if whole.Len() >= n {
		return l.root.take(whole, n)
	}
	return whole.Union(l.root.take(free.Without(whole), n-whole.Len()))
}

func (d domain) eachLeaf(visit func(domain)) {
	if len(d.parts) == 0 {
		visit(d)
	}
	for _, part := range d.parts {
		part.eachLeaf(visit)
	}
}

// take chooses n of the domain's free CPUs, from as few of its parts as will do.
func (d domain) take(free CPUSet, n int) CPUSet {
	if len(d.parts) == 0 {
		lowest := make([]int, 0, n)
		for cpu := range d.cpus.Without(d.cpus.Without(free)).All() {
			if lowest = append(lowest, cpu); len(lowest) == n {
				break
			}
		}
		return NewCPUSet(lowest...)
	}
	var picked CPUSet
	for n > 0 {
		// The tightest part that holds the rest leaves the roomy ones to others; failing that, the roomiest.
		best, room := 0, 0
		for i, part := range d.parts {
			if r := part.cpus.Common(free); room < n && r > room || r >= n && r < room {
				best, room = i, r
			}
		}
		got := d.parts[best].take(free, min(n, room))
		picked, free, n = picked.Union(got), free.Without(got), n-got.Len()
	}
	return picked
}
