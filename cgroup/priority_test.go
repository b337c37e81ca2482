package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"
	"k8s.io/utils/cpuset"
)

// shareOfLoser has two groups spin on one CPU, and returns the second's part of what both got.
// Other load on the host slows both, and leaves their proportion alone.
func shareOfLoser(t *testing.T, tree *Tree, winner, loser Limits) float64 {
	cpu, _ := endCPUs(t)
	winner.CPUs, loser.CPUs = cpu, cpu
	groups := []Group{create(t, tree, "winner", winner), create(t, tree, "loser", loser)}
	var tasks []*task
	for _, g := range groups {
		defer destroy(t, g)
		tasks = append(tasks, start(t, g, "read x; while :; do :; done"))
	}
	for _, tk := range tasks {
		_, err := tk.in.Write([]byte("\n"))
		must(t, err)
	}
	eventually(t, "the winner spins", func() bool { return usage(t, groups[0]).CPU > 50*time.Millisecond })
	won, lost := usage(t, groups[0]).CPU, usage(t, groups[1]).CPU
	eventually(t, "the winner has spun", func() bool { return usage(t, groups[0]).CPU > won+300*time.Millisecond })
	won, lost = usage(t, groups[0]).CPU-won, usage(t, groups[1]).CPU-lost
	return float64(lost) / float64(won+lost)
}

func TestPriorities(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		for name, pair := range map[string][2]Limits{
			"idle beside no quota": {{}, {MilliCPUs: 1000, Priority: Idle}},
			"idle beside a quota":  {{MilliCPUs: 1500}, {MilliCPUs: 1000, Priority: Idle}},
			"normal beside high":   {{MilliCPUs: 1500, Priority: High}, {MilliCPUs: 1500}},
		} {
			if share := shareOfLoser(t, tree, pair[0], pair[1]); share > 0.15 {
				t.Errorf("%s got %.0f%% of the CPU", name, 100*share)
			}
		}
	})
}

func TestIdleGroupIsRepairedAndHurried(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		limits := Limits{MilliCPUs: 500, Priority: Idle}
		g := create(t, tree, "task", limits)
		start(t, g, "read x")
		wantRepairs(t, g, limits, 0)
		must(t, cgroups.WriteFile(g.CPU, "cpu.idle", "0"))
		wantRepairs(t, g, limits, 1)
		must(t, g.Kill())
		if got := read(t, g.CPU, "cpu.idle"); got != "0" {
			t.Errorf("cpu.idle is %s while it dies", got)
		}
	})
}

func TestMems(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		const show = "sed -n 's/^Mems_allowed_list:.//p' /proc/self/status"
		all, err := cpuset.Parse(start(t, create(t, tree, "all", Limits{}), show).line(t))
		must(t, err)
		first, last := strconv.Itoa(slices.Min(all.List())), strconv.Itoa(slices.Max(all.List()))
		limits := Limits{Mems: last}
		g := create(t, tree, "task", limits)
		start(t, g, show).expect(t, last)
		wantRepairs(t, g, limits, 0)
		if first != last {
			must(t, cgroups.WriteFile(g.CPUSet, "cpuset.mems", first))
			wantRepairs(t, g, limits, 1)
			start(t, g, show).expect(t, last)
		}
		if !g.isV2(g.CPUSet) {
			start(t, create(t, tree, "foreign", Limits{Mems: "1000"}), show).expect(t, all.String())
		}
	})
}

func TestProtect(t *testing.T) {
	onEachLayout(t, func(t *testing.T, outer *Tree) {
		limits := Limits{Protected: 32 * mib}
		if root := outer.Root(); !root.isV2(root.Memory) {
			must(t, outer.Protect(32*mib))
			if got := read(t, create(t, outer, "task", limits).Memory, "memory.swappiness"); got != "0" {
				t.Errorf("its swappiness is %s", got)
			}
			return
		}
		// The outer tree stands for a slice to which an admin has given a value.
		slice := outer.Root().Unified
		must(t, writeInt(slice, "memory.min", 8*mib))
		scope := create(t, outer, "scope", Limits{})
		root, err := makeV2(Group{Name: "tree", Unified: filepath.Join(scope.Unified, "tree")})
		must(t, err)
		tree := newTree(root)
		g := create(t, tree, "task", limits)
		for _, total := range []int64{32 * mib, 64 * mib, 0} {
			must(t, tree.Protect(total))
			for dir, want := range map[string]int64{g.Memory: 32 * mib, root.Memory: total, scope.Memory: total, slice: 8 * mib} {
				if got := read(t, dir, "memory.min"); got != strconv.FormatInt(want, 10) {
					t.Errorf("with %d protected, %s has %s, want %d", total, dir, got, want)
				}
			}
		}
		must(t, writeInt(g.Memory, "memory.min", 0))
		wantRepairs(t, g, limits, 1)
	})
}

func TestTakenLeavesOutThePageCache(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		// The holes of a sparse file are cached on a disk, and on tmpfs take no memory at all.
		path := filepath.Join(t.TempDir(), "sparse")
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, os.Truncate(path, 64*mib))
		g := create(t, tree, "task", Limits{})
		start(t, g, "cat "+path+" "+path+" >/dev/null; "+play(t, "allocate 16")).expect(t, "allocated")
		eventually(t, "only its own memory counts", func() bool {
			cpu, memory, err := g.fs().Taken()
			must(t, err)
			return cpu > 0 && memory >= 15*mib && memory < 60*mib
		})
	})
}
