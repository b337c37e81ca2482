package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/agent/internal/runner"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// A fixture is a real state, built by commands.
type fixture struct {
	testing.TB
	*state.State
}

func newFixture(t testing.TB) fixture {
	f := fixture{t, state.New()}
	f.Now = state.At(time.Now())
	return f
}

func (f fixture) apply(commands ...state.Command) {
	f.Helper()
	if err := f.ApplyBatch(state.Batch{Now: f.Now, Commands: commands}); err != nil {
		f.Fatal(err)
	}
	f.TakeChanges()
}

func spec(queue string) *state.Spec {
	spec, _ := state.NewSpec(&api.Job{Command: []string{"true"}, Queue: queue, Resources: api.Resources{CPUs: api.CPU / 2, Mem: api.MiB}})
	return spec
}

func (f fixture) addNode(name string) {
	f.apply(&state.RegisterNode{ID: state.NodeID(name), Host: state.Host{Name: name, CPUs: []state.CPU{{}}, Mem: api.GiB}})
}

func (f fixture) addQueue(name string) {
	rules := state.NewRules(&api.Queue{Guarantee: api.Resources{CPUs: api.CPU}})
	rules.Capability.CPUs = 100 * api.CPU
	f.apply(&state.SetQueue{Name: name, Rules: rules})
}

func (f fixture) addWorkflow(name string, deadline time.Duration) {
	f.apply(&state.SetWorkflow{Name: name, Form: &state.Form{Deadline: deadline, Steps: []state.Step{{Spec: spec("")}}}})
}

// addInstance makes one that was planned some time ago.
func (f fixture) addInstance(workflow string, ago time.Duration, origin api.Origin, in api.InstanceState) state.InstanceKey {
	key := state.InstanceKey{Workflow: workflow, Planned: f.Now.Add(-ago)}
	f.apply(&state.AddInstances{Workflow: workflow, Times: []state.Time{key.Planned}, Origin: origin, Standing: state.Standing{State: in}})
	return key
}

func (f fixture) scheduler() *scheduler.Scheduler {
	return scheduler.New(f.State, func(state.NodeID) bool { return true })
}

// withEverything gives each metric a series.
func withEverything(t testing.TB) fixture {
	f := newFixture(t)
	f.addNode("broken")
	f.addNode("silent")
	f.addQueue("team/q")
	f.addWorkflow("w", time.Hour)
	f.apply(&state.MarkSilent{ID: "silent"}, f.NewSetService(&api.Service{Job: api.Job{Name: "web"}}, spec(""), nil, state.User{}))
	for range state.LongStreak {
		id, never := f.LastJob+1, state.Outcome{Reason: api.ReasonStartFailed, ExitCode: new(api.ExitNeverRan)}
		f.apply(&state.Submit{Spec: spec("team/q")}, &state.Start{Job: id, Node: "broken"}, &state.End{Job: id, Attempt: 1, Node: "broken", Outcome: never})
	}
	return f
}

// source is a node that leads a state, or follows if that is nil.
func source(figures *leader.Figures) Source {
	return Source{
		Node: func() Node {
			return Node{
				Host:  wire.Host{Release: "1", CPUs: make([]wire.CPU, 2), Mem: 1 << 30, GPUs: []wire.GPU{{}, {Fault: "fell off the bus"}, {}}},
				Loads: map[string]runner.Load{"team/q": {Tasks: 2, Stuck: 1, BookedCPUs: 1500, BookedGPUs: 250, UsedCPUs: 500, Demand: 2000}},
				Term:  2, CertificateExpiry: time.Now(), Disk: &Disk{1, 2},
			}
		},
		Pool: func(context.Context) *leader.Figures { return figures },
	}
}

func (f fixture) source() Source {
	return source(&leader.Figures{State: f.State, Shares: f.scheduler().Shares()})
}

func serve(s Source) *Metrics { return New(s, slog.New(slog.DiscardHandler)) }

func scrape(m *Metrics, encodings ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
	r.Header["Accept-Encoding"] = encodings
	m.ServeHTTP(w, r)
	return w
}

func numbered(i int) string { return fmt.Sprintf("name-%05d", i) }
