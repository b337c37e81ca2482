package topology

import (
	"os"
	"path/filepath"
	"testing"
)

func TestDevicesAndDrivers(t *testing.T) {
	f := newFixture(seat{0, 0})
	f.pci("0000:10:00.0", class3D, nvidia, 0x20b0, "drm/card1/dev", "", "drm/renderD128/dev", "", "drm/controlD65/dev", "")
	f.pci("0000:11:00.0", class3D, nvidia, 0x20b0)
	f.pci("0000:12:00.0", class3D, nvidia, 0x20b0)
	f.pci("0000:13:00.0", class3D, nvidia, 0x20b0)
	f.pci("0000:20:00.0", classDisplay, amd, 0x740f, "drm/renderD129/dev", "", "mem_info_vram_total", "68702699520")
	f.pci("0000:21:00.0", classDisplay, amd, 0x740f)
	f.pci("0000:30:00.0", classDisplay, intel, 0x0bd5) // its driver is not loaded at all
	f[nvidiaDir+"/0000:10:00.0/information"] = "Device Minor: \t 3\nGPU Excluded:\t No"
	f[nvidiaDir+"/0000:13:00.0/information"] = "Device Minor: \t 255\nGPU Excluded:\t Yes"
	f["sys/module/amdgpu/refcnt"] = "1"
	root := f.write(t)
	for address, driver := range map[string]string{"0000:10:00.0": "nvidia", "0000:12:00.0": "vfio-pci", "0000:20:00.0": "amdgpu"} {
		must(t, os.Symlink("../../../bus/pci/drivers/"+driver, filepath.Join(root, pciDir, address, "driver")))
	}
	const way = "devices/platform/pcie@40/pci0000:00/0000:00:01.0/0000:0e:00.0/0000:0f:08.0/0000:10:00.0"
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, "sys", way)), 0o755))
	must(t, os.Rename(filepath.Join(root, pciDir, "0000:10:00.0"), filepath.Join(root, "sys", way)))
	must(t, os.Symlink("../../../"+way, filepath.Join(root, pciDir, "0000:10:00.0")))

	var got []GPU
	for _, gpu := range discover(t, root).GPUs {
		got = append(got, GPU{Mem: gpu.Mem, Bridges: gpu.Bridges, Devices: gpu.Devices, Fault: gpu.Fault})
	}
	equal(t, "GPUs", got, []GPU{
		{
			Bridges: []string{"pci0000:00", "0000:00:01.0", "0000:0e:00.0", "0000:0f:08.0"},
			Devices: []string{"/dev/nvidia3", "/dev/dri/card1", "/dev/dri/renderD128"},
		},
		{Fault: "the nvidia driver does not serve it"},
		{Fault: "it is kept for a virtual machine, by vfio-pci"},
		{Fault: "the nvidia driver has been told to exclude it"},
		{Mem: 68702699520, Devices: []string{"/dev/dri/renderD129"}},
		{Fault: "the amdgpu driver does not serve it"},
		{},
	})
}
