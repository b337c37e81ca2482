package consensus

import (
	"testing"
)

func TestRemovedNodeIsLockedOut(t *testing.T) {
	t.Parallel()
	leader := newHost(t, "n0").open()
	token := leader.token(TokenOptions{Worker: true})
	h := newHost(t, "w").join(token).open()
	id, link, l := h.Self().ID, h.connect(), leader.leadership()

	check(t, l.Remove(id))
	check(t, l.Remove(id))
	wantError(t, l.Remove("nobody"), "no node", "nobody")
	awaitClosed(t, "the link", link.Done())
	_, err := h.Connect(deadline(t))
	wantIs(t, err, ErrRemoved)
	awaitClosed(t, "the node", h.Done())
	wantIs(t, h.Err(), ErrRemoved)
	h.kill()

	// The token in its configuration does not bring it back, though that has not expired. A new one does.
	wantIs(t, h.join(token).tryOpen(), ErrRemoved)
	h.join(leader.token(TokenOptions{Worker: true})).open().connect()
	if h.Self().ID == id {
		t.Error("a removed id came back")
	}
}

func TestRemovedVoterIsReplacedAndLockedOut(t *testing.T) {
	t.Parallel()
	p := newPool(t, 4)
	leader := p.leader()
	gone := p.voters().without(leader)[0]
	rest := p.without(gone)
	gone.kill()
	caller := &Node{cfg: gone.Node.cfg, id: gone.id, creds: gone.creds, peers: gone.peers}
	var held []*raftProbe
	for _, h := range rest {
		held = append(held, dialRaft(t, caller, h))
		check(t, held[len(held)-1].ask())
	}

	check(t, leader.leadership().Remove(gone.Self().ID))
	rest.awaitVoters(3)
	for i, h := range rest {
		eventually(t, "its open connection is closed", func() bool { return held[i].ask() != nil })
		if dialRaft(t, caller, h).ask() == nil {
			t.Errorf("%s still answers a removed voter", h.cfg.Name)
		}
	}
	awaitClosed(t, "the removed node", gone.start().Done())
	wantIs(t, gone.Err(), ErrRemoved)
}

func TestShrinkByRemovingLeaders(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	p.leader().commit("a")
	for len(p) > 1 {
		old := p.leader()
		wantIs(t, old.leadership().Remove(old.Self().ID), ErrNotLeader)
		p = p.without(old)
		check(t, p.leader().leadership().Remove(old.Self().ID))
		awaitClosed(t, "the old leader", old.Done())
		wantIs(t, old.Err(), ErrRemoved)
		p.awaitVoters(1)
	}
	p[0].commit("b")
	p[0].awaitJournal("a", "b")
	wantError(t, p[0].leadership().Remove(p[0].Self().ID), "last full member")
}

func TestRemovalMayNotCostTheQuorum(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	leader := p.leader()
	dead, alive := p.without(leader)[0], p.without(leader)[1]
	dead.kill()
	l := leader.leadership()
	wantError(t, l.Remove(alive.Self().ID), "quorum", dead.cfg.Name)
	wantError(t, l.Remove(leader.Self().ID), "quorum", dead.cfg.Name)
	check(t, l.Remove(dead.Self().ID))
	p.awaitVoters(1)
	check(t, l.Commit([]byte("a")))
}
