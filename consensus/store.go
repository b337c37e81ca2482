package consensus

import (
	"fmt"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// soleVoter leaves the address to the first leadership.
func soleVoter(id string) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raftAddress(id, "")}}}
}

// bootstrapLog writes the log of a new pool: a configuration with one voter, then first.
func bootstrapLog(folder, id string, first entry) error {
	if err := createLog(folder); err != nil {
		return err
	}
	store, err := openLog(folder)
	if err != nil {
		return err
	}
	defer store.Close()
	// Raft uses the transport here only for obsolete protocol versions.
	if err := raft.BootstrapCluster(raftConfig(id, nil), store, store, raft.NewDiscardSnapshotStore(), nil, soleVoter(id)); err != nil {
		return err
	}
	first.Term = 1
	return store.StoreLog(&raft.Log{Index: 2, Term: first.Term, Type: raft.LogCommand, Data: encode(first)})
}

// bootstrapSnapshot starts an epoch's log with a snapshot, which every later voter is therefore sent.
func bootstrapSnapshot(folder, id string, first snapshot) error {
	snapshots, err := openSnapshots(folder, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	defer snapshots.dropUnfinished()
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
		var e struct {
			Found *founding `cbor:"4,keyasint"`
		}
		if err := decode(log.Data, f.level, &e); err != nil {
			return fmt.Errorf("entry %d of %s is %w", log.Index, filepath.Join(folder, logFile), err)
		}
		// Nothing is applied without a quorum, and voters whose certificates have expired need the key to form one.
		if e.Found != nil {
			f.state.CAKey = e.Found.CAKey
		}
		return nil
	})
}
