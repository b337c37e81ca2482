package consensus

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// electionTimeout is how long a leader and its voters bear each other's silence. A voter acts after one to three
	// times this. Raft beats every tenth to fifth of it, and those beats are most of what an idle leader costs.
	electionTimeout = 2 * time.Second
	// rpcTimeout is long, so that a batch of large entries can cross a slow network.
	rpcTimeout = 10 * time.Second

	cachedEntries = 64
)

// replica is a full member's Raft. Until the leader adds it to the configuration it is idle and its log is empty.
type replica struct {
	raft      *raft.Raft
	fsm       *fsm
	conns     *raftConns
	transport *transport
	// started is closed once raft is set.
	started chan struct{}
	// lastLeader outlasts the start of an election, when Raft forgets it. mourned is set while it is known to be dead.
	lastLeader, mourned atomic.Pointer[voter]
	// leaderHungUp tells that a connection from lastLeader has ended.
	leaderHungUp chan struct{}
}

func raftConfig(id string, logger hclog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID, c.Logger = raft.ServerID(id), logger
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	// This only paces how an idle leader tells followers of its last commit. No commit waits for it.
	c.CommitTimeout = time.Second
	c.SnapshotThreshold, c.SnapshotInterval = math.MaxUint64, 24*time.Hour // snapshotOnDemand decides
	c.NoSnapshotRestoreOnStart = true                                      // loadStored has done it
	c.ShutdownOnRemove = false                                             // a former voter may be chosen again
	c.NoLegacyTelemetry = true
	return c
}

func (n *Node) startReplica(folder string, f *fsm) error {
	logger := newRaftLogger(n.ctx, n.log)
	// The snapshots first, since that drops an unfinished one, which may be what has filled the disk.
	snapshots, err := openSnapshots(folder, logger)
	if err != nil {
		return err
	}
	store, err := openLog(folder)
	if err != nil {
		return err
	}
	r := &replica{fsm: f, conns: newRaftConns(n), started: make(chan struct{}), leaderHungUp: make(chan struct{}, 1)}
	r.transport = newTransport(n, r.conns, logger)
	n.replica = r

	snapshots.onFault = n.stop
	store.onFault = func(err error) {
		f.abort(err)
		r.conns.closeIf(func(string) bool { return true })
	}

	log := must(raft.NewLogCache(cachedEntries, store))
	if r.raft, err = raft.NewRaft(raftConfig(n.id.ID, logger), f, log, store, snapshots, r.transport); err != nil {
		r.transport.Close()
		store.Close()
		return fmt.Errorf("start Raft in %s: %w", folder, err)
	}
	r.transport.raft.Store(r.raft)
	close(r.started)

	// One pending observation is enough, since they are only taken as a cue to look again.
	observations := make(chan raft.Observation, 1)
	r.raft.RegisterObserver(raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.RaftState, raft.LeaderObservation:
			return true
		}
		return false
	}))
	n.tasks.Go(func() { n.watchRaft(observations) })
	n.tasks.Go(n.leadWhenElected)
	n.tasks.Go(func() { n.snapshotOnDemand(snapshots) })
	n.tasks.Go(n.succeedDeadLeaders)
	n.tasks.Go(func() {
		<-n.ctx.Done()
		r.conns.closeIf(func(string) bool { return true })
		_ = r.raft.Shutdown().Error() // always nil
		store.Close()
		snapshots.dropUnfinished()
	})
	if err := n.standIfAlone(); n.ctx.Err() == nil {
		return err
	}
	return context.Cause(n.ctx)
}

func (n *Node) watchRaft(observations <-chan raft.Observation) {
	for {
		select {
		case <-observations:
		case <-n.ctx.Done():
			return
		}
		n.replica.noteLeader()
		// A voter need not wait out the silence of a leader that it knows to be deposed.
		if k := n.uplink.Load(); k != nil && k.Term() < n.replica.raft.CurrentTerm() {
			k.Close()
		}
		n.changed.notify()
	}
}

// servers returns the latest configuration: the voters, and the learners that are catching up.
func (r *replica) servers() []raft.Server {
	return r.raft.GetConfiguration().Configuration().Servers
}

func (r *replica) voters() []voter {
	var voters []voter
	for _, s := range r.servers() {
		if s.Suffrage == raft.Voter {
			id, addr := splitRaftAddress(s.Address)
			voters = append(voters, voter{id, addr})
		}
	}
	return voters
}

func (r *replica) leadsIn(term uint64) bool {
	return r.raft.State() == raft.Leader && r.raft.CurrentTerm() == term
}
