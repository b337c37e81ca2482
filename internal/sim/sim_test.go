package sim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sim"
)

// workload reads an object from each line: its kind, and its fields in YAML's flow style.
func workload(t *testing.T, text string) *sim.Workload {
	t.Helper()
	w := &sim.Workload{}
	for i, line := range lines(text) {
		kind, fields, _ := strings.Cut(line, " ")
		switch source := fmt.Sprint("line ", i+1); kind {
		case "Node":
			w.Nodes = append(w.Nodes, decode[sim.Node](t, source, fields))
		case "Job":
			w.Jobs = append(w.Jobs, new(decode[sim.Job](t, source, fields)))
		case "Service":
			v := decode[sim.Service](t, source, fields)
			v.Object.JobsBefore = len(w.Jobs)
			w.Services = append(w.Services, v)
		case "Balancer":
			w.Balancers = append(w.Balancers, decode[api.Balancer](t, source, fields))
		case "Queue":
			w.Queues = append(w.Queues, decode[api.Queue](t, source, fields))
		case "Reservation":
			w.Reservations = append(w.Reservations, decode[api.Reservation](t, source, fields))
		default:
			w.Policy = decode[api.Policy](t, source, fields)
		}
	}
	return w
}

func lines(text string) (trimmed []string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		trimmed = append(trimmed, strings.TrimSpace(line))
	}
	return trimmed
}

func decode[T any](t *testing.T, source, fields string) sim.Sourced[T] {
	t.Helper()
	var value any
	must(t, yaml.Unmarshal([]byte("{"+fields+"}"), &value))
	data, err := json.Marshal(value)
	must(t, err)
	dec, s := json.NewDecoder(strings.NewReader(string(data))), sim.Sourced[T]{Source: source}
	dec.DisallowUnknownFields()
	must(t, dec.Decode(&s.Object))
	return s
}

// story tells a replay in lines: events and refusals as they come, and then the jobs that are left.
func story(t *testing.T, w *sim.Workload, options sim.Options) (told []string, result *sim.Result) {
	t.Helper()
	options.Event = func(e sim.Event) error {
		told = append(told, fmt.Sprintf("%v %s %s.%d %s", e.T, e.Type, e.Job, e.Task, e.Node))
		return nil
	}
	options.Refused = func(source, _, name string, why error) {
		told = append(told, fmt.Sprintf("%s: %s: %v", source, name, why))
	}
	result, err := sim.Run(w, options)
	must(t, err)
	for _, l := range result.Left {
		told = append(told, fmt.Sprintf("left %d %s %s", l.Jobs, l.Reason, l.Job))
	}
	return told, result
}

func TestUnlimitedMemoryIsCalledSo(t *testing.T) {
	told, got := story(t, workload(t, `
		Node name: n, resources: {cpus: 4}
		Job name: first, resources: {cpus: 3}
		Job name: waits, resources: {cpus: 2}
		Job name: huge, resources: {cpus: 5}`), sim.Options{})
	if all := strings.Join(told, "\n"); !strings.Contains(all, "4 CPUs and unlimited memory") || !strings.Contains(got.Left[0].Message, "1 CPU and unlimited memory") {
		t.Errorf("it tells %s, and leaves %+v", all, got.Left)
	}
}

func TestFigures(t *testing.T) {
	_, got := story(t, workload(t, `
		Node name: n, resources: {cpus: 4, mem: 8G, gpus: 2}
		Node name: unlimited, resources: {cpus: 4}
		Queue name: b
		Job name: first, tasks: 2, resources: {cpus: 4}, sim: {submit: 100s, runtime: 60s}
		Job name: short, resources: {cpus: 4}, require: node=n, sim: {submit: 130s, runtime: 5s}
		Job name: gpu, queue: b, resources: {cpus: 2, mem: 2G, gpus: 1}, sim: {submit: 200s}
		Job name: fat, queue: b, resources: {cpus: 4, mem: 100T}, sim: {submit: 200s}
		Job name: held, hold: true, sim: {submit: 200s}
		Job name: huge, resources: {cpus: 5}, sim: {submit: 200s}`), sim.Options{Until: new(api.Duration(300 * time.Second))})
	allocated := sim.Shares{CPUs: 0.75, Mem: 0.25, GPUs: 0.5}
	want := &sim.Result{
		Figures: sim.Figures{Jobs: 5, Placements: 5, Waiting: 1, MeanWait: 7.5, MaxWait: 30, MeanBoundedSlowdown: (1 + 3.5) / 2, Utilisation: 1100.0 / 1600, Allocated: allocated},
		Refused: 1, Duration: 300, Left: []sim.Left{{Reason: api.ReasonHeld, Jobs: 1, Job: "held", Message: "it is held"}},
		Queues: []sim.QueueResult{
			{Name: "b", Figures: sim.Figures{Jobs: 2, Placements: 2, Utilisation: 600.0 / 1600, Allocated: allocated}},
			{Name: "default", Figures: sim.Figures{Jobs: 3, Placements: 3, Waiting: 1, MeanWait: 15, MaxWait: 30, MeanBoundedSlowdown: 2.25, Utilisation: 500.0 / 1600}},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestNeitherHistoryNorAnIdleCalendarKeepsAReplayGoing(t *testing.T) {
	_, got := story(t, workload(t, `
		Node name: n, resources: {cpus: 4}
		Reservation name: r, resources: {cpus: 1}, duration: 90d
		Job name: a, sim: {runtime: 1m}
		Job name: forever`), sim.Options{})
	if got.Duration != 60 || got.Utilisation != 0.5 {
		t.Errorf("it ended at %v with a utilisation of %v, want 60 and 0.5", got.Duration, got.Utilisation)
	}
}

func TestEventsNameCPUsAndGPUs(t *testing.T) {
	var got []string
	_, err := sim.Run(workload(t, `
		Node name: n, resources: {cpus: 8, gpus: 4}, numa: 2
		Job name: a, array: 5-6, resources: {cpus: 3, gpus: 2}`), sim.Options{Event: func(e sim.Event) error {
		got = append(got, fmt.Sprint(e.Task, " ", e.CPUSet, " ", e.GPUs))
		return nil
	}})
	must(t, err)
	if want := []string{"5 0-2 [0 1]", "6 4-6 [2 3]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFailingLogEndsTheReplay(t *testing.T) {
	full := errors.New("disk full")
	_, err := sim.Run(busy(t, 1), sim.Options{Event: func(sim.Event) error { return full }})
	if !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func TestPoolsThatCannotBe(t *testing.T) {
	const node = "Node name: n, resources: {cpus: 4}\n"
	for text, want := range map[string]string{
		"Job name: a":                                                                        "the workload has no node",
		"Node name: n":                                                                       "line 1: a node needs CPUs",
		"Node name: n, resources: {cpus: 1.5}":                                               "line 1: resources.cpus is 1.5",
		"Node name: n, resources: {cpus: 1, gpus: 0.5}":                                      "line 1: resources.gpus is 0.5",
		"Node name: n, resources: {cpus: 4}, numa: 3":                                        "line 1: numa is 3",
		"Node name: n, resources: {cpus: 4}, count: 0":                                       "line 1: count is 0",
		"Node name: n, resources: {cpus: 99}, count: 99999":                                  "line 1: the pool is too large",
		"Node name: n, resources: {cpus: 4}, oversell: 0":                                    "line 1: oversell is 0",
		"Node name: n, resources: {cpus: 4}, numaPolicy: strict":                             "line 1: numaPolicy",
		"Node name: n, resources: {cpus: 4, ip: -1}":                                         "line 1: resource ip is -1",
		"Node name: n, status: {capacity: {cpus: 4}, numa: [{cpus: 2}]}":                     "line 1: status.numa has 2 CPUs",
		"Node name: n, status: {capacity: {cpus: 4}, gpus: [{numa: 0}]}":                     "line 1: status.gpus lists 1",
		node + "Balancer name: b":                                                            "line 2: a balancer needs tiers",
		node + "Service name: web, sim: {runtime: 1h}":                                       "whenever their sim.runtime is up: end it with --until",
		node + "Service name: web, time: 1h":                                                 "whenever their time limit is up",
		node + "Queue name: a, order: best":                                                  "line 2: order",
		node + "Policy defaultQueue: none":                                                   `line 2: the policy would send jobs astray: queue "none"`,
		node + "Reservation name: r, resources: {cpus: 5}":                                   "line 2: ",
		node + "Queue name: a, capability: {cpus: 1}\nQueue name: a/b, guarantee: {cpus: 2}": "above its capability",
		node + "Job sim: {submit: 36500d, runtime: 36500d}":                                  "past the year 2160",
		node + "Job begin: 2199-01-01T00:00:00Z":                                             "start in the year 2199",
	} {
		if _, err := sim.Run(workload(t, text), sim.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// busy is a random workload that uses most features at once.
func busy(t *testing.T, seed uint64) *sim.Workload {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	text := `Node name: n, count: 4, resources: {cpus: 8, mem: 16G, gpus: 2}, numa: 2
		Node name: n-2, resources: {cpus: 8}, sim: {fail: 30m}
		Policy preempt: true, reclaim: true
		Reservation name: r, resources: {cpus: 4}, start: 2030-01-01T01:00:00Z, duration: 20m
		Queue name: a, weight: 2, order: short-first
		Queue name: b/c, order: fair-tasks
		Queue name: b/d, guarantee: {cpus: 2}`
	for i := range 200 {
		text += fmt.Sprintf("\nJob name: j%d, queue: %s, user: %s, priority: %d, resources: {cpus: %s}, %s, sim: {submit: %ds, runtime: %ds}",
			i, pick("a", "b/c", "b/d"), pick("ann", "bob", "cy"), random.IntN(2), pick("0.5", "1", "4", "2, gpus: 1"),
			pick("array: 1-5", "tasks: 3", "tasks: 4, minTasks: 2", "nodes: 2, launch: first", "time: 5m, retries: 1", "onEvict: fail"),
			60*random.IntN(120), random.IntN(600))
	}
	return workload(t, text)
}

func TestTheSameWorkloadGivesTheSameEvents(t *testing.T) {
	for seed := range uint64(5) {
		w, done, total := busy(t, seed), 0, 0
		replay := func() (events []sim.Event, result *sim.Result) {
			result, err := sim.Run(w, sim.Options{
				Event:    func(e sim.Event) error { events = append(events, e); return nil },
				Progress: func(d, t int, _ time.Duration) { done, total = d, t },
			})
			must(t, err)
			return events, result
		}
		events, result := replay()
		if again, same := replay(); !reflect.DeepEqual(events, again) || !reflect.DeepEqual(result, same) {
			t.Errorf("seed %d: two replays differ", seed)
		}
		if result.Evictions == 0 || result.Waiting > 0 || len(events) != 2*result.Placements || done != total || result.Utilisation > 1 {
			t.Errorf("seed %d: %d events, %d of %d tasks done, and %+v", seed, len(events), done, total, result)
		}
	}
}

func TestTheSchedulerDoesNotKnowTheFuture(t *testing.T) {
	w := busy(t, 1)
	const then = 3600
	replay := func() (events []sim.Event) {
		_, err := sim.Run(w, sim.Options{Order: api.OrderShortFirst, Event: func(e sim.Event) error {
			if e.T < then {
				events = append(events, e)
			}
			return nil
		}})
		must(t, err)
		return events
	}
	// Every job that has had no end by then is made to run for longer.
	before, changed := replay(), 0
	for i := range w.Jobs {
		j := &w.Jobs[i].Object
		if !slices.ContainsFunc(before, func(e sim.Event) bool { return e.Job == j.Name && e.Type == sim.EventEnd }) {
			*j.Sim.Runtime, changed = *j.Sim.Runtime+api.Duration(time.Hour), changed+1
		}
	}
	if changed == 0 || !reflect.DeepEqual(before, replay()) {
		t.Errorf("the run times of %d jobs changed what happened before they ended", changed)
	}
}
