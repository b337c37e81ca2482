package consensus

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// maxRetryPause bounds how long a follower that has come back waits for the log.
	maxRetryPause = 250 * time.Millisecond
	// idleConns is how many connections to each peer Raft keeps for later.
	idleConns = 2
)

// progress is how a follower is doing, which Raft keeps to itself.
type progress struct {
	// asked is when the last request that it accepted was sent, and term is that request's.
	asked time.Time
	term  uint64
	// caughtUp says that it held every committed entry after the last append.
	caughtUp bool
	failing  bool
}

// transport watches the leader's appends.
type transport struct {
	*raft.NetworkTransport
	node *Node
	raft atomic.Pointer[raft.Raft]
	// answered tells of the outcome of every append.
	answered signal

	mu        sync.Mutex
	followers map[raft.ServerID]progress
}

func newTransport(n *Node, conns *raftConns, logger hclog.Logger) *transport {
	return &transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: conns, Logger: logger, MaxPool: idleConns, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
			// No pipeline: it would bypass AppendEntries below, and commits are batched before they get here.
			MaxRPCsInFlight: 1,
		}),
		node:      n,
		followers: map[raft.ServerID]progress{},
	}
}

// AppendEntries keeps trying for as long as the append is wanted. After failures Raft pauses for up to ten seconds,
// during which a voter that has come back would count for nothing.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	for start := time.Now(); ; {
		asked := time.Now()
		err := t.NetworkTransport.AppendEntries(id, target, req, resp)
		t.note(id, target, err, func(p *progress) {
			if resp.Term <= req.Term && asked.After(p.asked) {
				p.asked, p.term = asked, req.Term
			}
			if !heartbeat {
				p.caughtUp = resp.Success && req.PrevLogEntry+uint64(len(req.Entries)) >= req.LeaderCommitIndex
			}
		})
		if err == nil && resp.Term > req.Term && t.addressIfLeading(id, req.Term) == "" {
			// Raft sends a last append to a server that it has dropped, and would step down at this answer.
			return errors.New("a former voter is in a later term")
		}
		if err == nil || heartbeat || !sleep(t.node.ctx, min(backoff(start), maxRetryPause)) {
			return err
		}
		if target = t.addressIfLeading(id, req.Term); target == "" {
			return err
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return pastStaleConns(func() error { return t.NetworkTransport.RequestVote(id, target, req, resp) })
}

func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return pastStaleConns(func() error { return t.NetworkTransport.RequestPreVote(id, target, req, resp) })
}

// pastStaleConns repeats a request that may have gone to an idle connection whose peer has restarted since. Raft asks
// for each vote only once, so each such connection would cost a whole election timeout.
func pastStaleConns(ask func() error) error {
	start, err := time.Now(), ask()
	for try := 0; err != nil && try < idleConns && time.Since(start) < electionTimeout; try++ {
		err = ask()
	}
	return err
}

// addressIfLeading returns where id is now, or nothing if this node no longer leads it in that term.
func (t *transport) addressIfLeading(id raft.ServerID, term uint64) raft.ServerAddress {
	r := t.raft.Load()
	if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term {
		return ""
	}
	servers := r.GetConfiguration().Configuration().Servers
	if i := slices.IndexFunc(servers, func(s raft.Server) bool { return s.ID == id }); i >= 0 {
		return servers[i].Address
	}
	return ""
}

// note records an outcome, and logs an outage once instead of at every try.
func (t *transport) note(id raft.ServerID, target raft.ServerAddress, err error, answered func(*progress)) {
	t.mu.Lock()
	p := t.followers[id]
	wasFailing := p.failing
	if p.failing = err != nil; !p.failing {
		answered(&p)
	}
	t.followers[id] = p
	t.mu.Unlock()
	t.answered.notify()

	if p.failing == wasFailing || t.node.ctx.Err() != nil {
		return
	}
	member, ok := t.node.replica.fsm.member(string(id))
	_, addr := splitRaftAddress(target)
	switch {
	case !ok: // just removed
	case p.failing:
		t.node.log.Warn("cannot replicate the log", "node", member.Profile.Name, "address", addr, "error", err)
	default:
		t.node.log.Info("replicating the log again", "node", member.Profile.Name, "address", addr)
	}
}

func (t *transport) progress(id string) progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.followers[raft.ServerID(id)]
}

func (t *transport) forget(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.followers, raft.ServerID(id))
}
