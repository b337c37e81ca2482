package ebpf

import (
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime returns what f costs the whole process, in the kernel and in the garbage collector too.
func cpuTime(b *testing.B, f func()) time.Duration {
	var before, after unix.Timespec
	must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before))
	f()
	must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after))
	return time.Duration(after.Nano() - before.Nano())
}

// BenchmarkSample1000Tasks reads 1,000 cgroups with a sleeping process each, once a second from each source in turn.
// The pause lets the caches go cold, as they do in an agent. It reports the median CPU time of a pass.
func BenchmarkSample1000Tasks(b *testing.B) {
	const tasks = 1000
	samplers := []*Sampler{open(b, SourceEBPF), open(b, SourceProcfs)}
	parent := newCgroup(b)
	for range tasks {
		dir := nest(b, parent)
		start(b, dir, "read line")
		for _, s := range samplers {
			watch(b, s, Group{Dir: dir})
		}
	}
	var costs [2][]time.Duration
	for range 11 * b.N {
		for i, s := range samplers {
			time.Sleep(time.Second / 2)
			costs[i] = append(costs[i], cpuTime(b, func() {
				all, err := s.Read()
				must(b, err)
				between(b, "the number of groups", len(all), tasks, tasks)
			}))
		}
	}
	median := func(d []time.Duration) float64 { return slices.Sorted(slices.Values(d))[len(d)/2].Seconds() }
	traced, polled := median(costs[0]), median(costs[1])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(traced*1000, "cpu-ms-ebpf")
	b.ReportMetric(polled*1000, "cpu-ms-procfs")
	b.ReportMetric(traced*100, "%cpu-ebpf")
	b.ReportMetric(polled*100, "%cpu-procfs")
	b.ReportMetric(traced/polled, "x-procfs")
}

// BenchmarkWatch is the CPU time of a Watch and an Unwatch, which every task pays.
func BenchmarkWatch(b *testing.B) {
	dir, rounds := newCgroup(b), 10000*b.N
	for _, source := range []Source{SourceEBPF, SourceProcfs} {
		s := open(b, source)
		cost := cpuTime(b, func() {
			for range rounds {
				s.Unwatch(watch(b, s, Group{Dir: dir}))
			}
		})
		b.ReportMetric(cost.Seconds()*1e6/float64(rounds), "cpu-us-"+string(source))
	}
	b.ReportMetric(0, "ns/op")
}
