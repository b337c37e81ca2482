package consensus

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// raftAddress puts the id in the address, which is all that Raft tells a dialler.
func raftAddress(id, addr string) raft.ServerAddress {
	return raft.ServerAddress(id + "@" + addr)
}

func splitRaftAddress(a raft.ServerAddress) (id, addr string) {
	id, addr, _ = strings.Cut(string(a), "@")
	return id, addr
}

// raftConns is Raft's stream layer. Raft believes whoever reaches it, so this is where peers are checked.
type raftConns struct {
	node     *Node
	accepted chan net.Conn

	mu   sync.Mutex
	open map[*raftConn]struct{}
	// moved holds addresses that voters have reported and that the configuration may lack. Changing the configuration
	// takes a quorum, which may take the voter that has moved.
	moved map[string]string
}

func newRaftConns(n *Node) *raftConns {
	return &raftConns{node: n, accepted: make(chan net.Conn), open: map[*raftConn]struct{}{}, moved: map[string]string{}}
}

type raftConn struct {
	*tls.Conn
	peer   string
	owner  *raftConns
	closed chan struct{}
}

func (c *raftConn) Close() error {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	if _, ok := c.owner.open[c]; ok {
		delete(c.owner.open, c)
		hangUp(c.Conn)
		close(c.closed)
	}
	return nil
}

// track lists the connection before it checks the peer, so that a removal cannot fall between the two.
func (r *raftConns) track(conn *tls.Conn, peer string) (*raftConn, error) {
	c := &raftConn{conn, peer, r, make(chan struct{})}
	r.mu.Lock()
	r.open[c] = struct{}{}
	r.mu.Unlock()
	if r.node.ctx.Err() != nil {
		c.Close()
		return nil, errClosed
	}
	if r.node.knowsRemoved(peer) {
		c.Close()
		return nil, fmt.Errorf("node %s was removed from the pool", peer)
	}
	return c, nil
}

func (r *raftConns) closeIf(unwanted func(peer string) bool) {
	r.mu.Lock()
	open := slices.Collect(maps.Keys(r.open))
	r.mu.Unlock()
	for _, c := range open {
		if unwanted(c.peer) {
			c.Close()
		}
	}
}

// serve gives Raft a connection and waits for its end. Any full member will do that is not known to be removed: a
// voter that lags must accept a leader that it has yet to hear of.
func (r *raftConns) serve(conn *tls.Conn, peer holder) error {
	if !peer.full {
		return fmt.Errorf("worker %s may not speak Raft", peer.id)
	}
	theirs, err := r.node.answerGreeting(conn, peer)
	if err != nil {
		return err
	}
	if err := r.checkEpoch(theirs); err != nil {
		return err
	}
	c, err := r.track(conn, peer.id)
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Time{})
	select {
	case r.accepted <- c:
		<-c.closed
		r.node.replica.noteHangUp(peer.id)
	case <-c.closed:
	}
	return nil
}

// checkEpoch keeps apart logs whose terms and indexes have nothing to do with each other.
func (r *raftConns) checkEpoch(theirs standing) error {
	if own := r.node.epoch(); theirs.Epoch != own {
		return fmt.Errorf("node %q is in epoch %d, and this node in epoch %d", theirs.Name, theirs.Epoch, own)
	}
	return nil
}

func (r *raftConns) noteAddress(id, addr string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.moved[id] = addr
}

func (r *raftConns) Dial(target raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id, addr := splitRaftAddress(target)
	if id == r.node.id.ID {
		return r.dialSelf()
	}
	r.mu.Lock()
	reported := r.moved[id]
	r.mu.Unlock()
	if reported != "" && reported != addr {
		if conn, err := r.dial(id, reported); err == nil {
			return conn, nil
		}
	}
	return r.dial(id, addr)
}

// dialSelf stays in memory, since a node may be unable to reach its own advertised address.
func (r *raftConns) dialSelf() (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case r.accepted <- far:
		context.AfterFunc(r.node.ctx, func() { near.Close() })
		return near, nil
	case <-r.node.ctx.Done():
		return nil, errClosed
	}
}

func (r *raftConns) dial(id, addr string) (net.Conn, error) {
	// Raft may dial before the replica, which the greeting describes, is complete.
	<-r.node.replica.started
	conn, peer, err := r.node.dial(r.node.ctx, addr, protoRaft)
	if err != nil {
		return nil, err
	}
	if peer.id != id {
		hangUp(conn)
		return nil, fmt.Errorf("%s is node %s, not node %s", addr, peer.id, id)
	}
	theirs, err := r.node.greet(r.node.ctx, conn, peer)
	if err == nil {
		err = r.checkEpoch(theirs)
	}
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	c, err := r.track(conn, id)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (r *raftConns) Accept() (net.Conn, error) {
	select {
	case conn := <-r.accepted:
		return conn, nil
	case <-r.node.ctx.Done():
		return nil, errClosed
	}
}

// Close has nothing to do: the node closes the port and the connections when it stops.
func (r *raftConns) Close() error { return nil }

func (r *raftConns) Addr() net.Addr {
	return ownAddress(raftAddress(r.node.id.ID, r.node.addr))
}

type ownAddress string

func (ownAddress) Network() string  { return protoRaft }
func (a ownAddress) String() string { return string(a) }
