package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/cgroups"

	"github.com/muster/muster/internal/cgroupfs"
)

func wantRepairs(t *testing.T, g Group, l Limits, atLeast int) {
	t.Helper()
	repaired, err := g.Repair(l)
	must(t, err)
	if len(repaired) < atLeast || atLeast == 0 && len(repaired) > 0 {
		t.Fatalf("it repaired %q, want %d", repaired, atLeast)
	}
}

func TestRepair(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		first, last := endCPUs(t)
		limits := Limits{CPUs: first, MilliCPUs: 250, Memory: 64<<20 + 1}
		g := create(t, tree, "task", limits)
		tk := start(t, g, "cat")
		wantRepairs(t, g, limits, 0)
		for _, other := range []Limits{{CPUs: last, MilliCPUs: 5, Memory: 32 << 20}, {CPUs: last}} {
			wantRepairs(t, g, other, 2)
			wantRepairs(t, g, other, 0)
			wantRepairs(t, g, limits, 2)
			wantRepairs(t, g, limits, 0)
			if got := tk.affinity(t); got != first {
				t.Fatalf("the task runs on CPUs %s, want %s", got, first)
			}
			for _, s := range g.settings(limits) {
				want := map[string]string{"cpu.max": "25000 100000", "cpu.cfs_quota_us": "25000", "cpu.cfs_period_us": "100000", "cpuset.cpus": first}[s.file]
				if want == "" {
					want = strconv.Itoa(64 << 20)
				}
				if got, err := s.read(); got != want && !cgroupfs.Gone(err) {
					t.Errorf("%s is %q, want %q", s.file, got, want)
				}
			}
		}
		destroy(t, g)
		wantRepairs(t, g, limits, 0)
	})
}

func TestRepairDoesNotKill(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{})
		start(t, g, play(t, "allocate 64")).expect(t, "allocated")
		_, err := g.Repair(Limits{Memory: 32 << 20})
		wantError(t, err, "would kill it")
		if isEmpty(t, g) || usage(t, g).OOMKills > 0 {
			t.Fatal("the task was killed")
		}
	})
}

// FuzzFiles gives every file of a group the same content, in a plain folder.
func FuzzFiles(f *testing.F) {
	for _, seed := range []string{
		"", "max\n", "-1\n", "0-3,8\n", "18446744073709551615\n", "12\n0\n",
		"populated 1\nusage_usec 18446744073709551615\ninactive_file 7\ntotal_inactive_file 9223372036854775808\noom_kill 2\n",
	} {
		f.Add(seed)
	}
	cgroups.TestMode = true
	f.Cleanup(func() { cgroups.TestMode = false })
	dir := f.TempDir()
	shared := filepath.Join(dir, "content")
	must(f, os.WriteFile(shared, nil, 0o600))
	for _, file := range []string{
		"cgroup.events", "cgroup.procs", "cpu.stat", "cpuacct.usage", "memory.current", "memory.peak", "memory.stat", "memory.events",
		"memory.usage_in_bytes", "memory.max_usage_in_bytes", "memory.oom_control", "memory.oom.group",
	} {
		must(f, os.Link(shared, filepath.Join(dir, file)))
	}
	f.Fuzz(func(t *testing.T, content string) {
		must(t, os.WriteFile(shared, []byte(content), 0o600))
		for _, g := range []Group{{Unified: dir, CPUSet: dir, CPU: dir, Memory: dir}, {CPUSet: dir, CPU: dir, Memory: dir, CPUAcct: dir}} {
			if u, _ := usageOf(g); u.CPU < 0 || u.Memory < 0 || u.PeakMemory < 0 || u.OOMKills < 0 {
				t.Errorf("the usage is %+v", u)
			}
			if empty, err := g.Empty(); empty && err != nil {
				t.Errorf("the group is empty, in spite of %v", err)
			}
			_, _ = g.Processes()
			g.fs().DiesWhole()
			for _, s := range g.settings(Limits{CPUs: "0-1", MilliCPUs: 500, Memory: 1 << 20}) {
				if s.holds(content) && s.holds(content+"0") {
					t.Errorf("%s takes both %q and ten times that", s.file, content)
				}
			}
		}
	})
}

func FuzzLocate(f *testing.F) {
	f.Add("/", "/a/b")
	f.Add("/a", "/a/../..")
	f.Add("/..", "/../x")
	dir := f.TempDir()
	mount := filepath.Join(dir, "mount")
	must(f, os.MkdirAll(filepath.Join(mount, "a", "b"), 0o700))
	for _, in := range []string{dir, mount, filepath.Join(mount, "a", "b")} {
		must(f, os.WriteFile(filepath.Join(in, cgroups.CgroupProcesses), nil, 0o600))
	}
	f.Fuzz(func(t *testing.T, root, path string) {
		ms := mounts{&mountinfo.Info{FSType: "cgroup2", Root: root, Mountpoint: mount}}
		if got := ms.dir("", map[string]string{"": path}); got != "" && got != mount && !isBeneath(got, mount) {
			t.Fatalf("it found %s, outside the mount", got)
		}
	})
}
