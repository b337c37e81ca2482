package leader

import (
	"log/slog"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

func offer(change func(*wire.Host)) (state.Host, error) {
	h := wire.Host{
		CPUs: []wire.CPU{{ID: 0}, {ID: 1, Core: 1, NUMA: 8}}, Mem: 1 << 30,
		NUMA:       []wire.NUMANode{{ID: 0, Mem: 1 << 29, Distances: []int{10, 21}}, {ID: 8, Mem: 1 << 29, Distances: []int{21, 10}}},
		GPUs:       []wire.GPU{{NUMA: 0, Links: []int{0, 12}, Model: "A100", Mem: 1 << 35}, {NUMA: 8, Links: []int{12, 0}}},
		NUMAPolicy: "restricted", Oversell: 1500, Scratch: 1 << 40, Counted: map[string]int64{"ip": 0},
	}
	change(&h)
	return hostOf(consensus.Member{Name: "n"}, wire.Hello{Host: h})
}

func TestOfferIsKeptWithinBounds(t *testing.T) {
	got, err := offer(func(h *wire.Host) {
		h.NUMA[1].Mem, h.NUMA[1].Distances = math.MaxInt64, []int{21}
		h.GPUs[1] = wire.GPU{NUMA: 3, Links: []int{-1, 0}, Fault: "\x00", Model: strings.Repeat("m", 500), Mem: -1}
	})
	want := state.Host{
		Name: "n", CPUs: []state.CPU{{ID: 0}, {ID: 1, Core: 1, NUMA: 8}}, Mem: api.GiB,
		NUMA:       []fit.Node{{ID: 0, Mem: 1 << 29, Distances: []int{10, 21}}, {ID: 8, Mem: 1 << 30}},
		GPUs:       []fit.GPU{{Links: []int{0, 12}, Model: "A100", Mem: 1 << 35}, {NUMA: -1, Fault: "?", Model: strings.Repeat("m", maxWord)}},
		NUMAPolicy: fit.Restricted, Oversell: 1500, Counted: state.Counts{{Name: "ip"}, {Name: state.Scratch, N: 1 << 40}},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(state.CPU{}, state.Count{})); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	got, err = offer(func(h *wire.Host) { h.SubmitOnly = true })
	if diff := cmp.Diff(state.Host{Name: "n", SubmitOnly: true}, got); err != nil || diff != "" {
		t.Errorf("a submit-only node: %v\n%s", err, diff)
	}
}

func TestOffersThatAreRefused(t *testing.T) {
	for want, change := range map[string]func(*wire.Host){
		"NUMA node 0 is out of order": func(h *wire.Host) { h.NUMA[1].ID = 0 },
		"NUMA node 1024":              func(h *wire.Host) { h.NUMA[1].ID = 1024 },
		"on NUMA node -1":             func(h *wire.Host) { h.CPUs[0].NUMA = -1 },
		"oversells by 0.999":          func(h *wire.Host) { h.Oversell = 999 },
		"oversells by 100.001":        func(h *wire.Host) { h.Oversell = 100_001 },
		"-1 bytes of scratch":         func(h *wire.Host) { h.Scratch = -1 },
		"strict":                      func(h *wire.Host) { h.NUMAPolicy = "strict" },
		"ip is -1":                    func(h *wire.Host) { h.Counted["ip"] = -1 },
		"a field of its own":          func(h *wire.Host) { h.Counted["scratch"] = 1 },
	} {
		if _, err := offer(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func TestHealthOfGPUs(t *testing.T) {
	host, _ := offer(func(*wire.Host) {})
	current, replaced := &session{node: "n"}, &session{node: "n"}
	l := &Leader{head: state.New(), log: slog.New(slog.DiscardHandler), sessions: map[state.NodeID]*session{"n": current}}
	l.head.Level = state.Format
	if err := l.head.Apply(0, &state.RegisterNode{ID: "n", Host: host}); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		what          string
		from          *session
		gpus          []wire.GPU
		sound, logged int
	}{
		{"a fault", current, []wire.GPU{{}, {Fault: "lost"}}, 1, 1},
		{"the same again", current, []wire.GPU{{}, {Fault: "lost"}}, 1, 1},
		{"another number", current, make([]wire.GPU, 3), 1, 1},
		{"a stream that has been replaced", replaced, make([]wire.GPU, 2), 1, 1},
		{"recovery", current, make([]wire.GPU, 2), 2, 2},
	} {
		l.record(step.from, wire.Report{GPUs: step.gpus})
		if sound := l.head.Node("n").Capacity().GPUs; sound != api.GPUs(step.sound)*api.GPU || len(l.round.Commands) != step.logged {
			t.Errorf("after %s the node has %s GPUs and the log %d commands, want %d and %d", step.what, sound, len(l.round.Commands), step.sound, step.logged)
		}
	}
}
