// Package server answers the HTTP API: on the local socket, and on the leader
// also on the links over which other nodes forward their callers' requests.
// routes.go says who may call what.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/internal/limit"
)

// Server serves one agent's socket.
type Server struct {
	agent    Agent
	log      *slog.Logger
	listener net.Listener
	socket   *http.Server
	pool     *http.ServeMux
	// port and web are nil until ServePort, and where there is no port.
	port atomic.Pointer[Port]
	web  *http.Server

	mu      sync.Mutex
	uplink  *uplink
	leader  *leader.Leader
	changed chan struct{} // closed, and replaced, when uplink is
}

// Listen opens a socket at a path, unless it is open there, and serves it until Close.
func Listen(socket *Socket, path string, agent Agent, log *slog.Logger) (*Server, error) {
	listener, err := socket.open(path)
	if err != nil {
		return nil, err
	}
	s := &Server{agent: agent, log: log, listener: listener, pool: newMux(append(poolRoutes(), pageRoutes()...), noRoute), changed: make(chan struct{})}
	local := newMux(s.localRoutes(), s.toLeader)
	s.socket = s.newHTTPServer(func(w http.ResponseWriter, r *http.Request) {
		who, err := r.Context().Value(identityKey{}).(identity)()
		switch {
		case err != nil:
			writeError(w, err)
		case r.ContentLength > limit.Request && r.URL.Path != restorePath:
			writeError(w, errTooLarge)
		default:
			local.ServeHTTP(w, r.WithContext(withOrigin(r.Context(), origin{caller: who})))
		}
	})
	// Not in the accepting goroutine: looking a user up may have to wait for a directory server.
	s.socket.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, identityKey{}, identity(sync.OnceValues(func() (caller, error) { return identify(conn) })))
	}
	go func() {
		if err := s.socket.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the socket has stopped serving", "error", err)
		}
	}()
	return s, nil
}

type (
	identityKey struct{}
	identity    func() (caller, error)
)

func (s *Server) newHTTPServer(handler http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
}

// Close drops the callers, who try again for a while.
func (s *Server) Close() {
	if s.web != nil {
		s.web.Close()
	}
	s.socket.Close()
	s.listener.Close() // in case Serve has not got to it yet
}
