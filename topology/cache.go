package topology

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// readCaches reads sysfs itself. ghw finds caches only through NUMA nodes, splits
// one that spans two, and takes a cache's level for its index when it reads the
// size, which gives the L1 data cache the size of the instruction cache.
func (m *Machine) readCaches(root string) error {
	type lastLevel struct {
		cpus   string
		socket int // where the kernel lists no cache
	}
	all := m.onlineCPUs()
	seen, lastLevels := map[Cache]bool{}, numbering[lastLevel]{}
	m.Caches = []Cache{}
	for i, cpu := range m.CPUs {
		base := filepath.Join(cpuPath(root, cpu.ID), "cache")
		last, lastKey := 0, lastLevel{socket: cpu.Socket}
		for _, index := range numbered(base, "index") {
			dir := filepath.Join(base, "index"+strconv.Itoa(index))
			c := Cache{Level: number(dir, "level"), Type: strings.ToLower(text(dir, "type"))}
			if c.Level < 1 || c.Type == "" {
				continue
			}
			shared, err := readSet(dir, "shared_cpu_list", "shared_cpu_map")
			if err != nil {
				return err
			}
			c.CPUSet = shared.Intersection(all).Union(cpuset.New(cpu.ID)).String()
			if c.Level > last && c.Type != "instruction" {
				last, lastKey = c.Level, lastLevel{cpus: c.CPUSet}
			}
			if !seen[c] {
				seen[c] = true
				c.Size = kibibytes(text(dir, "size"))
				m.Caches = append(m.Caches, c)
			}
		}
		m.CPUs[i].Cache = lastLevels.of(lastKey)
	}
	slices.SortStableFunc(m.Caches, func(a, b Cache) int {
		return cmp.Or(cmp.Compare(a.Level, b.Level), cmp.Compare(a.Type, b.Type))
	})
	return nil
}

// kibibytes returns the bytes in "32K" or "32 kB", and 0 for anything else.
func kibibytes(s string) int64 {
	n, _ := strconv.ParseInt(strings.TrimRight(s, " kKB"), 10, 64)
	return n << 10
}
