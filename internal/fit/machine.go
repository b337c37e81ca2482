package fit

import (
	"cmp"
	"slices"
)

// Whole is one CPU or GPU, in the thousandths in which they are counted.
const Whole = 1000

// Policy says how narrow a task's set of NUMA nodes must be. A higher one is stricter.
type Policy uint8

// The policies.
const (
	None Policy = iota
	BestEffort
	Restricted
	SingleNode
)

// Node is one NUMA node.
type Node struct {
	ID  int   `cbor:"1,keyasint"`
	Mem int64 `cbor:"2,keyasint"`
	// Distances are to each node, in the order of their list. They may be missing.
	Distances []int `cbor:"3,keyasint,omitempty"`
}

// GPU is one of a machine's GPUs, which are numbered from 0.
type GPU struct {
	// NUMA is the ID of the nearest node, or -1.
	NUMA int `cbor:"1,keyasint"`
	// Links says how close each GPU is, by number: higher is closer. They may be missing.
	Links []int `cbor:"2,keyasint,omitempty"`
	// Fault says why it is taken out, if it is.
	Fault string `cbor:"3,keyasint,omitempty"`
	Model string `cbor:"4,keyasint,omitempty"`
	Mem   int64  `cbor:"5,keyasint,omitempty"`
}

// Machine is what one node has to choose from. It never changes, and any number of goroutines may use it.
type Machine struct {
	*Layout
	policy Policy
	// nodes are in the order of their IDs. Sets of them are sets of indexes.
	nodes []numa
	// binds is false where there is no choice of memory, or nothing is known of it.
	binds bool
	// widest[i] is the most CPUs that i+1 NUMA nodes have.
	widest []int
	gpus   []device
}

// numa is a NUMA node with its CPUs.
type numa struct {
	id   int
	cpus CPUSet
	mem  int64
	// distances are by index, there and back, and 0 where they are not known.
	distances []int64
	// nearest[n] is the least sum of distances to n other nodes.
	nearest []int64
}

func (n *numa) freeMem(taken *Taken) int64 { return max(n.mem-taken.BoundOn(n.id), 0) }

// NewMachine arranges a node. A NUMA node that has CPUs and is not in nodes has no memory to which a task can be bound.
func NewMachine(cpus []CPU, nodes []Node, gpus []GPU, policy Policy) *Machine {
	m := &Machine{Layout: NewLayout(cpus), policy: policy}
	m.arrangeNodes(cpus, nodes)
	m.arrangeGPUs(gpus)
	return m
}

func (m *Machine) arrangeNodes(cpus []CPU, nodes []Node) {
	var ids []int
	for _, c := range cpus {
		ids = append(ids, c.NUMA)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	// The layout has a part for each of those, in the same order.
	for i, id := range ids {
		m.nodes = append(m.nodes, numa{id: id, cpus: m.root.parts[i].cpus})
		m.widest = append(m.widest, m.nodes[i].cpus.Len())
	}
	slices.SortFunc(m.widest, func(a, b int) int { return b - a })
	m.widest = runningSums(m.widest)
	for _, n := range nodes {
		i, listed := m.indexOf(n.ID)
		if !listed {
			m.nodes = slices.Insert(m.nodes, i, numa{id: n.ID})
		}
		m.nodes[i].mem = n.Mem
	}
	m.binds = len(nodes) > 0 && len(m.nodes) > 1
	m.measureDistances(nodes)
}

func (m *Machine) measureDistances(nodes []Node) {
	if !slices.ContainsFunc(nodes, func(n Node) bool { return len(n.Distances) > 0 }) {
		zeros := make([]int64, len(m.nodes))
		for i := range m.nodes {
			m.nodes[i].distances, m.nodes[i].nearest = zeros, zeros
		}
		return
	}
	for i := range m.nodes {
		m.nodes[i].distances = make([]int64, len(m.nodes))
	}
	for _, from := range nodes {
		i, _ := m.indexOf(from.ID)
		for to, distance := range from.Distances[:min(len(from.Distances), len(nodes))] {
			if j, _ := m.indexOf(nodes[to].ID); j != i {
				m.nodes[i].distances[j] += int64(max(distance, 0))
				m.nodes[j].distances[i] += int64(max(distance, 0))
			}
		}
	}
	for i := range m.nodes {
		m.nodes[i].nearest = runningSums(slices.Sorted(slices.Values(m.nodes[i].distances)))
	}
}

func runningSums[T int | int64](values []T) []T {
	for i := 1; i < len(values); i++ {
		values[i] += values[i-1]
	}
	return values
}

func (m *Machine) indexOf(id int) (int, bool) {
	return slices.BinarySearchFunc(m.nodes, id, func(n numa, id int) int { return cmp.Compare(n.id, id) })
}

// Request is what a task asks for. That the node's totals cover it is for the caller to check.
type Request struct {
	// CPUs is the number that it is to own; a fraction owns none, and no policy holds for it.
	CPUs int
	// Mem is what it books. It is bound to NUMA nodes under a policy or, for a task that owns CPUs, if it is Limited.
	Mem     int64
	Limited bool
	// GPUs is in thousandths: whole ones, or a fraction of one.
	GPUs   int64
	Policy Policy
	// OnGPU, from 1, is the GPU that a fraction should share if the policy allows. With 0 it takes the fullest.
	OnGPU int
}

// Obstacle is why a request does not fit.
type Obstacle uint8

// The obstacles.
const (
	Fits   Obstacle = iota
	NoCPUs          // too few are free
	NoGPUs          // too few are wholly free, or none has room for the fraction
	NoNUMA          // they are free, but in no set of NUMA nodes that the policy allows
)

// gpus is how many GPUs it takes, and the thousandths of each.
func (r Request) gpus() (count int, share int64) {
	if r.GPUs <= 0 {
		return 0, 0
	}
	return int((r.GPUs-1)/Whole + 1), min(r.GPUs, Whole)
}

// Check says whether a request fits beside what is taken and, if a policy holds, on how many NUMA nodes; else width is 0.
// What fits beside some grants fits beside fewer. The exception is Restricted on more than 16 NUMA nodes, where the
// search may give up.
func (m *Machine) Check(taken Taken, r Request) (width int, o Obstacle) {
	if o := m.count(&taken, &r); o != Fits || m.policyFor(&r) == None {
		return 0, o
	}
	return m.checkNUMA(&taken, &r)
}

func (m *Machine) checkNUMA(taken *Taken, r *Request) (width int, o Obstacle) {
	if len(m.nodes) == 1 {
		return 1, Fits
	}
	var room [exactUpTo]offer
	s := m.survey(taken, r, room[:0])
	if width = s.narrowest(m.allowedWidth(r)); width == 0 {
		return 0, NoNUMA
	}
	return width, Fits
}

// count checks the request as if the machine were one NUMA node.
func (m *Machine) count(taken *Taken, r *Request) Obstacle {
	if r.CPUs > 0 && m.root.cpus.Len()-m.root.cpus.Common(taken.CPUs) < r.CPUs {
		return NoCPUs
	}
	missing, share := r.gpus()
	for gpu := 0; missing > 0; gpu++ {
		if gpu == len(m.gpus) {
			return NoGPUs
		} else if m.freeOf(taken.GPUs, gpu) >= share {
			missing--
		}
	}
	return Fits
}

func (m *Machine) policyFor(r *Request) Policy {
	if r.CPUs <= 0 {
		return None
	}
	return max(m.policy, r.Policy)
}

// allowedWidth is the most NUMA nodes that the policy lets a request span.
func (m *Machine) allowedWidth(r *Request) int {
	switch m.policyFor(r) {
	case None, BestEffort:
		return len(m.nodes)
	case Restricted:
		i, _ := slices.BinarySearch(m.widest, r.CPUs)
		return i + 1
	}
	return 1
}

// Place chooses for a request. It succeeds exactly where [Machine.Check] does.
func (m *Machine) Place(taken Taken, r Request) (g Grant, o Obstacle) {
	if o := m.count(&taken, &r); o != Fits {
		return g, o
	}
	_, g.Share = r.gpus()
	switch {
	case len(m.nodes) <= 1 || r.CPUs <= 0:
		g.CPUs = m.Pick(taken.CPUs, r.CPUs)
		g.GPUs, _ = m.chooseGPUs(&taken, &r, nil)
		return g, Fits
	case m.policyFor(&r) == None:
		return m.placeFreely(&taken, &r, g), Fits
	}
	return m.placeNarrowly(&taken, &r, g)
}

// FreeOf is the free thousandths of a GPU: none if it is taken out.
func (m *Machine) FreeOf(taken Taken, gpu int) int64 { return m.freeOf(taken.GPUs, gpu) }

func (m *Machine) freeOf(taken []int64, gpu int) int64 {
	switch {
	case gpu >= len(m.gpus) || m.gpus[gpu].faulty:
		return 0
	case gpu >= len(taken):
		return Whole
	}
	return Whole - taken[gpu]
}
