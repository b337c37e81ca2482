package ebpf

import (
	"fmt"
	"testing"
	"time"
)

// Other work on the host turns CPU time into wait, and leaves their sum as it is. So these tests hold under load.

func wantDemand(t *testing.T, s *Sampler, id ID, threads int) sample {
	t.Helper()
	r := measure(t, s, id, time.Second)
	tolerance := 0.1
	if s.Source() == SourceProcfs {
		tolerance = 0.25 // It does not see a wait until it is over.
	}
	r.wantCPUs(t, "the demand", r.CPU+r.Wait, float64(threads)*(1-tolerance), float64(threads)*(1+tolerance))
	return r
}

func TestFourBusyProcessesOnOneCPU(t *testing.T) {
	fromEachSource(t, func(t *testing.T, s *Sampler) {
		dir, idle := newCgroup(t), newCgroup(t)
		id, idleID := watch(t, s, Group{Dir: dir}), watch(t, s, Group{Dir: idle})
		startBusy(t, dir, 2)
		startBusy(t, nest(t, nest(t, dir)), 2)
		r := wantDemand(t, s, id, 4)
		r.wantCPUs(t, "the use", r.CPU, 0.01, 1.1)
		between(t, "the threads", r.Threads, 4, 4)
		if got := read(t, s, idleID); got != (Counters{Source: s.Source()}) {
			t.Errorf("an empty group has %+v", got)
		}
	})
}

func TestThreadsCount(t *testing.T) {
	fromEachSource(t, func(t *testing.T, s *Sampler) {
		dir := newCgroup(t)
		id := watch(t, s, Group{Dir: dir})
		start(t, dir, play(t, "three-busy-threads"))
		eventually(t, "the threads are busy", func() bool {
			r := measure(t, s, id, 300*time.Millisecond)
			return r.Threads >= 3 && r.CPU+r.Wait > r.shortest*5/2
		})
	})
}

func TestThrottlingIsWait(t *testing.T) {
	fromEachSource(t, func(t *testing.T, s *Sampler) {
		dir := newCgroup(t)
		id := watch(t, s, Group{Dir: dir})
		limit(t, dir, start(t, dir, busy), 10*time.Millisecond, 50*time.Millisecond)
		r := wantDemand(t, s, id, 1)
		r.wantCPUs(t, "the use", r.CPU, 0.01, 0.3)
	})
}

func TestUnfinishedWaitCounts(t *testing.T) {
	s, dir := open(t, SourceEBPF), newCgroup(t)
	id := watch(t, s, Group{Dir: dir})
	// Each wait is longer than a sample.
	limit(t, dir, start(t, dir, busy), 20*time.Millisecond, time.Second)
	for range 2 {
		r := measure(t, s, id, 400*time.Millisecond)
		r.wantCPUs(t, "the demand", r.CPU+r.Wait, 0.85, 1.15)
		between(t, "the threads", r.Threads, 1, 1)
	}
}

// The cgroup's own count is the reference. Reads go on while the children end, to catch one that is counted twice.
func TestShortLivedChildren(t *testing.T) {
	fromEachSource(t, func(t *testing.T, s *Sampler) {
		for _, interleaved := range []bool{false, true} {
			const children = 100
			dir := newCgroup(t)
			id := watch(t, s, Group{Dir: dir})
			tk := start(t, dir, fmt.Sprintf("i=0; while [ $((i+=1)) -le %d ]; do (:); done", children))
			done := make(chan error, 1)
			go func() { done <- tk.Wait() }()
			var last Counters
			step := func() {
				now := read(t, s, id)
				if now.CPU < last.CPU || now.Wait < last.Wait {
					t.Errorf("the totals fell from %+v to %+v", last, now)
				}
				last = now
			}
			for interleaved && len(done) == 0 {
				step()
			}
			must(t, <-done)
			if !interleaved {
				step()
				between(t, "the threads", last.Threads, map[Source]int{SourceEBPF: children + 1, SourceProcfs: 1}[s.Source()], children+1)
			}
			eventually(t, "all CPU time is counted", func() bool { step(); return last.CPU >= usage(t, dir)*97/100 })
			t.Logf("%+v, of %v", last, usage(t, dir))
			between(t, "the CPU time", last.CPU, 0, usage(t, dir)*103/100)
		}
	})
}

func TestWaitOfUnseenProcessesCounts(t *testing.T) {
	s, dir := open(t, SourceEBPF), newCgroup(t)
	id := watch(t, s, Group{Dir: dir})
	begin := time.Now()
	tasks := startBusy(t, dir, 4)
	started := time.Now()
	eventually(t, "they have run", func() bool { return usage(t, dir) > 200*time.Millisecond })
	least := 4 * time.Since(started)
	for _, tk := range tasks {
		tk.kill()
	}
	c := read(t, s, id)
	between(t, "the demand", c.CPU+c.Wait, least*9/10, 4*time.Since(begin))
	between(t, "the threads", c.Threads, 4, 4)
}

func TestRestartOnRunningTasks(t *testing.T) {
	fromEachSource(t, func(t *testing.T, old *Sampler) {
		dir := newCgroup(t)
		id := watch(t, old, Group{Dir: dir})
		startBusy(t, dir, 2)
		eventually(t, "they have a past", func() bool { return read(t, old, id).Wait > 500*time.Millisecond })
		must(t, old.Close())

		s := open(t, old.Source())
		begin := time.Now()
		id = watch(t, s, Group{Dir: dir})
		first := read(t, s, id)
		between(t, "the first total", first.CPU+first.Wait, 0, 2*time.Since(begin)+100*time.Millisecond)
		wantDemand(t, s, id, 2)
	})
}

// Two agents on one host, and within one a group inside another and a group that is watched twice.
func TestWatchesDoNotDisturbEachOther(t *testing.T) {
	a, b := open(t, SourceEBPF), open(t, SourceEBPF)
	outer := newCgroup(t)
	inner := nest(t, outer)
	watches := []struct {
		s  *Sampler
		id ID
	}{{a, watch(t, a, Group{Dir: inner})}, {a, watch(t, a, Group{Dir: outer})}, {a, watch(t, a, Group{Dir: inner})}, {b, watch(t, b, Group{Dir: inner})}}
	a.Unwatch(watch(t, a, Group{Dir: inner}))
	tk := start(t, inner, busy)
	eventually(t, "it has run", func() bool { return read(t, a, watches[0].id).CPU > 100*time.Millisecond })
	tk.kill()
	used := usage(t, inner)
	for i, w := range watches {
		eventually(t, "all CPU time is counted", func() bool { return read(t, w.s, w.id).CPU >= used*97/100 })
		between(t, fmt.Sprint("the CPU time of watch ", i), read(t, w.s, w.id).CPU, 0, used*11/10)
	}
}
