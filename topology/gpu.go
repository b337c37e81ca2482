package topology

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// PCI vendor ids.
const (
	amd    = 0x1002
	nvidia = 0x10de
	intel  = 0x8086
)

// PCI classes, without the programming interface.
const (
	classVGA         = 0x0300
	class3D          = 0x0302
	classDisplay     = 0x0380
	classAccelerator = 0x1200
)

// A device is a PCI function. An id that could not be read is -1.
type device struct {
	address, dir           string
	class, vendor, product int
}

// readGPUs reads sysfs itself. ghw fails without a pci.ids file, and finds only
// the cards that have a DRM driver, which a compute node often does not load.
func (m *Machine) readGPUs(root string) error {
	m.GPUs = []GPU{}
	entries, _ := os.ReadDir(filepath.Join(root, pciDir)) // Not every machine has PCI.
	names := newPCINames(root)
	for _, e := range entries {
		d := device{address: e.Name(), dir: filepath.Join(root, pciDir, e.Name())}
		d.class = number(d.dir, "class") >> 8
		if !slices.Contains([]int{classVGA, class3D, classDisplay, classAccelerator}, d.class) {
			continue
		}
		d.vendor, d.product = number(d.dir, "vendor"), number(d.dir, "device")
		driverDir := filepath.Join(root, nvidiaDir, d.address)
		if _, err := os.Stat(driverDir); err == nil {
			d.vendor = nvidia
		}
		if !d.computes() {
			continue
		}
		node, err := m.nearestNode(d)
		if err != nil {
			return err
		}
		information := text(driverDir, "information")
		model := cmp.Or(
			names.product(d),
			field(information, "Model"),
			text(d.dir, "product_name"), // amdgpu
			fmt.Sprintf("%s:%s", hexID(d.vendor), hexID(d.product)),
		)
		m.GPUs = append(m.GPUs, GPU{
			PCI: d.address, Vendor: names.vendor(d), Model: model, NUMA: node, Mem: int64(max(number(d.dir, "mem_info_vram_total"), 0)),
			Bridges: d.bridges(), Devices: d.nodes(information), Fault: d.unserved(root, information),
		})
	}
	return nil
}

// computes tells a GPU from the other devices of its classes.
func (d device) computes() bool {
	if _, err := os.Lstat(filepath.Join(d.dir, "physfn")); err == nil {
		return false // a virtual function of a card that is counted itself
	}
	if d.class == classAccelerator {
		return d.vendor == amd // Instinct MI300 and later; the rest are NPUs and FPGAs.
	}
	switch d.vendor {
	case amd:
		// The Rage XL and the ES1000 drive the consoles of old servers.
		return d.product != 0x4752 && d.product != 0x515e
	case intel:
		return d.address != "0000:00:02.0" // the fixed place of integrated graphics
	case 0x102b, 0x1a03, 0x19e5, 0x18ca, 0x126f, 0x0014:
		return false // consoles: Matrox, ASPEED, Huawei, XGI, Silicon Motion, Loongson
	case 0x1af4, 0x1b36, 0x1234, 0x1013, 0x5333, 0x15ad, 0x80ee, 0x1414, 0x5853, 0x1ab8, 0x1d0f, 0x1ae0:
		// virtual: virtio, QXL, Bochs, Cirrus, S3, VMware, VirtualBox, Hyper-V,
		// Xen, Parallels, Amazon, Google
		return false
	case -1:
		return d.class == class3D
	}
	return true
}

// bridges reads the device's link, as in ../../../devices/pci0000:00/0000:00:01.5/0000:06:00.0.
func (d device) bridges() []string {
	target, _ := os.Readlink(d.dir) // A copy may have lost it.
	way := strings.Split(filepath.Dir(target), "/")
	host := slices.IndexFunc(way, func(dir string) bool { return strings.HasPrefix(dir, "pci") && strings.Contains(dir, ":") })
	if host < 0 {
		return nil
	}
	return way[host:]
}

// nearestNode returns the node that the kernel names, else the only one with
// CPUs that are local to the device, else -1.
func (m *Machine) nearestNode(d device) (int, error) {
	id := number(d.dir, "numa_node")
	if slices.ContainsFunc(m.NUMA, func(n NUMANode) bool { return n.ID == id }) {
		return id, nil
	}
	local, err := readSet(d.dir, "local_cpulist", "local_cpus")
	if err != nil {
		return -1, err
	}
	id = -1
	for _, cpu := range m.CPUs {
		if !local.Contains(cpu.ID) {
			continue
		}
		if id != -1 && id != cpu.NUMA {
			return -1, nil
		}
		id = cpu.NUMA
	}
	return id, nil
}
