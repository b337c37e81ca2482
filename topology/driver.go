package topology

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// nodes lists a GPU's own device nodes. Those that all GPUs share, such as nvidiactl, nvidia-uvm and kfd, are not among them.
func (d device) nodes(information string) (paths []string) {
	// The minor number does not follow the order of addresses, and 255 is that of nvidiactl.
	if minor, err := strconv.Atoi(field(information, "Device Minor")); err == nil && minor >= 0 && minor < 255 {
		paths = append(paths, "/dev/nvidia"+strconv.Itoa(minor))
	}
	for _, kind := range []string{"card", "renderD"} {
		for _, n := range numbered(filepath.Join(d.dir, "drm"), kind) {
			paths = append(paths, "/dev/dri/"+kind+strconv.Itoa(n))
		}
	}
	return paths
}

// unserved says why a GPU has not got its vendor's driver. On a host without that driver there is no telling.
func (d device) unserved(root, information string) string {
	exists := func(path ...string) bool {
		_, err := os.Lstat(filepath.Join(path...))
		return err == nil
	}
	link, _ := os.Readlink(filepath.Join(d.dir, "driver"))
	modules := map[int][]string{amd: {"amdgpu"}, intel: {"i915", "xe"}}[d.vendor]
	loaded := slices.IndexFunc(modules, func(module string) bool { return exists(root, "sys/module", module) })
	switch driver := filepath.Base(link); {
	case driver == "vfio-pci" || driver == "pci-stub":
		return "it is kept for a virtual machine, by " + driver
	case d.vendor == nvidia && exists(root, nvidiaDir) && !exists(root, nvidiaDir, d.address):
		return "the nvidia driver does not serve it"
	case field(information, "GPU Excluded") == "Yes" || field(information, "Blacklisted") == "Yes":
		return "the nvidia driver has been told to exclude it"
	case loaded >= 0 && !exists(d.dir, "driver"):
		return "the " + modules[loaded] + " driver does not serve it"
	}
	return ""
}
