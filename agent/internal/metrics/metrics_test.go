package metrics

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func hasSeries(t *testing.T, s Source, lines ...string) {
	t.Helper()
	body := scrape(serve(s)).Body.String()
	for _, line := range lines {
		if !strings.Contains(body, "\nmuster_"+line+"\n") {
			t.Errorf("there is no %s", line)
		}
	}
}

func TestAmountsAreInBaseUnits(t *testing.T) {
	hasSeries(t, withEverything(t).source(),
		`node_capacity{resource="cpus"} 2`, `node_capacity{resource="mem"} 1.073741824e+09`, `node_capacity{resource="gpus"} 2`, `node_gpus_out 1`,
		`node_booked{resource="cpus"} 1.5`, `node_booked{resource="gpus"} 0.25`, `node_stuck_tasks 1`,
		`tasks_used{queue="team/q",resource="cpus"} 0.5`, `tasks_demand{queue="team/q",resource="cpus"} 2`,
		`pool_capacity{resource="cpus"} 1`, `pool_node_unready{name="silent",state="unreachable"} 1`, `pool_node_failures{name="broken"} 5`,
		`queue_capability{queue="team/q",resource="cpus"} 100`, `queue_guarantee{queue="team/q",resource="cpus"} 1`)
}

func TestADrainEndsTheAlertOnAFailingNode(t *testing.T) {
	f := withEverything(t)
	f.apply(&state.DrainNode{ID: "broken", Drain: &state.Drain{}})
	if strings.Contains(scrape(serve(f.source())).Body.String(), "muster_pool_node_failures{") {
		t.Error("a drained node is still blamed")
	}
}

func TestHistogramsAreCumulative(t *testing.T) {
	figures := &leader.Figures{State: newFixture(t).State}
	figures.Commits.Buckets[0], figures.Commits.Buckets[2], figures.Commits.Buckets[len(leader.Bounds{})] = 1, 2, 4
	hasSeries(t, source(figures), `raft_commit_duration_seconds_bucket{le="0.0005"} 1`, `raft_commit_duration_seconds_bucket{le="0.001"} 3`,
		`raft_commit_duration_seconds_bucket{le="5"} 3`, `raft_commit_duration_seconds_count 7`)
}

func TestWorkflowDelays(t *testing.T) {
	f := newFixture(t)
	check := func(when string, lag, lateness time.Duration, failed bool) {
		t.Helper()
		p, flow := lookAtPool(&leader.Figures{State: f.State}, f.Now), f.Workflow("w")
		if gotLag, gotLateness := p.delays(flow); gotLag != lag || gotLateness != lateness || p.hasFailed(flow) != failed {
			t.Errorf("%s: lag %s, lateness %s, failed %t; want %s, %s, %t", when, gotLag, gotLateness, p.hasFailed(flow), lag, lateness, failed)
		}
	}
	mark := func(key state.InstanceKey, in api.InstanceState) {
		f.apply(&state.MarkInstance{InstanceKey: key, Standing: state.Standing{State: in}})
	}
	f.addWorkflow("w", time.Hour)
	f.addInstance("w", 90*time.Hour, api.OriginBackfill, api.InstanceWaiting)
	check("with only a backfill", 0, 0, false)
	f.addInstance("w", time.Minute, api.OriginSchedule, api.InstanceWaiting)
	check("within the deadline", time.Minute, 0, false)
	old := f.addInstance("w", 3*time.Hour, api.OriginSchedule, api.InstanceWaiting)
	check("past it", 3*time.Hour, 2*time.Hour, false)
	f.apply(&state.BeginInstance{InstanceKey: old})
	f.addWorkflow("w", 9*time.Hour)
	check("past that with which it began", 3*time.Hour, 2*time.Hour, false)
	mark(old, api.InstanceSuspended)
	check("suspended", 3*time.Hour, 2*time.Hour, true)
	mark(old, api.InstanceFailed)
	f.addInstance("w", 2*time.Hour, api.OriginSchedule, api.InstanceCancelled)
	check("failed, and the next cancelled", time.Minute, 0, true)
	mark(old, api.InstanceWaiting)
	check("in a rerun", time.Minute, 0, false)
}

func TestScrapesPastTheLimitAreRefused(t *testing.T) {
	s, entered, release := source(nil), make(chan struct{}, maxScrapes+1), make(chan struct{})
	s.Pool = func(context.Context) *leader.Figures {
		entered <- struct{}{}
		<-release
		return nil
	}
	m := serve(s)
	var scrapes sync.WaitGroup
	for range maxScrapes {
		scrapes.Go(func() { scrape(m) })
		<-entered
	}
	refused := scrape(m).Code
	close(release)
	scrapes.Wait()
	if after := scrape(m).Code; refused != http.StatusServiceUnavailable || after != http.StatusOK {
		t.Errorf("got %d at the limit and %d after it", refused, after)
	}
}
