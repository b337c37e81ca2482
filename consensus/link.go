package consensus

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// Link joins a member and the leader. It carries any number of streams, which either end may open, and is a
// net.Listener for those that the other end opens. It closes when the other end falls silent, when the leadership or
// the node ends, and when the member is removed or links again.
type Link struct {
	session *yamux.Session
	peer    Member
	reign   reign
	heard   *atomic.Pointer[time.Time] // nil on a node's link to itself
}

// newLink runs yamux on conn until ctx ends. The member pings and the leader's yamux answers, so both ends hear
// something regularly, and the leader needs no ticker for each member.
func newLink(ctx context.Context, conn net.Conn, leaderEnd bool, peer Member, r reign) *Link {
	watched, remote := conn.(watchedConn)
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.EnableKeepAlive, config.KeepAliveInterval = remote && !leaderEnd, beatInterval
	// Left on, this would close the whole link over one stream that the application is slow to accept.
	config.StreamOpenTimeout = 0
	start := yamux.Client
	if leaderEnd {
		start = yamux.Server
	}
	framed := &linkConn{Conn: conn, release: context.AfterFunc(ctx, func() { conn.Close() })}
	return &Link{session: must(start(framed, config)), peer: peer, reign: r, heard: watched.heard}
}

// linkConn is what yamux runs on.
type linkConn struct {
	net.Conn
	// release stops a context from holding on to a connection that is closed.
	release func() bool
	// header is that of a frame of data whose body is still to come.
	header []byte
}

// Write holds the header of a frame back for its body, which yamux writes next. That halves the system calls at both ends.
func (c *linkConn) Write(p []byte) (int, error) {
	const typeAt, lengthAt, headerSize, typeData = 1, 8, 12, 0
	frame := p
	if len(c.header) > 0 {
		frame, c.header = slices.Concat(c.header, p), c.header[:0]
	} else if len(p) == headerSize && p[typeAt] == typeData && binary.BigEndian.Uint32(p[lengthAt:]) > 0 {
		c.header = append(c.header, p...)
		return len(p), nil
	}
	if _, err := c.Conn.Write(frame); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *linkConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// watchedConn fails when its peer is silent for too long. Any traffic counts, so a ping that is queued behind bulk
// data costs no link.
type watchedConn struct {
	*tls.Conn
	heard *atomic.Pointer[time.Time]
}

func watch(conn *tls.Conn) watchedConn {
	_ = conn.SetDeadline(time.Time{})
	c := watchedConn{conn, new(atomic.Pointer[time.Time])}
	c.heard.Store(new(time.Now()))
	return c
}

func (c watchedConn) Read(p []byte) (int, error) {
	// yamux reads again as soon as a read returns, so now is when the last one did.
	now := time.Now()
	c.heard.Store(&now)
	_ = c.SetReadDeadline(now.Add(silenceLimit))
	return c.Conn.Read(p)
}

func (c watchedConn) Close() error {
	hangUp(c.Conn)
	return nil
}

// stream makes Close end a blocked Read, as net.Conn promises. yamux's own closes only the writing half.
type stream struct {
	net.Conn
}

func (s stream) Close() error {
	_ = s.SetReadDeadline(time.Unix(1, 0))
	return s.Conn.Close()
}

// Open opens a stream to the other end.
func (k *Link) Open() (net.Conn, error) {
	s, err := k.session.Open()
	if err != nil {
		return nil, fmt.Errorf("open a stream to node %q: %w", k.peer.Name, err)
	}
	return stream{s}, nil
}

// Accept waits for a stream from the other end. Once the link is closed it returns net.ErrClosed.
func (k *Link) Accept() (net.Conn, error) {
	s, err := k.session.Accept()
	if err != nil {
		// yamux may pass on a timeout, which http.Server and its like would retry for ever.
		k.Close()
		return nil, net.ErrClosed
	}
	return stream{s}, nil
}

// Close closes the link and all of its streams.
func (k *Link) Close() error { return k.session.Close() }

// Addr returns the address of this end.
func (k *Link) Addr() net.Addr { return k.session.LocalAddr() }

// Done is closed when the link is.
func (k *Link) Done() <-chan struct{} { return k.session.CloseChan() }

// Peer describes the other end as it was when the link was made. On the leader it comes from the replicated record.
func (k *Link) Peer() Member { return k.peer }

// Heard returns when the other end was last heard from, with a reading of the monotonic clock.
func (k *Link) Heard() time.Time {
	if k.heard == nil {
		return time.Now()
	}
	return *k.heard.Load()
}

// Epoch returns the pool's epoch under the link's leader.
func (k *Link) Epoch() uint64 { return k.reign.Epoch }

// Term returns the Raft term of the link's leader.
func (k *Link) Term() uint64 { return k.reign.Term }
