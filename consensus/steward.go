package consensus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// learnerPatience is how long a learner may go unheard before another member is tried.
	learnerPatience = 10 * time.Second
	// learnerRest is how long it is then passed over. It may well hold a link, yet be unreachable itself.
	learnerRest = time.Minute
)

// steward is the leader's housekeeping: voters, their addresses, the format level and expired tokens.
type steward struct {
	*Leadership
	// learning says since when each learner has been one; resting, since when a member has been passed over.
	learning, resting map[string]time.Time
}

func newSteward(l *Leadership) steward {
	return steward{l, map[string]time.Time{}, map[string]time.Time{}}
}

// steward keeps house until the Leadership ends.
func (l *Leadership) steward() {
	s := newSteward(l)
	for active := time.Now(); l.ctx.Err() == nil; {
		l.seating.Lock()
		moved, err := s.moveOne()
		if err == nil {
			err = errors.Join(l.followMoves(), l.publish(), l.raiseLevel(), l.pruneTokens())
		}
		l.seating.Unlock()
		if err != nil {
			l.node.log.Debug("housekeeping was cut short", "error", err)
		} else if moved {
			active = time.Now()
			continue
		}
		// Nothing signals that a learner has caught up, so look often after a change, and ever less often later.
		select {
		case <-l.wake:
			active = time.Now()
			sleep(l.ctx, 10*time.Millisecond) // one look for a burst of links
		case <-time.After(backoff(active)):
		case <-l.ctx.Done():
		}
	}
}

func (s steward) moveOne() (bool, error) {
	members := s.candidates()
	var seats int
	s.fsm.view(func(st *state) { seats = st.Seats })
	if due := seatsFor(len(members), seats); due != seats {
		return true, s.commit(entry{Seats: due})
	}
	maps.DeleteFunc(s.resting, func(_ string, since time.Time) bool { return time.Since(since) > learnerRest })
	for i := range members {
		s.judge(&members[i])
	}
	m, ok := nextMove(seats, members)
	if !ok {
		return false, nil
	}
	c := members[slices.IndexFunc(members, func(c candidate) bool { return c.id == m.id })]
	if c.role == roleLearner && !c.ready {
		s.resting[c.id] = time.Now()
	}
	delete(s.learning, c.id)
	return true, s.assign(m)
}

// judge corrects a candidate's readiness by what only the steward remembers.
func (s steward) judge(c *candidate) {
	switch c.role {
	case roleOutsider:
		_, resting := s.resting[c.id]
		c.ready = c.ready && !resting
	case roleLearner:
		if _, ok := s.learning[c.id]; !ok {
			s.learning[c.id] = time.Now()
		}
		c.ready = min(time.Since(s.learning[c.id]), time.Since(s.transport.progress(c.id).asked)) < learnerPatience
	case roleVoter:
		limit := time.Duration(s.replaceAfter.Load())
		c.lost = !c.ready && limit > 0 && min(time.Since(s.began), time.Since(s.transport.progress(c.id).asked)) >= limit
	}
}

// candidates lists the full members. An outsider is ready if it holds a link and can read the log, any other if it
// answers Raft.
func (l *Leadership) candidates() []candidate {
	var members []candidate
	l.fsm.view(func(s *state) {
		for _, r := range s.Members {
			if !r.Rights.Worker {
				members = append(members, candidate{id: r.ID, zone: r.Profile.Zone, leader: r.ID == l.node.id.ID})
			}
		}
	})
	roles, level := l.roles(), l.Level()
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range members {
		c := &members[i]
		if c.role = roles[c.id]; c.role == roleOutsider {
			c.ready = l.linkedLevel(c.id) >= level
			continue
		}
		p := l.transport.progress(c.id)
		c.ready = c.leader || !p.failing && time.Since(p.asked) < electionTimeout
		c.caughtUp = c.ready && p.caughtUp
	}
	return members
}

// linkedLevel is the format level of the binary that a member runs now, or 0 if it holds no link. The caller holds l.mu.
func (l *Leadership) linkedLevel(id string) int {
	if id == l.node.id.ID {
		return l.node.cfg.Level
	}
	if k := l.links[id]; k != nil {
		return k.peer.Level
	}
	return 0
}

func (l *Leadership) roles() map[string]role {
	roles := map[string]role{}
	for _, s := range l.servers() {
		roles[string(s.ID)] = roleLearner
		if s.Suffrage == raft.Voter {
			roles[string(s.ID)] = roleVoter
		}
	}
	return roles
}

// assign changes Raft's configuration. The caller holds l.seating.
func (l *Leadership) assign(m move) error {
	if l.ctx.Err() != nil {
		return ErrNotLeader
	}
	r, _ := l.fsm.member(m.id)
	id, addr := raft.ServerID(m.id), raftAddress(m.id, r.Profile.Addr)
	var change raft.Future
	var event string
	switch {
	case m.to == roleLearner:
		l.transport.forget(m.id)
		change = l.raft.AddNonvoter(id, addr, 0, 0)
	case m.to == roleVoter:
		change, event = l.raft.AddVoter(id, addr, 0, 0), "node became a voter"
	case l.roles()[m.id] == roleVoter:
		if err := l.checkQuorumWithout(m.id); err != nil {
			return err
		}
		event = "node is no longer a voter"
		fallthrough
	default:
		change = l.raft.RemoveServer(id, 0, 0)
	}
	if err := l.await(change); err != nil {
		return err
	}
	if event != "" {
		l.node.log.Info(event, "node", r.Profile.Name, "voters", len(l.voters()))
	}
	return nil
}

// checkQuorumWithout makes sure that a majority of the other voters answers now. Raft adopts a configuration before it
// commits it, so one that lacks a quorum could never be taken back.
func (l *Leadership) checkQuorumWithout(id string) error {
	var rest []string
	for _, v := range l.voters() {
		if v.ID != id {
			rest = append(rest, v.ID)
		}
	}
	quorum := len(rest)/2 + 1
	present := l.rollCall(rest, quorum, electionTimeout)
	if len(present) >= quorum {
		return nil
	}
	if l.ctx.Err() != nil {
		return ErrNotLeader
	}
	var silent []string
	for _, other := range rest {
		if !slices.Contains(present, other) {
			silent = append(silent, l.nameOf(other))
		}
	}
	return fmt.Errorf("without node %q the pool would lose its quorum, since voters %q do not answer: bring them back, or remove them first", l.nameOf(id), silent)
}

// rollCall returns those of ids that answer a request sent from now on, as soon as they are enough or time is up.
func (l *Leadership) rollCall(ids []string, enough int, limit time.Duration) []string {
	since := time.Now()
	ctx, cancel := context.WithTimeout(l.ctx, limit)
	defer cancel()
	l.beatNow()
	for {
		answered := l.transport.answered.next()
		present := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !l.follows(id, since) })
		if len(present) >= enough || ctx.Err() != nil {
			return present
		}
		select {
		case <-answered:
		case <-ctx.Done():
		}
	}
}

func (l *Leadership) nameOf(id string) string {
	r, _ := l.fsm.member(id)
	return r.Profile.Name
}

// followMoves carries changed addresses into Raft's configuration.
func (l *Leadership) followMoves() error {
	for _, s := range l.servers() {
		r, ok := l.fsm.member(string(s.ID))
		if addr := raftAddress(r.ID, r.Profile.Addr); ok && addr != s.Address {
			// For a server that has a vote, this changes only the address.
			if err := l.await(l.raft.AddNonvoter(s.ID, addr, 0, 0)); err != nil {
				return err
			}
		}
	}
	return nil
}

// raiseLevel moves the pool to the highest format level that every holder of the log knows. One that is away holds
// it back, since it may be being rolled back.
func (l *Leadership) raiseLevel() error {
	level := math.MaxInt
	l.mu.Lock()
	for _, s := range l.servers() {
		level = min(level, l.linkedLevel(string(s.ID)))
	}
	l.mu.Unlock()
	if level <= l.Level() {
		return nil
	}
	if err := l.commit(entry{Level: level, Raise: true}); err != nil {
		return err
	}
	l.node.log.Info("raised the pool's format level", "level", level)
	l.closeStaleLinks()
	return nil
}

func (l *Leadership) pruneTokens() error {
	now, expired := time.Now().UnixMilli(), false
	l.fsm.view(func(s *state) {
		for _, t := range s.Tokens {
			expired = expired || t.Expires <= now
		}
	})
	if !expired {
		return nil
	}
	return l.commit(entry{Prune: now})
}
