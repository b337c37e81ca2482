// Package server answers the HTTP API: on the local socket, and on the leader
// also on the links over which other nodes forward their callers' requests.
// routes.go says who may call what.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
)

// Server serves one agent's socket.
type Server struct {
	agent    Agent
	log      *slog.Logger
	listener net.Listener
	socket   *http.Server
	pool     *http.ServeMux

	mu      sync.Mutex
	uplink  *uplink
	leader  *leader.Leader
	changed chan struct{} // closed, and replaced, when uplink is
}

// Listen makes the socket, which every local user may use, and serves it until Close.
func Listen(path string, agent Agent, log *slog.Logger) (*Server, error) {
	listener, err := listen(path)
	if err != nil {
		return nil, err
	}
	s := &Server{agent: agent, log: log, listener: listener, pool: newMux(poolRoutes(), noRoute), changed: make(chan struct{})}
	local := newMux(s.localRoutes(), s.toLeader)
	s.socket = s.newHTTPServer(func(w http.ResponseWriter, r *http.Request) {
		who, err := r.Context().Value(identityKey{}).(identity)()
		switch {
		case err != nil:
			writeError(w, err)
		case r.ContentLength > int64(api.MaxRequest) && r.URL.Path != restorePath:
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

func listen(path string) (net.Listener, error) {
	if most := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > most {
		return nil, fmt.Errorf("the socket's path %s is longer than the kernel's %d bytes: give a shorter --socket", path, most)
	}
	// The folder of a socket that all may use must not depend on the umask.
	if dir := filepath.Dir(path); !exists(dir) {
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
			return nil, fmt.Errorf("cannot make the socket's folder: %w", err)
		}
	}
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != os.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket: give another --socket", path)
		}
		if conn, err := net.Dial("unix", path); err == nil {
			conn.Close()
			return nil, fmt.Errorf("another agent answers at %s: stop it, or give another --socket", path)
		}
		os.Remove(path) // left by an agent that was killed; if it stays, listening says so
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, fmt.Errorf("cannot make the socket: %w", err)
	}
	if err := os.Chmod(path, 0o666); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Close removes the socket and drops its callers, who try again for a while.
func (s *Server) Close() {
	s.socket.Close()
	s.listener.Close() // in case Serve has not got to it yet
}
