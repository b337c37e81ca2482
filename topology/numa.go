package topology

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// The distances that the kernel assumes when the firmware gives none.
const (
	localDistance  = 10
	remoteDistance = 20
)

// readNodes reads sysfs itself. ghw reports no node on a kernel without NUMA,
// finds a node's CPUs only through symbolic links that copies tend to lose, and
// silently cuts the list short at the first node that lacks a file.
func (m *Machine) readNodes(root string) error {
	base := filepath.Join(root, nodeDir)
	ids, err := online(base, "node")
	if err != nil {
		return err
	}
	if len(ids) == 0 {
		all := m.onlineCPUs()
		m.NUMA = []NUMANode{{CPUs: all.Size(), CPUSet: all.String(), Mem: m.Mem, Distances: []int{localDistance}}}
		return nil
	}
	// Each CPU belongs to exactly one node: to the first that claims it, and to
	// the first of all if faulty firmware leaves it out.
	unclaimed := m.onlineCPUs()
	sets := make([]cpuset.CPUSet, len(ids))
	for i, id := range ids {
		dir := filepath.Join(base, "node"+strconv.Itoa(id))
		claimed, err := readSet(dir, "cpulist", "cpumap")
		if err != nil {
			return err
		}
		sets[i] = claimed.Intersection(unclaimed)
		unclaimed = unclaimed.Difference(claimed)
		m.NUMA = append(m.NUMA, NUMANode{
			ID:        id,
			Mem:       kibibytes(field(text(dir, "meminfo"), fmt.Sprintf("Node %d MemTotal", id))),
			Distances: distances(text(dir, "distance"), i, len(ids)),
		})
	}
	sets[0] = sets[0].Union(unclaimed)
	for i, set := range sets {
		m.NUMA[i].CPUs, m.NUMA[i].CPUSet = set.Size(), set.String()
		for j, cpu := range m.CPUs {
			if set.Contains(cpu.ID) {
				m.CPUs[j].NUMA = ids[i]
			}
		}
	}
	return nil
}

// distances parses the row of the self-th node, which has an entry for each of
// the online nodes. A row of another length cannot be matched to them.
func distances(row string, self, nodes int) []int {
	fields := strings.Fields(row)
	d := make([]int, nodes)
	for i := range d {
		d[i] = remoteDistance
		if i == self {
			d[i] = localDistance
		}
		if len(fields) == nodes {
			if n, err := strconv.Atoi(fields[i]); err == nil {
				d[i] = n
			}
		}
	}
	return d
}
