package runner

import (
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
	"github.com/muster/muster/internal/wire"
)

// BenchmarkTrue times a pinned task from its order to the report of its end.
func BenchmarkTrue(b *testing.B) {
	for _, enforce := range []Enforce{EnforceAuto, EnforceNone} {
		b.Run(string(enforce), func(b *testing.B) { runArray(b, newNode(b, enforce), 1) })
	}
}

// BenchmarkThroughput keeps every CPU busy with such tasks.
func BenchmarkThroughput(b *testing.B) {
	n := newNode(b, EnforceAuto)
	runArray(b, n, len(n.config.CPUs))
}

func runArray(b *testing.B, n *node, cpus int) {
	array, running := n.command("true"), make([]*task, cpus)
	for index := 0; b.Loop(); index++ {
		cpu, next := index%cpus, *array
		next.Key.Index, next.Room.CPUs = index, n.config.CPUs[cpu:cpu+1]
		orders := wire.Orders{Stamp: n.link, Run: []wire.Assignment{next.Assignment}, Programs: []wire.Program{next.Program}}
		if previous := running[cpu]; previous != nil {
			orders.Acknowledge = []wire.Key{previous.endsWith(wire.Exited, 0).Key}
		}
		must(b, wire.Send(n.conn, orders))
		running[cpu] = &next
	}
}

// percentOfASecond is the CPU time that f costs the whole process, in the kernel and the garbage collector too.
func percentOfASecond(b *testing.B, f func()) float64 {
	var before, after unix.Timespec
	must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before))
	f()
	must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after))
	return 100 * time.Duration(after.Nano()-before.Nano()).Seconds()
}

// BenchmarkMeasure1000Tasks reports the percentage of a CPU that a runner takes beside 1,000 sleeping tasks, and then
// the median for reading each kind of figure from all of them once a second. The pauses let the caches go cold.
func BenchmarkMeasure1000Tasks(b *testing.B) {
	n := newNode(b, EnforceRequired)
	var last *task
	var families []family
	for range 1000 {
		last = n.command("sleep", "1000").start()
		families = append(families, family{group: last.group()})
	}
	eventually(b, "the last has settled", func() bool { return last.samples() > 2*settleRounds })
	const seconds = 2 * rereadEvery
	b.ReportMetric(percentOfASecond(b, func() { time.Sleep(seconds * time.Second) })/seconds, "%cpu-runner")
	n.shutDown()

	reads := map[string]func(family){
		"time+memory": func(f family) {
			_, _, err := f.taken(nil)
			must(b, err)
		},
		"pressure": func(f family) { cgroupfs.Group(f.group).Pressure() },
		"io":       func(f family) { f.io(nil) },
	}
	costs := map[string][]float64{}
	for range 11 * b.N {
		for name, read := range reads {
			time.Sleep(time.Second / 3)
			costs[name] = append(costs[name], percentOfASecond(b, func() {
				for _, f := range families {
					read(f)
				}
			}))
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, all := range costs {
		b.ReportMetric(slices.Sorted(slices.Values(all))[len(all)/2], "%cpu-"+name)
	}
}
