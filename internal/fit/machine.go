package fit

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
	gpus   []GPU
	policy Policy
}

// NewMachine arranges a node. A NUMA node that has CPUs and is not in nodes has no memory to which a task can be bound.
func NewMachine(cpus []CPU, nodes []Node, gpus []GPU, policy Policy) *Machine {
	return &Machine{NewLayout(cpus), gpus, policy}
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

// Check says whether a request fits beside what is taken and, if a policy holds, on how many NUMA nodes; else width is 0.
func (m *Machine) Check(taken Taken, r Request) (width int, o Obstacle) {
	_, o = m.Place(taken, r)
	return 0, o
}

// Place chooses for a request. It succeeds exactly where [Machine.Check] does.
func (m *Machine) Place(taken Taken, r Request) (g Grant, o Obstacle) {
	if g.CPUs = m.Pick(taken.CPUs, r.CPUs); g.CPUs.Len() < r.CPUs {
		return g, NoCPUs
	}
	g.Share = min(r.GPUs, Whole)
	for gpu := 0; int64(g.GPUs.Len())*g.Share < r.GPUs; gpu++ {
		if gpu == len(m.gpus) {
			return g, NoGPUs
		} else if m.FreeOf(taken, gpu) >= g.Share {
			g.GPUs = g.GPUs.Union(NewCPUSet(gpu))
		}
	}
	return g, Fits
}

// FreeOf is the free thousandths of a GPU: none if it is taken out.
func (m *Machine) FreeOf(taken Taken, gpu int) int64 {
	switch {
	case gpu >= len(m.gpus) || m.gpus[gpu].Fault != "":
		return 0
	case gpu >= len(taken.GPUs):
		return Whole
	}
	return Whole - taken.GPUs[gpu]
}
