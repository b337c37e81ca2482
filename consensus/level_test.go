package consensus

import (
	"bytes"
	"testing"
)

// runAt restarts the node with a binary of another level, and waits until the leader has heard of that.
func (p pool) runAt(h *host, level int) {
	h.t.Helper()
	check(h.t, h.Close())
	h.kill()
	h.cfg.Level = level
	h.start()
	eventually(h.t, h.cfg.Name+" links", func() bool {
		l := p.leader().leading()
		if l == nil {
			return false
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.linkedLevel(h.id.ID) == level
	})
}

func (p pool) awaitLevel(level int) {
	p[0].t.Helper()
	eventually(p[0].t, "the level rises", func() bool { return p.leader().leadership().Level() == level })
}

// keepHouse does at once what the steward would do soon.
func (l *Leadership) keepHouse(t *testing.T) {
	t.Helper()
	l.seating.Lock()
	defer l.seating.Unlock()
	_, err := newSteward(l).moveOne()
	check(t, err)
	check(t, l.raiseLevel())
}

func TestRollbackWorksUntilTheLevelRises(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	p.runAt(p[1], 2)
	p.runAt(p[2], 2)
	// A newer binary leads, and writes one of everything.
	check(t, p[0].Close())
	p[0].kill()
	newer := p.leader()
	newer.commit("a")
	worker := newHost(t, "w").join(newer.token(TokenOptions{Worker: true})).open()
	worker.connect()
	check(t, worker.renew(never))
	check(t, newer.renew(never))
	check(t, checkBytes(newer.backup()))
	newer.compact()
	newer.commit("b")
	p[0].start().awaitJournal("a", "b")
	p.runAt(newer, 1)
	newer.awaitJournal("a", "b")

	// A voter that is down may come back with either binary.
	p.runAt(newer, 2)
	p[1].kill()
	p.runAt(p[0], 2)
	l := p.leader().leadership()
	eventually(t, "its link is gone", func() bool { return !l.linked(p[1].id.ID) })
	if l.keepHouse(t); l.Level() != 1 {
		t.Fatal("the level rose while a voter was away")
	}
	p[1].start()
	p.awaitLevel(2)
	voter := p.leader()
	voter.kill()
	voter.cfg.Level = 1
	wantError(t, voter.tryOpen(), "newer release", "upgrade")
}

func TestMembersWithoutALogMayBeOneLevelBehind(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	leader := p[0]
	worker := newHost(t, "old-worker").join(leader.token(TokenOptions{Worker: true})).open()
	p.runAt(leader, 2)
	p.awaitLevel(2)
	worker.connect()
	check(t, worker.renew(never))

	// Old full members join, but are no use as voters until they are upgraded.
	p = p.grow("").grow("")
	l := leader.leadership()
	eventually(t, "they link", func() bool { return l.linked(p[1].id.ID) && l.linked(p[2].id.ID) })
	l.keepHouse(t)
	if l.keepHouse(t); len(l.servers()) != 1 {
		t.Fatalf("the log goes to %v", l.servers())
	}
	p.runAt(p[1], 3)
	p.runAt(p[2], 3)
	p.awaitVoters(3)

	p.runAt(leader, 3)
	p.awaitLevel(3)
	_, err := worker.Connect(deadline(t))
	wantError(t, err, `"old-worker"`, "upgrade")
	wantError(t, newHost(t, "old-joiner").tryJoin(p.leader().token(TokenOptions{})), `"old-joiner"`, "upgrade")
}

func TestALinkOutlivesTheRiseOfTheLevel(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	worker := newHost(t, "w").join(p.leader().token(TokenOptions{Worker: true})).open()
	p.runAt(p[1], 2)
	p.runAt(p[2], 2)
	check(t, p[0].Close())
	l, near := p.leader().leadership(), worker.connect()
	p.runAt(p[0], 2)
	p.awaitLevel(2)
	l.keepHouse(t)
	far := must(l.Accept())
	for far.Peer().Name != "w" {
		far = must(l.Accept())
	}
	wantStream(t, near, far)
}

func TestMessagesMayGainKeys(t *testing.T) {
	var frame bytes.Buffer
	check(t, writeFrame(&frame, map[int]any{1: formatVersion, 3: map[int]any{1: 7, 99: "new"}, 99: []int{1}}))
	var a answer
	if check(t, readFrame(&frame, maxAnswer, formatVersion, &a)); a.Reign.Epoch != 7 {
		t.Errorf("read %+v", a)
	}
}
