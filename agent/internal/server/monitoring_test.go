package server

import (
	"maps"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func TestTargetsAreThoseThatTheAskerCanReach(t *testing.T) {
	var nodes []*state.Node
	for _, h := range []state.Host{
		{Name: "any", Address: "any.example", HTTP: "[::]:7412"},
		{Name: "bound", Address: "192.0.2.1", HTTP: "192.0.2.9:80"},
		{Name: "closed", Address: "192.0.2.2"},
		{Name: "local", Address: "192.0.2.3", HTTP: "127.0.0.1:7412"},
		{Name: "loop", Address: "127.0.0.2", HTTP: "[::1]:1"},
		{Name: "loop-any", Address: "localhost", HTTP: "0.0.0.0:2"},
		{Name: "nameless", HTTP: "0.0.0.0:7412"},
		{Name: "nameless-local", HTTP: "127.0.0.1:3"},
		{Name: "six", Address: "2001:db8::1", HTTP: "[::]:7412"},
	} {
		nodes = append(nodes, &state.Node{Host: h, Unreachable: 1})
	}
	for beside, want := range map[string]string{
		"":          "any.example:7412 192.0.2.9:80 [2001:db8::1]:7412",
		"192.0.2.1": "any.example:7412 192.0.2.9:80 [2001:db8::1]:7412",
		"192.0.2.3": "any.example:7412 192.0.2.9:80 127.0.0.1:7412 [2001:db8::1]:7412",
		"127.0.0.1": "any.example:7412 192.0.2.9:80 [::1]:1 localhost:2 [2001:db8::1]:7412",
	} {
		var got []string
		for _, target := range targets(nodes, beside) {
			got = append(got, target.Targets...)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("beside %q: got %q, want %q", beside, got, want)
		}
	}
}

func TestTargetLabelsHaveValidNames(t *testing.T) {
	got := targetLabels(&state.Node{Host: state.Host{Name: "n"}, Labels: api.Labels{"gpu.model": "first", "gpu_model": "last", "example.org/a-b": "x"}})
	want := map[string]string{"node": "n", "__meta_muster_label_gpu_model": "last", "__meta_muster_label_example_org_a_b": "x"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
