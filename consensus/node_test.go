package consensus

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
)

func TestFoundAndResume(t *testing.T) {
	h := newHost(t, "first")
	openAndLead := func() {
		t.Helper()
		if h.open(); h.replica.raft.State() == raft.Follower {
			t.Error("a sole voter waits for an election timeout")
		}
		h.leadership()
	}
	openAndLead()
	before, poolID := h.Self(), h.Pool()
	if !before.Voter || before.Worker || h.connect().Epoch() != 1 {
		t.Errorf("the founder is %+v", before)
	}
	h.commit("a", "")
	h.compact()
	h.commit("b")
	check(t, h.leadership().Verify())
	check(t, h.Close())
	check(t, h.Err())

	openAndLead()
	if h.Pool() != poolID || h.Self().ID != before.ID {
		t.Errorf("resumed as %+v of pool %s, want %+v of pool %s", h.Self(), h.Pool(), before, poolID)
	}
	h.awaitJournal("a", "", "b")
	check(t, h.Close())

	h.cfg.Name, h.cfg.Listen = "renamed", "127.0.0.2:0"
	openAndLead()
	members := h.leadership().Members()
	if len(members) != 1 || members[0].Name != "renamed" || members[0].Addr != h.addr || !members[0].Voter {
		t.Errorf("members are %+v, want only the renamed voter at %s", members, h.addr)
	}
	if addrs := must(parseToken(h.token(TokenOptions{}))).Addrs; addrs[0] != h.addr {
		t.Errorf("a token names %v, want %s", addrs, h.addr)
	}
	if said := h.book.String(); said != "" {
		t.Errorf("a healthy node logged:\n%s", said)
	}
}

func TestDirectoryIsPrivateAndLocked(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	folder := h.id.folder(h.cfg.Dir)
	for path, want := range map[string]fs.FileMode{
		h.cfg.Dir: 0o700, folder: 0o700, filepath.Join(folder, snapshotsDir): 0o700,
		filepath.Join(h.cfg.Dir, identityFile): 0o600, filepath.Join(folder, logFile): 0o600,
	} {
		if got := must(os.Stat(path)).Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", path, got, want)
		}
	}
	_, err := Open(h.cfg)
	wantError(t, err, "in use")
	wantError(t, h.tryJoin(h.token(TokenOptions{})), "in use")
}

func TestStopsAtACommandItCannotUnderstand(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	h.commit("a")
	wantIs(t, h.leadership().Commit([]byte(poison)), ErrNotLeader)
	awaitClosed(t, "the node", h.Done())
	wantError(t, h.Err(), "unknown command")
	_, err := h.Lead(deadline(t))
	wantError(t, err, "unknown command")
	h.awaitJournal("a")
}

func TestCallsEndWithTheNode(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	l, k := h.leadership(), h.connect()
	check(t, h.Close())
	awaitClosed(t, "the link", k.Done())
	wantIs(t, l.Commit(nil), ErrNotLeader)
	wantIs(t, l.Verify(), ErrNotLeader)
	_, err := l.Accept()
	wantIs(t, err, ErrNotLeader)
	_, err = h.Connect(deadline(t))
	wantIs(t, err, net.ErrClosed)
}

// files returns the content of every file beneath dir.
func files(t *testing.T, dir string) map[string][]byte {
	all := map[string][]byte{}
	check(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			all[path], err = os.ReadFile(path)
		}
		return err
	}))
	return all
}

func TestRefusesDataItCannotTrust(t *testing.T) {
	t.Parallel()
	find := func(h *host, pattern ...string) string {
		return must(filepath.Glob(filepath.Join(h.cfg.Dir, filepath.Join(pattern...))))[0]
	}
	inSnapshot := func(h *host, name string) string { return find(h, "*", snapshotsDir, "*", name) }
	write := func(h *host, path string, data []byte) { check(h.t, os.WriteFile(path, data, 0o600)) }
	// A newer release may give any other key another type.
	newerFile := encode(map[int]any{1: formatVersion + 1, 2: []int{1}})

	for name, tc := range map[string]struct {
		level    int
		snapshot bool
		spoil    func(*host)
		want     string
	}{
		"newer log":      {level: 2, want: "newer release"},
		"newer snapshot": {level: 2, snapshot: true, want: "newer release"},
		"newer identity": {spoil: func(h *host) { write(h, find(h, identityFile), newerFile) }, want: "newer release"},
		"newer peers":    {spoil: func(h *host) { write(h, find(h, "*", peersFile), newerFile) }, want: "newer release"},
		"cut identity":   {spoil: func(h *host) { check(h.t, os.Truncate(find(h, identityFile), 100)) }, want: "damaged"},
		"lost log":       {spoil: func(h *host) { check(h.t, os.Remove(find(h, "*", logFile))) }, want: "start it with --join"},
		"cut log":        {spoil: func(h *host) { check(h.t, os.Truncate(find(h, "*", logFile), headSize+100)) }, want: "start it with --join"},
		"snapshot that fails its checksum": {snapshot: true, want: "damaged", spoil: func(h *host) {
			path := inSnapshot(h, "state.bin")
			write(h, path, bytes.Replace(must(os.ReadFile(path)), []byte("before"), []byte("Before"), 1))
		}},
		"snapshot without a description": {snapshot: true, want: "damaged", spoil: func(h *host) {
			write(h, inSnapshot(h, "meta.json"), nil)
		}},
		"lost snapshot": {snapshot: true, want: "in no snapshot", spoil: func(h *host) {
			check(h.t, os.RemoveAll(inSnapshot(h, "")))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "n0")
			h.cfg.Level = max(tc.level, 1)
			h.open().commit("before")
			if tc.snapshot {
				h.compact()
			}
			h.commit("after")
			h.kill()
			if tc.spoil != nil {
				tc.spoil(h)
			}
			before := files(t, h.cfg.Dir)
			h.cfg.Level = 1
			wantError(t, h.tryOpen(), tc.want, h.cfg.Dir)
			if !maps.EqualFunc(before, files(t, h.cfg.Dir), bytes.Equal) {
				t.Error("files changed")
			}
		})
	}
}

func TestLargeCommitsAndSnapshots(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	leader := p.leader()
	var want []string
	for _, size := range []int{pieceSize - 1, pieceSize, pieceSize + 1, 3 * pieceSize, 2<<20 + 17} {
		data := randomBytes(size)
		check(t, leader.leadership().Commit(data))
		want = append(want, summary(data))
	}
	for _, h := range p {
		h.awaitJournal(want...)
	}
	leader.kill()
	store := must(openLog(leader.id.folder(leader.cfg.Dir)))
	defer store.Close()
	for i := must(store.FirstIndex()); i <= must(store.LastIndex()); i++ {
		var log raft.Log
		if check(t, store.GetLog(i, &log)); len(log.Data) >= 512<<10 {
			t.Errorf("entry %d has %d bytes", i, len(log.Data))
		}
	}
}

func TestSnapshotFollowsABulkyLog(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	data := []byte(strings.Repeat("x", leastLogWeight+2*pieceSize))
	check(t, h.leadership().Commit(data))
	eventually(t, "there is a snapshot", func() bool { return h.replica.raft.Stats()["last_snapshot_index"] != "0" })
	h.kill()
	h.open().awaitJournal(summary(data))
}

func BenchmarkCommit(b *testing.B) {
	n := must(Open(Config{Dir: b.TempDir(), Name: "n0", Listen: "127.0.0.1:0", Level: 1, Machine: new(journal)}))
	defer n.Close()
	l := must(n.Lead(b.Context()))
	for i := 0; b.Loop(); i++ {
		if err := l.Commit(fmt.Append(nil, i)); err != nil {
			b.Fatal(err)
		}
	}
}
