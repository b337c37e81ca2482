package consensus

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestDeadVoterIsReplacedAndComesBack(t *testing.T) {
	t.Parallel()
	p := newPool(t, 4)
	leader := p.leader()
	l := leader.leadership()
	first, second := p.voters().without(leader)[0], p.voters().without(leader)[1]
	leader.commit("a")
	first.kill()
	l.ReplaceVotersAfter(50 * time.Millisecond)
	replaced := func(h *host) {
		t.Helper()
		eventually(t, h.cfg.Name+" is replaced", func() bool { return l.roles()[h.id.ID] == roleOutsider })
		p.awaitVoters(3)
	}
	replaced(first)
	if len(l.Members()) != 4 {
		t.Errorf("members are %+v", l.Members())
	}
	leader.commit("b")

	// Its log may still say that it votes, and then it stands for election.
	first.start()
	eventually(t, "it stands, or knows better", func() bool {
		return first.replica.raft.State() == raft.Candidate || !hasVoter(first.replica.voters(), first.id.ID)
	})
	eventually(t, "it hears that it has no vote", func() bool { return !first.Self().Voter })
	check(t, l.Verify())

	second.kill()
	replaced(second)
	first.awaitJournal("a", "b")
	check(t, l.Verify())
}

func TestDeadVoterStaysWithoutASpare(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	l, dead := p.leader().leadership(), p.without(p.leader())[0]
	l.ReplaceVotersAfter(time.Nanosecond)
	dead.kill()
	eventually(t, "it is missed", func() bool { return l.transport.progress(dead.id.ID).failing })
	if l.keepHouse(t); len(l.voters()) != 3 {
		t.Errorf("voters are %v", l.voters())
	}
	p = p.grow("")
	eventually(t, "a newcomer takes its place", func() bool { return l.roles()[dead.id.ID] == roleOutsider })
	p.awaitVoters(3)
}

func TestVerifyCountsOnlyFreshAnswers(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	leader := p.leader()
	l, others := leader.leadership(), p.without(leader)
	others[0].kill()
	for range 200 {
		// Keep a heartbeat in flight, which Raft's own check would count.
		l.beatNow()
		since := time.Now()
		check(t, l.Verify())
		if asked := l.transport.progress(others[1].id.ID).asked; !asked.After(since) {
			t.Fatalf("verified by a request sent %v before the call", since.Sub(asked))
		}
	}
	others[1].kill()
	wantIs(t, l.Verify(), ErrNotLeader)
}
