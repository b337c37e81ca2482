package agent

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// membership is the node's part in one pool: it follows the leader, and leads when it is elected.
type membership struct {
	node  *consensus.Node
	store *leader.Store
	loops *errgroup.Group
	// ended is closed when a loop has met a fault, or the pool has begun a new epoch.
	ended <-chan struct{}
	// leader is the name of the node that this one is linked to, or nil.
	leader atomic.Pointer[string]
	// term is that of the latest link, and leading is set while this node leads.
	term    atomic.Uint64
	leading atomic.Pointer[leader.Leader]
}

// pool is the node's settings for consensus, around an empty store.
func (c Config) pool() (consensus.Config, *leader.Store) {
	store := leader.NewStore()
	return consensus.Config{
		Dir: filepath.Join(c.DataDir, "pool"), Name: c.Name, Zone: c.Labels["zone"],
		Listen: c.Listen, Advertise: c.Advertise, UID: os.Geteuid(), Level: state.Format, Machine: store, Logger: c.Logger,
	}, store
}

// open resumes the pool in the data directory, or founds one.
func (a *agent) open() (*membership, error) {
	cfg, store := a.cfg.pool()
	node, err := consensus.Open(cfg)
	if err != nil {
		return nil, err
	}
	loops, ctx := errgroup.WithContext(context.Background())
	m := &membership{node: node, store: store, loops: loops, ended: ctx.Done()}
	a.member.Store(m)
	loops.Go(func() error { return a.follow(ctx, m) })
	loops.Go(func() error { return a.lead(ctx, m) })
	a.cfg.Logger.Info("agent is running", "node", a.cfg.Name, "cpus", len(a.host.CPUs), "mem", api.Size(a.host.Mem).Rounded(), "gpus", len(a.host.GPUs),
		"socket", a.cfg.Socket, "address", node.Self().Addr, "http", cmp.Or(a.host.HTTP, "off"), "pool", node.Pool(), "version", Version())
	return m, nil
}

// close returns the fault that ended the membership, if one did.
func (m *membership) close() error {
	err := m.node.Close()
	if fault := m.loops.Wait(); !errors.Is(fault, consensus.ErrNewEpoch) {
		return errors.Join(fault, err)
	}
	return err
}

// follow keeps the node linked to whichever node leads.
func (a *agent) follow(ctx context.Context, m *membership) error {
	// A leader that drops each link at once must not be called in a tight loop.
	const shortestLink = 100 * time.Millisecond
	for {
		a.tellSystemd("STATUS=node " + a.cfg.Name + "; looking for the pool's leader")
		link, err := m.node.Connect(ctx)
		if err != nil {
			return m.node.Err()
		}
		pause := time.After(shortestLink)
		a.tellSystemd("STATUS=node " + a.cfg.Name + "; the pool's leader is " + link.Peer().Name)
		m.leader.Store(new(link.Peer().Name))
		m.term.Store(link.Term())
		a.useLink(ctx, m, link)
		m.leader.Store(nil)
		select {
		case <-pause:
		case <-m.node.Done():
		}
	}
}

func (a *agent) useLink(ctx context.Context, m *membership, link *consensus.Link) {
	var users sync.WaitGroup
	defer users.Wait()
	defer link.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	control, err := link.Open()
	if err != nil {
		return
	}
	if peer := link.Peer(); peer.ID != m.node.Self().ID {
		a.cfg.Logger.Info("following the leader", "leader", peer.Name, "term", link.Term())
	}
	users.Go(func() { a.server.Forward(link, m.node.Self().ID) })
	users.Go(func() {
		for stream, err := link.Accept(); err == nil; stream, err = link.Accept() {
			users.Go(func() { a.runner.Answer(ctx, wire.NewConn(stream)) })
		}
	})
	stamp := wire.Stamp{Pool: m.node.Pool(), Epoch: link.Epoch(), Term: link.Term()}
	err = a.runner.Control(ctx, wire.NewConn(control), stamp, a.host)
	a.cfg.Logger.Debug("the link to the leader has ended", "error", err)
}

// lead runs the leader's loop whenever this node is elected.
func (a *agent) lead(ctx context.Context, m *membership) error {
	for {
		leadership, err := m.node.Lead(ctx)
		if err != nil {
			return nil //nolint:nilerr // the node has stopped, and follow reports why
		}
		a.cfg.Logger.Info("this node leads the pool")
		l := leader.New(m.node, leadership, m.store, a.cfg.Logger)
		served := make(chan struct{})
		go func() {
			defer close(served)
			a.server.Lead(l)
		}()
		m.leading.Store(l)
		err = l.Run()
		if m.leading.Store(nil); err != nil {
			return err
		}
		<-served
	}
}
