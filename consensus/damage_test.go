package consensus

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
)

// storedState is all that Raft would read from a log.
func storedState(folder string, after uint64) (state []any, err error) {
	err = scanLog(folder, after, func(log *raft.Log) error {
		state = append(state, log.Index, log.Term, log.Type, string(log.Data))
		return nil
	})
	if err != nil {
		return nil, err
	}
	f := must(os.Open(filepath.Join(folder, logFile)))
	defer f.Close()
	head, err := readLog(f, func(*raft.Log, int64) error { return nil })
	return append(state, head.Promises), err
}

func TestDamagedLogIsNeverAnotherState(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	for i := range 12 {
		h.commit(fmt.Sprint("command ", i, strings.Repeat(".", 600)))
	}
	h.commit("the last command")
	want := h.journal.read()
	h.kill()
	folder := h.id.folder(h.cfg.Dir)
	path := filepath.Join(folder, logFile)
	good, state := must(os.ReadFile(path)), must(storedState(folder, 0))
	refusals := 0
	try := func(what string, data []byte) {
		t.Helper()
		check(t, os.WriteFile(path, data, 0o600))
		if got, err := storedState(folder, 0); err == nil {
			if !reflect.DeepEqual(got, state) {
				t.Fatalf("%s gives another state", what)
			}
			check(t, must(openLog(folder)).Close())
			return
		}
		refusals++
		before := files(t, h.cfg.Dir)
		wantError(t, h.tryOpen(), path, "damaged", "muster recover", "muster restore")
		wantUnchanged(t, h.cfg.Dir, before)
	}
	flip := func(from, to int) {
		t.Helper()
		for i := from; i < to; i++ {
			data := slices.Clone(good)
			data[i] ^= 1 << (i % 8)
			try(fmt.Sprint("a change at byte ", i), data)
		}
	}
	used := len(bytes.TrimRight(good, "\x00"))
	good = good[:used+100]
	for size := 0; size < len(good); size += 97 {
		try(fmt.Sprint("a cut at ", size), good[:size])
		try(fmt.Sprint("zeros from ", size), append(slices.Clone(good[:size]), make([]byte, len(good)-size)...))
	}
	flip(0, 16)
	// An entry in the middle, the last one and the vote, and what surrounds them.
	for _, mark := range []string{"command 5", "the last command", "LastVoteCand"} {
		for at := range good {
			if bytes.HasPrefix(good[at:], []byte(mark)) {
				flip(max(at-60, 0), at+70)
			}
		}
	}
	if refusals < 300 {
		t.Errorf("only %d changes hit anything", refusals)
	}
	check(t, os.WriteFile(path, good, 0o600))
	h.open().awaitJournal(want...)
}

func TestDamageFoundWhileRunningStopsTheNode(t *testing.T) {
	t.Parallel()
	p := newPool(t, 1)
	h := p[0]
	h.commit("fragile")
	for range cachedEntries {
		h.commit("")
	}
	path := filepath.Join(h.id.folder(h.cfg.Dir), logFile)
	f := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer f.Close()
	data := must(os.ReadFile(path))
	for at := range data {
		if bytes.HasPrefix(data[at:], []byte("fragile")) {
			must(f.WriteAt([]byte("F"), int64(at)))
		}
	}
	// Learners make the leader read its log.
	token := h.token(TokenOptions{})
	p = append(p, newHost(t, "n1").join(token), newHost(t, "n2").join(token))
	p[1].start()
	p[2].start()
	awaitClosed(t, "the node", h.Done())
	wantError(t, h.Err(), path, "damaged")
	for _, learner := range p[1:] {
		if last := learner.replica.raft.LastIndex(); last > cachedEntries {
			t.Errorf("%s was sent %d entries", learner.cfg.Name, last)
		}
	}
}
