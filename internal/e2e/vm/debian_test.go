//go:build vm

package vm

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

const debianPackages = "systemd,systemd-sysv,dbus,udev,rpm"

// findDebian returns the archive of a Debian root, making it in cache if it
// must. The release is the host's, whose glibc the binary is linked to.
func findDebian(t *testing.T, cache string) string {
	release := output(t, "", "sh", "-c", `. /etc/os-release && echo "$VERSION_CODENAME"`)
	path := filepath.Join(cache, fmt.Sprintf("debian-%s-%.4x.tar", release, sha256.Sum256([]byte(debianPackages))))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	must(t, os.MkdirAll(cache, 0o755))
	work, err := os.MkdirTemp(cache, "debian")
	must(t, err)
	defer os.RemoveAll(work)
	t.Logf("making a root of Debian %s", release)
	output(t, work, "mmdebstrap", "--quiet", "--variant=minbase", "--include="+debianPackages, release, "root.tar")
	must(t, os.Rename(filepath.Join(work, "root.tar"), path))
	return path
}

// suiteUnit runs the tests that the kernel's command line names. It ends with a
// reboot, which ends QEMU, so that what the tests leave running meets a real shutdown.
const suiteUnit = `[Unit]
After=multi-user.target

[Service]
Environment=HOME=/root
ExecStart=/bin/sh -c '` + suitePath + ` -test.v -test.failfast -test.timeout 9m -test.run "$$MUSTER_GUEST_TEST"; echo "` + closingLine + `$$?"; systemctl reboot'
StandardOutput=tty
TTYPath=/dev/ttyS0
`

// testService takes one format of package through two boots of one disk.
func (f fixture) testService(t *testing.T, format string, hybrid bool) {
	root := f.unpack(t)
	root.copy(suitePath, f.suite)
	root.write("/etc/systemd/system/suite.service", suiteUnit)
	root.write("/etc/hostname", "guest\n")
	root.write("/etc/hosts", "127.0.0.1 localhost guest\n")
	for _, version := range []string{oldVersion, newVersion} {
		root.copy("/packages/"+version+"."+format, f.file(version, format))
	}
	disk := filepath.Join(t.TempDir(), "disk")
	output(t, "", "mkfs.ext4", "-q", "-d", root.dir, disk, "1G")

	args := kernelArgs + " root=/dev/nvme0n1 rw systemd.show_status=0 systemd.mask=getty.target systemd.wants=suite.service" +
		" systemd.setenv=MUSTER_GUEST_FORMAT=" + format
	if hybrid {
		args += " systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1 systemd.setenv=MUSTER_GUEST_HYBRID=1"
	}
	for _, test := range []string{"TestFirstBoot", "TestSecondBoot"} {
		must(t, boot(t, 10*time.Minute, "-smp", "2", "-kernel", f.kernel, "-append", args+" systemd.setenv=MUSTER_GUEST_TEST="+test,
			"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+disk, "-device", "nvme,drive=disk,serial=disk"))
	}
}
