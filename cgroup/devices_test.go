package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// memoryDevice makes another node for a harmless device: 5 is zero, 7 is full.
func memoryDevice(t *testing.T, minor uint32) string {
	path := filepath.Join(t.TempDir(), "card")
	must(t, unix.Mknod(path, unix.S_IFCHR|0o666, int(unix.Mkdev(1, minor))))
	return path
}

func isDevicesV1(m *mountinfo.Info) bool {
	return slices.Contains(strings.Split(m.VFSOptions, ","), "devices")
}

func TestHiddenDevices(t *testing.T) {
	all := layouts(t)
	if hybrid, ok := all["hybrid"]; ok {
		all["hybrid, by a filter"] = without(hybrid, isDevicesV1)
	}
	for name, ms := range all {
		t.Run(name, func(t *testing.T) {
			tree := openTree(t, ms)
			zero, full := memoryDevice(t, 5), memoryDevice(t, 7)
			try := fmt.Sprintf(`for f in %s %s /dev/full /dev/null; do (: <$f) 2>/dev/null && printf y || printf n; done; echo`, zero, full)
			start(t, create(t, tree, "all", Limits{}), try).expect(t, "yyyy")
			if exists(tree.Root().Devices, ".") {
				t.Error("the devices hierarchy was touched with nothing to hide")
			}
			must(t, tree.CanHide([]string{zero, full}))
			start(t, create(t, tree, "one", Limits{Hidden: []string{full, "/dev/unplugged"}}), try).expect(t, "ynny")
			none := create(t, tree, "none", Limits{Hidden: []string{zero, full}})
			start(t, nest(t, none), try).expect(t, "nnny")
			wantError(t, tree.CanHide([]string{os.Args[0] + "/below"}), "stat")
			wantError(t, tree.CanHide([]string{"/"}), "/ is not a device node")
		})
	}
}

// A container on v1 has a list of allowed devices, where the host has none.
func TestHidingBeneathAList(t *testing.T) {
	ms := hostMounts(t)
	tree := openTree(t, ms)
	dir := tree.Root().Devices
	if dir == "" {
		return
	}
	full := memoryDevice(t, 7)
	must(t, ensureDir(dir))
	must(t, cgroups.WriteFile(dir, "devices.deny", "a"))
	for _, device := range []string{"c 1:3 rwm", "c 1:7 rwm", "c *:* m"} {
		must(t, cgroups.WriteFile(dir, "devices.allow", device))
	}
	must(t, tree.CanHide([]string{full}))
	g := create(t, tree, "task", Limits{Hidden: []string{full}})
	start(t, g, "(: <"+full+") 2>/dev/null || echo hidden").expect(t, "hidden")
	must(t, cgroups.WriteFile(dir, "devices.allow", "c 1:* rw"))
	wantError(t, tree.CanHide([]string{full}), `allows "c 1:* rw"`)

	bare := openTree(t, without(without(ms, isUnified), isDevicesV1))
	wantError(t, bare.CanHide([]string{full}), "not mounted")
}
