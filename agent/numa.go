package agent

import (
	"math/bits"
	"os"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/topology"
)

// allowedMems is the NUMA nodes from which the agent's cpuset lets it, and so its tasks, take memory. It is empty if unknown.
func allowedMems() cpuset.CPUSet {
	status, _ := os.ReadFile("/proc/self/status") // a kernel without cpusets has no such line either
	for line := range strings.Lines(string(status)) {
		if list, found := strings.CutPrefix(line, "Mems_allowed_list:"); found {
			mems, _ := cpuset.Parse(strings.TrimSpace(list))
			return mems
		}
	}
	return cpuset.New()
}

// usableMemory is the machine's nodes, with no memory on those that are not allowed, and the memory that this leaves.
func usableMemory(machine *topology.Machine, mems cpuset.CPUSet) (nodes []topology.NUMANode, total int64) {
	nodes = slices.Clone(machine.NUMA)
	var barred int64
	for i, n := range nodes {
		if mems.Contains(n.ID) {
			total += n.Mem
		} else {
			barred, nodes[i].Mem = barred+n.Mem, 0
		}
	}
	if total == 0 || barred == 0 {
		return machine.NUMA, machine.Mem
	}
	return nodes, min(total, machine.Mem)
}

// offeredNUMA is the nodes that have memory or one of the offered CPUs. Together they have all of mem, and none has more.
func offeredNUMA(nodes []topology.NUMANode, cpus []wire.CPU, mem int64) (offered []wire.NUMANode) {
	var kept []int
	var total int64
	for i, n := range nodes {
		if n.Mem > 0 || slices.ContainsFunc(cpus, func(c wire.CPU) bool { return c.NUMA == n.ID }) {
			kept, total = append(kept, i), total+n.Mem
		}
	}
	for _, i := range kept {
		node := wire.NUMANode{ID: nodes[i].ID, Mem: min(nodes[i].Mem, mem)}
		if total == 0 { // the kernel does not say
			node.Mem = shareOf(mem, 1, int64(len(kept)))
		} else if total < mem {
			node.Mem = shareOf(mem, nodes[i].Mem, total)
		}
		for _, j := range kept {
			node.Distances = append(node.Distances, nodes[i].Distances[j])
		}
		offered = append(offered, node)
	}
	return offered
}

// shareOf is n × part ÷ whole, rounded up, for a part that is at most the whole.
func shareOf(n, part, whole int64) int64 {
	high, low := bits.Mul64(uint64(n), uint64(part))
	share, rest := bits.Div64(high, low, uint64(whole))
	return int64(share + min(rest, 1))
}
