package consensus

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func (h *host) restore(backup []byte) (aside string) {
	h.t.Helper()
	aside, err := Restore(h.offline(), bytes.NewReader(backup))
	check(h.t, err)
	return aside
}

func (p pool) kill() {
	for _, h := range p {
		h.kill()
	}
}

func memberNames(l *Leadership) string {
	var names []string
	for _, m := range l.Members() {
		names = append(names, m.Name)
	}
	return strings.Join(names, " ")
}

func wantUnchanged(t *testing.T, dir string, before map[string][]byte) {
	t.Helper()
	if !maps.EqualFunc(before, files(t, dir), bytes.Equal) {
		t.Errorf("files in %s changed", dir)
	}
}

func TestRestoreOnANewHostTakesOverALivePool(t *testing.T) {
	t.Parallel()
	old := newPool(t, 4)
	voided := old.leader().token(TokenOptions{Worker: true})
	worker := newHost(t, "w").join(voided).start()
	old.leader().commit("a")
	backup := old.leader().backup()
	old.leader().commit("lost")

	h := newHost(t, "new")
	h.cfg.Listen = "127.0.0.2:0"
	start := uint64(time.Now().UnixMilli())
	if aside := h.restore(backup); aside != "" {
		t.Errorf("an empty directory was set aside as %s", aside)
	}
	l := h.start().leadership()
	if l.Epoch() < start || h.Pool() != worker.Pool() || memberNames(l) != "n0 n1 n2 n3 new w" {
		t.Errorf("epoch %d of pool %s, with %s", l.Epoch(), h.Pool(), memberNames(l))
	}
	h.commit("b")
	p := pool{h}
	for _, member := range old {
		p = append(p, member.comeOver())
		must(os.Stat(filepath.Join(member.cfg.Dir, previousDir, identityFile)))
	}
	p.awaitVoters(3)
	for _, v := range p.voters() {
		v.awaitJournal("a", "b")
	}
	eventually(t, "the worker comes over", func() bool { return l.linked(worker.id.ID) })
	wantError(t, newHost(t, "late").tryJoin(voided), "does not know")

	// The new voters have all that it takes to go on.
	h.kill()
	p.leader().commit("c")
	p.leader().awaitJournal("a", "b", "c")
}

func TestRestoreKeepsWhatTheDirectoryKnows(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	full, workers := h.token(TokenOptions{}), h.token(TokenOptions{Worker: true})
	removed := pool{newHost(t, "full").join(full).open(), newHost(t, "w1").join(workers).open(), newHost(t, "w2").join(workers).open()}
	h.commit("a")
	backup, id := h.backup(), h.Self().ID
	removed = append(removed, newHost(t, "brief").join(workers).open())
	for i, gone := range removed {
		if check(t, h.leadership().Remove(gone.id.ID)); i == 1 {
			h.compact()
		}
	}
	h.commit("lost")
	_, err := Restore(h.offline(), bytes.NewReader(backup))
	wantError(t, err, "in use")
	h.kill()
	future := uint64(time.Now().Add(time.Hour).UnixMilli())
	check(t, must(openPeers(h.id.folder(h.cfg.Dir))).update(func(p *peers) { p.Reign.Epoch = future }))

	before := files(t, h.cfg.Dir)
	_, err = Restore(h.offline(), bytes.NewReader(backup[:len(backup)-1]))
	wantIs(t, err, errCutBackup)
	wantUnchanged(t, h.cfg.Dir, before)

	aside := h.restore(backup)
	for path, data := range before {
		if !bytes.Equal(must(os.ReadFile(strings.Replace(path, h.cfg.Dir, aside, 1))), data) {
			t.Errorf("%s was not kept", path)
		}
	}
	l := h.open().leadership()
	if h.Self().ID != id || l.Epoch() != future+1 || memberNames(l) != "n0" {
		t.Errorf("node %s in epoch %d with %s, want %s alone in epoch %d", h.Self().ID, l.Epoch(), memberNames(l), id, future+1)
	}
	h.awaitJournal("a")
	for _, gone := range removed[1:] {
		_, err := gone.Connect(deadline(t))
		wantIs(t, err, ErrRemoved)
	}
	removed[0].kill()
	awaitClosed(t, "the removed full member", removed[0].start().comeOver().Done())
	wantIs(t, removed[0].Err(), ErrRemoved)
}

func TestRestoreOverAnyDirectory(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		prepare func(t *testing.T, source *host) *host
		keepsID bool
		members string
	}{
		"another pool": {members: "n0 w", prepare: func(t *testing.T, _ *host) *host { return newHost(t, "n0").open() }},
		"a worker":     {members: "n0 w", keepsID: true},
		"a damaged identity": {members: "n0 w", prepare: func(t *testing.T, source *host) *host {
			check(t, os.Truncate(filepath.Join(source.cfg.Dir, identityFile), 9))
			return source
		}},
		"a damaged log": {members: "n0 w", keepsID: true, prepare: func(t *testing.T, source *host) *host {
			check(t, os.Truncate(filepath.Join(source.id.folder(source.cfg.Dir), logFile), headSize+100))
			return source
		}},
	} {
		t.Run(name, func(t *testing.T) {
			source := newHost(t, "n0").open()
			h := newHost(t, "w").join(source.token(TokenOptions{Worker: true})).open()
			source.commit("a")
			backup := source.backup()
			if source.kill(); tc.prepare != nil {
				h = tc.prepare(t, source)
			}
			h.kill()
			id, kept := h.id.ID, len(files(t, h.cfg.Dir))
			if aside := h.restore(backup); len(files(t, aside)) != kept {
				t.Errorf("%s holds %v, want %d files", aside, slices.Collect(maps.Keys(files(t, aside))), kept)
			}
			l := h.open().leadership()
			if (h.id.ID == id) != tc.keepsID || h.Pool() != source.Pool() || memberNames(l) != tc.members {
				t.Errorf("node %s, once %s, in pool %s with %s", h.id.ID, id, h.Pool(), memberNames(l))
			}
			h.awaitJournal("a")
			newHost(t, "late").join(h.token(TokenOptions{})).open().connect()
		})
	}
}

func TestRestoreAfterACrashInTheLastOne(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	h.commit("a")
	backup := h.backup()
	h.commit("b")
	h.kill()
	// All is written, but the identity does not name the new folder yet.
	path := filepath.Join(h.cfg.Dir, identityFile)
	aside, folder := h.restore(backup), h.id.folder(h.cfg.Dir)
	check(t, os.Rename(h.id.folder(aside), folder))
	check(t, os.Remove(path))
	check(t, os.Link(filepath.Join(aside, identityFile), path))
	h.open().awaitJournal("a", "b")
	h.kill()
	h.restore(backup)
	h.open().commit("c")
	h.awaitJournal("a", "c")
}

func TestForgottenNodesJoinAgainUnderTheirIDs(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	backup := h.backup()
	full := newHost(t, "full").join(h.token(TokenOptions{})).open()
	worker := newHost(t, "w").join(h.token(TokenOptions{Worker: true})).open()
	unaware := newHost(t, "unaware").join(h.token(TokenOptions{Worker: true})).open()
	pool{h, full, worker, unaware}.kill()
	h.restore(backup)
	h.open()

	for _, late := range (pool{full.start().comeOver(), worker.start()}) {
		awaitClosed(t, late.cfg.Name, late.Done())
		wantError(t, late.Err(), late.cfg.Name, "start it with a new token")
		late.kill()
	}
	// A worker may come back as a full member, and a node need not have been told first.
	for late, o := range map[*host]TokenOptions{full: {}, worker: {}, unaware: {Worker: true}} {
		id := late.id.ID
		if late.join(h.token(o)).start(); late.id.ID != id {
			t.Errorf("%s was %s and is %s", late.cfg.Name, id, late.id.ID)
		}
		eventually(t, late.cfg.Name+" links", func() bool { return h.leadership().linked(id) })
	}
	pool{h, full, worker}.awaitVoters(3)
}

func TestNewTokenLeadsAWorkerToARestoredPool(t *testing.T) {
	t.Parallel()
	old := newHost(t, "n0").open()
	worker := newHost(t, "w").join(old.token(TokenOptions{Worker: true}))
	h := newHost(t, "n0")
	h.cfg.Listen = "127.0.0.2:0"
	h.restore(old.backup())
	old.kill()
	// The kind of token is of no account to a node that the pool knows.
	if k := worker.join(h.open().token(TokenOptions{})).open().connect(); k.Epoch() != h.leadership().Epoch() || !worker.Self().Worker {
		t.Errorf("%+v linked in epoch %d", worker.Self(), k.Epoch())
	}
}

func TestOnlyFullMembersAnnounceEpochsAndRaftStaysInOne(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	worker := newHost(t, "w").join(h.token(TokenOptions{Worker: true})).open()
	check(t, worker.peers.update(func(p *peers) { p.Reign.Epoch = 7 }))
	must(worker.call(deadline(t), voter{Addr: h.addr}))
	h.commit("a")

	full := newHost(t, "full").join(h.token(TokenOptions{})).open()
	for _, epoch := range []uint64{0, 7} {
		conn, _, err := full.dial(deadline(t), h.addr, protoRaft)
		check(t, err)
		if greetAs(conn, epoch); newRaftProbe(t, conn).ask() == nil {
			t.Errorf("Raft answered a node of epoch %d", epoch)
		}
	}
	wantIs(t, h.Err(), ErrNewEpoch)
}
