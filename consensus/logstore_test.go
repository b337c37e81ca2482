package consensus

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
)

// filledLog holds entries from 1 on, each of so many bytes.
func filledLog(t *testing.T, folder string, entries uint64, size int) *logStore {
	check(t, createLog(folder))
	store := must(openLog(folder))
	for i := range entries {
		check(t, store.StoreLog(&raft.Log{Index: i + 1, Term: 1, Data: randomBytes(size)}))
	}
	return store
}

func wantBounds(t *testing.T, folder string, first, last uint64) {
	t.Helper()
	store, err := openLog(folder)
	check(t, err)
	defer store.Close()
	if from, to := store.bounds(); from != first || to != last {
		t.Errorf("the log holds entries %d to %d, want %d to %d", from, to, first, last)
	}
}

func TestCrashWhileEntriesAreDropped(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	store := filledLog(t, folder, 6, 700)
	before := must(os.ReadFile(store.path))
	wantError(t, store.DeleteRange(2, 4), "in the middle")
	check(t, errors.Join(store.DeleteRange(4, 6), store.Close()))
	after := must(os.ReadFile(store.path))

	// The head is written, and the file not yet cut.
	check(t, os.WriteFile(store.path, slices.Concat(after, before[len(after):]), 0o600))
	wantBounds(t, folder, 1, 6)

	// The copy without the oldest is half made.
	check(t, os.WriteFile(store.path+unfinishedSuffix, before[:1000], 0o600))
	wantBounds(t, folder, 1, 6)
	if left := must(os.ReadDir(folder)); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

// A crash may leave any part of an append on the disk, with the head as it was before.
func TestTornAppendIsDropped(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	store := filledLog(t, folder, 0, 0)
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
	store := filledLog(t, folder, 0, 0)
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
