package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/muster/muster/api"
)

// Scratch is the name under which local disk is counted, in bytes.
const Scratch = "scratch"

// Count is a number of one counted resource.
type Count struct {
	_    struct{} `cbor:",toarray"`
	Name string
	N    int64
}

// Format writes another number of the same resource, with its name.
func (c Count) Format(n int64) string {
	if c.Name == Scratch {
		return api.Size(n).Rounded() + " of scratch"
	}
	return strconv.FormatInt(n, 10) + " " + c.Name
}

func (c Count) String() string { return c.Format(c.N) }

// Counts is sorted by name, and never changed in place.
type Counts []Count

// NewCounts keeps entries of 0, by which a node or the pool says that it has none now.
func NewCounts(counted api.Counted, scratch api.Size) (c Counts) {
	if scratch > 0 {
		c = Counts{{Name: Scratch, N: int64(scratch)}}
	}
	for name := range maps.Keys(counted) {
		c = append(c, Count{Name: name, N: counted[name]})
	}
	slices.SortFunc(c, func(a, b Count) int { return cmp.Compare(a.Name, b.Name) })
	return c
}

// asked is what a request counts.
func asked(r api.Resources) Counts { return NewCounts(r.Counted, r.Scratch).plus(nil, 0) }

func (c Counts) find(name string) (int, bool) {
	return slices.BinarySearchFunc(c, name, func(c Count, name string) int { return cmp.Compare(c.Name, name) })
}

// Of is the number of one resource, and whether it is listed.
func (c Counts) Of(name string) (int64, bool) {
	if i, listed := c.find(name); listed {
		return c[i].N, true
	}
	return 0, false
}

// Plus is the sum.
func (c Counts) Plus(o Counts) Counts { return c.plus(o, 1) }

// plus adds some times o, and leaves no entry of 0.
func (c Counts) plus(o Counts, times int64) Counts {
	if len(o) == 0 {
		return c
	}
	c = slices.Clone(c)
	for _, count := range o {
		i, listed := c.find(count.Name)
		if !listed {
			c = slices.Insert(c, i, Count{Name: count.Name})
		}
		c[i].N = min(c[i].N+times*count.N, Unbounded)
	}
	if c = slices.DeleteFunc(c, func(c Count) bool { return c.N == 0 }); len(c) == 0 {
		return nil
	}
	return c
}

// over is c, and what o has of other names.
func (c Counts) over(o Counts) Counts {
	if len(c) == 0 {
		return o
	}
	return c.plus(slices.DeleteFunc(slices.Clone(o), func(count Count) bool {
		_, replaced := c.find(count.Name)
		return replaced
	}), 1)
}

// Amounts is some resources as users are shown them.
func (r Resources) Amounts(counts ...Count) api.Amounts {
	a := api.Amounts{CPUs: r.CPUs, Mem: r.Mem, GPUs: r.GPUs}
	for _, c := range counts {
		switch {
		case c.Name == Scratch:
			a.Scratch = api.Size(c.N)
		case a.Counted == nil:
			a.Counted = api.Counted{c.Name: c.N}
		default:
			a.Counted[c.Name] = c.N
		}
	}
	return a
}

// ResourcesOf leaves out what is counted.
func ResourcesOf(r api.Resources) Resources { return Resources{r.CPUs, r.Mem, r.GPUs} }

// countedShort returns the first of some counts that a node, or the pool beside its own booked, has too few of.
// A name that both have is limited by both; one that only the pool has needs nothing of the node.
func (s *State) countedShort(n *Node, poolBooked, wanted Counts) (Count, bool) {
	for _, c := range wanted {
		inPool, pooled := s.Policy.Counted.Of(c.Name)
		onNode, local := n.Counted.Of(c.Name)
		fromPool, _ := poolBooked.Of(c.Name)
		fromNode, _ := n.BookedCounts.Of(c.Name)
		if pooled && fromPool+c.N > inPool || (local || !pooled) && fromNode+c.N > onNode {
			return c, true
		}
	}
	return Count{}, false
}
