package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/cgroups"

	"github.com/muster/muster/internal/cgroupfs"
)

func TestRootMissesNothing(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		if missing := tree.Missing(); len(missing) > 0 {
			t.Errorf("Missing() = %v", missing)
		}
	})
}

func TestOpenRefusesBadInput(t *testing.T) {
	for _, name := range []string{"", "..", "a/b", "a b", leafName} {
		_, err := Open(name, os.Getpid())
		wantError(t, err, "not valid")
	}
	_, err := Open(treeName(), 1<<30)
	wantError(t, err, "process 1073741824")
	_, err = mounts(nil).open(treeName(), os.Getpid())
	wantError(t, err, "no cgroup file system is mounted")
}

func TestOrdinaryUserIsToldWhatToDo(t *testing.T) {
	if os.Geteuid() == 0 {
		wantError(t, errors.New(start(t, Group{}, play(t, "open-as-nobody "+treeName())).line(t)), "run as root")
		return
	}
	tree, err := Open(treeName(), start(t, Group{}, "read x").Process.Pid)
	if err == nil { // This user has been delegated a cgroup.
		must(t, tree.Root().Remove())
		return
	}
	if !strings.Contains(err.Error(), "cgroup of its own") {
		wantError(t, err, "run as root")
	}
}

// The keeper has a cgroup apart from the test's, in every hierarchy.
func TestTreeFollowsTheKeeper(t *testing.T) {
	for layout, ms := range layouts(t) {
		t.Run(layout, func(t *testing.T) {
			home := create(t, openTree(t, ms), "home", Limits{MilliCPUs: 1000, Pids: 100, Hidden: []string{"/dev/full"}})
			keeper := start(t, home, "read x").Process.Pid
			name := treeName()
			tree, err := ms.open(name, keeper)
			must(t, err)
			t.Cleanup(func() { destroy(t, tree.Root()) })

			root := tree.Root()
			if layout == "v2" && underSystemd() {
				if got := filepath.Base(filepath.Dir(root.Unified)); got != name+".scope" {
					t.Errorf("the tree is at %s, want it in a scope of its own", root.Unified)
				}
			} else {
				for i, p := range root.paths() {
					if parent := *home.paths()[i]; *p != "" && !isBeneath(*p, parent) {
						t.Errorf("%s is not beneath the keeper's %s", *p, parent)
					}
				}
			}

			g := create(t, tree, "task", Limits{MilliCPUs: 500, Memory: 32 * mib, Pids: 10})
			start(t, g, "read x")
			again, err := ms.open(name, keeper)
			must(t, err)
			if got := groups(t, again); again.Root() != root || !slices.Equal(got, []Group{g}) || len(again.Missing()) > 0 {
				t.Errorf("opened again, the tree is %+v with %+v; want %+v with %+v", again, got, root, g)
			}

			neighbour, err := ms.open(treeName(), keeper)
			must(t, err)
			if got := groups(t, neighbour); len(got) > 0 {
				t.Errorf("another agent's tree has %+v", got)
			}
			destroy(t, neighbour.Root())
			if isEmpty(t, g) {
				t.Error("removing another agent's tree ended the task")
			}
		})
	}
}

// The unified tree of a hybrid host has no controllers to miss, but it does have
// cgroups to move between.
func unifiedOnly(t *testing.T) mounts {
	return without(hostMounts(t), func(m *mountinfo.Info) bool { return !isUnified(m) })
}

func TestLeafTakesOnlyTheKeeper(t *testing.T) {
	ms := unifiedOnly(t)
	if len(ms) == 0 {
		return // pure v1, where a cgroup may have both processes and children
	}
	home := create(t, openTree(t, hostMounts(t)), "home", Limits{})
	keeper, stranger := start(t, home, "read x"), start(t, home, "read x")
	wantIn := func(dir string, tk *task) {
		t.Helper()
		own, err := ms.locate(tk.Process.Pid)
		must(t, err)
		if own.Unified != dir {
			t.Errorf("process %d is in %s, want %s", tk.Process.Pid, own.Unified, dir)
		}
	}

	wantError(t, moveToLeaf(home.Unified, keeper.Process.Pid), fmt.Sprintf("other processes (1, such as pid %d)", stranger.Process.Pid))
	wantIn(home.Unified, keeper)
	wantIn(home.Unified, stranger)
	if got := cgroupfs.Subtree(home.Unified); len(got) > 1 {
		t.Errorf("the refusal left %q", got[1:])
	}

	must(t, stranger.Process.Kill())
	_ = stranger.Wait()
	eventually(t, "the stranger is gone", func() bool {
		pids, err := cgroups.GetPids(home.Unified)
		return err == nil && len(pids) == 1
	})
	must(t, moveToLeaf(home.Unified, keeper.Process.Pid))
	wantIn(filepath.Join(home.Unified, leafName), keeper)
}

func TestMissingLimitsAreSkipped(t *testing.T) {
	needRoot(t)
	ms, want := hostMounts(t), []Feature{CPUSet, CPUQuota, Memory, Pids}
	keeper := os.Getpid()
	if _, v2 := layouts(t)["v2"]; v2 {
		// A leaf in a cgroup that was given no controllers.
		leaf := Group{Unified: create(t, openTree(t, ms), "home", Limits{}).Unified}.child("bare").child(leafName)
		must(t, os.MkdirAll(leaf.Unified, 0o755))
		keeper = start(t, leaf, "read x").Process.Pid
	} else {
		ms = without(ms, func(m *mountinfo.Info) bool { return !strings.Contains(m.VFSOptions, "memory") })
		want = []Feature{CPUSet, CPUQuota, Pids, Freeze, Kill}
	}
	tree, err := ms.open(treeName(), keeper)
	must(t, err)
	t.Cleanup(func() { destroy(t, tree.Root()) })
	if got := tree.Missing(); !slices.Equal(got, want) {
		t.Errorf("Missing() = %v, want %v", got, want)
	}
	g := create(t, tree, "task", Limits{CPUs: "0", MilliCPUs: 10, Memory: 64 * mib, Pids: 1})
	start(t, g, "echo $(echo forked); read x").expect(t, "forked")
	must(t, g.SetCPUs("0"))
	usage(t, g)
	destroy(t, g)
}

func TestLocateInPartialAndSharedMounts(t *testing.T) {
	top := t.TempDir()
	for _, dir := range []string{"cpu/job", "memory/job", "unified"} {
		must(t, os.MkdirAll(filepath.Join(top, dir), 0o755))
		must(t, os.WriteFile(filepath.Join(top, dir, cgroups.CgroupProcesses), nil, 0o644))
	}
	ms := mounts{
		{FSType: "cgroup", VFSOptions: "rw,cpu,cpuacct", Root: "/", Mountpoint: top + "/hidden"},
		{FSType: "cgroup", VFSOptions: "rw,cpu,cpuacct", Root: "/", Mountpoint: top + "/cpu"},
		{FSType: "cgroup", VFSOptions: "rw,memory", Root: "/docker/abc", Mountpoint: top + "/memory"},
		{FSType: "cgroup2", VFSOptions: "rw", Root: "/", Mountpoint: top + "/unified"},
	}
	for _, c := range []struct{ controller, path, want string }{
		{"cpu", "/job", top + "/cpu/job"},
		{"cpuacct", "/job", top + "/cpu/job"},
		{"cpuset", "/job", ""},
		{"memory", "/docker/abc/job", top + "/memory/job"},
		{"memory", "/docker/abcdef/job", ""},
		{"", "/", top + "/unified"},
		{"", "/..", ""},
	} {
		if got := ms.dir(c.controller, map[string]string{c.controller: c.path}); got != c.want {
			t.Errorf("%q at %s: got %q, want %q", c.controller, c.path, got, c.want)
		}
	}
}
