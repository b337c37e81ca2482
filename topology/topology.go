// Package topology discovers the CPUs, caches, NUMA nodes and GPUs of a Linux
// machine, from its /proc and /sys or from a copy of them.
package topology

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/prometheus/procfs"
)

// A Machine is the online hardware of one host. Its lists are never nil.
type Machine struct {
	Sockets int        `json:"sockets"`
	Cores   int        `json:"cores"`
	Threads int        `json:"threads"`
	Model   string     `json:"model"`  // of the CPU; "" if the kernel names none
	Mem     int64      `json:"mem"`    // bytes
	NUMA    []NUMANode `json:"numa"`   // by ID; at least one
	Caches  []Cache    `json:"caches"` // by level, type and first CPU
	GPUs    []GPU      `json:"gpus"`   // by PCI address
	CPUs    []CPU      `json:"-"`      // by ID
}

// A CPU is one online hardware thread.
type CPU struct {
	ID     int // the kernel's number, which may leave gaps
	Socket int // from 0, in order of first CPU
	Core   int // from 0 across the whole machine, in order of first CPU
	NUMA   int // the ID of its node
	// Cache is equal for the CPUs that share a last-level cache, and counts from
	// 0. Where the kernel lists no caches, each socket stands for one.
	Cache int
}

// A NUMANode is memory with the CPUs nearest to it. It may lack either.
type NUMANode struct {
	ID     int    `json:"id"`     // the kernel's number, which may leave gaps
	CPUs   int    `json:"cpus"`   // how many
	CPUSet string `json:"cpuset"` // which, as in "0-3,8"
	Mem    int64  `json:"mem"`    // bytes
	// Distances has the relative cost of reaching each node of [Machine.NUMA],
	// in that list's order and not by ID. A node's own memory costs 10.
	Distances []int `json:"distances"`
}

// A Cache is one instance of a CPU cache.
type Cache struct {
	Level  int    `json:"level"`
	Type   string `json:"type"`   // "data", "instruction" or "unified"
	Size   int64  `json:"size"`   // bytes; 0 if unknown
	CPUSet string `json:"cpuset"` // the CPUs that share it
}

// A GPU is a graphics processor that can compute. The display adapters of
// management controllers and of virtual machines are none.
type GPU struct {
	PCI    string `json:"pci"`           // as in "0000:06:00.0"
	Vendor string `json:"vendor"`        // "NVIDIA", "AMD", "Intel", another name, or a hex id
	Model  string `json:"model"`         // a name, or hex ids as in "10de:15f8"
	NUMA   int    `json:"numa"`          // the ID of the nearest node, or -1 if unknown
	Mem    int64  `json:"mem,omitempty"` // bytes; 0 if the kernel does not say
	// Bridges is the way down to it: the host bridge, as in "pci0000:00", then the address of each port. It may be unknown.
	Bridges []string `json:"bridges,omitempty"`
	// Devices are the paths of the device nodes that reach this GPU and no other.
	Devices []string `json:"devices,omitempty"`
	// Fault says why programs on the host cannot use it, if that is known.
	Fault string `json:"fault,omitempty"`
}

// Discover describes this host if root is "" or "/", and otherwise the machine
// whose proc and sys have been copied into the folder root. It only reads
// files: it prints nothing, downloads nothing and starts no program.
func Discover(root string) (*Machine, error) {
	if root == "" {
		root = "/"
	}
	for _, need := range []string{cpuDir, "proc/meminfo"} {
		if _, err := os.Stat(filepath.Join(root, need)); err != nil {
			return nil, fmt.Errorf("%q does not describe a machine: %w: name a folder that holds a copy of /proc and /sys", root, err)
		}
	}
	m := &Machine{}
	for _, read := range []func(root string) error{m.readMemory, m.readCPUs, m.readCaches, m.readNodes, m.readGPUs} {
		if err := read(root); err != nil {
			return nil, fmt.Errorf("discover the machine at %q: %w", root, err)
		}
	}
	return m, nil
}

func (m *Machine) readMemory(root string) error {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return err
	}
	info, err := proc.Meminfo()
	if err != nil {
		return fmt.Errorf("read proc/meminfo: %w", err)
	}
	if info.MemTotalBytes == nil {
		return fmt.Errorf("proc/meminfo has no MemTotal: %s", copyAdvice)
	}
	m.Mem = int64(*info.MemTotalBytes)
	return nil
}
