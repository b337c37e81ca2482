package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
)

// scanLog checks the whole log without changing it, and visits the entries that follow a snapshot.
func scanLog(folder string, after uint64, visit func(*raft.Log) error) error {
	path := filepath.Join(folder, logFile)
	var store *logStore
	var indexes []uint64
	err := guarded(func() (err error) {
		if err := checkBoltFile(path); err != nil {
			return err
		}
		if indexes, err = storedIndexes(path); err == nil {
			store, err = openLog(folder, true)
		}
		return err
	})
	if errors.Is(err, errNewer) {
		return fmt.Errorf("%s: %w", path, err)
	} else if err != nil {
		// Starting afresh is no remedy: a voter that forgets what it has promised can undo commits.
		return damaged(path, err)
	}
	defer store.Close()
	next := after + 1
	for _, index := range indexes {
		var log raft.Log
		if err := guarded(func() error { return store.read(index, &log) }); err != nil {
			return damaged(path, fmt.Errorf("entry %d: %w", index, err))
		}
		// Entries that the snapshot covers are kept for followers, and may have gaps.
		if index <= after {
			continue
		}
		if index != next {
			return damaged(path, fmt.Errorf("entry %d is in no snapshot, and is missing", next))
		}
		if err := visit(&log); err != nil {
			return err
		}
		next++
	}
	return nil
}

// guarded makes an error of the panic, or the fault in its mapping, with which bbolt meets a damaged file.
func guarded(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	return read()
}

// storedIndexes lists the keys of raft-boltdb's entries. If they were out of order, opening the file for writing would
// panic in a goroutine of bbolt's own.
func storedIndexes(path string) (indexes []uint64, err error) {
	db, err := bbolt.Open(path, 0, boltOptions(true))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		entries := tx.Bucket([]byte("logs"))
		if entries == nil {
			return errors.New("it has no list of entries")
		}
		return entries.ForEach(func(key, _ []byte) error {
			if len(key) != 8 || len(indexes) > 0 && binary.BigEndian.Uint64(key) <= indexes[len(indexes)-1] {
				return errors.New("its entries are out of order")
			}
			indexes = append(indexes, binary.BigEndian.Uint64(key))
			return nil
		})
	})
	return indexes, err
}
