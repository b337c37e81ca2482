package server

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// twoNodes has nodes a and b, of 4 CPUs and 4G each, and a running job of 1 CPU and 1G on each node that is named.
func twoNodes(t *testing.T, on ...string) *state.State {
	t.Helper()
	s, now := state.New(), state.At(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
	apply := func(c state.Command) error {
		t.Helper()
		if err := s.Apply(now, c); err != nil {
			t.Fatal(err)
		}
		return nil
	}
	for _, name := range []string{"a", "b"} {
		_ = apply(&state.RegisterNode{ID: state.NodeID(name), Host: state.Host{Name: name, CPUs: []state.CPU{{ID: 0}, {ID: 1}, {ID: 2}, {ID: 3}}, Mem: 4 * api.GiB}})
	}
	for _, name := range on {
		require, _ := api.ParseSelector("node=" + name)
		spec, _ := state.NewSpec(&api.Job{Command: []string{"x"}, Require: require, Resources: api.Resources{CPUs: api.CPU, Mem: api.GiB}})
		_ = apply(&state.Submit{Spec: spec, Owner: state.User{Name: "ada", UID: 1}})
	}
	if _, err := scheduler.New(s, func(state.NodeID) bool { return true }).Pass(now, len(on), apply); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTopTakesOnlyTheWordOfATasksOwnNode(t *testing.T) {
	s := twoNodes(t, "b", "a", "a")
	key := func(job uint64) wire.Key { return wire.Key{Job: job, Attempt: 1} }
	got := top(s, liveUse{"a": {
		key(1): {CPUs: 4 * api.CPU}, key(2): {CPUs: 100, CPUDemand: 100, Mem: api.MiB}, key(3): {CPUs: 900, CPUDemand: 3000, Mem: api.MiB}, key(9): {CPUs: 1},
	}}, 2)
	load := func(tasks, measured int, use *api.LoadUsage) api.Load {
		return api.Load{Tasks: tasks, Booked: api.Amounts{CPUs: api.CPUs(tasks) * api.CPU, Mem: api.Size(tasks) * api.GiB}, Measured: measured, Usage: use}
	}
	job := func(id api.JobID, use api.LoadUsage) api.JobLoad {
		return api.JobLoad{ID: id, Name: "x", User: "ada", Queue: "default", Load: load(1, 1, &use)}
	}
	sum, capacity := &api.LoadUsage{CPUs: 1000, CPUDemand: 3100, Mem: 2 * api.MiB}, api.Amounts{CPUs: 4 * api.CPU, Mem: 4 * api.GiB}
	want := api.Top{
		Nodes: []api.NodeLoad{
			{Name: "a", State: api.NodeReady, Capacity: capacity, Load: load(2, 2, sum)}, {Name: "b", State: api.NodeReady, Capacity: capacity, Load: load(1, 0, nil)},
		},
		Queues:   []api.QueueLoad{{Name: "default", Load: load(3, 2, sum)}},
		Jobs:     []api.JobLoad{job(3, api.LoadUsage{CPUs: 900, CPUDemand: 3000, Mem: api.MiB}), job(2, api.LoadUsage{CPUs: 100, CPUDemand: 100, Mem: api.MiB})},
		MoreJobs: 1, Silent: []string{"b"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestShownUsageIsBounded(t *testing.T) {
	s := twoNodes(t)
	for n, want := range map[int64]api.Usage{
		-1: {Pressure: &api.Pressure{}},
		math.MaxInt64: {
			CPUs: 4 * api.CPU, PeakCPUs: 4 * api.CPU, CPUDemand: leader.MaxCPUs * api.CPU, PeakCPUDemand: leader.MaxCPUs * api.CPU,
			Mem: 4 * api.GiB, MeanMem: 4 * api.GiB, PeakMem: 4 * api.GiB, CPUSeconds: time.Duration(math.MaxInt64).Seconds(),
			Read: 1 << 60, Written: 1 << 60, Pressure: &api.Pressure{CPU: 100},
		},
	} {
		said := &wire.Usage{
			CPUTime: n, Mem: n, PeakMem: n, MeanMem: n, CPUs: n, Demand: n, PeakCPUs: n, PeakDemand: n, Read: n, Written: n,
			Source: "\x1b[2J", Pressure: &wire.Pressure{CPU: int(n)},
		}
		var got api.Usage
		data, _ := json.Marshal(shownUsage(s, record{wire.Attempt{Usage: said}, "a"}))
		if err := json.Unmarshal(data, &got); err != nil || !cmp.Equal(got, want) {
			t.Errorf("figures of %d show as %s (%v)", n, data, err)
		}
	}
}

func TestMemoryIsNotShrunkBelowItsUseOrBlindly(t *testing.T) {
	s := twoNodes(t, "a")
	task, _ := s.Job(1).Task(0)
	using := liveUse{"a": {{Job: 1, Attempt: 1}: {Mem: 300 * api.MiB}}}
	for _, c := range []struct {
		mem  api.Size
		live liveUse
		want string
	}{
		{300 * api.MiB, using, ""},
		{299 * api.MiB, using, "job 1 uses 300M now, so it cannot book 299M: ask for 301M or more"},
		{api.MiB, liveUse{"a": {}}, ""},
		{api.MiB, nil, "node a has not said what job 1 uses, so its memory is not shrunk: try again"},
		{2 * api.GiB, nil, ""},
	} {
		got := ""
		if err := checkResize(s, s.Job(1), task, api.Booking{Mem: c.mem}, c.live); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("to %s: got %q, want %q", c.mem, got, c.want)
		}
	}
}

func TestUsageCountsWhatARunningTaskBookedBeforeItsResize(t *testing.T) {
	s := twoNodes(t, "a")
	task, _ := s.Job(1).Task(0)
	if err := s.Apply(s.Now.Add(time.Hour), &state.Resize{Job: 1, Attempt: 1, Node: "a", Booked: state.Resources{CPUs: api.CPU, Mem: 3 * api.GiB}, Grant: task.Grant}); err != nil {
		t.Fatal(err)
	}
	if got := usage(s, api.UsageQuery{}, s.Now.Add(time.Hour))[0].Booked.Mem; got != 4 {
		t.Errorf("an hour of 1G and one of 3G come to %v GiB-hours", got)
	}
}
