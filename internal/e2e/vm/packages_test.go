//go:build vm

package vm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The guest's tests know these too.
const (
	oldVersion = "1.0.0~rc.1"
	newVersion = "1.0.0+1.gabc"
)

// A fixture is what the tests of the packages share.
type fixture struct {
	repo   string
	dist   string // holds both formats in both versions
	debian string // the archive of a root
	kernel string
	suite  string // the test binary of package guest
}

func TestPackages(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("these tests need root, to install the packages in scratch roots")
	}
	needTools(t, "qemu-system-x86, mmdebstrap, e2fsprogs, lintian and rpm", qemu, "mmdebstrap", "mkfs.ext4", "lintian", "rpm")
	f := fixture{repo: filepath.Dir(output(t, "", "go", "env", "GOMOD")), dist: t.TempDir(), suite: filepath.Join(t.TempDir(), "suite")}
	f.kernel, f.debian = findKernel(t, filepath.Join(f.repo, ".cache")), findDebian(t, filepath.Join(f.repo, ".cache"))
	for _, version := range []string{oldVersion, newVersion} {
		output(t, f.repo, "make", "packages", "VERSION="+version, "OUT="+t.TempDir(), "DIST="+f.dist)
	}
	output(t, f.repo, "go", "test", "-c", "-tags", "vm", "-ldflags=-w", "-o", f.suite, "./internal/e2e/vm/guest")

	t.Run("lintian", func(t *testing.T) {
		// The binary has Go's default, a fixed address: it is executed for every command, and relocating it would cost each.
		const known = "W: muster: hardening-no-pie [usr/bin/muster]"
		if got := output(t, "", "lintian", "--allow-root", f.file(newVersion, "deb"), f.links("deb")); got != known {
			t.Errorf("lintian says:\n%s", got)
		}
	})
	t.Run("deb-in-chroot", f.testDebInChroot)
	t.Run("rpm-in-root", f.testRPMInRoot)
	t.Run("make-install", f.testMakeInstall)
	t.Run("deb-on-cgroup-v2", func(t *testing.T) {
		t.Parallel()
		f.testService(t, "deb", false)
	})
	t.Run("rpm-on-hybrid", func(t *testing.T) {
		t.Parallel()
		f.testService(t, "rpm", true)
	})
}

func (f fixture) file(version, format string) string {
	if format == "deb" {
		return filepath.Join(f.dist, "muster_"+version+"_amd64.deb")
	}
	return filepath.Join(f.dist, "muster-"+version+"-1.x86_64.rpm")
}

// links is the package muster-slurm, in the new version.
func (f fixture) links(format string) string {
	if format == "deb" {
		return filepath.Join(f.dist, "muster-slurm_"+newVersion+"_all.deb")
	}
	return filepath.Join(f.dist, "muster-slurm-"+newVersion+"-1.noarch.rpm")
}

// unpack returns a fresh Debian root.
func (f fixture) unpack(t *testing.T) tree {
	root := tree{t, t.TempDir()}
	output(t, root.dir, "tar", "--numeric-owner", "-xf", f.debian)
	return root
}

func (r tree) chroot(args ...string) string {
	r.t.Helper()
	return output(r.t, "", "chroot", append([]string{r.dir}, args...)...)
}

func (r tree) read(path string) string {
	r.t.Helper()
	content, err := os.ReadFile(filepath.Join(r.dir, path))
	must(r.t, err)
	return string(content)
}

// has checks the mode of a file, as ls prints it.
func (r tree) has(path, mode string) {
	r.t.Helper()
	if info, err := os.Lstat(filepath.Join(r.dir, path)); err != nil {
		r.t.Error(err)
	} else if got := info.Mode().String(); got != mode {
		r.t.Errorf("%s is %s, want %s", path, got, mode)
	}
}

func (r tree) lacks(paths ...string) {
	r.t.Helper()
	for _, path := range paths {
		if _, err := os.Lstat(filepath.Join(r.dir, path)); err == nil {
			r.t.Errorf("%s exists", path)
		}
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
