package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/muster/muster/consensus"
)

const (
	// How long to try a pool that does not answer. At boot the voters may still be starting.
	joinPatience      = 10 * time.Second
	firstJoinPatience = time.Minute
	// A pool of one leads itself at once; a node that does not within this time is not alone.
	alonePatience = 2 * time.Second
)

// firstMembership opens the pool in the data directory, or the one that --join names.
func (a *agent) firstMembership(ctx context.Context) (*membership, error) {
	cfg, _ := a.cfg.pool()
	if a.cfg.Join == "" {
		if _, err := os.Stat(cfg.Dir); errors.Is(err, fs.ErrNotExist) && a.runner.Busy() {
			return nil, fmt.Errorf("%s is gone, and a new pool would end the tasks that still run here: bring it back with `muster restore --data-dir %s`, or give them up with --join", cfg.Dir, a.cfg.DataDir)
		}
		return a.open()
	}
	pool, err := consensus.TokenPool(a.cfg.Join)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(cfg.Dir); err == nil {
		m, err := a.open()
		switch {
		case errors.Is(err, consensus.ErrRemoved):
		case err != nil:
			return nil, err
		case m.node.Pool() == pool:
			// Joining its own pool again only gives the node the voters' addresses, which may all have moved.
			_ = m.close() // the token may mend what the pool has against the node; any other fault comes again
		default:
			if err := errors.Join(m.mayLeave(ctx), m.close()); err != nil {
				return nil, err
			}
		}
	}
	if err := a.enrol(ctx, a.cfg.Join, firstJoinPatience); err != nil {
		return nil, err
	}
	return a.open()
}

// join moves the running node to the pool of a token. After a refusal it is in its old pool still.
func (a *agent) join(ctx context.Context, token string) error {
	pool, err := consensus.TokenPool(token)
	if err != nil {
		return err
	}
	return a.request(ctx, move{
		check: func(m *membership) (bool, error) {
			if pool == m.node.Pool() { // the token tells a node that has lost its pool where the voters are now
				return m.leader.Load() == nil, nil
			}
			return true, m.mayLeave(ctx)
		},
		change: func(m *membership) error {
			// Again, now that nothing more can be submitted.
			if err := m.noJobs(); err != nil && pool != m.node.Pool() {
				return err
			}
			return a.enrol(ctx, token, joinPatience)
		},
	})
}

func (a *agent) enrol(ctx context.Context, token string, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cfg, _ := a.cfg.pool()
	return consensus.Join(ctx, cfg, token)
}

// mayLeave refuses to give up a pool that has other nodes or unfinished jobs.
func (m *membership) mayLeave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, alonePatience)
	defer cancel()
	if leadership, err := m.node.Lead(ctx); err != nil || len(leadership.Members()) > 1 {
		return fmt.Errorf("node %s belongs to a pool with other nodes: remove it there with `muster node remove`, or give it an empty --data-dir", m.node.Self().Name)
	}
	return m.noJobs()
}

func (m *membership) noJobs() error {
	if n, _ := m.store.View().JobCounts(); n > 0 {
		return fmt.Errorf("this node's own pool has unfinished jobs (%d), which moving to another would lose: wait for them or cancel them", n)
	}
	return nil
}
