package workflow

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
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
			p.must(p.set(ann, fleet(workflows)...))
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

// fleet has a tenth run every minute, half of those after another. Each of the rest runs hourly or daily, and waits for one of the first.
func fleet(n int) (all []*api.Workflow) {
	zones := []string{"UTC", "America/New_York", "Europe/Berlin", "Asia/Kolkata"}
	for at := range n {
		m := &api.Workflow{
			Name: fmt.Sprint("w", at), Deadline: api.Duration(36 * time.Hour), Schedule: &api.Schedule{Cron: "* * * * *", TimeZone: zones[at%len(zones)]},
			Steps: []api.Step{{Job: api.Job{Name: "s", Resources: api.Resources{CPUs: api.CPU / 20}}}},
		}
		if at >= n/20 {
			m.DependsOn = []api.Dependency{{Workflow: fmt.Sprint("w", at%(n/20))}}
		}
		if at >= n/2 {
			m.Schedule.Cron = fmt.Sprintf("%d %d * * *", at%60, at%24)
		} else if at >= n/10 {
			m.Schedule.Cron = fmt.Sprintf("%d * * * *", at%60)
		}
		all = append(all, m)
	}
	return all
}
