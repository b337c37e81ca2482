package fit

import (
	"cmp"
	"slices"
)

// Portion is memory on one NUMA node.
type Portion struct {
	_    struct{} `cbor:",toarray"`
	NUMA int
	Mem  int64
}

// addPortion changes a list in place, and keeps it in order.
func addPortion(list []Portion, numa int, mem int64) []Portion {
	i, listed := slices.BinarySearchFunc(list, numa, func(p Portion, id int) int { return cmp.Compare(p.NUMA, id) })
	if !listed {
		list = slices.Insert(list, i, Portion{NUMA: numa})
	}
	list[i].Mem += mem
	return list
}

// Grant is what has been chosen for one task.
type Grant struct {
	CPUs CPUSet `cbor:"1,keyasint,omitempty"`
	// Bound lists, by ID, the NUMA nodes to which its memory is bound, and what it books on each. It is empty if any will do.
	Bound []Portion `cbor:"2,keyasint,omitempty"`
	// GPUs are numbers, and Share is the thousandths that it has of each.
	GPUs  CPUSet `cbor:"3,keyasint,omitempty"`
	Share int64  `cbor:"4,keyasint,omitempty"`
}

// Taken is the sum of a node's grants. It is never changed in place, and equal sums are equal values.
type Taken struct {
	CPUs  CPUSet    `cbor:"1,keyasint,omitempty"`
	Bound []Portion `cbor:"2,keyasint,omitempty"`
	// GPUs is the thousandths of each, up to the last of which any is taken.
	GPUs []int64 `cbor:"3,keyasint,omitempty"`
}

// With adds a grant.
func (t Taken) With(g Grant) Taken {
	t.CPUs = t.CPUs.Union(g.CPUs)
	return t.add(g, 1)
}

// Without takes back a grant that has been added.
func (t Taken) Without(g Grant) Taken {
	t.CPUs = t.CPUs.Without(g.CPUs)
	return t.add(g, -1)
}

func (t Taken) add(g Grant, sign int64) Taken {
	if len(g.Bound) > 0 {
		t.Bound = slices.Clone(t.Bound)
		for _, p := range g.Bound {
			t.Bound = addPortion(t.Bound, p.NUMA, sign*p.Mem)
		}
		t.Bound = slices.DeleteFunc(t.Bound, func(p Portion) bool { return p.Mem == 0 })
	}
	if len(g.GPUs) > 0 {
		t.GPUs = slices.Clone(t.GPUs)
		for gpu := range g.GPUs.All() {
			t.GPUs = append(t.GPUs, make([]int64, max(0, gpu+1-len(t.GPUs)))...)
			t.GPUs[gpu] += sign * g.Share
		}
		for len(t.GPUs) > 0 && t.GPUs[len(t.GPUs)-1] == 0 {
			t.GPUs = t.GPUs[:len(t.GPUs)-1]
		}
	}
	return t
}

// BoundOn is the memory that is booked on one NUMA node.
func (t Taken) BoundOn(id int) int64 {
	for _, p := range t.Bound {
		if p.NUMA == id {
			return p.Mem
		}
	}
	return 0
}
