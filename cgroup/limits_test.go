package cgroup

import (
	"io"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	mib  = 1 << 20
	spin = "while :; do :; done"
)

func TestCPUsConfineAndChange(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		first, last := endCPUs(t)
		g := create(t, tree, "task", Limits{CPUs: last})
		start(t, g, play(t, "cpus")).expect(t, "["+last+"] <nil>")
		tasks := []*task{start(t, g, "read x"), start(t, nest(t, g), "read x")}
		for _, cpu := range []string{first, last} {
			must(t, g.SetCPUs(cpu))
			for i, tk := range tasks {
				if got := tk.affinity(t); got != cpu {
					t.Errorf("task %d runs on CPUs %s, want %s", i, got, cpu)
				}
			}
		}
		wantError(t, g.SetCPUs(""), "the list is empty")
		wantError(t, g.SetCPUs("99999"), "99999")
		if got := tasks[0].affinity(t); got != last {
			t.Errorf("a refused change left the task on CPUs %s, want %s", got, last)
		}
	})
}

func TestGroupWithoutCPUsCanBeGivenThem(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		first, _ := endCPUs(t)
		g := create(t, tree, "task", Limits{})
		tk := start(t, g, "read x")
		must(t, g.SetCPUs(first))
		if got := tk.affinity(t); got != first {
			t.Errorf("the task runs on CPUs %s, want %s", got, first)
		}
	})
}

func TestQuotaHoldsBackABusyTask(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{MilliCPUs: 200})
		start(t, g, spin)
		began, before := time.Now(), usage(t, g).CPU
		var used time.Duration
		eventually(t, "the task has used 200 ms", func() bool {
			used = usage(t, g).CPU - before
			return used >= 200*time.Millisecond
		})
		// Only the upper bound is certain on a busy host.
		if share := used.Seconds() / time.Since(began).Seconds(); share > 0.3 {
			t.Errorf("the task used %.2f CPUs of a quota of 0.2", share)
		}
	})
}

func TestFractionsOfEverySize(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		for _, c := range []struct {
			milli                 int64
			quota, weight, shares string
		}{
			{1, "1000 1000000", "1", "2"},
			{9, "9000 1000000", "1", "9"},
			{10, "1000 100000", "1", "10"},
			{250, "25000 100000", "25", "256"},
			{500, "50000 100000", "50", "512"},
		} {
			g := create(t, tree, strconv.FormatInt(c.milli, 10), Limits{MilliCPUs: c.milli})
			var got, want string
			if g.isV2(g.CPU) {
				got, want = read(t, g.CPU, "cpu.max")+" "+read(t, g.CPU, "cpu.weight"), c.quota+" "+c.weight
			} else {
				got = read(t, g.CPU, "cpu.cfs_quota_us") + " " + read(t, g.CPU, "cpu.cfs_period_us") + " " + read(t, g.CPU, "cpu.shares")
				want = c.quota + " " + c.shares
			}
			if got != want {
				t.Errorf("%dm: quota, period and weight are %s, want %s", c.milli, got, want)
			}
		}
	})
}

func TestQuotaAboveTheAgentsOwn(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		must(t, tree.Root().limitCPU(Limits{MilliCPUs: 100}))
		create(t, tree, "task", Limits{MilliCPUs: 500})
		_, err := create(t, tree, "bursts", Limits{MilliCPUs: 50, PerSecond: true}).Resize(Limits{MilliCPUs: 50})
		must(t, err)
	})
}

func TestMemoryLimitKills(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		for _, where := range []string{"direct", "nested"} {
			g := create(t, tree, where, Limits{Memory: 32 * mib})
			bystander := start(t, g, "read x; echo alive; read x")
			in := g
			if where == "nested" {
				in = nest(t, g)
			}
			start(t, in, play(t, "allocate 128"))
			eventually(t, "the kill is counted", func() bool {
				n, err := g.OOMKills()
				must(t, err)
				return n > 0
			})
			if u := usage(t, g); u.OOMKills == 0 || u.PeakMemory > 34*mib {
				t.Errorf("%s: usage is %+v, want a kill and a peak within the limit", where, u)
			}
			if got, want := g.fs().DiesWhole(), g.isV2(g.Memory); got != want {
				t.Fatalf("%s: DiesWhole() = %v, want %v", where, got, want)
			}
			if g.fs().DiesWhole() {
				waitEmpty(t, g)
				continue
			}
			_, err := io.WriteString(bystander.in, "\n")
			must(t, err)
			bystander.expect(t, "alive")
		}
	})
}

func TestSwapDoesNotExtendMemory(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{Memory: 32 * mib})
		for _, c := range [][2]string{
			{"memory.swap.max", "0"},
			{"memory.memsw.limit_in_bytes", strconv.Itoa(32 * mib)},
			{"memory.swappiness", "0"},
		} {
			if exists(g.Memory, c[0]) {
				if got := read(t, g.Memory, c[0]); got != c[1] {
					t.Errorf("%s is %s, want %s", c[0], got, c[1])
				}
				return
			}
		}
	})
}

func TestPidsLimitStopsForks(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{Pids: 4})
		tk := start(t, g, "for i in 1 2 3 4 5 6; do sleep 1000 & done; echo unlimited")
		if got := tk.line(t); !strings.Contains(got, "fork") {
			t.Errorf("the task printed %q, want a failure to fork", got)
		}
		create(t, tree, "more-than-the-kernel-has", Limits{Pids: 1 << 40})
	})
}

func TestUsageOutlivesTheTask(t *testing.T) {
	onEachLayout(t, func(t *testing.T, tree *Tree) {
		g := create(t, tree, "task", Limits{})
		start(t, g, play(t, "allocate 32")).expect(t, "allocated")
		live := usage(t, g)
		if live.CPU <= 0 || live.Memory < 32*mib || live.Memory > 256*mib || live.OOMKills != 0 {
			t.Errorf("usage is %+v, want some CPU time and a little over 32 MiB", live)
		}
		must(t, g.Kill())
		waitEmpty(t, g)
		eventually(t, "the memory is free", func() bool { return usage(t, g).Memory < 16*mib })
		hasPeak := !g.isV2(g.Memory) || exists(g.Memory, "memory.peak")
		if u := usage(t, g); u.CPU < live.CPU || hasPeak && u.PeakMemory < 32*mib {
			t.Errorf("usage is %+v after the end, and was %+v before", u, live)
		}
	})
}
