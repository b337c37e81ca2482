package consensus

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// successorPatience is how long a sole voter waits for its successor to receive the log.
	successorPatience = 30 * time.Second
	// heirPatience is how long a leader that wants to hand over waits for any voter to answer.
	heirPatience = 500 * time.Millisecond
)

// Remove takes a member out of the pool for good, and closes its connections. Removing it twice is harmless. The last
// full member cannot be removed, nor a voter without which the others that answer are no quorum. If id is the leader,
// Remove hands the leadership over and returns ErrNotLeader: ask the new leader.
func (l *Leadership) Remove(id string) error {
	l.seating.Lock()
	defer l.seating.Unlock()
	if l.ctx.Err() != nil {
		return ErrNotLeader
	}
	if id == l.node.id.ID {
		return l.abdicate()
	}
	if _, ok := l.fsm.member(id); !ok {
		var removed bool
		l.fsm.view(func(s *state) { removed = s.wasRemoved(id) })
		if removed {
			return nil
		}
		return fmt.Errorf("the pool has no node with id %q", id)
	}
	// Raft first: a voter that was locked out but still counted could leave the pool without a quorum.
	if l.roles()[id] != roleOutsider {
		if err := l.assign(move{id, roleOutsider}); err != nil {
			return err
		}
	}
	if err := l.commit(entry{Remove: id}); err != nil {
		return err
	}
	l.closeStaleLinks()
	poke(l.wake)
	return l.publish()
}

// abdicate returns ErrNotLeader if it succeeds.
func (l *Leadership) abdicate() error {
	if len(l.voters()) == 1 {
		if err := l.appointSuccessor(); err != nil {
			return err
		}
	}
	if err := l.checkQuorumWithout(l.node.id.ID); err != nil {
		return err
	}
	if err := l.handOver(); err != nil && l.ctx.Err() == nil {
		return fmt.Errorf("node %q leads the pool and could not hand over (%w): try again", l.node.cfg.Name, err)
	}
	return l.lost(errors.New("it has handed over, so that it can be removed"))
}

// appointSuccessor gives a sole voter a second one to hand over to.
func (l *Leadership) appointSuccessor() error {
	others := slices.DeleteFunc(l.candidates(), func(c candidate) bool { return c.leader })
	if len(others) == 0 {
		return fmt.Errorf("node %q is the pool's last full member and cannot be removed: join another first", l.node.cfg.Name)
	}
	picks := pick(1, others, map[string]int{})
	if len(picks) == 0 {
		return fmt.Errorf("node %q is the pool's only voter, and no other full member is connected to take over: start one first", l.node.cfg.Name)
	}
	id := picks[0].id
	if err := l.assign(move{id, roleLearner}); err != nil {
		return err
	}
	for start := time.Now(); !l.transport.progress(id).caughtUp; {
		if time.Since(start) > successorPatience {
			return fmt.Errorf("node %q has not received the log, so it cannot take over: check that its pool port can be reached", l.nameOf(id))
		}
		if !sleep(l.ctx, backoff(start)) {
			return ErrNotLeader
		}
	}
	return l.assign(move{id, roleVoter})
}

// handOver passes the leadership to a voter that answers. Raft's own choice may fall on a dead one.
func (l *Leadership) handOver() error {
	var heirs []string
	for _, v := range l.voters() {
		if p := l.transport.progress(v.ID); v.ID != l.node.id.ID && !p.failing {
			heirs = append(heirs, v.ID)
		}
	}
	if heirs = l.rollCall(heirs, min(len(heirs), 1), heirPatience); len(heirs) == 0 {
		return errors.New("no other voter answers")
	}
	heir, _ := l.fsm.member(slices.MaxFunc(heirs, func(a, b string) int {
		return falseFirst(l.transport.progress(a).caughtUp, l.transport.progress(b).caughtUp)
	}))
	// The node's context, since the Leadership's ends on the way.
	return await(l.node.ctx, l.raft.LeadershipTransferToServer(raft.ServerID(heir.ID), raftAddress(heir.ID, heir.Profile.Addr)))
}
