package leader

import (
	"math"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

func TestClaimsOfANodeAreBounded(t *testing.T) {
	hello := wire.Hello{Host: wire.Host{CPUs: []wire.CPU{{ID: 0}, {ID: 1}}, Mem: 1 << 30}}
	for gpus, accepted := range map[int]bool{MaxGPUs: true, MaxGPUs + 1: false} {
		hello.Host.GPUs = make([]wire.GPU, gpus)
		if _, err := hostOf(consensus.Member{Name: "n"}, hello); (err == nil) != accepted {
			t.Errorf("%d GPUs: %v", gpus, err)
		}
	}
	hello.Host.GPUs = nil
	for address, want := range map[string]string{"n.example:1": "n.example", "[fd00::1]:1": "fd00::1", "a\nb:1": "", "a b:1": "", "-a:1": ""} {
		if host, _ := hostOf(consensus.Member{Name: "n", Addr: address}, hello); host.Address != want {
			t.Errorf("the address %q gives %q, want %q", address, host.Address, want)
		}
	}

	host, _ := hostOf(consensus.Member{Name: "n"}, hello)
	l := &Leader{head: state.New(), round: round{Batch: state.Batch{Now: state.Time(time.Minute)}}}
	if err := l.head.Apply(1, &state.RegisterNode{ID: "n", Host: host}); err != nil {
		t.Fatal(err)
	}
	for used, want := range map[wire.Used]state.Resources{
		{MilliCPUs: 500, Mem: 7}:                       {CPUs: 500, Mem: 7},
		{MilliCPUs: -1, Mem: -1}:                       {},
		{MilliCPUs: math.MaxInt64, Mem: math.MaxInt64}: {CPUs: 2 * api.CPU, Mem: api.GiB},
	} {
		if got := useOf(l.head.Node("n"), used); got != want {
			t.Errorf("%+v counts as %+v, want %+v", used, got, want)
		}
	}
	for usage, want := range map[wire.Usage]state.Measurement{
		{CPUTime: 5, PeakMem: 7}:                         {CPUTime: 5, PeakMem: 7},
		{CPUTime: -1, PeakMem: -1}:                       {},
		{CPUTime: math.MaxInt64, PeakMem: math.MaxInt64}: {CPUTime: 2 * time.Minute, PeakMem: api.GiB},
	} {
		if got := l.measured(state.Task{Node: "n"}, &usage); *got != want {
			t.Errorf("%+v counts as %+v, want %+v", usage, *got, want)
		}
	}
}
