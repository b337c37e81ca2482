package topology

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A fixture is the files of a made-up machine, by path.
type fixture map[string]string

// newFixture has 1 GiB and a CPU in each seat, numbered from 0.
func newFixture(seats ...seat) fixture {
	f := fixture{"proc/meminfo": "MemTotal: 1048576 kB"}
	for id, s := range seats {
		f["proc/cpuinfo"] += fmt.Sprintf("processor\t: %d\nmodel name\t: Test   CPU\n\n", id)
		f.cpu(id, "topology/physical_package_id", s.socket)
		f.cpu(id, "topology/core_id", s.core)
	}
	return f
}

func (f fixture) cpu(id int, file string, value any) {
	f[fmt.Sprintf("%s/cpu%d/%s", cpuDir, id, file)] = fmt.Sprint(value)
}

func (f fixture) node(id int, file, value string) {
	f[fmt.Sprintf("%s/node%d/%s", nodeDir, id, file)] = value
}

// pci adds a device, with further files given as name and content in turn.
func (f fixture) pci(address string, class, vendor, product int, more ...string) {
	dir := pciDir + "/" + address + "/"
	f[dir+"class"] = fmt.Sprintf("0x%04x00", class)
	f[dir+"vendor"], f[dir+"device"] = fmt.Sprintf("0x%04x", vendor), fmt.Sprintf("0x%04x", product)
	for i := 0; i < len(more); i += 2 {
		f[dir+more[i]] = more[i+1]
	}
}

func (f fixture) write(t *testing.T) string {
	root := t.TempDir()
	for path, content := range f {
		path = filepath.Join(root, path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content+"\n"), 0o644))
	}
	return root
}

func TestJSONContract(t *testing.T) {
	wantJSON := func(f fixture, want string) {
		t.Helper()
		got, err := json.Marshal(discover(t, f.write(t)))
		must(t, err)
		equal(t, "JSON", string(got), want)
	}
	// There is no NUMA folder either.
	f := newFixture(seat{0, 0}, seat{0, 0})
	const head = `{"sockets":1,"cores":1,"threads":2,"model":"Test CPU","mem":1073741824,` +
		`"numa":[{"id":0,"cpus":2,"cpuset":"0-1","mem":1073741824,"distances":[10]}],`
	wantJSON(f, head+`"caches":[],"gpus":[]}`)

	for file, value := range map[string]string{"level": "2", "type": "Unified", "size": "512K", "shared_cpu_list": "0-1"} {
		f.cpu(0, "cache/index0/"+file, value)
		f.cpu(1, "cache/index0/"+file, value)
	}
	f.pci("0000:06:00.0", class3D, nvidia, 0x15f8)
	wantJSON(f, head+`"caches":[{"level":2,"type":"unified","size":524288,"cpuset":"0-1"}],`+
		`"gpus":[{"pci":"0000:06:00.0","vendor":"NVIDIA","model":"10de:15f8","numa":-1}]}`)
}

func TestCoreIDsThatRepeat(t *testing.T) {
	t.Run("in each socket", func(t *testing.T) {
		m := discover(t, newFixture(seat{7, 0}, seat{3, 0}, seat{7, 0}, seat{3, 4}).write(t))
		equal(t, "CPUs", m.CPUs, []CPU{{0, 0, 0, 0, 0}, {1, 1, 1, 0, 1}, {2, 0, 0, 0, 0}, {3, 1, 2, 0, 1}})
	})
	t.Run("in each die", func(t *testing.T) {
		f := newFixture(make([]seat, 4)...)
		for id, siblings := range []string{"0-1", "0-1", "2-3", "2-3"} {
			f.cpu(id, "topology/thread_siblings_list", siblings)
		}
		equal(t, "shape", shape(discover(t, f.write(t))), [3]int{1, 2, 4})
	})
	t.Run("because they are unknown", func(t *testing.T) {
		equal(t, "shape", shape(discover(t, newFixture(seat{-1, -1}, seat{-1, -1}).write(t))), [3]int{1, 2, 2})
	})
}

func TestOfflineCPUs(t *testing.T) {
	for name, unplug := range map[string]func(fixture){
		"by list":     func(f fixture) { f[cpuDir+"/online"] = "0,3" },
		"by own file": func(f fixture) { f.cpu(1, "online", 0); f.cpu(2, "online", 0); f.cpu(3, "online", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(seat{0, 0}, seat{0, 0}, seat{1, 0}, seat{0, 1})
			f.node(0, "cpulist", "0-3")
			for file, value := range map[string]string{"level": "3", "type": "Unified", "shared_cpu_map": "f"} {
				f.cpu(0, "cache/index0/"+file, value)
			}
			unplug(f)
			m := discover(t, f.write(t))
			equal(t, "shape", shape(m), [3]int{1, 2, 2})
			equal(t, "nodes", nodeCPUs(m), map[int]string{0: "0,3"})
			equal(t, "caches", m.Caches, []Cache{{3, "unified", 0, "0,3"}})
		})
	}
}

func TestSocketThatCPUInfoOmits(t *testing.T) {
	f := newFixture(seat{0, 0}, seat{1, 0}, seat{1, 0})
	f["proc/cpuinfo"] = newFixture(seat{0, 0})["proc/cpuinfo"]
	equal(t, "shape", shape(discover(t, f.write(t))), [3]int{2, 2, 3})
}

func TestOddNodes(t *testing.T) {
	f := newFixture(seat{0, 0}, seat{0, 1})
	f.cpu(33, "topology/physical_package_id", 1)
	f[nodeDir+"/online"] = "1-2,10"
	f.node(0, "cpulist", "0") // offline
	f.node(1, "cpumap", "00000000,00000001")
	f.node(1, "meminfo", "\nNode 1 MemTotal:  1024 kB\nNode 1 MemFree:  1 kB")
	f.node(1, "distance", "10 21 80")
	f.node(2, "cpumap", "00000002,00000001") // claims CPU 0 again, and has no memory
	f.node(2, "distance", "21 10")
	f.node(10, "cpulist", "")
	f.node(10, "meminfo", "Node 10 MemTotal:  2048 kB")
	f.node(10, "distance", "80 80 10")
	equal(t, "nodes", discover(t, f.write(t)).NUMA, []NUMANode{
		{1, 2, "0-1", 1 << 20, []int{10, 21, 80}}, // No node claims CPU 1.
		{2, 1, "33", 0, []int{20, 10, 20}},
		{10, 0, "", 2 << 20, []int{80, 80, 10}},
	})
}

func TestGPUs(t *testing.T) {
	f := newFixture(seat{0, 0}, seat{1, 0})
	f.node(0, "cpulist", "0")
	f.node(1, "cpulist", "1")
	f.pci("0000:00:02.0", classVGA, intel, 0xa7a0)                     // integrated
	f.pci("0000:01:00.0", classVGA, 0x1a03, 0x2000)                    // a BMC
	f.pci("0000:02:00.0", classVGA, amd, 0x515e)                       // an older one
	f.pci("0000:03:00.0", classVGA, 0x1234, 0x1111)                    // QEMU's
	f.pci("0000:04:00.0", classAccelerator, intel, 0x7d1d)             // an NPU
	f.pci("0000:10:00.1", 0x0403, nvidia, 0x1aef)                      // a card's audio
	f.pci("0000:10:00.4", class3D, nvidia, 0x20b0, "physfn/class", "") // its virtual function
	f.pci("0000:10:00.0", class3D, nvidia, 0x20b0, "numa_node", "1")
	f.pci("0000:20:00.0", classAccelerator, amd, 0x74a1, "numa_node", "-1", "local_cpulist", "0-1", "product_name", "MI300X")
	f.pci("0000:30:00.0", classDisplay, intel, 0x0bd5, "numa_node", "7", "local_cpus", "1")
	f.pci("0000:40:00.0", class3D, 0x1ed5, 0x0100)
	f["proc/driver/nvidia/gpus/0000:10:00.0/information"] = "Model: \t\t NVIDIA A100\nIRQ: 1"
	want := []GPU{
		{PCI: "0000:10:00.0", Vendor: "NVIDIA", Model: "NVIDIA A100", NUMA: 1},
		{PCI: "0000:20:00.0", Vendor: "AMD", Model: "MI300X", NUMA: -1},
		{PCI: "0000:30:00.0", Vendor: "Intel", Model: "8086:0bd5", NUMA: 0},
		{PCI: "0000:40:00.0", Vendor: "1ed5", Model: "1ed5:0100", NUMA: -1},
	}
	equal(t, "without pci.ids", discover(t, f.write(t)).GPUs, want)

	f["usr/share/hwdata/pci.ids"] = "\t20b0  A product of no vendor"
	equal(t, "with a damaged pci.ids", discover(t, f.write(t)).GPUs, want)

	f["usr/share/misc/pci.ids"] = "10de  NVIDIA Corporation\n\t20b0  GA100 [A100]\n1ed5  Other Maker\n\t0100  Other Card"
	want[0].Model, want[3].Vendor, want[3].Model = "GA100 [A100]", "Other Maker", "Other Card"
	equal(t, "with pci.ids", discover(t, f.write(t)).GPUs, want)
}

func TestErrorsSayWhatIsWrong(t *testing.T) {
	with := func(path, content string) fixture {
		f := newFixture(seat{0, 0})
		f[path] = content
		return f
	}
	for want, f := range map[string]fixture{
		"a copy of /proc and /sys": {},
		"proc/meminfo: no such":    {cpuDir + "/online": "0"},
		"no online CPU":            with(cpuDir+"/online", "5"),
		"no MemTotal":              with("proc/meminfo", "MemFree: 1 kB"),
		`cpulist holds "3-1"`:      with(nodeDir+"/node0/cpulist", "3-1"),
		`cpumap holds "xyz"`:       with(nodeDir+"/node0/cpumap", "xyz"),
		`holds "0-9999999999"`:     with(cpuDir+"/online", "0-9999999999"),
	} {
		if _, err := Discover(f.write(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one that says %q", err, want)
		}
	}
}

// ghw takes standard error when it is initialized, so only another process can
// listen to it.
func TestNothingIsPrinted(t *testing.T) {
	if root := os.Getenv("TOPOLOGY_TEST_ROOT"); root != "" {
		discover(t, root)
		return
	}
	f := newFixture(seat{0, 0})
	f.cpu(1, "online", 1) // with no ids, of which ghw warns
	var stderr strings.Builder
	cmd := exec.Command(os.Args[0], "-test.run=^TestNothingIsPrinted$")
	cmd.Env, cmd.Stderr = append(os.Environ(), "TOPOLOGY_TEST_ROOT="+f.write(t)), &stderr
	must(t, cmd.Run())
	equal(t, "standard error", stderr.String(), "")
}
