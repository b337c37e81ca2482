package cgroup

import (
	"errors"
	"strconv"
	"syscall"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/opencontainers/cgroups"

	"github.com/muster/muster/internal/cgroupfs"
)

func TestFreezeStopsAndThawResumes(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{})
		start(t, g, spin)
		must(t, g.Freeze())
		eventually(t, "the group is frozen", func() bool { return isFrozen(t, g) })
		if isEmpty(t, g) {
			t.Error("a frozen group counts as empty")
		}
		frozen := usage(t, g).CPU
		must(t, g.Thaw())
		eventually(t, "the task runs again", func() bool { return usage(t, g).CPU > frozen+20e6 })
	})
}

func TestSignalReachesNestedGroupsOnly(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		const script = "trap 'echo term; exit' TERM; trap 'echo usr1; exit' USR1; echo ready; while :; do sleep 1000 & wait; done"
		g, other := create(t, tree, "task", Limits{}), create(t, tree, "other", Limits{})
		outer, inner, neighbour := start(t, g, script), start(t, nest(t, g), script), start(t, other, script)
		for _, tk := range []*task{outer, inner, neighbour} {
			tk.expect(t, "ready")
		}
		must(t, g.Signal(syscall.SIGTERM))
		must(t, other.Signal(syscall.SIGUSR1))
		for tk, want := range map[*task]string{outer: "term", inner: "term", neighbour: "usr1"} {
			// A shell may also report how its sleep ended.
			eventually(t, "the task prints "+want, func() bool { return tk.line(t) == want })
		}
	})
}

func TestKillEndsEverything(t *testing.T) {
	cases := map[string]func(t *testing.T, g Group){
		"detached": func(t *testing.T, g Group) {
			must(t, start(t, g, "setsid sleep 1000 &").Wait())
		},
		"forking": func(t *testing.T, g Group) {
			start(t, g, "for i in 1 2 3; do while :; do (sleep 1000 &); done & done; wait")
			eventually(t, "there are many processes", func() bool {
				pids, err := cgroups.GetAllPids(g.tracker())
				return err == nil && len(pids) > 20
			})
		},
		"frozen": func(t *testing.T, g Group) {
			inner := nest(t, g)
			start(t, g, "read x")
			start(t, inner, "read x")
			must(t, errors.Join(inner.Freeze(), g.Freeze()))
			eventually(t, "the group is frozen", func() bool { return isFrozen(t, g) })
		},
	}
	kills := map[string]func(Group) error{"Kill": Group.Kill, "without cgroup.kill": Group.killEach}
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		for name, populate := range cases {
			for how, kill := range kills {
				t.Run(name+"/"+how, func(t *testing.T) {
					g := create(t, tree, "task", Limits{Pids: 500})
					populate(t, g)
					if isEmpty(t, g) {
						t.Fatal("the group is empty before the kill")
					}
					must(t, kill(g))
					waitEmpty(t, g)
					must(t, g.Remove())
					wantGone(t, g)
				})
			}
		}
	})
}

func TestRemoveLeavesALiveGroupWhole(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{MilliCPUs: 900, Pids: 10})
		start(t, nest(t, g), "read x")
		idle := create(t, tree, "idle", Limits{})
		for _, busy := range []Group{g, tree.Root()} {
			if err := busy.Remove(); !errors.Is(err, syscall.EBUSY) {
				t.Errorf("removing %s gave %v, want EBUSY", busy.Name, err)
			}
		}
		for _, dir := range append(g.dirs(), idle.dirs()...) {
			if !exists(dir, ".") {
				t.Errorf("%s is gone", dir)
			}
		}
	})
}

func wantNothingThere(t *testing.T, g Group) {
	t.Helper()
	kills, err := g.OOMKills()
	must(t, errors.Join(err, g.Signal(syscall.SIGTERM), g.Kill(), g.Remove()))
	if u := usage(t, g); u != (cgroupfs.Usage{}) || kills != 0 || !isEmpty(t, g) || g.fs().DiesWhole() {
		t.Errorf("usage is %+v with %d kills, want an empty group that has used nothing", u, kills)
	}
}

func TestRemovedGroupIsEmpty(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{Memory: 32 * mib})
		must(t, g.Remove())
		wantNothingThere(t, g)
	})
}

func TestZeroGroupIsNone(t *testing.T) {
	var g Group
	wantNothingThere(t, g)
	must(t, g.SetCPUs("0"))
	if e, err := g.fs().Handle().Entrance(); err != nil || e.Dir != 0 || e.Files != nil {
		t.Errorf("Entrance() = %+v, %v, want nothing", e, err)
	}
	if err := g.Freeze(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("Freeze() = %v, want ErrUnsupported", err)
	}
}

func TestAddMovesAProcessIntoEveryHierarchy(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		from, to := create(t, tree, "from", Limits{Pids: 9}), create(t, tree, "to", Limits{Pids: 9})
		pid := start(t, from, "read x").Process.Pid
		wantError(t, to.Add(0), "0 is not the id of a process")
		must(t, to.Add(pid))
		for _, dir := range to.dirs() {
			if got := read(t, dir, "cgroup.procs"); got != strconv.Itoa(pid) {
				t.Errorf("%s holds %q, want process %d", dir, got, pid)
			}
		}
		must(t, from.Remove())
		wantError(t, from.Add(pid), `join cgroup "from"`)
	})
}

func TestEntryWithoutClone3(t *testing.T) {
	probe := cgroupfs.CanCloneInto
	cgroupfs.CanCloneInto = func() bool { return false }
	defer func() { cgroupfs.CanCloneInto = probe }()
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{})
		h := g.fs().Handle()
		defer h.Close()
		if e, err := h.Entrance(); err != nil || e.Dir != 0 {
			t.Errorf("Entrance() = %+v, %v, want no directory to clone into", e, err)
		}
		start(t, g, "read x")
		if isEmpty(t, g) {
			t.Error("the task is not in the group")
		}
	})
}

// Keepers of older releases have these bytes on disk.
func TestGroupEncodingIsFixed(t *testing.T) {
	const stored = "\xa8\x01an\x02au\x03as\x04ac\x05am\x06ap\x07af\x08aa"
	want := Group{Name: "n", Unified: "u", CPUSet: "s", CPU: "c", Memory: "m", Pids: "p", Freezer: "f", CPUAcct: "a"}
	var got Group
	must(t, cbor.Unmarshal([]byte(stored), &got))
	if got != want {
		t.Errorf("decoded %+v, want %+v", got, want)
	}
}
