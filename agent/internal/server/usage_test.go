package server

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

func TestUsageAddsRunningTasksToTheLedger(t *testing.T) {
	day := func(n, hour int) time.Time { return time.Date(2027, 1, n, hour, 0, 0, 0, time.UTC) }
	s, now := state.New(), state.At(day(1, 22))
	apply := func(c state.Command) error { return s.Apply(now, c) }
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cpus := []state.CPU{{ID: 0}, {ID: 1}, {ID: 2}, {ID: 3}}
	must(apply(&state.RegisterNode{ID: "n", Host: state.Host{Name: "n", CPUs: cpus, Mem: 4 * api.GiB, GPUs: make([]fit.GPU, 2)}}))
	for uid, name := range []string{"ada", "bob"} {
		spec, _ := state.NewSpec(&api.Job{Command: []string{"x"}, Resources: api.Resources{CPUs: 2 * api.CPU, Mem: api.GiB, GPUs: api.GPU}})
		must(apply(&state.Submit{Spec: spec, Owner: state.User{Name: name, UID: uint32(uid)}}))
	}
	_, err := scheduler.New(s, func(state.NodeID) bool { return true }).Pass(now, 2, apply)
	must(err)
	now = state.At(day(2, 2))
	must(apply(&state.End{Job: 1, Attempt: 1, Node: "n", Used: &state.Measurement{CPUTime: 2 * time.Hour, PeakMem: 256 * api.MiB}}))

	booked := func(h float64) api.Hours { return api.Hours{CPUs: 2 * h, Mem: h, GPUs: &h} }
	ada := func(h float64) api.UsageRow {
		return api.UsageRow{User: "ada", Booked: booked(h), Measured: api.Hours{CPUs: 2 * h, Mem: h}, Used: api.Hours{CPUs: h / 2, Mem: h / 4}}
	}
	both := ada(4)
	both.User, both.Queue, both.Booked = "", "default", booked(4+38)
	for _, c := range []struct {
		query api.UsageQuery
		want  []api.UsageRow
	}{
		{api.UsageQuery{By: api.ByUser}, []api.UsageRow{ada(4), {User: "bob", Booked: booked(38)}}},
		{api.UsageQuery{By: api.ByQueue}, []api.UsageRow{both}},
		{api.UsageQuery{By: api.ByUser, From: day(2, 5), To: day(2, 6)}, []api.UsageRow{ada(2), {User: "bob", Booked: booked(24)}}},
		{api.UsageQuery{From: day(3, 0)}, []api.UsageRow{{User: "bob", Queue: "default", Booked: booked(12)}}},
		{api.UsageQuery{To: day(1, 0)}, []api.UsageRow{}},
	} {
		if diff := cmp.Diff(c.want, usage(s, c.query, state.At(day(3, 12)))); diff != "" {
			t.Errorf("%+v: -want +got:\n%s", c.query, diff)
		}
	}
}
