package cgroup

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
)

func groups(t *testing.T, tree *Tree) []Group {
	t.Helper()
	list, err := tree.Groups()
	must(t, err)
	return list
}

func TestCreateRefusesBadInputAndLeavesNothing(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		for _, c := range []struct {
			name string
			l    Limits
			want string
		}{
			{"", Limits{}, "not valid"},
			{"..", Limits{}, "not valid"},
			{"a/b", Limits{}, "not valid"},
			{"cgroup.procs", Limits{}, "cgroup.procs"},
			{"task", Limits{Memory: -1}, "negative"},
			{"task", Limits{CPUs: "99999", MilliCPUs: 10, Pids: 1}, "99999"},
			{"task", Limits{CPUs: "many"}, "many"},
		} {
			g, err := tree.Create(c.name, c.l)
			wantError(t, err, c.want)
			if left := groups(t, tree); g != (Group{}) || len(left) > 0 {
				t.Errorf("Create(%q, %+v) returned %+v and left %+v", c.name, c.l, g, left)
			}
		}
	})
}

func TestCreateReplacesOnlyAnEmptyGroup(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		old := create(t, tree, "task", Limits{MilliCPUs: 900, Pids: 1})
		start(t, old, "read x")
		if _, err := tree.Create("task", Limits{}); !errors.Is(err, syscall.EBUSY) {
			t.Fatalf("creating over a live group gave %v, want EBUSY", err)
		}
		if got := groups(t, tree); !slices.Equal(got, []Group{old}) || isEmpty(t, old) {
			t.Fatalf("the groups are now %+v, want %+v with its task", got, old)
		}
		must(t, old.Kill())
		waitEmpty(t, old)
		must(t, old.Freeze())

		g := create(t, tree, "task", Limits{})
		if u := usage(t, g); u.CPU != 0 {
			t.Errorf("the new group starts with %+v", u)
		}
		start(t, g, "echo $(echo forked)").expect(t, "forked")
	})
}

func TestGroupsListsHalfMadeOnes(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		whole := create(t, tree, "a", Limits{MilliCPUs: 100, Pids: 10})
		must(t, os.Mkdir(tree.Root().child("b").Memory, 0o755))
		got := groups(t, tree)
		if len(got) != 2 || got[0] != whole || got[1].Name != "b" {
			t.Fatalf("Groups() = %+v, want %+v and b", got, whole)
		}
		for _, g := range got {
			destroy(t, g)
		}
		must(t, tree.Root().Remove())
		if got := groups(t, tree); len(got) > 0 {
			t.Errorf("Groups() = %+v after the tree was removed", got)
		}
	})
}

func TestCreateRestoresAPrunedRoot(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		first, _ := endCPUs(t)
		for _, pruned := range []Group{tree.Root(), {CPUSet: tree.Root().CPUSet}} {
			must(t, pruned.Remove())
			g := create(t, tree, "task", Limits{CPUs: first, MilliCPUs: 900, Memory: 32 * mib, Pids: 10})
			if got := start(t, g, "read x").affinity(t); got != first {
				t.Errorf("the task runs on CPUs %s, want %s", got, first)
			}
			destroy(t, g)
		}
	})
}

func TestOnlyNeededHierarchiesAreMade(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{Memory: 32 * mib})
		want := 5 // memory, cpuset, cpu, freezer and cpuacct
		switch {
		case g.isV2(g.Memory):
			want = 1
		case exists(g.Unified, "cgroup.freeze"):
			want = 4
		}
		if got := g.dirs(); len(got) != want {
			t.Errorf("the group has the directories %q, want %d", got, want)
		}
	})
}

// cycle is what every task costs this package.
func cycle(tree *Tree, name string, l Limits) error {
	g, err := tree.Create(name, l)
	if err != nil {
		return err
	}
	_, usageErr := usageOf(g)
	_, emptyErr := g.Empty()
	return errors.Join(usageErr, emptyErr, g.Remove())
}

func TestConcurrentUse(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		var all errgroup.Group
		for i := range 16 {
			all.Go(func() error {
				_, err := tree.Groups()
				return errors.Join(err, cycle(tree, strconv.Itoa(i), Limits{MilliCPUs: 10, Memory: 32 * mib}))
			})
		}
		must(t, all.Wait())
	})
}

func BenchmarkCycle(b *testing.B) {
	first, _ := endCPUs(b)
	for layout, ms := range layouts(b) {
		for kind, l := range map[string]Limits{
			"whole":    {CPUs: first, Memory: 64 * mib, Pids: 1000},
			"fraction": {CPUs: first, Memory: 64 * mib, Pids: 1000, MilliCPUs: 250},
		} {
			b.Run(layout+"/"+kind, func(b *testing.B) {
				tree := openTree(b, ms)
				for b.Loop() {
					must(b, cycle(tree, "task", l))
				}
			})
		}
	}
}

func BenchmarkUsage(b *testing.B) {
	g := create(b, openTree(b, hostMounts(b)), "task", Limits{})
	for b.Loop() {
		usage(b, g)
	}
}

func BenchmarkSetCPUs(b *testing.B) {
	first, last := endCPUs(b)
	g := create(b, openTree(b, hostMounts(b)), "task", Limits{})
	start(b, g, "read x")
	for b.Loop() {
		must(b, g.SetCPUs(first))
		first, last = last, first
	}
}
