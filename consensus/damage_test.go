package consensus

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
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
	// The last entry and the vote, and what surrounds them.
	for _, mark := range []string{"the last command", "LastVoteCand"} {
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

// A crash may leave any part of an append on the disk, with the head as it was before.
func TestTornAppendIsDropped(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	check(t, createLog(folder))
	store := must(openLog(folder))
	entry := func(index uint64, fill string) *raft.Log {
		return &raft.Log{Index: index, Term: 1, Data: []byte(strings.Repeat(fill, 700))}
	}
	check(t, store.StoreLog(entry(1, "a")))
	before := must(os.ReadFile(store.path))
	check(t, store.StoreLogs([]*raft.Log{entry(2, "b"), entry(3, "c")}))
	check(t, store.Close())
	after := must(os.ReadFile(store.path))
	const sectors = 5
	for written := range 1 << sectors {
		torn := slices.Clone(before)
		for i := range sectors {
			if at := (i + 1) * headSize; written&(1<<i) != 0 {
				copy(torn[at:], after[at:at+headSize])
			}
		}
		check(t, os.WriteFile(store.path, torn, 0o600))
		store := must(openLog(folder))
		// What follows a torn entry may be whole, and must not come back behind one of the same size.
		next := must(store.LastIndex()) + 1
		check(t, errors.Join(store.StoreLog(entry(next, "d")), store.Close()))
		var got string
		check(t, scanLog(folder, 0, func(log *raft.Log) error {
			got += string(log.Data[:1])
			return nil
		}))
		if next < 2 || got != "abc"[:next-1]+"d" || written == 1<<sectors-1 && next != 4 {
			t.Errorf("with sectors %05b written, the log goes on as %q", written, got)
		}
	}
}

func TestLogHoldsWhatWasStored(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	check(t, createLog(folder))
	store, random := must(openLog(folder)), rand.New(rand.NewPCG(1, 1))
	defer func() { store.Close() }()
	var want []*raft.Log
	next, term := uint64(1), uint64(0)
	for range 200 {
		switch dice := random.IntN(10); {
		case len(want) > 0 && dice == 0:
			n := random.IntN(len(want)) + 1
			check(t, store.DeleteRange(want[0].Index, want[n-1].Index))
			want = want[n:]
		case len(want) > 0 && dice == 1:
			n := random.IntN(len(want))
			check(t, store.DeleteRange(want[n].Index, want[len(want)-1].Index))
			want, next = want[:n], want[n].Index
		case dice == 2:
			check(t, store.Close())
			store = must(openLog(folder))
		case dice == 3:
			term++
			check(t, store.SetUint64([]byte("term"), term))
		case dice == 4: // as after a snapshot from the leader
			want, next = nil, next+10
			fallthrough
		default:
			logs := make([]*raft.Log, 1<<random.IntN(5))
			for i := range logs {
				logs[i] = &raft.Log{Index: next, Term: term, Type: raft.LogType(i % 4), Data: randomBytes((1 << random.IntN(19)) / len(logs))}
				next++
			}
			check(t, store.StoreLogs(logs))
			want = append(want, logs...)
		}
		got := []*raft.Log{}
		for i, last := store.bounds(); i != 0 && i <= last; i++ {
			got = append(got, new(raft.Log))
			check(t, store.GetLog(i, got[len(got)-1]))
		}
		if !reflect.DeepEqual(got, append([]*raft.Log{}, want...)) || must(store.GetUint64([]byte("term"))) != term {
			t.Fatalf("the log has %d entries, and they or its term are not the %d that were stored", len(got), len(want))
		}
	}
}

func TestAppendsGoOnWhileTheOldestAreDropped(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	check(t, createLog(folder))
	store := must(openLog(folder))
	defer store.Close()
	const entries = 400
	var dropping sync.WaitGroup
	for index := uint64(1); index <= entries; index++ {
		check(t, store.StoreLog(&raft.Log{Index: index, Data: fmt.Append(nil, index)}))
		if index%20 == 10 {
			dropping.Go(func() { check(t, store.DeleteRange(1, index/2)) })
		}
	}
	dropping.Wait()
	last := uint64(entries / 2)
	check(t, scanLog(folder, last, func(log *raft.Log) error {
		if last++; string(log.Data) != fmt.Sprint(last) {
			return fmt.Errorf("entry %d holds %q", last, log.Data)
		}
		return nil
	}))
	if last != entries {
		t.Errorf("the log ends at %d", last)
	}
}
