package consensus

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

// cut says what is lost of one node's traffic.
type cut struct {
	host    *host
	in, out bool
	// refuse has its own dials refused, as some firewalls do.
	refuse bool
}

// network carries a pool's connections.
type network struct {
	cut atomic.Pointer[cut]
}

func newCuttablePool(t *testing.T) (pool, *network) {
	var p pool
	w := new(network)
	w.heal()
	for i := range 3 {
		h := newHost(t, fmt.Sprint("n", i))
		if h.cfg.dial = w.dialer(h); i > 0 {
			h.join(p.leader().token(TokenOptions{}))
		}
		p = append(p, h.start())
	}
	p.awaitVoters(3)
	return p, w
}

func (w *network) heal() { w.cut.Store(new(cut)) }

func (w *network) dialer(from *host) dialer {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		if c := w.cut.Load(); c.refuse && c.host == from {
			return nil, syscall.ECONNREFUSED
		}
		conn, err := dialTCP(ctx, addr)
		if err != nil {
			return nil, err
		}
		return lossyConn{conn, func() (reads, writes bool) {
			switch c := w.cut.Load(); {
			case c.host == from:
				return c.in, c.out
			case c.host != nil && c.host.addr == addr:
				return c.out, c.in
			}
			return false, false
		}}, nil
	}
}

type lossyConn struct {
	net.Conn
	loses func() (reads, writes bool)
}

func (c lossyConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if lost, _ := c.loses(); !lost || err != nil {
			return n, err
		}
	}
}

func (c lossyConn) Write(p []byte) (int, error) {
	if _, lost := c.loses(); lost {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// sideBySide runs subtests that mostly wait all at once, however few CPUs there are.
func sideBySide(t *testing.T, cuts map[string]cut, test func(*testing.T, cut)) {
	t.Parallel()
	done := make(chan bool)
	for name, c := range cuts {
		go func() { done <- t.Run(name, func(t *testing.T) { test(t, c) }) }()
	}
	for range cuts {
		<-done
	}
}

func TestReturningVoterDeposesNobody(t *testing.T) {
	cuts := map[string]cut{"deaf": {in: true}, "mute": {out: true}, "both": {in: true, out: true}, "refused": {in: true, out: true, refuse: true}}
	sideBySide(t, cuts, func(t *testing.T, c cut) {
		p, w := newCuttablePool(t)
		l := p.leader().leadership()
		c.host = p.without(p.leader())[0]
		r := c.host.replica
		w.cut.Store(&c)
		if c.refuse {
			r.conns.closeIf(func(string) bool { return true })
		}
		eventually(t, "it stands", func() bool { return r.raft.State() == raft.Candidate })
		w.heal()
		// Connections that have lost data would otherwise have to time out.
		r.conns.closeIf(func(string) bool { return true })
		check(t, l.Commit([]byte("a")))
		c.host.awaitJournal("a")
		if check(t, l.Verify()); r.raft.CurrentTerm() != l.reign.Term {
			t.Errorf("it is in term %d, and the leader in %d", r.raft.CurrentTerm(), l.reign.Term)
		}
	})
}

func TestHalfConnectedLeaderLosesOffice(t *testing.T) {
	sideBySide(t, map[string]cut{"deaf": {in: true}, "mute": {out: true}}, func(t *testing.T, c cut) {
		p, w := newCuttablePool(t)
		c.host = p.leader()
		l := c.host.leadership()
		w.cut.Store(&c)
		wantIs(t, l.Verify(), ErrNotLeader)
		p.without(c.host).leader().commit("a")
	})
}

func TestStoppedVoterDeposesNobody(t *testing.T) {
	if dir := os.Getenv(childVariable); dir != "" {
		// No harness, which would leave a folder behind when this process is killed.
		n := must(Open(Config{Dir: dir, Name: "sleeper", Listen: "127.0.0.1:0", Level: 1, Machine: new(journal)}))
		for {
			<-must(n.Connect(t.Context())).Done()
		}
	}
	t.Parallel()
	p := newPool(t, 2)
	l := p[0].leadership()
	dir := newHost(t, "sleeper").join(p[0].token(TokenOptions{})).cfg.Dir
	id, cmd := must(loadIdentity(dir)).ID, child(t, dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
	p.awaitVoters(3)

	check(t, cmd.Process.Signal(syscall.SIGSTOP))
	// That takes longer than any of its election timers runs.
	eventually(t, "its link times out", func() bool { return !l.linked(id) })
	check(t, cmd.Process.Signal(syscall.SIGCONT))
	eventually(t, "it links again", func() bool { return l.linked(id) })
	p[1].kill()
	check(t, l.Commit([]byte("a")))
}

func TestVoteRequestsGetPastStaleConnections(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	from, to := p.without(p.leader())[0], p.without(p.leader())[1]
	ask := func() error {
		req := raft.RequestVoteRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
		return from.replica.transport.RequestVote(raft.ServerID(to.id.ID), raftAddress(to.id.ID, to.addr), &req, new(raft.RequestVoteResponse))
	}
	check(t, ask())
	to.kill()
	to.start()
	check(t, ask())
}

func TestCanvass(t *testing.T) {
	heir := func(name string, index uint64, mourns string) *standing {
		return &standing{Name: name, LastIndex: index, Mourns: mourns}
	}
	for _, tc := range []struct {
		name           string
		answers        []*standing
		atOnce, atLast bool
	}{
		{"nobody answers", []*standing{nil}, false, false},
		{"nobody else has seen a death", []*standing{heir("c", 4, "")}, false, false},
		{"the longer log wins", []*standing{heir("a", 4, "x")}, true, true},
		{"and the shorter loses", []*standing{heir("c", 6, "x")}, false, false},
		{"the first name wins a tie", []*standing{heir("c", 5, "x")}, true, true},
		{"and the second loses it", []*standing{heir("a", 5, "x")}, false, false},
		{"a better heir is slow", []*standing{heir("c", 5, "x"), heir("d", 6, "")}, false, true},
		{"another stands", []*standing{{Mourns: "x", Stands: true}}, false, true},
		{"another has won", []*standing{heir("c", 5, "x"), {Leads: true}}, false, false},
	} {
		for patient, want := range map[bool]bool{true: tc.atOnce, false: tc.atLast} {
			if got := (canvass{*heir("b", 5, "x"), 2, patient}).favours(tc.answers); got != want {
				t.Errorf("%s, patient %v: stands %v", tc.name, patient, got)
			}
		}
	}
}
