package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// NoPort is the address of a node that is to have no HTTP port.
	NoPort      = "off"
	defaultPort = "127.0.0.1:7412"
	// maxVisitors bounds the port's connections, since anybody may open one and the agent needs its descriptors. More wait in the kernel.
	maxVisitors = 512
)

// Port is the agent's HTTP port, for Prometheus and the web page. Like the Socket
// it outlasts a Server, and so do the links to the page. The zero Port is closed.
type Port struct {
	asked    string
	listener *net.TCPListener
	links    links
}

// Open binds the port, unless it is open as asked, and returns where: "" for NoPort.
func (p *Port) Open(address string, log *slog.Logger) (bound string, err error) {
	if p.listener != nil && address == p.asked {
		return p.listener.Addr().String(), nil
	}
	if p.Close(); address == NoPort {
		return "", nil
	}
	listener, err := net.Listen("tcp", cmp.Or(address, defaultPort))
	// A port that nobody has asked for must not keep a node from running.
	if address == "" && errors.Is(err, syscall.EADDRINUSE) {
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err == nil {
			log.Warn("the default HTTP port is taken, so this node uses another; --http chooses one", "taken", defaultPort, "http", listener.Addr())
		}
	}
	if err != nil {
		return "", fmt.Errorf("cannot open the HTTP port (%w): give another --http, or --http off", err)
	}
	p.asked, p.listener = address, listener.(*net.TCPListener)
	return listener.Addr().String(), nil
}

// Close frees the port.
func (p *Port) Close() {
	if p.listener != nil {
		p.listener.Close()
	}
	p.listener = nil
}

// ServePort serves an open port until Close. Nobody is known there but the holder of a link to the page.
func (s *Server) ServePort(port *Port, metrics http.Handler, health func() error) error {
	if port.listener == nil {
		return nil
	}
	listener, err := duplicate(port.listener)
	if err != nil {
		return err
	}
	s.port.Store(port)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /healthz", serveHealth(health))
	mux.HandleFunc("GET /targets", s.serveTargets)
	mux.Handle("GET /", s.page(&port.links))
	s.web = s.newHTTPServer(mux.ServeHTTP)
	s.web.ReadHeaderTimeout, s.web.ReadTimeout, s.web.WriteTimeout, s.web.IdleTimeout = 10*time.Second, time.Minute, time.Minute, 2*time.Minute
	s.web.MaxHeaderBytes = 64 << 10
	go func() {
		if err := s.web.Serve(netutil.LimitListener(listener, maxVisitors)); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the HTTP port has stopped serving", "error", err)
		}
	}()
	return nil
}
