package server

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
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

func askForTargets(ctx context.Context, from string) *http.Request {
	ctx = context.WithValue(ctx, http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 7412})
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/targets", nil)
	r.RemoteAddr = from
	return r
}

func TestAnAskerOnAnotherHostIsToldApart(t *testing.T) {
	for from, want := range map[string]bool{"127.0.0.1:1": true, "[::1]:1": true, "192.0.2.1:1": true, "192.0.2.2:1": false} {
		if got := fromThisHost(askForTargets(t.Context(), from)); got != want {
			t.Errorf("%s is on this host: got %t", from, got)
		}
	}
}

// Without a leader the others wait, so the one too many is answered first.
func TestDiscoveriesPastTheLimitAreRefused(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s, answers := &Server{}, make(chan string)
	for range maxDiscoveries + 1 {
		go func() {
			w := httptest.NewRecorder()
			s.serveTargets(w, askForTargets(ctx, "127.0.0.1:1"))
			answers <- w.Body.String()
		}()
	}
	want := "which is the limit"
	for range maxDiscoveries + 1 {
		if got := <-answers; !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
		cancel()
		want = "cannot reach a leader"
	}
}
