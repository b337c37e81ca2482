package roundtrip

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// An echo sends a request's body back. At /hang it then keeps the answer open, and at /last it takes no further request.
type echo struct {
	*Transport
	t      *testing.T
	socket string
	server *http.Server
	dials  atomic.Int64
	// left tells that the caller of /hang has.
	left chan struct{}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newEcho(t *testing.T) *echo {
	e := &echo{t: t, socket: filepath.Join(t.TempDir(), "s"), left: make(chan struct{}, 1)}
	e.Transport = New(func(ctx context.Context) (net.Conn, error) {
		e.dials.Add(1)
		return new(net.Dialer).DialContext(ctx, "unix", e.socket)
	})
	e.listen()
	t.Cleanup(func() { e.Close(); e.server.Close() })
	return e
}

func (e *echo) listen() {
	listener, err := net.Listen("unix", e.socket)
	check(e.t, err)
	e.server = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/last" {
			w.Header().Set("Connection", "close")
		}
		body, _ := io.ReadAll(r.Body)
		if _, _ = w.Write(body); r.URL.Path == "/hang" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			e.left <- struct{}{}
		}
	})}
	go func(server *http.Server) { _ = server.Serve(listener) }(e.server)
}

func (e *echo) open(ctx context.Context, path, body string) io.ReadCloser {
	e.t.Helper()
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://echo"+path, strings.NewReader(body))
	check(e.t, err)
	resp, err := e.RoundTrip(r)
	check(e.t, err)
	return resp.Body
}

func (e *echo) call(path, body string, wantDials int64) {
	e.t.Helper()
	answer := e.open(e.t.Context(), path, body)
	defer answer.Close()
	got, err := io.ReadAll(answer)
	if check(e.t, err); string(got) != body || e.dials.Load() != wantDials {
		e.t.Fatalf("got %.20q after %d dials, want %.20q after %d", got, e.dials.Load(), body, wantDials)
	}
}

func TestConnectionIsUsedWhileItIsGood(t *testing.T) {
	e := newEcho(t)
	e.call("/", "a", 1)
	e.call("/", "", 1)
	e.call("/", strings.Repeat("b", maxBody), 1)
	e.call("/last", "c", 1)
	e.call("/", "d", 2)
	check(t, e.open(t.Context(), "/", "unread").Close())
	e.call("/", "e", 3)
	e.server.Close()
	e.listen()
	e.call("/", "after a restart", 4)
	e.call("/", strings.Repeat("f", 100*maxBody), 5)
}

func TestServerSeesTheCallerLeave(t *testing.T) {
	e := newEcho(t)
	check(t, e.open(t.Context(), "/hang", "a").Close())
	<-e.left

	ctx, cancel := context.WithCancel(t.Context())
	answer := e.open(ctx, "/hang", "a")
	defer answer.Close()
	cancel()
	if _, err := io.ReadAll(answer); !errors.Is(err, context.Canceled) {
		t.Errorf("reading ended with %v", err)
	}
	<-e.left
	e.call("/", "b", 3)
}

// A slowConn gives up on a write that goes through all the same, as a stream of a congested link does.
type slowConn struct {
	net.Conn
	slow *atomic.Bool
}

func (c slowConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if c.slow.Swap(false) {
		return 0, os.ErrDeadlineExceeded
	}
	return n, err
}

func TestRequestThatMayHaveArrivedIsNotRepeated(t *testing.T) {
	e := newEcho(t)
	var slow atomic.Bool
	dial := e.dial
	e.dial = func(ctx context.Context) (net.Conn, error) {
		c, err := dial(ctx)
		return slowConn{c, &slow}, err
	}
	e.call("/", "a", 1)
	slow.Store(true)
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://echo/", strings.NewReader("once"))
	check(t, err)
	if resp, err := e.RoundTrip(r); err == nil {
		resp.Body.Close()
		t.Fatal("it was sent again")
	}
	e.call("/", "b", 2)
}
