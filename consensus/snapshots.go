package consensus

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Raft's names for what is still being written, and for the file of a snapshot's data.
const (
	unfinishedSuffix = ".tmp"
	snapshotFile     = "state.bin"
)

// loadSnapshot returns the description of the snapshot, whose Index is 0 if there is none.
func loadSnapshot(folder string, f *fsm) (none raft.SnapshotMeta, _ error) {
	dir := filepath.Join(folder, snapshotsDir)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	} else if err != nil {
		return none, err
	}
	store, err := raft.NewFileSnapshotStoreWithLogger(folder, 1, hclog.NewNullLogger())
	if err != nil {
		return none, err
	}
	listed, err := store.List()
	if err != nil {
		return none, err
	}
	names := finishedSnapshots(entries)
	// Only the newest counts: a crash may have left any part of an older one.
	var newest string
	switch {
	case len(names) > 0:
		newest = names[len(names)-1]
	case len(listed) > 0:
		return none, damaged(filepath.Join(dir, listed[0].ID), errors.New("its folder has another name"))
	default:
		return none, nil
	}
	path := filepath.Join(dir, newest)
	if len(listed) == 0 || !describes(listed[0], path) {
		return none, damaged(path, errors.New("its description is unreadable or wrong"))
	}
	_, r, err := store.Open(newest) // verifies the checksum
	if err != nil {
		return none, damaged(path, err)
	}
	defer r.Close()
	if err := f.load(r); err != nil {
		return none, fmt.Errorf("snapshot %s: %w", path, err)
	}
	return *listed[0], nil
}

// finishedSnapshots returns their names, the newest last.
func finishedSnapshots(entries []fs.DirEntry) (names []string) {
	age := map[string][]uint64{}
	for _, e := range entries {
		var term, index, taken uint64
		if _, err := fmt.Sscanf(e.Name(), "%d-%d-%d\n", &term, &index, &taken); err == nil && e.IsDir() {
			names, age[e.Name()] = append(names, e.Name()), []uint64{term, index, taken}
		}
	}
	slices.SortFunc(names, func(a, b string) int { return slices.Compare(age[a], age[b]) })
	return names
}

// describes holds a description, which has no checksum, against all that repeats it: the snapshot's name, its size,
// and Raft's older list of the voters.
func describes(meta *raft.SnapshotMeta, path string) bool {
	for _, s := range meta.Configuration.Servers {
		id, _ := splitRaftAddress(s.Address)
		if id != string(s.ID) || bytes.Contains(meta.Peers, []byte(s.Address)) != (s.Suffrage == raft.Voter) {
			return false
		}
	}
	data, err := os.Stat(filepath.Join(path, snapshotFile))
	return len(meta.Configuration.Servers) > 0 && (err != nil || data.Size() == meta.Size) && // reading it tells why it is missing
		meta.ID == filepath.Base(path) && strings.HasPrefix(meta.ID, fmt.Sprintf("%d-%d-", meta.Term, meta.Index))
}

// snapshotStore reports failed writes, which Raft would only try again for ever.
type snapshotStore struct {
	*raft.FileSnapshotStore
	dir     string
	onFault func(error)
}

// openSnapshots keeps one snapshot, since an older one is never used.
func openSnapshots(folder string, logger hclog.Logger) (*snapshotStore, error) {
	s := &snapshotStore{dir: filepath.Join(folder, snapshotsDir), onFault: func(error) {}}
	s.dropUnfinished()
	err := os.MkdirAll(s.dir, 0o700)
	if err == nil {
		// An earlier process may have died between a rename, of the log or of a snapshot, and its sync.
		err = errors.Join(syncDir(folder), syncDir(s.dir))
	}
	if err == nil {
		s.dropSuperseded()
		s.FileSnapshotStore, err = raft.NewFileSnapshotStoreWithLogger(folder, 1, logger)
	}
	return s, s.check(err)
}

func (s *snapshotStore) dropUnfinished() {
	entries, _ := os.ReadDir(s.dir)
	for _, e := range entries {
		if path := filepath.Join(s.dir, e.Name()); strings.HasSuffix(path, unfinishedSuffix) {
			// Raft leaves the file open after a failed write, so removing it would free no room.
			_ = os.Truncate(filepath.Join(path, snapshotFile), 0)
			os.RemoveAll(path)
		}
	}
}

// dropSuperseded finishes what a crash has interrupted. Raft would never remove one whose description is gone.
func (s *snapshotStore) dropSuperseded() {
	entries, _ := os.ReadDir(s.dir)
	for names := finishedSnapshots(entries); len(names) > 1; names = names[1:] {
		os.RemoveAll(filepath.Join(s.dir, names[0]))
	}
}

func (s *snapshotStore) check(err error) error {
	if err != nil {
		err = writeFailed(s.dir, err)
		s.onFault(err)
	}
	return err
}

func (s *snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, cIndex uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, c, cIndex, t)
	if err == nil { // Raft syncs the files, but not their names
		err = syncDir(filepath.Join(s.dir, sink.ID()+unfinishedSuffix))
	}
	if err != nil {
		return nil, s.check(err)
	}
	return snapshotSink{sink, s}, nil
}

type snapshotSink struct {
	raft.SnapshotSink
	store *snapshotStore
}

func (s snapshotSink) Write(p []byte) (int, error) {
	n, err := s.SnapshotSink.Write(p)
	return n, s.store.check(err)
}

func (s snapshotSink) Close() error { return s.store.check(s.SnapshotSink.Close()) }

// snapshotOnDemand lets the log grow in step with the state, so that snapshots cost each entry the same at any size.
func (n *Node) snapshotOnDemand(store *snapshotStore) {
	r := n.replica
	for {
		var last raft.SnapshotMeta
		if listed, _ := store.List(); len(listed) > 0 {
			last = *listed[0]
		}
		r.fsm.snapshotAfter(max(leastLogWeight, logPerSnapshot*last.Size))
		select {
		case <-r.fsm.wantSnapshot:
		case <-n.ctx.Done():
			return
		}
		// The entries since the last one stay, for followers that lag or are still installing it.
		config := r.raft.ReloadableConfig()
		config.TrailingLogs = r.raft.LastIndex() - min(last.Index, r.raft.LastIndex())
		_ = r.raft.ReloadConfig(config) // the rest of it is valid already
		if await(n.ctx, r.raft.Snapshot()) != nil {
			sleep(n.ctx, 5*time.Second) // Raft has logged why
		}
	}
}
