package api_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/envelope"
)

// scripted answers one request with each function in turn, and returns the requests.
func scripted(t *testing.T, answers ...http.HandlerFunc) (*api.Client, func() []*http.Request) {
	dir, err := os.MkdirTemp("", "muster-") // a test's own folder may be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var requests []*http.Request
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		requests = append(requests, r)
		answer := answers[min(len(requests), len(answers))-1]
		mu.Unlock()
		answer(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return api.NewClient(listener.Addr().String()), func() []*http.Request {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(requests)
	}
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestARetryIsTheSameRequest(t *testing.T) {
	c, requests := scripted(t, answer(503, `{"code":"unavailable"}`), hangUp, answer(200, `{"id":7}`), answer(403, `{"code":"forbidden"}`))
	job := &api.Job{Command: []string{"true"}}
	if id, err := c.Submit(t.Context(), job); id != 7 || err != nil {
		t.Fatalf("got %d, %v", id, err)
	}
	if _, err := c.Submit(t.Context(), job); api.CodeOf(err) != api.Forbidden {
		t.Errorf("got %v", err)
	}
	var ids []string
	for _, r := range requests() {
		ids = append(ids, r.Header.Get(envelope.RequestIDHeader))
	}
	if len(ids) != 4 || ids[0] == "" || len(slices.Compact(slices.Clone(ids))) != 2 || ids[2] != ids[0] {
		t.Errorf("the requests had the ids %q", ids)
	}
}

func TestOutputResumesWhereItBrokeOff(t *testing.T) {
	const named = `{"process":{"job":1,"index":0,"attempt":2}}`
	c, requests := scripted(t, answer(200, named+`{"stdout":"YQ==","offset":6}`), answer(200, named+`{"stdout":"Yg==","offset":12,"last":true}`))
	var got []byte
	err := c.ReadOutput(t.Context(), api.Process{Job: 1}, api.ReadFollow, func(o api.Output) error {
		got = append(got, o.Stdout...)
		return nil
	})
	if again := requests()[1].URL.RawQuery; err != nil || string(got) != "ab" || again != "attempt=2&mode=follow&offset=6" {
		t.Errorf("got %q, %v, after asking again with %s", got, err, again)
	}
}

func TestNoAgent(t *testing.T) {
	_, err := api.NewClient(filepath.Join(t.TempDir(), "none")).Submit(t.Context(), &api.Job{Command: []string{"true"}})
	if err == nil || !strings.Contains(err.Error(), "muster agent") || strings.Contains(err.Error(), "take effect") {
		t.Errorf("got %v", err)
	}
}
