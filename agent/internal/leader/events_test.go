package leader

import (
	"fmt"
	"slices"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func TestEventsOfANodeThatNobodyAskedFor(t *testing.T) {
	l := &Leader{head: state.New()}
	tells := func(c state.Command, want ...string) {
		t.Helper()
		var got []string
		for _, e := range l.eventsOf(c) {
			got = append(got, fmt.Sprintf("%s %s: %s", e.Action, e.Name, e.Message))
		}
		if err := l.head.Apply(1, c); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	host := state.Host{Name: "n", Address: "a", CPUs: []state.CPU{{}}, Mem: api.GiB, Labels: api.Labels{"zone": "x", "spot": "", "rack": "1"}}
	tells(&state.RegisterNode{ID: "1", Host: host}, "join n: from a, with cpus=1, mem=1G, gpus=0")
	host.Counted = state.NewCounts(nil, api.GiB)
	tells(&state.RegisterNode{ID: "1", Host: host})
	host.Name, host.Address, host.Labels = "m", "b", api.Labels{"zone": "y", "rack": "1", "secure": "yes"}
	host.Oversell, host.Counted = 2*api.CPU, state.NewCounts(api.Counted{"licence": 3}, api.GiB)
	tells(&state.RegisterNode{ID: "1", Host: host},
		"update m: it offered cpus=1, mem=1G, gpus=0, and now cpus=1, mem=1G, gpus=0, oversell=2, licence=3",
		"update m: name: n -> m", "update m: address: a -> b",
		`update m: in its agent's settings, labels.secure: none -> yes, labels.spot: "" -> none, labels.zone: x -> y`)
	tells(&state.RemoveNode{ID: "1"}, "remove m: the last leader fell before it had recorded who asked; tasks given up: 0")
}
