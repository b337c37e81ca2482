// Package roundtrip makes HTTP requests to one server over connections that the caller dials.
package roundtrip

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

const (
	// maxBody fits in a connection's buffer, so a server that answers without reading it blocks nobody.
	maxBody  = 32 << 10
	maxIdle  = 64
	idleTime = time.Minute
)

// Transport sends a small request in one write, and reads its answer, in the caller's goroutine. That spares it the
// hand-overs to the two goroutines that net/http has for each connection. All other requests go to net/http.
type Transport struct {
	dial  func(context.Context) (net.Conn, error)
	other *http.Transport

	mu     sync.Mutex
	idle   []*conn
	expiry *time.Timer
}

type conn struct {
	net.Conn
	answers *bufio.Reader
}

// New returns a Transport that calls dial when no connection is idle.
func New(dial func(context.Context) (net.Conn, error)) *Transport {
	return &Transport{dial: dial, other: &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableCompression: true, MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: idleTime,
	}}
}

// Close closes the connections that are idle.
func (t *Transport) Close() {
	t.other.CloseIdleConnections()
	for c := t.take(); c != nil; c = t.take() {
		c.Close()
	}
}

func (t *Transport) take() (c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := len(t.idle) - 1; last >= 0 {
		c, t.idle = t.idle[last], t.idle[:last]
	}
	return c
}

func (t *Transport) keep(c *conn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.idle) == maxIdle {
		return false
	}
	if t.idle = append(t.idle, c); t.expiry == nil {
		t.expiry = time.AfterFunc(idleTime, t.Close)
	} else {
		t.expiry.Reset(idleTime)
	}
	return true
}

func isSmall(r *http.Request) bool {
	known := r.ContentLength > 0 || r.Body == nil || r.Body == http.NoBody
	return known && r.ContentLength <= maxBody && r.Header.Get("Upgrade") == "" && r.Header.Get("Expect") == ""
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !isSmall(r) {
		return t.other.RoundTrip(r)
	}
	const usualHeader = 320
	request := bytes.NewBuffer(make([]byte, 0, usualHeader+r.ContentLength))
	if err := r.Write(request); err != nil {
		return nil, err
	}
	a, err := t.send(r.Context(), request.Bytes())
	if err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(a.conn.answers, r)
	if err != nil {
		return nil, a.end(err)
	}
	a.body, a.last, resp.Body = resp.Body, resp.Close, a
	return resp, nil
}

// send passes over the idle sockets that the server has closed meanwhile. After any other failure the request may have
// arrived, and must not be repeated.
func (t *Transport) send(ctx context.Context, request []byte) (*answer, error) {
	for ctx.Err() == nil {
		c := t.take()
		fresh := c == nil
		if fresh {
			dialled, err := t.dial(ctx)
			if err != nil {
				return nil, err
			}
			c = &conn{dialled, bufio.NewReader(dialled)}
		}
		a := &answer{transport: t, conn: c, ctx: ctx, unwatch: context.AfterFunc(ctx, func() { c.Close() })}
		n, err := c.Write(request)
		if err == nil {
			return a, nil
		} else if err = a.end(err); fresh || n > 0 || !errors.Is(err, syscall.EPIPE) {
			return nil, err
		}
	}
	return nil, context.Cause(ctx)
}

// An answer has its connection until the body is read or closed, or the context ends.
type answer struct {
	transport *Transport
	conn      *conn
	ctx       context.Context
	unwatch   func() bool
	body      io.Reader
	// last is set if the server takes no more on this connection.
	last  bool
	ended sync.Once
}

func (a *answer) Read(p []byte) (int, error) {
	n, err := a.body.Read(p)
	if errors.Is(err, io.EOF) {
		a.ended.Do(func() {
			if !a.unwatch() || a.last || !a.transport.keep(a.conn) {
				a.conn.Close()
			}
		})
	} else if err != nil {
		err = a.end(err)
	}
	return n, err
}

func (a *answer) Close() error {
	a.ended.Do(func() {
		a.unwatch()
		a.conn.Close()
	})
	return nil
}

// end closes the answer after an error, and returns the cause of that.
func (a *answer) end(err error) error {
	if a.Close(); a.ctx.Err() != nil {
		return context.Cause(a.ctx)
	}
	return err
}
