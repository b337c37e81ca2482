package workflow

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/workflowtest"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkTenThousandWorkflows is the CPU time of the process for an hour of the virtual clock. That has the engine,
// the scheduler placing every step, the log's encoding, a second copy of the state, pruning and garbage collection.
func BenchmarkTenThousandWorkflows(b *testing.B) {
	for _, workflows := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(workflows), func(b *testing.B) {
			p, begun := newPool(b, monday, 64), 0
			p.must(p.apply(new(state.NewPolicy(&api.Policy{History: api.History{Instances: 20}}))))
			p.must(p.set(ann, workflowtest.Fleet(workflows)...))
			p.settle()
			p.tick(30 * time.Minute)
			p.committed = func(c state.Command, _ state.Changes) {
				if _, is := c.(*state.BeginInstance); is {
					begun++
				}
			}
			runtime.GC()
			before := cpuTime(b)
			for b.Loop() {
				p.tick(time.Hour)
			}
			used := cpuTime(b) - before
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*used.Hours()/float64(b.N), "%CPU")
			b.ReportMetric(float64(begun/b.N), "instances/h")
			b.ReportMetric(float64(used.Microseconds())/float64(begun), "µs/instance")
		})
	}
}
