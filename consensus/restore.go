package consensus

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
)

// Restore makes cfg.Dir, whatever it holds, the one voter of a backup's pool in a new epoch. No Node may be open on the
// directory. The other members come over by themselves after the next Open. Restore overwrites cfg.Machine.
//
// The node keeps its id if the backup knows it. Otherwise it gets a new one, and takes the place of any member named
// cfg.Name. Members that the directory knows to be removed stay so, and all tokens are void.
//
// A bad backup, a failure or a crash leaves the directory's old pool in place. What Restore replaces it moves to the
// folder aside, which is "" if there was nothing.
func Restore(cfg Config, r io.Reader) (aside string, err error) {
	if err := cfg.validate(); err != nil {
		return "", err
	}
	head, f, err := readBackup(r, cfg)
	if err != nil {
		return "", err
	}
	unlock, err := lockDir(cfg.Dir)
	if err != nil {
		return "", err
	}
	defer unlock()

	id := identity{Version: formatVersion, Pool: head.Pool, ID: newID(), Key: newKey(), CA: head.CA}
	var known peers
	old, _ := loadIdentity(cfg.Dir) // a damaged one is set aside with the rest
	if old == nil || old.Pool == head.Pool {
		known = salvage(cfg, old, f.state)
	}
	if old != nil && old.Pool == head.Pool && old.matches(f.state.Members[old.ID]) {
		id.ID, id.Key, id.Token = old.ID, old.Key, old.Token
	} else {
		for _, m := range f.state.Members {
			if m.Profile.Name == cfg.Name {
				delete(f.state.Members, m.ID)
			}
		}
	}
	return beginEpoch(cfg, id, known, f)
}

// salvage carries into s the removals and epochs that can still be read in cfg.Dir, and returns the node's peers.
func salvage(cfg Config, id *identity, s *state) (own peers) {
	if id != nil {
		s.Epoch = max(s.Epoch, id.Epoch)
	}
	for _, folder := range nodeFolders(cfg.Dir) {
		f := newFSM(noMachine{}, cfg.Level)
		last, _ := loadSnapshot(folder, f)
		_ = scanLog(folder, last.Index, func(log *raft.Log) error {
			var e entry
			if log.Type == raft.LogCommand && decode(log.Data, cfg.Level, &e) == nil && e.Remove != "" {
				s.ban(e.Remove, f.state.Members[e.Remove].Rights.Worker)
			}
			_ = f.replay(log) // only to learn which members are workers
			return nil
		})
		var known peers
		if readFile(filepath.Join(folder, peersFile), &known) == nil && id != nil && folder == id.folder(cfg.Dir) {
			if own = known; own.Expelled {
				s.ban(id.ID, id.Rights.Worker)
			}
		}
		for _, removed := range append(known.Removed, f.state.RemovedFull...) {
			s.ban(removed, false)
		}
		for _, removed := range f.state.RemovedWorkers {
			s.ban(removed, true)
		}
		s.Epoch = max(s.Epoch, f.state.Epoch, known.Reign.Epoch)
	}
	return own
}

// noMachine lets this package's own state be read without the application's.
type noMachine struct{ StateMachine }

func (noMachine) Apply([]byte) error      { return nil }
func (noMachine) Restore(io.Reader) error { return nil }

// beginEpoch makes id the one voter of the pool that f holds, and returns where it has put what cfg.Dir held before.
func beginEpoch(cfg Config, id identity, known peers, f *fsm) (aside string, err error) {
	s, now := f.state, time.Now()
	self := record{ID: id.ID, Key: publicKey(id.Key), Profile: cfg.profile("")}
	if err := s.checkProfile(self.ID, self.Profile); err != nil {
		return "", err
	}
	ca, err := openAuthority(id.CA, s.CAKey)
	if err != nil {
		return "", err
	}
	if id.Cert, err = ca.issue(self, now, cfg.certLifetime()); err != nil {
		return "", err
	}
	// The clock puts it above an epoch that began elsewhere, and that nothing here has heard of.
	id.Epoch = max(s.Epoch+1, known.Reign.Epoch+1, uint64(max(now.UnixMilli(), 0)))
	s.Epoch, s.Members[id.ID], s.Tokens, s.Staged = id.Epoch, self, map[string]tokenRecord{}, nil
	first, err := f.capture()
	if err != nil {
		return "", err
	}
	known = peers{Reign: reign{Epoch: id.Epoch}, Voters: []voter{{ID: id.ID}}, Removed: s.RemovedFull, Port: known.Port}
	return id.replace(cfg.Dir, fmt.Sprint(replacedPrefix, id.Epoch), known, func(folder string) error {
		return bootstrapSnapshot(folder, id.ID, first)
	})
}

// Recover is for a pool that has lost its quorum for good. It is Restore from this voter's own snapshot and every entry
// of its log, committed or not, so use the survivor whose log is furthest ahead: see [Node.Survey]. It needs a fresh
// cfg.Machine, and keeps what it replaces in a folder of cfg.Dir.
func Recover(cfg Config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	if cfg.Machine == nil {
		return errNoMachine
	}
	unlock, err := lockDir(cfg.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	id, err := loadIdentity(cfg.Dir)
	if err != nil {
		return err
	} else if id == nil {
		return fmt.Errorf("%s holds no pool to recover: recover on a voter, or restore a backup", cfg.Dir)
	}
	store, err := openPeers(id.folder(cfg.Dir))
	if err != nil {
		return err
	}
	known := store.get()
	unfit := func(why string) error {
		return fmt.Errorf("node %q %s, so the pool cannot be recovered from it: recover on a voter (%s), or restore a backup",
			cfg.Name, why, cmp.Or(known.describeVoters(id.ID), "it knows of none"))
	}
	switch {
	case known.Expelled:
		return unfit("was removed")
	case id.Rights.Worker:
		return unfit("is a worker and holds no log")
	case known.Reign.Epoch > id.Epoch:
		return unfit("holds a stale log, of an earlier epoch")
	}
	f := newFSM(cfg.Machine, cfg.Level)
	last, err := replayStored(id.folder(cfg.Dir), f)
	switch {
	case err != nil:
		return err
	case last.Index == 0:
		return unfit("holds no log")
	case !id.matches(f.state.Members[id.ID]) || isStale(id.ID, last, known):
		return unfit("does not vote, and its log is stale")
	}
	for _, removed := range known.Removed {
		f.state.ban(removed, false)
	}
	_, err = beginEpoch(cfg, *id, known, f)
	return err
}

// isStale reports whether the pool is known to have gone on without sending its log to id. A voter that was replaced
// while it was away has that only from the leader's news.
func isStale(id string, log raft.SnapshotMeta, known peers) bool {
	for _, s := range log.Configuration.Servers {
		switch {
		case string(s.ID) != id:
		case s.Suffrage == raft.Voter:
			return !hasVoter(known.Voters, id) && log.ConfigurationIndex <= known.AsOf
		default:
			return log.Index < known.AsOf
		}
	}
	return true
}

// replayStored applies all that folder holds to f, and describes the result as a snapshot of it would.
func replayStored(folder string, f *fsm) (raft.SnapshotMeta, error) {
	last, err := loadSnapshot(folder, f)
	if err != nil {
		return last, err
	}
	err = scanLog(folder, last.Index, func(log *raft.Log) error {
		if last.Index = log.Index; log.Type == raft.LogConfiguration {
			last.Configuration, last.ConfigurationIndex = raft.DecodeConfiguration(log.Data), log.Index
		}
		return f.replay(log)
	})
	return last, err
}
