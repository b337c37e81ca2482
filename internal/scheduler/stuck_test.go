package scheduler_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func (p *pool) stuck() (ids []api.JobID) {
	explainer := p.scheduler.Explainer()
	for _, line := range p.scheduler.Lines() {
		if explainer.Stuck(line.First) {
			ids = append(ids, line.First)
		}
	}
	return ids
}

func TestWhatIsStuck(t *testing.T) {
	for script, want := range map[string][]api.JobID{
		"submit cpus: 4; submit cpus: 4; submit tasks: 4":                                nil,
		"submit tasks: 4, minTasks: 2, cpus: 2":                                          nil,
		"submit near: [{selector: app=db, key: node}]":                                   nil,
		"submit cpus: 4; submit class: scavenger":                                        nil,
		"submit class: scavenger, require: zone=x":                                       {1},
		"service web replicas: 2; submit cpus: 3; submit cpus: 2; submit cpus: 2":        {2},
		"service web replicas: 5":                                                        {1},
		"service web replicas: 4; tick 5s; service web replicas: 4, env: {V: b}":         nil,
		"node b 4 8G; submit cpus: 4; submit tasks: 8; drain b 1h":                       {2},
		"submit cpus: 4; submit cpus: 2; queue default perUser: {cpus: 1}":               {2},
		"submit cpus: 4; submit cpus: 2; queue default perUser: {cpus: 2}":               nil,
		"queue idle guarantee: {cpus: 3}; submit cpus: 2; submit; submit":                {1},
		"reserve all cpus: 3, for: {users: [bob]}; submit cpus: 2; submit; submit":       {1},
		"reserve soon cpus: 4, duration: 1h, for: {users: [bob]}; submit cpus: 2":        nil,
		"reserve own cpus: 2; submit cpus: 2, reservation: own; submit reservation: own": nil,
	} {
		s := &story{pool: newPool(t), states: map[api.JobID]api.State{}}
		for line := range strings.SplitSeq("node a 4 8G; "+script, "; ") {
			s.read(line + "\n")
		}
		if got := s.stuck(); !slices.Equal(got, want) || len(s.scheduler.Lines()) == 0 || strings.Contains(s.out.String(), "refused") {
			t.Errorf("%v of %v are stuck, want %v, after\n%s", got, s.scheduler.Lines(), want, &s.out)
		}
	}
}

// No end of other work lets a stuck job start. Services are left out, since they move.
func TestStuckJobsStayStuck(t *testing.T) {
	checked := 0
	forSeeds(t, func(t *testing.T, seed uint64) {
		h := newHistory(t, seed)
		for range 100 {
			h.step()
			h.settle()
		}
		for v := range h.state.Clone().Services() {
			h.must(h.apply(&state.DeleteService{Name: v.Name}))
		}
		h.settle()
		h.evictionsEnd()
		stuck := slices.DeleteFunc(h.stuck(), func(id api.JobID) bool { return h.state.Job(id).Running > 0 })
		checked += len(stuck)
		for tasks := h.running(); len(tasks) > 0; tasks = h.running() {
			if slices.ContainsFunc(tasks, func(task task) bool { return slices.Contains(stuck, task.ID) }) {
				t.Fatalf("one of %v has started\n%s", stuck, h.describe())
			}
			h.must(h.end(tasks[0].Job, tasks[0].Position, "", 0))
			h.settle()
		}
	})
	if checked == 0 {
		t.Error("no history has had a stuck job")
	}
}
