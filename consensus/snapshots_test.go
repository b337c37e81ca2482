package consensus

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const metaFile = "meta.json"

func (h *host) snapshots() []string {
	return must(filepath.Glob(filepath.Join(h.id.folder(h.cfg.Dir), snapshotsDir, "*")))
}

// Raft removes a snapshot file by file, once the next is in place.
func TestCrashWhileTheOldSnapshotIsRemoved(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	h.commit("a")
	h.compact()
	old := h.snapshots()[0]
	whole := files(t, old)
	h.commit("b")
	h.compact()
	newest := h.snapshots()
	h.kill()
	leave := func(names ...string) {
		check(t, os.Mkdir(old, 0o700))
		for _, name := range names {
			path := filepath.Join(old, name)
			check(t, os.WriteFile(path, whole[path], 0o600))
		}
	}
	for _, left := range [][]string{{}, {snapshotFile}, {metaFile}, {snapshotFile, metaFile}} {
		leave(left...)
		check(t, os.Mkdir(filepath.Join(filepath.Dir(old), "9-99-1"+unfinishedSuffix), 0o700))
		h.open().awaitJournal("a", "b")
		if h.kill(); !slices.Equal(h.snapshots(), newest) {
			t.Fatalf("with %q left, the snapshots are %q", left, h.snapshots())
		}
	}

	// The old one is no substitute for the new.
	leave(snapshotFile, metaFile)
	check(t, os.Remove(filepath.Join(newest[0], metaFile)))
	wantError(t, h.tryOpen(), newest[0], "damaged")
}

func TestDamagedDescriptionOfASnapshot(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	h.commit("a")
	h.compact()
	h.kill()
	path, id := filepath.Join(h.snapshots()[0], metaFile), h.id.ID
	good := must(os.ReadFile(path))
	for was, is := range map[string]string{
		`"Suffrage":0`: `"Suffrage":1`,
		`"Servers"`:    `"Serverr"`,
		`"Size":`:      `"Size":1`,
		id + `"`:       strings.Repeat("x", len(id)) + `"`,
		id + `@`:       id + `@x`,
	} {
		check(t, os.WriteFile(path, bytes.Replace(good, []byte(was), []byte(is), 1), 0o600))
		if h.tryOpen() == nil {
			t.Errorf("it opens with %s for %s", is, was)
			h.kill()
			continue
		}
		wantError(t, h.tryOpen(), filepath.Dir(path), "damaged")
	}
	check(t, os.WriteFile(path, good, 0o600))
	h.open().awaitJournal("a")
}
