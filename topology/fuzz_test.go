package topology

import (
	"maps"
	"slices"
	"testing"
)

// FuzzDiscover garbles one file of a machine. What is found must still add up.
func FuzzDiscover(f *testing.F) {
	machine := newFixture(seat{0, 0}, seat{1, 0})
	for id, cpus := range []string{"0", "1"} {
		machine.node(id, "cpulist", cpus)
		machine.node(id, "meminfo", "Node "+cpus+" MemTotal: 524288 kB")
		machine.node(id, "distance", "10 21")
		for file, value := range map[string]string{"level": "2", "type": "Unified", "size": "512K", "shared_cpu_map": "00000000,00000003"} {
			machine.cpu(id, "cache/index0/"+file, value)
		}
	}
	machine[cpuDir+"/online"] = "0-1"
	machine.pci("0000:01:00.0", 0x0302, 0x10de, 0x20b0, "numa_node", "1")
	paths := slices.Sorted(maps.Keys(machine))
	for i, path := range paths {
		f.Add(uint(i), machine[path])
	}
	f.Fuzz(func(t *testing.T, which uint, content string) {
		garbled := maps.Clone(machine)
		garbled[paths[which%uint(len(paths))]] = content
		m, err := Discover(garbled.write(t))
		if err == nil && (m.Sockets < 1 || m.Cores < m.Sockets || m.Threads < m.Cores || m.Threads != len(m.CPUs) || len(m.NUMA) == 0) {
			t.Fatalf("found %+v", m)
		}
	})
}
