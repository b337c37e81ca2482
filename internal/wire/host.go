package wire

// Host is what a node offers.
type Host struct {
	Release    string            `cbor:"1,keyasint"`
	CPUs       []CPU             `cbor:"2,keyasint"`
	Mem        int64             `cbor:"3,keyasint"`
	Labels     map[string]string `cbor:"4,keyasint,omitempty"`
	Unenforced []string          `cbor:"5,keyasint,omitempty"`
	// OnlyUser is set where the agent is not root, and can run no other user's tasks.
	OnlyUser *User `cbor:"6,keyasint,omitempty"`
	// SubmitOnly marks a node that takes no tasks, and so offers no CPUs and no memory.
	SubmitOnly bool `cbor:"7,keyasint,omitempty"`
	// GPUs are numbered from 0, by PCI address.
	GPUs []GPU `cbor:"8,keyasint,omitempty"`
	// NUMA lists, by ID, the nodes that have CPUs or memory.
	NUMA       []NUMANode `cbor:"9,keyasint,omitempty"`
	NUMAPolicy string     `cbor:"10,keyasint,omitempty"`
	// Oversell is the thousandths of a CPU that fractions may book of each; 0 is 1000.
	Oversell int64            `cbor:"11,keyasint,omitempty"`
	Scratch  int64            `cbor:"12,keyasint,omitempty"`
	Counted  map[string]int64 `cbor:"13,keyasint,omitempty"`
	// HTTP is the address to which its HTTP port is bound, if it has one.
	HTTP string `cbor:"14,keyasint,omitempty"`
}

// CPU is one hardware thread, and what it shares with others.
type CPU struct {
	ID    int `cbor:"1,keyasint"`
	Core  int `cbor:"2,keyasint"`
	Cache int `cbor:"3,keyasint"`
	NUMA  int `cbor:"4,keyasint"`
}

// NUMANode is memory, and how far each node of [Host.NUMA] is from it.
type NUMANode struct {
	ID        int   `cbor:"1,keyasint"`
	Mem       int64 `cbor:"2,keyasint"`
	Distances []int `cbor:"3,keyasint,omitempty"`
}

// GPU is one of a node's GPUs.
type GPU struct {
	// NUMA is the ID of the nearest node, or -1.
	NUMA int `cbor:"1,keyasint"`
	// Links says how close each GPU is, by number: higher is closer. Any NVLink is above any way over PCIe.
	Links []int `cbor:"2,keyasint,omitempty"`
	// Fault says why it must get no tasks, if it must not.
	Fault string `cbor:"3,keyasint,omitempty"`
	Model string `cbor:"4,keyasint,omitempty"`
	Mem   int64  `cbor:"5,keyasint,omitempty"`
}

// Used is what a node's tasks, scavengers aside, have lately been measured to use.
type Used struct {
	MilliCPUs int64 `cbor:"1,keyasint,omitempty"`
	// Mem leaves out what the kernel can reclaim.
	Mem int64 `cbor:"2,keyasint,omitempty"`
}
