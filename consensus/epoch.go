package consensus

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// A log belongs to one epoch. Full members tell each other theirs on every connection, and the one that is behind
// gives up its log, in two steps: it notes the later epoch and stops, and the next Open starts an empty log.

const (
	// The leader calls on absent members after a pause that grows with its time in office, between these two.
	minCallPause = 250 * time.Millisecond
	maxCallPause = 5 * time.Second
	maxCalls     = 64
)

// epoch is that of a full member's log, or the latest that a worker has followed.
func (n *Node) epoch() uint64 {
	if n.id.Rights.Worker {
		return n.peers.get().Reign.Epoch
	}
	return n.id.Epoch
}

// meetEpoch stops a full member if peer shows it a later epoch, whose leader may be found by asking at addrs.
func (n *Node) meetEpoch(peer holder, epoch uint64, addrs []string) error {
	if n.id.Rights.Worker || epoch <= n.id.Epoch || !peer.full || n.knowsRemoved(peer.id) {
		return nil
	}
	err := n.peers.update(func(p *peers) {
		if epoch > p.Reign.Epoch {
			// The old voters vote no more, but may know the way.
			old := p.Voters
			p.Reign, p.Voters, p.Names, p.AsOf = reign{Epoch: epoch}, nil, nil, 0
			for _, v := range old {
				p.addAddresses(v.Addr)
			}
		}
		p.addAddresses(addrs...)
	})
	if err == nil {
		err = ErrNewEpoch
	}
	n.stop(err)
	return err
}

// moveOver gives the node an empty log in the epoch that it has heard of. It keeps the old one until the next time.
func (n *Node) moveOver() error {
	known, next := n.peers.get(), *n.id
	next.Epoch = known.Reign.Epoch
	if err := os.RemoveAll(filepath.Join(n.cfg.Dir, previousDir)); err != nil {
		return err
	}
	aside, err := next.replace(n.cfg.Dir, previousDir, known, createLog)
	if err != nil {
		return err
	}
	n.log.Info("the pool was restored or recovered; set this node's log aside", "epoch", next.Epoch, "folder", aside)
	n.id = &next
	n.peers, err = openPeers(next.folder(n.cfg.Dir))
	return err
}

// callAbsent tells full members that hold no link where the leader is. They may be in an earlier epoch, or know only
// voters that are gone.
func (l *Leadership) callAbsent() {
	lines := make(chan struct{}, maxCalls)
	for sleep(l.ctx, min(max(time.Since(l.began)/4, minCallPause), maxCallPause)) {
		var calls sync.WaitGroup
		for _, c := range l.candidates() {
			r, _ := l.fsm.member(c.id)
			if c.role != roleOutsider || c.ready || r.Profile.Addr == "" {
				continue
			}
			lines <- struct{}{}
			calls.Go(func() {
				defer func() { <-lines }()
				if !l.linked(c.id) {
					ctx, cancel := context.WithTimeout(l.ctx, silenceLimit)
					defer cancel()
					_, _ = l.node.call(ctx, voter{c.id, r.Profile.Addr}) // most of the absent are simply down
				}
			})
		}
		calls.Wait()
	}
}

func (l *Leadership) linked(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.links[id] != nil
}
