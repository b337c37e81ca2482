package consensus

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestGrowth(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	p[0].commit("a")
	for i := range 3 {
		newHost(t, fmt.Sprint("w", i)).join(p[0].token(TokenOptions{Worker: true})).start()
	}
	for _, want := range []int{1, 3, 3, 3, 3, 5} {
		p = p.grow("")
		p.awaitVoters(want)
	}
	for _, h := range p {
		if h.Self().Voter {
			h.awaitJournal("a")
		} else if last := h.replica.raft.LastIndex(); last != 0 {
			t.Errorf("%s has no vote, yet holds %d entries", h.cfg.Name, last)
		}
		if said := h.book.String(); strings.Contains(said, "raft:") {
			t.Errorf("%s logged:\n%s", h.cfg.Name, said)
		}
	}

	// Six full members would not have grown to five voters, but they keep five.
	leader := p.leader()
	gone := p.voters().without(leader)[0]
	check(t, leader.leadership().Remove(gone.Self().ID))
	p.without(gone).awaitVoters(5)
}

func TestVotersSpreadOverZones(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3).grow("b").grow("c")
	eventually(t, "the new zones vote", func() bool { return p[3].Self().Voter && p[4].Self().Voter })
	p.awaitVoters(3)
}

func TestFailoverLosesNothing(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	worker := newHost(t, "w").join(p.leader().token(TokenOptions{Worker: true})).open()
	var acknowledged []string
	for round := range 2 {
		old := p.leader()
		l, link := old.leadership(), worker.connect()
		busy, done := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(done)
			for i := 0; ; i++ {
				command := fmt.Sprint(round, "/", i)
				if l.Commit([]byte(command)) != nil {
					return
				}
				if acknowledged = append(acknowledged, command); i == 20 {
					close(busy)
				}
			}
		}()
		awaitClosed(t, "the first commits", busy)
		old.kill()
		<-done
		awaitClosed(t, "the old link", link.Done())

		next, leader := worker.connect(), p.leader()
		if next.Peer().ID != leader.Self().ID || next.Term() <= link.Term() {
			t.Errorf("linked to %s in term %d, want %s after term %d", next.Peer().Name, next.Term(), leader.cfg.Name, link.Term())
		}
		applied := leader.journal.read()
		for _, command := range acknowledged {
			if !slices.Contains(applied, command) {
				t.Fatalf("%s was acknowledged and lost", command)
			}
		}
		old.start().awaitJournal(applied...)
	}
}

func TestBrokenConnectionsStartNoElection(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	leader := p.leader()
	l := leader.leadership()
	leader.replica.conns.closeIf(func(string) bool { return true })
	if p.without(leader)[0].portCloses(leader.addr) {
		t.Error("the leader is taken for dead")
	}
	check(t, l.Commit([]byte("a")))
}

func TestCloseHandsOver(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	old := p.leader()
	term := old.replica.raft.CurrentTerm()
	check(t, old.Close())
	if len(p.without(old).where(func(h *host) bool { return h.replica.raft.CurrentTerm() > term })) == 0 {
		t.Error("Close returned before another voter stood")
	}
	p.leader().commit("a")
}

func TestLeadershipEndsWithoutAQuorum(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	leader := p.leader()
	l := leader.leadership()
	for _, h := range p.without(leader) {
		h.kill()
	}
	wantIs(t, l.Commit([]byte("unsure")), ErrNotLeader)
	awaitClosed(t, "the leadership", l.Context().Done())

	// The same node may lead again, but not through its old Leadership.
	p.without(leader)[0].start()
	p.leader().commit("a")
	wantIs(t, l.Commit([]byte("stale")), ErrNotLeader)
	if applied := p.leader().journal.read(); slices.Contains(applied, "stale") {
		t.Errorf("applied %q", applied)
	}
	if said := leader.book.String(); strings.Count(said, "level=WARN") > 4 {
		t.Errorf("dead voters flooded the log:\n%s", said)
	}
}

func TestNewLeadershipInTheSameTerm(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	first, link := h.leadership(), h.connect()
	first.end()
	awaitClosed(t, "the link", link.Done())
	if second := h.leadership(); second == first || second.reign != first.reign {
		t.Errorf("led in %v, then in %v", first.reign, second.reign)
	}
	wantIs(t, first.Commit([]byte("stale")), ErrNotLeader)
	h.commit("a")
	h.awaitJournal("a")
}

func TestLateVotersCatchUpBySnapshot(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	p[0].commit("a", "b")
	p[0].compact()
	p[0].commit("c")
	p = p.grow("").grow("")
	p.awaitVoters(3)
	p[0].kill()

	// The snapshot must also have brought the members and the CA's key.
	leader := p.leader()
	leader.awaitJournal("a", "b", "c")
	if leader.journal.restores == 0 {
		t.Error("the new leader never restored a snapshot")
	}
	newHost(t, "late").join(leader.token(TokenOptions{})).open().connect()
}

func TestVotersFindEachOtherAfterAMove(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	leader := p.leader()
	mover, other := p.without(leader)[0], p.without(leader)[1]
	mover.kill()
	leader.commit("a")
	leader.kill()

	// Only the other voter can win, and only with the vote of one that is not where the log says.
	mover.cfg.Listen = "127.0.0.2:0"
	mover.start().awaitJournal("a")
	eventually(t, "the new address is stored", func() bool {
		return slices.Contains(other.peers.get().Voters, voter{mover.Self().ID, mover.addr})
	})
}
