package consensus

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

var (
	// ErrNotLeader means that a Leadership has ended. What was asked of it may or may not have been committed.
	ErrNotLeader = errors.New("this node no longer leads the pool")
	// ErrRemoved means that the pool has removed this node.
	ErrRemoved = errors.New("this node was removed from the pool")
	// ErrNewEpoch stops a full member that learns that its pool was restored or recovered on another node. It is no
	// fault: call Close, then Open with a fresh Machine.
	ErrNewEpoch = errors.New("the pool has begun a new epoch")

	errClosed = fmt.Errorf("the node has stopped: %w", net.ErrClosed)
)

// Node is this host's part in a pool. Its methods are safe for concurrent use.
type Node struct {
	cfg   Config
	log   *slog.Logger
	id    *identity
	creds credentials
	addr  string
	peers *peerStore
	// replica is nil on a worker.
	replica *replica

	// ctx ends at Close or at a fault, which is then its cause.
	ctx    context.Context
	stop   context.CancelCauseFunc
	tasks  sync.WaitGroup
	unlock func()
	closed sync.Once

	// changed tells of a new Raft state, leader or leadership.
	changed    signal
	leadership atomic.Pointer[Leadership]
	// uplink is the last link that Connect made to another node.
	uplink atomic.Pointer[Link]
	// calledBy is the last leader that has dialled this node.
	calledBy atomic.Pointer[voter]
}

// Open resumes the node that cfg.Dir holds, or else founds a pool of one there. If the directory holds data that is
// damaged or newer than cfg.Level, it fails and changes nothing.
func Open(cfg Config) (*Node, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if cfg.Machine == nil {
		return nil, errNoMachine
	}
	unlock, err := lockDir(cfg.Dir)
	if err != nil {
		return nil, err
	}
	if cfg.dial == nil {
		cfg.dial = dialTCP
	}
	n := &Node{cfg: cfg, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), unlock: unlock}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	if err := n.start(); err != nil {
		n.halt()
		return nil, err
	}
	n.tasks.Go(n.keepCertified)
	return n, nil
}

func (n *Node) start() (err error) {
	if n.id, err = loadIdentity(n.cfg.Dir); err == nil && n.id == nil {
		n.id, err = found(n.cfg)
	}
	if err != nil {
		return err
	}
	if n.creds, err = n.id.credentials(); err != nil {
		return damaged(filepath.Join(n.cfg.Dir, identityFile), err)
	}
	if n.peers, err = openPeers(n.id.folder(n.cfg.Dir)); err != nil {
		return err
	}
	if n.peers.get().Expelled {
		return n.removedError()
	}
	if n.id.Rights.Worker {
		n.addr, err = advertised(n.cfg.Advertise, n.cfg.Listen)
		return err
	}
	if n.peers.get().Reign.Epoch > n.id.Epoch {
		if err := n.moveOver(); err != nil {
			return err
		}
	}
	return n.startFull(n.id.folder(n.cfg.Dir))
}

func (n *Node) startFull(folder string) error {
	f := newFSM(n.cfg.Machine, n.cfg.Level)
	f.onFault, f.onRemoval = n.stop, n.dropRemoved
	if err := loadStored(folder, f); err != nil {
		return err
	}
	listener, err := listen(n.cfg.Listen, n.peers.get().Port)
	if err != nil {
		return err
	}
	n.tasks.Go(func() {
		<-n.ctx.Done()
		listener.Close()
	})
	if n.addr, err = advertised(n.cfg.Advertise, listener.Addr().String()); err != nil {
		return err
	}
	if err := n.peers.update(func(p *peers) { p.Port = listener.Addr().(*net.TCPAddr).Port }); err != nil {
		return err
	}
	if err := n.startReplica(folder, f); err != nil {
		return err
	}
	n.tasks.Go(func() { n.servePort(listener) })
	return nil
}

// Self describes this node. Voter is as the leader last told it.
func (n *Node) Self() Member {
	self := record{ID: n.id.ID, Profile: n.profile(), Rights: n.id.Rights}
	return self.member(hasVoter(n.peers.get().Voters, n.id.ID))
}

// Pool returns the pool's id.
func (n *Node) Pool() string { return n.id.Pool }

// Done is closed when the node stops, by a fault or by Close. Call Close in either case.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Err returns the fault that stopped the node, if one did: data newer than Config.Level, a failed store, a refusal by
// the pool, ErrRemoved or ErrNewEpoch.
func (n *Node) Err() error {
	if err := context.Cause(n.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Close stops the node and frees its directory. A leader first hands over to another voter, if one is in touch.
func (n *Node) Close() error {
	if l := n.leading(); l != nil {
		_ = l.handOver() // failing that, the others hold an election
	}
	n.halt()
	return nil
}

// halt stops the node without a word to the others.
func (n *Node) halt() {
	n.closed.Do(func() {
		n.stop(errClosed)
		n.tasks.Wait()
		if n.peers != nil {
			n.peers.close()
		}
		n.unlock()
	})
}

func (n *Node) profile() profile { return n.cfg.profile(n.addr) }

func (n *Node) removedError() error {
	return fmt.Errorf("%w %s: start it with a new token (--join, or join: in its settings), or delete %s to start a pool of one", ErrRemoved, n.id.Pool, n.cfg.Dir)
}

// knowsRemoved reports whether id is a former full member, as far as this node has heard.
func (n *Node) knowsRemoved(id string) bool {
	removed := slices.Contains(n.peers.get().Removed, id)
	if !removed && n.replica != nil {
		n.replica.fsm.view(func(s *state) { removed = slices.Contains(s.RemovedFull, id) })
	}
	return removed
}

func (n *Node) dropRemoved() {
	if n.replica != nil {
		n.replica.conns.closeIf(n.knowsRemoved)
	}
}

// hear stores the leader's news and acts on it.
func (n *Node) hear(from reign, news news) error {
	if err := n.peers.hear(from, news); err != nil {
		n.stop(err)
		return err
	}
	n.dropRemoved()
	return nil
}

// dial connects to a full member of this pool that is not known to be removed.
func (n *Node) dial(ctx context.Context, addr, proto string) (*tls.Conn, holder, error) {
	var peer holder
	conn, err := dialTLS(ctx, n.cfg.dial, addr, clientConfig(proto, []tls.Certificate{*n.creds.own.Load()}, func(chain []*x509.Certificate) (err error) {
		if peer, err = verifyServer(chain[0], n.creds.ca); err == nil && n.knowsRemoved(peer.id) {
			err = fmt.Errorf("node %s was removed from the pool", peer.id)
		}
		return err
	}))
	return conn, peer, err
}
