package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/roundtrip"
	"github.com/muster/muster/internal/state"
)

const (
	callerHeader = "Muster-Caller"
	// leaderWait is how long a request waits for an election before it is refused.
	leaderWait = 5 * time.Second
)

var errNoLeader = api.Unavailable.Errorf("this node cannot reach a leader: a majority of the pool's voters must be up and in touch")

// uplink is this node's way to the leader.
type uplink struct {
	link *consensus.Link
	self string
	http *roundtrip.Transport
}

// Forward sends requests over a link until it closes. self is this node's id.
// The link's control stream must be open already, since the leader takes the first stream for that.
func (s *Server) Forward(link *consensus.Link, self string) {
	up := &uplink{link, self, roundtrip.New(func(context.Context) (net.Conn, error) { return link.Open() })}
	s.mu.Lock()
	s.uplink = up
	close(s.changed)
	s.changed = make(chan struct{})
	s.mu.Unlock()
	<-link.Done()
	up.http.Close()
}

// awaitUplink also returns this node's own Leader, if that is where the link goes and it knows the node.
func (s *Server) awaitUplink(ctx context.Context) (*uplink, *leader.Leader, error) {
	var timeout <-chan time.Time
	for {
		s.mu.Lock()
		up, own, changed := s.uplink, s.leader, s.changed
		s.mu.Unlock()
		if up != nil && !closed(up.link.Done()) {
			if own == nil || up.link.Peer().ID != up.self || !own.Connected(state.NodeID(up.self)) || own.Store.View().Node(state.NodeID(up.self)) == nil {
				own = nil
			}
			return up, own, nil
		}
		if timeout == nil {
			timeout = time.After(leaderWait)
		}
		select {
		case <-changed:
		case <-timeout:
			return nil, nil, errNoLeader
		case <-ctx.Done():
			return nil, nil, errNoLeader
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// AwaitRegistered returns once the leader has taken this node in, which it does before it answers on a link.
func (s *Server) AwaitRegistered(ctx context.Context) error {
	up, _, err := s.awaitUplink(ctx)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://leader/", nil)
	if err != nil {
		return err
	}
	resp, err := up.http.RoundTrip(req)
	if err != nil {
		return leader.ErrOver
	}
	return resp.Body.Close()
}

// toLeader is the one way from the socket to the pool's routes.
func (s *Server) toLeader(w http.ResponseWriter, r *http.Request) {
	up, own, err := s.awaitUplink(r.Context())
	if err != nil {
		writeError(w, err)
		return
	}
	who := originOf(r).caller
	if own != nil {
		s.pool.ServeHTTP(w, r.WithContext(withOrigin(r.Context(), origin{who, up.self, own})))
		return
	}
	claim, err := json.Marshal(who)
	if err != nil {
		writeError(w, err)
		return
	}
	(&httputil.ReverseProxy{
		Transport: up.http, BufferPool: &copyBuffers,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "http", "leader"
			p.Out.Header.Set(callerHeader, string(claim)) // in place of any that the caller sent
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { writeError(w, leader.ErrOver) },
		ErrorLog:     slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}).ServeHTTP(w, r)
}

const copyBufferSize = 32 << 10

type bufferPool struct{ pool sync.Pool }

var copyBuffers = bufferPool{sync.Pool{New: func() any { return new([copyBufferSize]byte) }}}

func (b *bufferPool) Get() []byte    { return b.pool.Get().(*[copyBufferSize]byte)[:] }
func (b *bufferPool) Put(buf []byte) { b.pool.Put((*[copyBufferSize]byte)(buf)) }

// Lead serves the links of all nodes, this one's included, until the leadership ends.
func (s *Server) Lead(l *leader.Leader) {
	s.setLeader(l)
	defer s.setLeader(nil)
	for {
		link, err := l.Pool.Accept()
		if err != nil {
			return
		}
		go s.serveLink(l, link)
	}
}

func (s *Server) setLeader(l *leader.Leader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leader = l
}

func (s *Server) serveLink(l *leader.Leader, link *consensus.Link) {
	defer link.Close()
	control, err := link.Accept()
	if err != nil {
		return
	}
	peer := link.Peer()
	if err := l.Attend(link, control); err != nil {
		if !closed(link.Done()) && l.Pool.Context().Err() == nil {
			s.log.Warn("cannot take a node in", "node", peer.Name, "error", err)
		}
		return
	}
	server := s.newHTTPServer(func(w http.ResponseWriter, r *http.Request) {
		var who caller
		if err := json.Unmarshal([]byte(r.Header.Get(callerHeader)), &who); err != nil {
			writeError(w, api.Invalid.Errorf("the request names no caller"))
			return
		}
		s.pool.ServeHTTP(w, r.WithContext(withOrigin(r.Context(), origin{who.vouchedBy(peer), peer.ID, l})))
	})
	defer server.Close()
	_ = server.Serve(link) // it always ends in an error: the link's closing
}
