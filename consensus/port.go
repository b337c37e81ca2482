package consensus

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"
)

// Limits on strangers: connections that have shown neither a valid certificate nor a token. Each also has only
// silenceLimit in which to do so.
const (
	maxStrangers        = 1024
	maxStrangersPerHost = 64
	maxStrangerBytes    = 32 << 10
)

// dialer opens a TCP connection.
type dialer func(ctx context.Context, addr string) (net.Conn, error)

func dialTCP(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func dialTLS(ctx context.Context, dial dialer, addr string, config *tls.Config) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	raw, err := dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, err
	}
	return conn, nil
}

// hangUp closes a connection at once; tls.Conn.Close can wait seconds on a peer that does not read.
func hangUp(conn *tls.Conn) {
	conn.NetConn().Close()
}

// lobby counts strangers. When it is full, new connections wait in the kernel's backlog; the limit for each host keeps
// one host from filling it.
type lobby struct {
	places chan struct{}

	mu     sync.Mutex
	byHost map[netip.Addr]int
}

func (l *lobby) enter(ctx context.Context, host netip.Addr) bool {
	select {
	case l.places <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byHost[host] == maxStrangersPerHost {
		<-l.places
		return false
	}
	l.byHost[host]++
	return true
}

func (l *lobby) leave(host netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byHost[host]--; l.byHost[host] == 0 {
		delete(l.byHost, host)
	}
	<-l.places
}

// rationedConn lets only so much be read until its peer is trusted.
type rationedConn struct {
	net.Conn
	left    int
	trusted bool
}

func (c *rationedConn) Read(p []byte) (int, error) {
	if c.trusted {
		return c.Conn.Read(p)
	}
	if c.left == 0 {
		return 0, errors.New("too much data before authentication")
	}
	n, err := c.Conn.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, err
}

// servePort accepts connections until the node stops.
func (n *Node) servePort(listener net.Listener) {
	config := n.creds.serverConfig()
	strangers := &lobby{places: make(chan struct{}, maxStrangers), byHost: map[netip.Addr]int{}}
	failing := false
	for n.ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			// Most likely out of file descriptors, which may pass.
			if sleep(n.ctx, 100*time.Millisecond) && !failing {
				n.log.Warn("cannot accept connections on the pool port", "error", err)
			}
			failing = true
			continue
		}
		failing = false
		host := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
		if !strangers.enter(n.ctx, host) {
			conn.Close()
			continue
		}
		n.tasks.Go(func() {
			if err := n.serveConn(conn, config, func() { strangers.leave(host) }); err != nil {
				n.log.Debug("pool port connection ended", "from", conn.RemoteAddr(), "error", err)
			}
		})
	}
}

// serveConn returns when the connection is finished with.
func (n *Node) serveConn(raw net.Conn, config *tls.Config, leaveLobby func()) error {
	leaveLobby = sync.OnceFunc(leaveLobby)
	defer leaveLobby()
	defer raw.Close()
	defer context.AfterFunc(n.ctx, func() { raw.Close() })()

	_ = raw.SetDeadline(time.Now().Add(silenceLimit))
	rationed := &rationedConn{Conn: raw, left: maxStrangerBytes}
	conn := tls.Server(rationed, config)
	if err := conn.Handshake(); err != nil {
		return err
	}
	session := conn.ConnectionState()
	if session.NegotiatedProtocol == protoJoin {
		return n.serveJoin(conn)
	}
	// verifyClient has checked the certificate.
	peer := holderOf(session.PeerCertificates[0])
	if session.NegotiatedProtocol == protoRenew {
		return n.serveRenewal(conn, peer)
	}
	rationed.trusted = true
	leaveLobby()
	switch session.NegotiatedProtocol {
	case protoRaft:
		return n.replica.conns.serve(conn, peer)
	case protoCall:
		_, err := n.answerGreeting(conn, peer)
		return err
	case protoLink:
		return n.serveLink(conn, peer)
	}
	return errors.New("the peer named no protocol")
}
