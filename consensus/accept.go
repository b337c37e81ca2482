package consensus

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"
)

// waitLimit is how long a node that does not lead keeps a member waiting before it must dial again.
const waitLimit = 30 * time.Second

// Accept waits for a member's link, this node's own included. A member's second link closes its first. The error is
// ErrNotLeader.
func (l *Leadership) Accept() (*Link, error) {
	select {
	case k := <-l.accepted:
		if l.ctx.Err() == nil {
			return k, nil
		}
	case <-l.ctx.Done():
	}
	return nil, ErrNotLeader
}

// serveLink is the server's side of the exchange that hello describes. It returns when the link ends.
func (n *Node) serveLink(conn *tls.Conn, peer holder) error {
	var h hello
	if err := readFrame(conn, maxStanding, formatVersion, &h); err != nil {
		return err
	}
	if err := n.meetEpoch(peer, h.Epoch, h.Try); err != nil {
		return err
	}
	if peer.full && hasVoter(n.replica.voters(), peer.id) {
		n.replica.conns.noteAddress(peer.id, h.Profile.Addr)
	}
	// Reading from now on also shows when the member has found the leader elsewhere and hung up.
	_ = conn.SetDeadline(time.Now().Add(waitLimit))
	var c confirmation
	confirmed := make(chan error, 1)
	go func() { confirmed <- readFrame(conn, maxRequest, formatVersion, &c) }()

	l, err := n.keepWaiting(conn, confirmed)
	if err != nil {
		return err
	}
	member, err := l.admit(peer, h.Profile)
	if r, ok := errors.AsType[*refusal](err); ok {
		n.log.Info("refused a node", "node", h.Profile.Name, "reason", r.Reason)
		return answer{Reign: l.reign, Refusal: r}.writeTo(conn)
	} else if err != nil {
		return err
	}
	if err := (answer{Reign: l.reign, Leader: new(n.profile())}).writeTo(conn); err != nil {
		return err
	}
	if err := <-confirmed; err != nil {
		return err
	}
	k := newLink(l.ctx, watch(conn), true, member, l.reign)
	defer k.Close()
	if err := l.register(k); err != nil {
		return err
	}
	defer l.unregister(k)
	return l.inform(k, c.Removed)
}

// keepWaiting tells a member where else to ask until this node leads. Waiting here, not dialling again and again,
// makes an election cost each voter one handshake for each member.
func (n *Node) keepWaiting(conn *tls.Conn, hungUp <-chan error) (*Leadership, error) {
	for {
		changed := n.changed.next()
		if l := n.leading(); l != nil {
			return l, nil
		}
		if err := (answer{Try: n.whereToAsk(), Reign: reign{Epoch: n.epoch()}}).writeTo(conn); err != nil {
			return nil, err
		}
		select {
		case <-changed:
		case <-time.After(beatInterval):
		case err := <-hungUp:
			return nil, errors.Join(errors.New("the member stopped waiting"), err)
		}
	}
}

// whereToAsk lists the addresses of the other nodes that may be leading.
func (n *Node) whereToAsk() []string {
	voters := n.peers.get().Voters
	if n.replica != nil {
		leader, _ := n.replica.raft.LeaderWithID()
		id, addr := splitRaftAddress(leader)
		voters = slices.Concat(voters, n.replica.voters(), []voter{{id, addr}})
	}
	if caller := n.calledBy.Load(); caller != nil {
		voters = append(slices.Clip(voters), *caller)
	}
	var addrs []string
	for _, v := range voters {
		if v.ID != n.id.ID && v.Addr != "" && !slices.Contains(addrs, v.Addr) {
			addrs = append(addrs, v.Addr)
		}
	}
	return addrs
}

// admit checks that peer is a member, and records what has changed in its profile.
func (l *Leadership) admit(peer holder, p profile) (Member, error) {
	if err := p.validate(); err != nil {
		return Member{}, err
	}
	var r record
	var err error
	l.fsm.view(func(s *state) {
		if r, err = s.recognize(peer, p.Name); err == nil {
			err = s.checkProfile(peer.id, p)
		}
	})
	if err == nil && r.Profile != p {
		r.Profile = p
		err = l.commit(entry{Update: &update{r.ID, p}})
	}
	if err != nil {
		return Member{}, err
	}
	return r.member(hasVoter(l.voters(), r.ID)), nil
}

// register makes k its member's link. The member is checked again under the lock that closeStaleLinks takes.
func (l *Leadership) register(k *Link) error {
	l.mu.Lock()
	if !l.mayLink(k.peer.ID) {
		l.mu.Unlock()
		return fmt.Errorf("node %q may no longer link", k.peer.Name)
	}
	old := l.links[k.peer.ID]
	l.links[k.peer.ID] = k
	l.mu.Unlock()
	if old != nil {
		old.Close()
	}
	if !k.peer.Worker {
		poke(l.wake)
	}
	return nil
}

func (l *Leadership) unregister(k *Link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.links[k.peer.ID] == k {
		delete(l.links, k.peer.ID)
	}
}

func (l *Leadership) mayLink(id string) bool {
	r, ok := l.fsm.member(id)
	return ok && r.Profile.Level >= l.Level()-levelSlack
}

// closeStaleLinks cuts off members that were removed, or that the format level has left behind.
func (l *Leadership) closeStaleLinks() {
	var stale []*Link
	l.mu.Lock()
	for id, k := range l.links {
		if !l.mayLink(id) {
			stale = append(stale, k)
		}
	}
	l.mu.Unlock()
	for _, k := range stale {
		k.Close()
	}
}

// inform offers k to Accept and sends news on it until it closes. The member has the first known removed ids.
func (l *Leadership) inform(k *Link, known uint32) error {
	stream, err := k.Open()
	if err != nil {
		return err
	}
	accepted := l.accepted
	for {
		changed := l.newsChanged.next()
		n := l.currentNews()
		total := uint32(len(n.Removed))
		n.Skipped = min(known, total)
		n.Removed, known = n.Removed[n.Skipped:], total
		if err := writeFrame(stream, n); err != nil {
			return err
		}
		for waiting := true; waiting; {
			select {
			case accepted <- k:
				accepted = nil
			case <-changed:
				waiting = false
			case <-k.Done():
				return nil
			}
		}
	}
}

func (l *Leadership) currentNews() news {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.news
}

// publish passes a change of voters or a removal to every member, this one first.
func (l *Leadership) publish() error {
	n := news{Version: formatVersion, Voters: l.voters(), Names: map[string]string{}, AsOf: l.raft.LastIndex()}
	for _, v := range n.Voters {
		n.Names[v.ID] = l.nameOf(v.ID)
	}
	l.fsm.view(func(s *state) { n.Removed = s.RemovedFull })
	if old := l.currentNews(); slices.Equal(old.Voters, n.Voters) && maps.Equal(old.Names, n.Names) && len(old.Removed) == len(n.Removed) {
		return nil
	}
	if err := l.node.hear(l.reign, n); err != nil {
		return err
	}
	l.mu.Lock()
	l.news = n
	l.mu.Unlock()
	l.newsChanged.notify()
	return nil
}

// linkSelf links the leader to itself in memory, and returns the member's end.
func (l *Leadership) linkSelf() (*Link, error) {
	self := l.node.Self()
	near, far := net.Pipe()
	k := newLink(l.ctx, far, true, self, l.reign)
	if err := l.register(k); err != nil {
		k.Close()
		return nil, err
	}
	go func() {
		defer l.unregister(k)
		select {
		case l.accepted <- k:
			<-k.Done()
		case <-k.Done():
		}
	}()
	return newLink(l.ctx, near, false, self, l.reign), nil
}
