package consensus

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestRecoverFromALostQuorum(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	survivor := p.leader()
	behind, dead := p.without(survivor)[0], p.without(survivor)[1]
	worker := newHost(t, "w").join(survivor.token(TokenOptions{Worker: true})).start()
	survivor.commit("a")
	survivor.compact()
	wantSurvey := func(h *host, want map[*host]Survivor) {
		t.Helper()
		got := h.Survey(deadline(t))
		for other, s := range want {
			if s.Name, s.Addr = other.cfg.Name, other.addr; !slices.Contains(got, s) || len(got) != len(want) {
				t.Errorf("%s found %+v, want %+v among %d", h.cfg.Name, got, s, len(want))
			}
		}
	}
	behind.kill()
	survivor.commit("b")
	dead.kill()
	wantSurvey(worker, map[*host]Survivor{survivor: {Answers: true, Leads: true, Ahead: true}, behind: {}, dead: {}})
	wantIs(t, survivor.leadership().Commit([]byte("uncommitted")), ErrNotLeader)
	wantSurvey(survivor, map[*host]Survivor{behind: {}, dead: {}})
	wantError(t, Recover(survivor.offline()), "in use")
	survivor.kill()

	check(t, Recover(survivor.offline()))
	if kept := must(filepath.Glob(filepath.Join(survivor.cfg.Dir, replacedPrefix+"*", "*", logFile))); len(kept) != 1 {
		t.Errorf("kept %q", kept)
	}
	survivor.start().commit("c")

	// The other two are a quorum of the old epoch.
	behind.start()
	dead.start()
	behind.comeOver()
	dead.comeOver()
	p.awaitVoters(3)
	for _, h := range p {
		h.awaitJournal("a", "b", "uncommitted", "c")
	}
	eventually(t, "the worker comes over", func() bool { return survivor.leadership().linked(worker.id.ID) })
	wantSurvey(survivor, map[*host]Survivor{behind: {Answers: true}, dead: {Answers: true}})

	// Only the latest copy is kept.
	dead.kill()
	check(t, Recover(dead.offline()))
	dead.start()
	behind.comeOver()
	if kept := must(os.ReadDir(filepath.Join(behind.cfg.Dir, previousDir))); len(kept) != 2 {
		t.Errorf("kept %v, want an identity and a folder", kept)
	}
}

func TestRecoverNeedsACurrentLog(t *testing.T) {
	t.Parallel()
	p := newPool(t, 4)
	leader := p.leader()
	former := p.voters().without(leader)[0]
	former.kill()
	leader.leadership().ReplaceVotersAfter(time.Nanosecond)
	eventually(t, "it is replaced", func() bool { return leader.leadership().roles()[former.id.ID] == roleOutsider })
	leader.leadership().ReplaceVotersAfter(0)
	p.awaitVoters(3)
	former.open().connect()
	spare := newHost(t, "spare").join(leader.token(TokenOptions{})).open()
	worker := newHost(t, "w").join(leader.token(TokenOptions{Worker: true})).open()

	for h, why := range map[*host]string{former: "stale", spare: "holds no log", worker: "is a worker"} {
		h.kill()
		before := files(t, h.cfg.Dir)
		wantError(t, Recover(h.offline()), why, leader.cfg.Name+" at "+leader.addr)
		wantUnchanged(t, h.cfg.Dir, before)
	}
	wantError(t, Recover(newHost(t, "empty").offline()), "holds no pool")
}
