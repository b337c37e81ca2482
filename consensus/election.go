package consensus

import (
	"errors"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
)

// Raft knows one sign that there is no leader: silence for electionTimeout. That is long, so that an idle pool costs
// little and a busy one holds no elections. This file starts an election early when there is proof instead.

// turnInterval separates the voters' bids for a dead leader's place, so that they do not split the vote.
const turnInterval = 200 * time.Millisecond

// stand starts an election now, by the request with which a leader hands over.
func (n *Node) stand() error {
	t := n.replica.transport
	req := raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	return t.TimeoutNow(raft.ServerID(n.id.ID), t.LocalAddr(), &req, new(raft.TimeoutNowResponse))
}

// standIfAlone spares a sole voter the wait for a leader that cannot exist.
func (n *Node) standIfAlone() error {
	if voters := n.replica.voters(); len(voters) == 1 && voters[0].ID == n.id.ID {
		return n.stand()
	}
	return nil
}

// standIfLeaderDied is called when a Raft connection from peer ends. If peer was the leader and its port is closed, its
// process is gone, and the other voters stand in turn until one has won.
func (n *Node) standIfLeaderDied(peer string) {
	r := n.replica
	last := r.lastLeader.Load()
	if last == nil || last.ID != peer {
		return
	}
	heirs := slices.DeleteFunc(r.voters(), func(v voter) bool { return v.ID == peer })
	turn := slices.IndexFunc(heirs, func(v voter) bool { return v.ID == n.id.ID })
	if turn < 0 || !n.portCloses(last.Addr) || !sleep(n.ctx, time.Duration(turn+1)*turnInterval) {
		return
	}
	// Giving a vote counts as contact too.
	if r.lastLeader.Load() != last || r.raft.State() != raft.Follower || time.Since(r.raft.LastContact()) < turnInterval/2 {
		return
	}
	// The dead leader had several connections, and one bid is enough.
	if r.lastLeader.CompareAndSwap(last, nil) {
		_ = n.stand() // failing that, the election comes by timeout
	}
}

// portCloses asks more than once, since a dying process may close its connections before its listener.
func (n *Node) portCloses(addr string) bool {
	dialer := net.Dialer{Timeout: turnInterval}
	for pause := time.Millisecond; pause < turnInterval && sleep(n.ctx, pause); pause *= 5 {
		conn, err := dialer.DialContext(n.ctx, "tcp", addr)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		} else if err == nil {
			conn.Close()
		}
	}
	return false
}

// noteLeader remembers the leader beyond the start of an election, when Raft forgets it.
func (r *replica) noteLeader() {
	if leader, _ := r.raft.LeaderWithID(); leader != "" {
		id, addr := splitRaftAddress(leader)
		r.lastLeader.Store(&voter{id, addr})
	}
}
