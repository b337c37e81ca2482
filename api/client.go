package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/envelope"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/roundtrip"
)

// SystemSocket is where an agent that runs as root listens by default.
const SystemSocket = "/run/muster/muster.sock"

// UserDir is the default data directory of an agent that does not run as root.
// Its socket is there too, as muster.sock.
func UserDir() string {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "muster")
	}
	return filepath.Join(os.Getenv("HOME"), ".local", "state", "muster")
}

// DefaultSocket is MUSTER_SOCKET if that is set, else the socket of the
// caller's own agent if there is one, else [SystemSocket].
func DefaultSocket() string {
	if path := os.Getenv("MUSTER_SOCKET"); path != "" {
		return path
	}
	own := filepath.Join(UserDir(), "muster.sock")
	if _, err := os.Stat(own); err == nil {
		return own
	}
	return SystemSocket
}

// How long a call goes on trying while there is no leader, or its agent restarts.
const (
	callPatience   = 15 * time.Second
	startPatience  = 300 * time.Millisecond // for an agent that has never answered, and may have been started just now
	followPatience = 10 * time.Minute       // for calls that wait for a job, which runs on through an outage
)

// Client talks to a pool through a local agent. Its calls ride out an election
// or a restart of that agent, and take effect at most once. It is safe for concurrent use.
type Client struct {
	// Waiting, if set before the first call, is told why a call is still trying after a second or more. It is told once for each outage.
	Waiting func(cause error)

	socket    string
	transport *roundtrip.Transport
	reached   atomic.Bool // an agent has answered, so a refused connection means a restart
}

// NewClient returns a client of the agent at a socket, or at [DefaultSocket] if that is empty.
func NewClient(socket string) *Client {
	if socket == "" {
		socket = DefaultSocket()
	}
	c := &Client{socket: socket}
	c.transport = roundtrip.New(c.dial)
	return c
}

// Close releases the client's idle connections.
func (c *Client) Close() { c.transport.Close() }

func (c *Client) dial(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.socket)
	if err == nil {
		c.reached.Store(true)
		return conn, nil
	}
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		err = cause.Err
	}
	return nil, fmt.Errorf("no agent answers at %s (%w): start one with `muster agent`, or name its socket with --socket or MUSTER_SOCKET", c.socket, err)
}

// request is one call, which may be sent several times.
type request struct {
	method, path string
	query        url.Values
	body         []byte
	id           string
	patience     time.Duration
}

func get(path string, query url.Values) request {
	return request{method: http.MethodGet, path: path, query: query, patience: callPatience}
}

// call sends a request until it is answered, and decodes the answer.
func call[Answer any](ctx context.Context, c *Client, r request) (Answer, error) {
	var answer Answer
	err := c.persist(ctx, r.patience, func(func()) error {
		resp, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return json.NewDecoder(resp.Body).Decode(&answer)
	})
	return answer, err
}

// change is call for a request that has a body and an effect.
func change[Answer, Body any](ctx context.Context, c *Client, method, path string, query url.Values, body Body) (Answer, error) {
	data, err := json.Marshal(body)
	if err == nil && len(data) > limit.Request {
		err = TooLarge.Errorf("the request is %s; the limit is %s", Size(len(data)).Rounded(), Size(limit.Request))
	}
	if err != nil {
		var none Answer
		return none, err
	}
	answer, err := call[Answer](ctx, c, request{method, path, query, data, newRequestID(), callPatience})
	if code := CodeOf(err); err != nil && c.reached.Load() && (code == "" || code == Unavailable) {
		err = fmt.Errorf("%w; the request may still take effect, so look before you repeat it", err)
	}
	return answer, err
}

func newRequestID() string {
	const tick = 16 // milliseconds, of which the stem's ten digits hold five centuries
	return fmt.Sprintf("%0*x%s", envelope.RequestIDStem, time.Now().UnixMilli()/tick, rand.Text())
}

// send makes one try. An answer that is an error is returned as an [*Error].
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	return c.sendStream(ctx, r, bytes.NewReader(r.body))
}

func (c *Client) sendStream(ctx context.Context, r request, body io.Reader) (*http.Response, error) {
	u := url.URL{Scheme: "http", Host: "muster", Path: "/v1" + r.path, RawQuery: r.query.Encode()}
	req, err := http.NewRequestWithContext(ctx, r.method, u.String(), body)
	if err != nil {
		return nil, err
	}
	if r.id != "" {
		req.Header.Set(envelope.RequestIDHeader, r.id)
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	defer resp.Body.Close()
	failure := &Error{Code: Internal, Message: "the agent answered " + resp.Status}
	if err := json.NewDecoder(resp.Body).Decode(failure); err != nil {
		return nil, fmt.Errorf("%w: %w", failure, err)
	}
	return nil, failure
}

// final wraps an error that another try would not mend.
type final struct{ error }

// persist calls try until it succeeds, fails for good, or has failed in passing
// ways for longer than patience. A try that makes progress says so, which restarts that clock.
func (c *Client) persist(ctx context.Context, patience time.Duration, try func(progress func()) error) error {
	const firstPause, longestPause = 10 * time.Millisecond, 250 * time.Millisecond
	var failingSince time.Time
	pause, told := firstPause, false
	for {
		progress := func() { failingSince, pause, told = time.Time{}, firstPause, false }
		began := time.Now()
		err := try(progress)
		if time.Since(began) > callPatience { // a wait that the pool held open so long was no part of an outage
			progress()
		}
		if f, ok := errors.AsType[final](err); ok {
			return f.error
		}
		if code := CodeOf(err); err == nil || code != "" && code != Unavailable {
			return err
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if failing := time.Since(failingSince); failing > patience || failing > startPatience && !c.reached.Load() {
			return err
		}
		if c.Waiting != nil && !told && ctx.Err() == nil && (time.Since(failingSince) > time.Second || CodeOf(err) == Unavailable && time.Since(began) > 3*time.Second) {
			told = true
			c.Waiting(err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		}
	}
}
