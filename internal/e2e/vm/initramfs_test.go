//go:build vm

package vm

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Paths in the guest.
const (
	suitePath  = "/suite.test"
	musterPath = "/usr/local/bin/muster"
)

// closingLine is followed by the suite's exit status.
const closingLine = "the suite exited with status "

// firstInit leaves the kernel's own root file system for a copy on tmpfs,
// because pivot_root, which containers need, refuses to leave that one.
const firstInit = `#!/bin/sh
mkdir /new
mount -t tmpfs -o mode=755 tmpfs /new
for f in /*; do [ "$f" = /new ] || cp -a "$f" /new/; done
exec switch_root /new /sbin/init
`

// secondInit is process 1 while the suite runs. A shell that waits for a child
// also reaps the orphans that it is given.
const secondInit = `#!/bin/sh
export PATH=/usr/local/bin:/usr/bin:/bin HOME=/root USER=root MUSTER_GUEST=1 MUSTER_BINARY=%s
(
	set -e
	mkdir -p /proc /sys /dev /tmp /run /root
	mount -t proc proc /proc
	mount -t sysfs sysfs /sys
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mount -t devtmpfs devtmpfs /dev
	mkdir /dev/pts /dev/shm
	mount -t devpts -o ptmxmode=666 devpts /dev/pts
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr
	chmod 1777 /tmp /dev/shm
	hostname guest
	ip link set lo up
	cgroup=%s
	if [ -n "$cgroup" ]; then
		echo +cpuset +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
		mkdir -p "/sys/fs/cgroup/$cgroup"
		echo 0 >"/sys/fs/cgroup/$cgroup/cgroup.procs"
	fi
	cd /tmp
	exec %s -test.v -test.run %s -test.timeout %s </dev/null
)
echo "%s$?"
stty -F /dev/ttyS0 onlcr # Setting a mode waits for the output to drain.
poweroff -f
`

// buildInitramfs builds a suite and returns the archive of a root file system
// that runs it.
func buildInitramfs(t *testing.T, repo string, s suite) string {
	dir := t.TempDir()
	root := tree{t, filepath.Join(dir, "root")}

	output(t, repo, "go", "test", "-c", "-ldflags=-w", "-o", root.place(suitePath), s.pkg)
	root.addLibraries(suitePath)
	muster := ""
	if s.muster {
		muster = musterPath
		output(t, repo, "go", "build", "-ldflags=-w", "-o", root.place(muster), "./cmd/muster")
		root.addLibraries(muster)
	}
	root.addBusybox()
	for _, tool := range s.tools {
		root.addTool(tool)
	}
	root.write("/init", firstInit)
	// The suite's own timeout comes first, so that a hang prints its stacks.
	root.write("/sbin/init", fmt.Sprintf(secondInit, muster, quote(s.cgroup), suitePath, quote(s.run), s.timeout*3/4, closingLine))
	root.write("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/tmp:/bin/sh\n")
	root.write("/etc/group", "root:x:0:\nnobody:x:65534:\n")
	root.write("/etc/hosts", "127.0.0.1 localhost guest\n")
	root.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")

	// Whatever the host's user and umask, root owns the files and all may read them.
	output(t, root.dir, "sh", "-c", "chmod -R u=rwX,go=rX . && find . | cpio --quiet -o -H newc -R 0:0 >../initramfs")
	return filepath.Join(dir, "initramfs")
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// A tree is the guest's root file system while it is a folder on the host.
type tree struct {
	t   *testing.T
	dir string
}

// place returns the host's path for a path in the guest, whose folder it makes.
func (r tree) place(path string) string {
	path = filepath.Join(r.dir, path)
	must(r.t, os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func (r tree) write(path, content string) {
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") || strings.HasPrefix(content, elf.ELFMAG) {
		mode = 0o755
	}
	must(r.t, os.WriteFile(r.place(path), []byte(content), mode))
}

func (r tree) copy(path, from string) {
	content, err := os.ReadFile(from)
	must(r.t, err)
	r.write(path, string(content))
}

// addTool copies one of the host's programs.
func (r tree) addTool(name string) {
	path, err := exec.LookPath(name)
	must(r.t, err)
	r.copy("/usr/bin/"+name, path)
	r.addLibraries("/usr/bin/" + name)
}

func (r tree) addBusybox() {
	r.addTool("busybox")
	must(r.t, os.Symlink("usr/bin", r.place("/bin")))
	for applet := range strings.FieldsSeq(output(r.t, "", "busybox", "--list")) {
		if applet != "busybox" {
			must(r.t, os.Symlink("busybox", r.place("/usr/bin/"+applet)))
		}
	}
}

// addLibraries copies the loader and the shared libraries of a program, if any.
func (r tree) addLibraries(program string) {
	f, err := elf.Open(r.place(program))
	must(r.t, err)
	defer f.Close()
	if f.Section(".interp") == nil {
		return
	}
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(output(r.t, "", "ldd", r.place(program)), -1) {
		r.copy(match[1], match[1])
	}
}
