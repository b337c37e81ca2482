package cli

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/gpus"
	"github.com/muster/muster/topology"
)

func TestTopologyTree(t *testing.T) {
	// One NUMA node spans both sockets, the first socket has unlike cores, and the second lists no cache.
	machine := &topology.Machine{
		CPUs:   []topology.CPU{{ID: 0}, {ID: 1}, {ID: 2, Core: 1}, {ID: 8, Socket: 1, Core: 2, Cache: 1}},
		NUMA:   []topology.NUMANode{{CPUs: 4, Mem: 1 << 30, Distances: []int{10, 80}}, {ID: 250, Mem: 1 << 20, Distances: []int{80, 10}}},
		Caches: []topology.Cache{{Level: 2, Type: "unified", CPUSet: "0-1"}, {Level: 3, Type: "unified", Size: 8 << 20, CPUSet: "0-2"}},
	}
	below := func(port string) []string { return []string{"host", "root", "switch", port} }
	h := hardware{machine, []gpus.GPU{
		{GPU: topology.GPU{PCI: "a", Vendor: "NVIDIA", Model: "NVIDIA A100", Mem: 40 << 30, Bridges: below("1")}, NVLinks: []int{0, 2, 4}},
		{GPU: topology.GPU{PCI: "b", Vendor: "NVIDIA", Model: "\x1b[2J", Bridges: below("2"), Fault: "lost"}},
		{GPU: topology.GPU{PCI: "c", Vendor: "AMD", Model: "MI210", NUMA: -1}},
	}}
	const want = `Socket 0
└─ NUMA 0: 4 CPUs, 1G, distances 10 80
   ├─ L3 8M
   │  ├─ 1 core of 2 threads: CPUs 0-1
   │  └─ 1 core of 1 thread: CPU 2
   ├─ GPU 0: NVIDIA A100, 40G, at a
   │  └─ 4 NVLinks to GPU 2; 2 NVLinks to GPU 1; a PCIe switch with GPU 1
   └─ GPU 1: NVIDIA \x1b[2J, at b
      ├─ out: lost
      └─ a PCIe switch with GPU 0
Socket 1
└─ NUMA 0, continued
   └─ 1 core of 1 thread: CPU 8
NUMA 250: no CPUs, 1M, distances 80 10
GPU 2: AMD MI210, at c
`
	if diff := cmp.Diff(want, h.draw(false)); diff != "" {
		t.Error(diff)
	}
}
