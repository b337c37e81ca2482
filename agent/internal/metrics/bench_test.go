package metrics

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// BenchmarkScrape compares the leader of a large pool with that of a new one, and with a node that follows.
func BenchmarkScrape(b *testing.B) {
	f, counts := newFixture(b), map[string]leader.QueueCounts{}
	for i := range 1000 {
		f.addQueue(numbered(i))
		counts[numbered(i)] = leader.QueueCounts{}
	}
	for i := range 10_000 {
		f.addNode(numbered(i))
		f.addWorkflow(numbered(i), time.Hour)
		f.addInstance(numbered(i), time.Hour, api.OriginSchedule, api.InstanceSucceeded)
		f.addInstance(numbered(i), time.Minute, api.OriginSchedule, api.InstanceWaiting)
	}
	for i := range 100_000 {
		f.apply(&state.Submit{Spec: spec(numbered(i % 1000))})
	}
	sch := f.scheduler()
	b.Run("in-the-loop", func(b *testing.B) {
		sch.Shares()
		for b.Loop() {
			_, _ = sch.Shares(), maps.Clone(counts)
		}
	})
	run := func(name string, s Source) {
		b.Run(name, func(b *testing.B) {
			m := serve(s)
			plain, sent := scrape(m).Body.String(), 0
			b.ReportAllocs()
			for b.Loop() {
				sent = scrape(m, "gzip").Body.Len()
			}
			b.ReportMetric(float64(strings.Count(plain, "\nmuster_")), "series")
			b.ReportMetric(float64(sent)/1024, "KiB-sent")
		})
	}
	run("follower", source(nil))
	run("new-pool", newFixture(b).source())
	run("large-pool", source(&leader.Figures{State: f.State, Shares: sch.Shares(), Counts: leader.Counts{Queues: counts}}))
}
