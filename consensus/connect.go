package consensus

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// ownNode stands for this node among the addresses that Connect asks.
const ownNode = ""

// Connect waits until this node is linked to the leader, which may be itself. Call it again when the link closes. It
// fails only if ctx ends or the node stops; a refusal by the pool, such as ErrRemoved, stops the node.
func (n *Node) Connect(ctx context.Context) (*Link, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(n.ctx, func() { cancel(context.Cause(n.ctx)) })()

	c := &connector{node: n}
	var lastErr atomic.Value
	lastErr.Store("the voters that answer have elected none")
	warning := time.AfterFunc(2*silenceLimit, func() {
		n.log.Warn("cannot find the pool's leader; still trying", "voters", n.whereToAsk(), "error", lastErr.Load())
	})
	defer warning.Stop()
	err := search(ctx, append(n.whereToAsk(), ownNode), c.try, func(err error) { lastErr.Store(err.Error()) })
	if c.link != nil {
		return c.link, nil
	}
	if r, ok := errors.AsType[*refusal](err); ok && n.ctx.Err() == nil {
		return nil, n.refused(r)
	}
	return nil, err
}

// refused stops the node because the leader will not have it.
func (n *Node) refused(r *refusal) error {
	var err error = r
	switch r.Code {
	case refusedRemoved:
		err = errors.Join(n.removedError(), n.peers.update(func(p *peers) { p.Expelled = true }))
	case refusedUnknown:
		err = errors.Join(r, n.peers.update(func(p *peers) { p.Unknown = true }))
	}
	n.stop(err)
	return err
}

// connector is one call of Connect.
type connector struct {
	node *Node

	mu   sync.Mutex
	link *Link
}

// settle lets one attempt at a time make a link, and none after the first that does: a second link to the same leader
// would close the first.
func (c *connector) settle(link func() (*Link, error)) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil {
		c.link, err = link()
	}
	return err
}

func (c *connector) try(ctx context.Context, addr string, learn func([]string)) error {
	if addr == ownNode {
		return c.trySelf(ctx, learn)
	}
	n := c.node
	conn, peer, err := n.dial(ctx, addr, protoLink)
	if err != nil {
		return err
	}
	// Until the link takes it over, the connection ends with this attempt.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { hangUp(conn) })
	if peer.id == n.id.ID {
		return errors.New("that is this node's own address")
	}
	offer, err := n.awaitOffer(conn, peer, addr, learn)
	if err != nil {
		return err
	}
	return c.settle(func() (*Link, error) {
		k, err := n.takeOffer(conn, peer, offer)
		if err == nil && !keep() {
			k.Close()
			return nil, ctx.Err()
		}
		return k, err
	})
}

func (c *connector) trySelf(ctx context.Context, learn func([]string)) error {
	for {
		changed := c.node.changed.next()
		if l := c.node.leading(); l != nil {
			return c.settle(l.linkSelf)
		}
		learn(c.node.whereToAsk())
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitOffer says hello and waits until the other end leads.
func (n *Node) awaitOffer(conn *tls.Conn, peer holder, addr string, learn func([]string)) (answer, error) {
	if err := writeFrame(conn, hello{Version: formatVersion, Profile: n.profile(), Epoch: n.epoch(), Try: n.whereToAsk()}); err != nil {
		return answer{}, err
	}
	for {
		var a answer
		if err := readFrame(watch(conn), maxAnswer, formatVersion, &a); err != nil {
			return a, err
		}
		if err := n.meetEpoch(peer, a.Reign.Epoch, append(a.Try, addr)); err != nil {
			return a, err
		}
		if a.Leader == nil && a.Refusal == nil {
			learn(a.Try)
			continue
		}
		return a, n.weigh(a)
	}
}

// weigh returns a leader's refusal, if it has one. An older leader's counts for no more than its orders.
func (n *Node) weigh(a answer) error {
	if seen := n.peers.get().Reign; a.Reign.before(seen) {
		return fmt.Errorf("it leads in epoch %d, term %d, and this node has followed epoch %d, term %d",
			a.Reign.Epoch, a.Reign.Term, seen.Epoch, seen.Term)
	}
	if a.Refusal != nil {
		return a.Refusal
	}
	return nil
}

// takeOffer makes the link, and returns it once the leader's reign is on disk.
func (n *Node) takeOffer(conn *tls.Conn, peer holder, offer answer) (*Link, error) {
	c := confirmation{Version: formatVersion}
	// The list is of the last epoch in which the node heard from a leader.
	if known := n.peers.get(); known.Reign.Epoch == offer.Reign.Epoch && known.Reign.Term > 0 {
		c.Removed = uint32(len(known.Removed))
	}
	if err := writeFrame(conn, c); err != nil {
		return nil, err
	}
	leader := record{ID: peer.id, Profile: *offer.Leader}.member(true)
	k := newLink(n.ctx, watch(conn), false, leader, offer.Reign)
	stream, err := k.Accept()
	if err != nil {
		return nil, err
	}
	receive := func() error {
		var latest news
		if err := readFrame(stream, maxAnswer, formatVersion, &latest); err != nil {
			return err
		}
		return n.hear(k.reign, latest)
	}
	if err := receive(); err != nil {
		k.Close()
		return nil, err
	}
	go func() {
		for {
			if receive() != nil {
				k.Close()
				return
			}
		}
	}()
	n.uplink.Store(k)
	return k, nil
}
