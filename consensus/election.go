package consensus

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
)

// Raft knows one sign that there is no leader: silence for electionTimeout. That is long, so that an idle pool costs
// little and a busy one holds no elections. This file starts an election early when there is proof instead.

// canvassPatience is how long a dead leader's heirs wait for each other at first.
const canvassPatience = 400 * time.Millisecond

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

// noteHangUp is called when a Raft connection from peer ends.
func (r *replica) noteHangUp(peer string) {
	r.noteLeader()
	if last := r.lastLeader.Load(); last != nil && last.ID == peer {
		poke(r.leaderHungUp)
	}
}

// succeedDeadLeaders takes a leader that hangs up, and whose port then refuses, for dead.
func (n *Node) succeedDeadLeaders() {
	for {
		select {
		case <-n.replica.leaderHungUp:
		case <-n.ctx.Done():
			return
		}
		if last := n.replica.lastLeader.Load(); n.portCloses(last.Addr) {
			n.succeed(last)
		}
	}
}

// portCloses asks more than once, since a dying process may close its connections well before its listener.
func (n *Node) portCloses(addr string) bool {
	ctx, cancel := context.WithTimeout(n.ctx, electionTimeout)
	defer cancel()
	for pause := time.Millisecond; ; pause *= 3 {
		conn, err := n.cfg.dial(ctx, addr)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		} else if err == nil {
			conn.Close()
		}
		select {
		case <-time.After(pause):
		case <-n.replica.leaderHungUp:
			poke(n.replica.leaderHungUp) // start over, since it may be another leader by now
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// succeed canvasses the other voters until there is a new leader, and stands if this node is the one to.
func (n *Node) succeed(dead *voter) {
	r := n.replica
	r.mourned.Store(dead)
	defer r.mourned.Store(nil)
	voters, term := r.voters(), r.raft.CurrentTerm()
	others := slices.DeleteFunc(slices.Clone(voters), func(v voter) bool { return v.ID == dead.ID || v.ID == n.id.ID })
	for start := time.Now(); hasVoter(voters, n.id.ID) && time.Since(start) < 2*electionTimeout; {
		ctx, cancel := context.WithTimeout(n.ctx, canvassPatience+time.Since(start))
		answers := n.callAll(ctx, others)
		cancel()
		if _, leader := r.raft.LeaderWithID(); leader != "" && (string(leader) != dead.ID || r.raft.CurrentTerm() != term) {
			return
		}
		c := canvass{own: n.standing(), quorum: len(voters)/2 + 1, patient: time.Since(start) < canvassPatience}
		if r.raft.State() == raft.Follower && c.favours(answers) {
			_ = n.stand() // failing that, the election comes by timeout
		}
		if !sleep(n.ctx, backoff(start)) {
			return
		}
	}
}

// canvass stands in for the pre-vote, which stand skips.
type canvass struct {
	own    standing
	quorum int
	// patient leaves time for a better heir to notice the death, and for an election that is under way.
	patient bool
}

// favours reports whether a quorum has seen the leader die, which one voter behind a firewall cannot make up, and
// whether this node has the best log among them. With one bid, and that one sure to win, the vote is never split.
func (c canvass) favours(answers []*standing) bool {
	mourners := 1
	for _, a := range answers {
		if a == nil {
			continue
		}
		mourns := a.Mourns == c.own.Mourns
		better := cmp.Or(compareLogs(*a, c.own), cmp.Compare(c.own.Name, a.Name)) > 0
		if a.Leads || a.Stands && c.patient || better && (mourns || c.patient) {
			return false
		}
		if mourns {
			mourners++
		}
	}
	return mourners >= c.quorum
}

func (r *replica) noteLeader() {
	if leader, _ := r.raft.LeaderWithID(); leader != "" {
		id, addr := splitRaftAddress(leader)
		r.lastLeader.Store(&voter{id, addr})
	}
}
