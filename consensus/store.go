package consensus

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// unfinishedSuffix marks a snapshot that Raft was still writing.
const unfinishedSuffix = ".tmp"

func openLog(folder string, readOnly bool) (*raftboltdb.BoltStore, error) {
	path := filepath.Join(folder, logFile)
	store, err := raftboltdb.New(raftboltdb.Options{
		Path: path,
		// The free list is rebuilt at start instead of written by every commit. Commits are still synced.
		BoltOptions:             &bbolt.Options{ReadOnly: readOnly, Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return store, nil
}

// createLog gives a new full member its empty log, so that a missing one always means a loss.
func createLog(folder string) error {
	store, err := openLog(folder, false)
	if err != nil {
		return err
	}
	return store.Close()
}

// bootstrapLog writes the log of a new pool: a configuration with one voter, then first.
func bootstrapLog(folder, id string, first entry) error {
	store, err := openLog(folder, false)
	if err != nil {
		return err
	}
	defer store.Close()
	// Raft uses the transport here only for obsolete protocol versions.
	err = raft.BootstrapCluster(raftConfig(id, nil), store, store, raft.NewDiscardSnapshotStore(), nil, soleVoter(id))
	if err == nil {
		first.Term = 1
		err = store.StoreLog(&raft.Log{Index: 2, Term: first.Term, Type: raft.LogCommand, Data: encode(first)})
	}
	if err != nil {
		return fmt.Errorf("start the log in %s: %w", folder, err)
	}
	return nil
}

// soleVoter leaves the address to the first leadership.
func soleVoter(id string) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raftAddress(id, "")}}}
}

// bootstrapSnapshot starts an epoch's log with a snapshot, which every later voter is therefore sent.
func bootstrapSnapshot(folder, id string, first snapshot) error {
	snapshots, err := openSnapshots(folder, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	// Term 0 is below that of any entry to come. The transport only serves to encode an address.
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 0, soleVoter(id), 1, new(raft.NetworkTransport))
	if err != nil {
		return err
	}
	if err := first.Persist(sink); err != nil {
		_ = sink.Cancel()
		return err
	}
	if err := sink.Close(); err != nil {
		return err
	}
	return createLog(folder)
}

// loadStored restores f from the newest snapshot and checks the log that follows it, all without changing a file.
// Left to itself, Raft would pass over a snapshot that it cannot read, and write before it met a newer entry.
func loadStored(folder string, f *fsm) error {
	last, err := loadSnapshot(folder, f)
	if err != nil {
		return err
	}
	return scanLog(folder, last.Index, func(log *raft.Log) error {
		if log.Type != raft.LogCommand {
			return nil
		}
		if err := decode(log.Data, f.level, &struct{}{}); err != nil {
			return fmt.Errorf("entry %d of %s is %w", log.Index, filepath.Join(folder, logFile), err)
		}
		return nil
	})
}

const rejoinAdvice = "remove this node from the pool, delete its data directory and join again; if it is the only voter, put back a copy of the directory"

// loadSnapshot returns the description of the snapshot, whose Index is 0 if there is none.
func loadSnapshot(folder string, f *fsm) (none raft.SnapshotMeta, _ error) {
	dir := filepath.Join(folder, snapshotsDir)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	} else if err != nil {
		return none, err
	}
	store, err := raft.NewFileSnapshotStoreWithLogger(folder, math.MaxInt, hclog.NewNullLogger())
	if err != nil {
		return none, err
	}
	listed, err := store.List()
	if err != nil {
		return none, err
	}
	readable := map[string]bool{}
	for _, meta := range listed {
		readable[meta.ID] = true
	}
	for _, e := range entries {
		if e.IsDir() && !strings.HasSuffix(e.Name(), unfinishedSuffix) && !readable[e.Name()] {
			return none, fmt.Errorf("snapshot %s is damaged (its description cannot be read): %s", filepath.Join(dir, e.Name()), rejoinAdvice)
		}
	}
	if len(listed) == 0 {
		return none, nil
	}
	path := filepath.Join(dir, listed[0].ID)
	_, r, err := store.Open(listed[0].ID) // verifies the checksum
	if err != nil {
		return none, fmt.Errorf("snapshot %s is damaged (%w): %s", path, err, rejoinAdvice)
	}
	defer r.Close()
	if err := f.load(r); err != nil {
		return none, fmt.Errorf("snapshot %s: %w", path, err)
	}
	return *listed[0], nil
}

// scanLog visits the entries that follow a snapshot.
func scanLog(folder string, after uint64, visit func(*raft.Log) error) (err error) {
	path := filepath.Join(folder, logFile)
	// bbolt meets a damaged file with a panic, or a fault in its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s is damaged (%v): %s", path, p, rejoinAdvice)
		}
	}()
	store, err := openLog(folder, true)
	if err != nil {
		// Starting afresh is no remedy: a voter that forgets what it has promised can undo commits.
		return fmt.Errorf("%w: %s", err, rejoinAdvice)
	}
	defer store.Close()
	last, err := store.LastIndex()
	if err != nil {
		return err
	}
	for index := after + 1; index <= last; index++ {
		var log raft.Log
		if err := store.GetLog(index, &log); err != nil {
			return fmt.Errorf("entry %d of %s is in no snapshot and cannot be read (%w): %s", index, path, err, rejoinAdvice)
		}
		if err := visit(&log); err != nil {
			return err
		}
	}
	return nil
}

// openSnapshots keeps one snapshot, since an older one is never used.
func openSnapshots(folder string, logger hclog.Logger) (*raft.FileSnapshotStore, error) {
	dir := filepath.Join(folder, snapshotsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), unfinishedSuffix) {
			os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
	if err := syncDir(folder); err != nil {
		return nil, err
	}
	return raft.NewFileSnapshotStoreWithLogger(folder, 1, logger)
}

// watchedLog reports failed writes, after which Raft would only step down and try again for ever.
type watchedLog struct {
	raft.LogStore
	onFault func(error)
}

func (w watchedLog) StoreLog(log *raft.Log) error {
	return w.StoreLogs([]*raft.Log{log})
}

func (w watchedLog) StoreLogs(logs []*raft.Log) error {
	err := w.LogStore.StoreLogs(logs)
	if err != nil {
		w.onFault(fmt.Errorf("write to the log: %w: check the disk, then start the node again", err))
	}
	return err
}
