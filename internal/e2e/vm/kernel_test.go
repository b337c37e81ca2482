//go:build vm

package vm

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// kernelPackage has BTF, PSI and every cgroup controller built in, so the guest
// needs no modules.
const kernelPackage = "linux-image-cloud-amd64"

// findKernel returns the path of the guest's kernel, fetching it into cache if
// it must.
func findKernel(t *testing.T, cache string) string {
	if path := os.Getenv("MUSTER_VM_KERNEL"); path != "" {
		if _, err := os.Stat(path); err != nil {
			t.Fatalf("MUSTER_VM_KERNEL: %v: give the absolute path of a kernel image, or unset it", err)
		}
		return path
	}
	path := filepath.Join(cache, "vmlinuz")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	depends, _ := exec.CommandContext(t.Context(), "apt-cache", "depends", kernelPackage).Output()
	match := regexp.MustCompile(`Depends: (linux-image-\S+)`).FindSubmatch(depends)
	if match == nil {
		t.Fatalf("apt does not know %s: run apt-get update on Debian, or set MUSTER_VM_KERNEL to a kernel image", kernelPackage)
	}

	// Unpacking beside the cache and renaming leaves no half of a kernel there.
	must(t, os.MkdirAll(cache, 0o755))
	work, err := os.MkdirTemp(cache, "kernel")
	must(t, err)
	defer os.RemoveAll(work)
	t.Logf("downloading %s", match[1])
	output(t, work, "apt-get", "download", string(match[1]))
	output(t, work, "sh", "-c", "dpkg-deb --fsys-tarfile ./*.deb | tar -x ./boot && mv boot/vmlinuz-* vmlinuz")
	must(t, os.Rename(filepath.Join(work, "vmlinuz"), path))
	return path
}
