package agent

import (
	"context"
	"errors"
	"fmt"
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

type joinRequest struct {
	ctx    context.Context
	token  string
	answer chan error
}

func (a *agent) requestJoin(ctx context.Context, token string) error {
	req := joinRequest{ctx, token, make(chan error, 1)}
	select {
	case a.joins <- req:
		return <-req.answer
	case <-ctx.Done():
		return ctx.Err()
	}
}

// firstMembership opens the pool in the data directory, or the one that --join names.
func (a *agent) firstMembership(ctx context.Context) (*membership, error) {
	if a.cfg.Join == "" {
		return a.open()
	}
	pool, err := consensus.TokenPool(a.cfg.Join)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(a.poolConfig().Dir); err == nil {
		m, err := a.open()
		switch {
		case errors.Is(err, consensus.ErrRemoved):
		case err != nil:
			return nil, err
		case m.node.Pool() == pool:
			// Joining its own pool again only gives the node the voters' addresses, which may all have moved.
			if err := m.close(); err != nil && !errors.Is(err, consensus.ErrRemoved) {
				return nil, err
			}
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

// join moves the running node to the pool of a token. After a refusal it is in its old pool still; after a fault, in none.
func (a *agent) join(ctx context.Context, m *membership, token string) (next *membership, refusal, fault error) {
	pool, err := consensus.TokenPool(token)
	if err != nil || pool == m.node.Pool() {
		return m, err, nil
	}
	if err := m.mayLeave(ctx); err != nil {
		return m, err, nil
	}
	if err := m.close(); err != nil {
		return nil, nil, err
	}
	// Again, now that nothing more can be submitted.
	if refusal = m.noJobs(); refusal == nil {
		refusal = a.enrol(ctx, token, joinPatience)
	}
	next, fault = a.open()
	return next, refusal, fault
}

func (a *agent) enrol(ctx context.Context, token string, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return consensus.Join(ctx, a.poolConfig(), token)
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
		return fmt.Errorf("this node's own pool has unfinished jobs (%d), which joining another would lose: wait for them or cancel them", n)
	}
	return nil
}
