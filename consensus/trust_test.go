package consensus

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// raftProbe makes Raft calls on one connection.
type raftProbe struct {
	net.Listener
	conn      net.Conn
	transport *raft.NetworkTransport
}

func (p *raftProbe) Dial(raft.ServerAddress, time.Duration) (net.Conn, error) { return p.conn, nil }

func newRaftProbe(t *testing.T, conn net.Conn) *raftProbe {
	p := &raftProbe{Listener: must(net.Listen("tcp", "127.0.0.1:0")), conn: conn}
	p.transport = raft.NewNetworkTransportWithLogger(p, 1, patience, hclog.NewNullLogger())
	t.Cleanup(func() {
		p.transport.Close()
		conn.Close()
	})
	return p
}

// greetAs leaves it to the first Raft call to show whether the greeting was taken.
func greetAs(conn net.Conn, epoch uint64) {
	_ = writeFrame(conn, standing{Version: formatVersion, Epoch: epoch})
	_ = readFrame(conn, maxStanding, formatVersion, new(standing))
}

func dialRaft(t *testing.T, from *Node, to *host) *raftProbe {
	t.Helper()
	conn, _, err := from.dial(deadline(t), to.addr, protoRaft)
	check(t, err)
	greetAs(conn, from.id.Epoch)
	return newRaftProbe(t, conn)
}

// ask succeeds if Raft answers. A pre-vote changes nothing.
func (p *raftProbe) ask() error {
	req := raft.RequestPreVoteRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	return p.transport.RequestPreVote("", "", &req, new(raft.RequestPreVoteResponse))
}

func TestOnlyFullMembersReachRaft(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	full := newHost(t, "full").join(leader.token(TokenOptions{})).open()
	worker := newHost(t, "worker").join(leader.token(TokenOptions{Worker: true})).open()
	stranger := newHost(t, "stranger").open()

	for name, tc := range map[string]struct {
		certs    []tls.Certificate
		answered bool
	}{
		"full member":    {[]tls.Certificate{*full.creds.own.Load()}, true},
		"worker":         {[]tls.Certificate{*worker.creds.own.Load()}, false},
		"another pool":   {[]tls.Certificate{*stranger.creds.own.Load()}, false},
		"no certificate": {nil, false},
	} {
		conn, err := dialTLS(deadline(t), dialTCP, leader.addr, clientConfig(protoRaft, tc.certs, func([]*x509.Certificate) error { return nil }))
		check(t, err)
		greetAs(conn, 1)
		if err := newRaftProbe(t, conn).ask(); (err == nil) != tc.answered {
			t.Errorf("%s: got error %v, want an answer: %v", name, err, tc.answered)
		}
	}
	// A member that holds no log has heard of nobody, and must still take the first leader that calls.
	check(t, dialRaft(t, leader.Node, full).ask())

	_, err := leader.replica.conns.Dial(raftAddress(newID(), full.addr), 0)
	wantError(t, err, "is node "+full.Self().ID)
}

// fakePort completes handshakes as h, and hands each connection to serve.
func fakePort(t *testing.T, h *host, serve func(*tls.Conn)) string {
	listener := must(tls.Listen("tcp", "127.0.0.1:0", h.creds.serverConfig()))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn.(*tls.Conn))
			}()
		}
	}()
	return listener.Addr().String()
}

func drain(conn *tls.Conn) { _, _ = io.Copy(io.Discard, conn) }

func TestOnlyFullMembersPassForLeaders(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	full := newHost(t, "full").join(leader.token(TokenOptions{})).open()
	worker := newHost(t, "worker").join(leader.token(TokenOptions{Worker: true})).open()
	dial := func(as *host) error {
		conn, _, err := worker.dial(deadline(t), fakePort(t, as, drain), protoLink)
		if err == nil {
			conn.Close()
		}
		return err
	}
	check(t, dial(full))
	wantError(t, dial(worker), "not a full member")
	wantError(t, dial(newHost(t, "stranger").open()), "not a full member")

	worker.connect()
	check(t, leader.leadership().Remove(full.Self().ID))
	eventually(t, "the worker hears of the removal", func() bool { return worker.knowsRemoved(full.Self().ID) })
	wantError(t, dial(full), "was removed")
}

func TestLinkNeedsTheEnrolledKey(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	h := newHost(t, "w").join(leader.token(TokenOptions{Worker: true})).open()
	ca := authority{cert: leader.creds.ca}
	leader.replica.fsm.view(func(s *state) { ca.key = s.CAKey })
	key := newKey()
	cert := must(ca.issue(record{ID: h.Self().ID, Key: publicKey(key)}, time.Now(), time.Hour))
	h.creds.own.Store(&tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: key, Leaf: must(x509.ParseCertificate(cert))})
	_, err := h.Connect(deadline(t))
	wantError(t, err, "with the key")
}

func TestOlderLeaderIsRefused(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	h := newHost(t, "w").join(leader.token(TokenOptions{Worker: true})).open()
	leader.kill()
	now := leader.open().leadership().reign
	h.connect()
	h.kill()
	if stored := h.open().peers.get().Reign; stored != now {
		t.Fatalf("stored %v, want %v", stored, now)
	}
	for seen, accepted := range map[reign]bool{
		{now.Epoch, now.Term + 1}:     false,
		{now.Epoch + 1, 1}:            false,
		{now.Epoch - 1, now.Term + 9}: true,
		now:                           true,
	} {
		check(t, h.peers.update(func(p *peers) { p.Reign = seen }))
		err := (&connector{node: h.Node}).try(deadline(t), leader.addr, func([]string) {})
		if accepted {
			check(t, err)
		} else {
			wantError(t, err, "this node has followed")
		}
	}
}

func TestStrangersAreCutShort(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	conn := must(dialTLS(deadline(t), dialTCP, h.addr, clientConfig(protoJoin, nil, func([]*x509.Certificate) error { return nil })))
	defer conn.Close()
	must(conn.Write([]byte{0x7f, 0xff, 0xff, 0xff}))
	check(t, conn.SetDeadline(time.Now().Add(silenceLimit/2)))
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("after announcing a huge request: %v, want a closed connection", err)
	}

	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = far.Write(make([]byte, 100)) }()
	if got, err := io.ReadAll(&rationedConn{Conn: near, left: 10}); len(got) != 10 || err == nil {
		t.Errorf("read %d bytes of a ration of 10, error %v", len(got), err)
	}
}

func TestOneHostCannotFillTheLobby(t *testing.T) {
	l := &lobby{places: make(chan struct{}, maxStrangers), byHost: map[netip.Addr]int{}}
	ctx, greedy := context.Background(), netip.IPv6Loopback()
	for range maxStrangersPerHost {
		l.enter(ctx, greedy)
	}
	if l.enter(ctx, greedy) || !l.enter(ctx, greedy.Next()) {
		t.Error("the limit is not for each host")
	}
	if l.leave(greedy); !l.enter(ctx, greedy) {
		t.Error("a place was not given back")
	}
}
