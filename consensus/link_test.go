package consensus

import (
	"bytes"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
)

var _ net.Listener = (*Link)(nil)

func wantStream(t *testing.T, from, to *Link) {
	t.Helper()
	sent := randomBytes(1 << 20) // more than a stream's window
	out, err := from.Open()
	check(t, err)
	go func() {
		defer out.Close()
		_, _ = out.Write(sent)
	}()
	in, err := to.Accept()
	check(t, err)
	defer in.Close()
	if got, err := io.ReadAll(in); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("received %d bytes of %d, error %v", len(got), len(sent), err)
	}
}

func TestLinks(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	l := leader.leadership()
	worker := newHost(t, "w").join(leader.token(TokenOptions{Worker: true, Users: []string{"ann"}})).open()
	worker.id.Rights = rights{} // what the node believes of itself counts for nothing

	for _, h := range []*host{leader, worker} {
		near := h.connect()
		far := must(l.Accept())
		wantStream(t, near, far)
		wantStream(t, far, near)
		if near.Peer().ID != leader.Self().ID || near.Epoch() != far.Epoch() || near.Term() != far.Term() {
			t.Errorf("%s is linked to %+v in %v, and the leader is in %v", h.cfg.Name, near.Peer(), near.reign, far.reign)
		}
		if heard := far.Heard(); heard == heard.Round(0) { //nolint:staticcheck // only == sees the monotonic reading
			t.Errorf("%v has no monotonic reading", heard)
		}
		peer := far.Peer()
		if peer.ID != h.Self().ID || peer.Level != 1 || peer.Addr != h.addr || peer.Worker != (h == worker) || peer.Worker != slices.Contains(peer.Users, "ann") {
			t.Errorf("the leader sees %s as %+v", h.cfg.Name, peer)
		}

		second := h.connect()
		awaitClosed(t, "the first link", near.Done())
		_, err := far.Accept()
		wantIs(t, err, net.ErrClosed)
		wantStream(t, second, must(l.Accept()))
	}
}

func TestClosingAStreamEndsItsRead(t *testing.T) {
	t.Parallel()
	s := must(newHost(t, "n0").open().connect().Open())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = s.Read(make([]byte, 1))
	}()
	check(t, s.Close())
	awaitClosed(t, "the read", done)
}

func TestRename(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	h := newHost(t, "w").join(leader.token(TokenOptions{Worker: true}))
	h.cfg.Name = "n0"
	_, err := h.open().Connect(deadline(t))
	wantError(t, err, `"n0" is taken`)
	h.kill()

	h.cfg.Name, h.cfg.Zone = "renamed", "b"
	h.open().connect()
	if m := leader.leadership().Members()[1]; m.Name != "renamed" || m.Zone != "b" {
		t.Errorf("the pool has %+v", m)
	}
}

// relay passes connections on to addr, and discards their traffic once cut is set.
func relay(t *testing.T, addr string, cut *atomic.Bool) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		defer from.Close()
		for buf := make([]byte, 4096); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			if !cut.Load() {
				_, _ = to.Write(buf[:n])
			}
		}
	}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", addr)
			if err != nil {
				in.Close()
				continue
			}
			go pass(in, out)
			go pass(out, in)
		}
	}()
	return listener.Addr().String()
}

func (h *host) believeVotersAt(addrs ...string) {
	check(h.t, h.peers.update(func(p *peers) {
		p.Voters = nil
		for _, addr := range addrs {
			p.Voters = append(p.Voters, voter{Addr: addr})
		}
	}))
}

func TestBothEndsNoticeSilence(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	l, token := leader.leadership(), leader.token(TokenOptions{Worker: true})
	idleNear := newHost(t, "idle").join(token).open().connect()
	idleFar := must(l.Accept())

	var cut atomic.Bool
	h := newHost(t, "cut-off").join(token).open()
	h.believeVotersAt(relay(t, leader.addr, &cut))
	near := h.connect()
	far := must(l.Accept())
	cut.Store(true)
	awaitClosed(t, "the member's end", near.Done())
	awaitClosed(t, "the leader's end", far.Done())

	// This one has been idle for longer.
	wantStream(t, idleNear, idleFar)
}

func TestConnectPassesAHungVoterAndFollowsARedirect(t *testing.T) {
	t.Parallel()
	p := newPool(t, 2)
	h := newHost(t, "w").join(p[0].token(TokenOptions{Worker: true})).open()
	h.believeVotersAt(fakePort(t, p[1], drain), p[1].addr)
	if k := h.connect(); k.Peer().Name != "n0" {
		t.Errorf("linked to %s", k.Peer().Name)
	}
}
