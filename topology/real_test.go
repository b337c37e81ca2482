package topology

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"k8s.io/utils/cpuset"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// discover also checks what must hold of any machine.
func discover(t *testing.T, root string) *Machine {
	t.Helper()
	m, err := Discover(root)
	must(t, err)
	equal(t, "CPUs listed", len(m.CPUs), m.Threads)
	if !slices.IsSortedFunc(m.CPUs, func(a, b CPU) int { return a.ID - b.ID }) {
		t.Errorf("the CPUs are out of order: %v", m.CPUs)
	}
	sockets, cores, nodes := numbering[int]{}, numbering[[2]int]{}, map[int][]int{}
	for _, c := range m.CPUs {
		equal(t, "socket number", c.Socket, sockets.of(c.Socket))
		equal(t, "core number", c.Core, cores.of([2]int{c.Socket, c.Core}))
		nodes[c.NUMA] = append(nodes[c.NUMA], c.ID)
	}
	equal(t, "sockets and cores in use", []int{len(sockets), len(cores)}, []int{m.Sockets, m.Cores})
	inNodes := 0
	for i, n := range m.NUMA {
		inNodes += n.CPUs
		equal(t, "a node's CPUs", n.CPUSet, cpuset.New(nodes[n.ID]...).String())
		equal(t, "a node's distances", len(n.Distances), len(m.NUMA))
		equal(t, "a node's distance to itself", n.Distances[i], 10)
	}
	equal(t, "CPUs in nodes", inNodes, m.Threads)
	return m
}

func shape(m *Machine) [3]int { return [3]int{m.Sockets, m.Cores, m.Threads} }

func nodeCPUs(m *Machine) map[int]string {
	sets := map[int]string{}
	for _, n := range m.NUMA {
		sets[n.ID] = n.CPUSet
	}
	return sets
}

// unpack extracts the archive of a real machine from the test data.
func unpack(t *testing.T, name string) string {
	data := cmp.Or(os.Getenv("MUSTER_TESTDATA"), "../shared/data")
	if !filepath.IsAbs(data) {
		data = filepath.Join("..", data) // from the repository's root
	}
	if _, err := os.Stat(data); err != nil {
		t.Skipf("skipped for want of test data (%v): set MUSTER_TESTDATA", err)
	}
	f, err := os.Open(filepath.Join(data, "topology", name+".tar.gz"))
	must(t, err)
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	must(t, err)
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer root.Close()
	for archive := tar.NewReader(unzipped); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return root.Name()
		}
		must(t, err)
		name := filepath.Clean(h.Name)
		must(t, root.MkdirAll(filepath.Dir(name), 0o755))
		switch h.Typeflag {
		case tar.TypeDir:
			must(t, root.MkdirAll(name, 0o755))
		case tar.TypeSymlink:
			must(t, root.Symlink(h.Linkname, name))
		default:
			content, err := io.ReadAll(archive)
			must(t, err)
			must(t, root.WriteFile(name, content, 0o644))
		}
	}
}

func TestRealMachines(t *testing.T) {
	const even, odd = "0,2,4,6,8,10,12,14,16,18,20,22", "1,3,5,7,9,11,13,15,17,19,21,23"
	v100 := func(pci string, node int) GPU {
		return GPU{PCI: pci, Vendor: "NVIDIA", Model: "10de:unknown", NUMA: node}
	}
	for name, want := range map[string]struct {
		shape      [3]int
		model      string
		memKiB     int64
		nodes      map[int]string
		lastLevels int
		caches     []Cache // some of them
		gpus       []GPU
	}{
		"xeon-l5640-2s-smt": {
			[3]int{2, 12, 24}, "Intel(R) Xeon(R) CPU L5640 @ 2.27GHz", 65921280, map[int]string{0: even, 1: odd},
			2, []Cache{{2, "unified", 256 << 10, "0,12"}, {3, "unified", 12 << 20, odd}}, []GPU{},
		},
		"arm-kunpeng920-2s-4numa": {
			[3]int{2, 128, 128}, "Arm implementer 0x48 part 0xd01", 527031224, map[int]string{0: "0-31", 1: "32-63", 2: "64-95", 3: "96-127"},
			4, []Cache{{3, "unified", 32 << 20, "96-127"}}, []GPU{},
		},
		"i7-1370p-hybrid": {
			[3]int{1, 14, 20}, "13th Gen Intel(R) Core(TM) i7-1370P", 32489496, map[int]string{0: "0-19"},
			1, []Cache{{1, "data", 48 << 10, "0-1"}, {1, "instruction", 32 << 10, "0-1"}, {2, "unified", 2 << 20, "12-15"}}, []GPU{},
		},
		"vm-nvidia-p100": {
			[3]int{1, 8, 8}, "Intel(R) Xeon(R) CPU E5-2695 v4 @ 2.10GHz", 30601816, map[int]string{0: "0-7"},
			1, []Cache{{3, "unified", 16 << 20, "0-7"}},
			[]GPU{{PCI: "0000:06:00.0", Vendor: "NVIDIA", Model: "10de:15f8", Bridges: []string{"pci0000:00", "0000:00:01.5"}}},
		},
		"power9-6xv100-cpuless-nodes": {
			[3]int{2, 8, 32}, "POWER9, altivec supported", 358162944,
			map[int]string{0: "0-15", 8: "88-103", 250: "", 251: "", 252: "", 253: "", 254: "", 255: ""},
			4, []Cache{{3, "unified", 10 << 20, "88-95"}},
			[]GPU{
				v100("0004:05:00.0", 0), v100("0004:06:00.0", 0), v100("0006:00:00.0", 0),
				v100("0007:00:00.0", 8), v100("0035:04:00.0", 8), v100("0035:05:00.0", 8),
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := discover(t, unpack(t, name))
			equal(t, "sockets, cores and threads", shape(m), want.shape)
			equal(t, "model", m.Model, want.model)
			equal(t, "memory", m.Mem, want.memKiB<<10)
			equal(t, "nodes", nodeCPUs(m), want.nodes)
			equal(t, "GPUs", m.GPUs, want.gpus)
			equal(t, "last-level caches", slices.MaxFunc(m.CPUs, func(a, b CPU) int { return a.Cache - b.Cache }).Cache+1, want.lastLevels)
			for _, c := range want.caches {
				if !slices.Contains(m.Caches, c) {
					t.Errorf("%+v is not among the caches %+v", c, m.Caches)
				}
			}
			var inNodes int64
			for _, n := range m.NUMA {
				inNodes += n.Mem
			}
			if diff := inNodes - m.Mem; max(diff, -diff) > 1<<20 {
				t.Errorf("the nodes have %d bytes, and the machine %d", inNodes, m.Mem)
			}
		})
	}
}

func TestThisHost(t *testing.T) {
	m := discover(t, "")
	equal(t, `the shape at "/"`, shape(discover(t, "/")), shape(m))
	if m.Threads < runtime.NumCPU() || m.Mem <= 0 {
		t.Errorf("found %d threads and %d bytes, and the runtime has %d CPUs", m.Threads, m.Mem, runtime.NumCPU())
	}
	if os.Getenv("MUSTER_GUEST") != "" { // the machine of internal/e2e/vm
		equal(t, "sockets, cores and threads", shape(m), [3]int{2, 4, 8})
		equal(t, "nodes", nodeCPUs(m), map[int]string{0: "0-3", 1: "4-7"})
		equal(t, "distances", m.NUMA[0].Distances, []int{10, 21})
		equal(t, "the last CPU", m.CPUs[7], CPU{ID: 7, Socket: 1, Core: 3, NUMA: 1, Cache: 1})
	}
}

func BenchmarkThisHost(b *testing.B) {
	for b.Loop() {
		_, err := Discover("")
		must(b, err)
	}
}
