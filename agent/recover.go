package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
)

// Recover makes a voter whose agent is stopped the one voter of its pool, as of its own log. It asks no
// other node whether the quorum is really lost, as [api.Client.Recover] has a running agent do.
func Recover(cfg Config) (api.Revival, error) { return whileStopped(cfg, Config.recover) }

func (c Config) recover() (api.Revival, error) {
	pool, store := c.pool()
	err := consensus.Recover(pool)
	revival := revivalOf(store)
	revival.Node, revival.Pool = c.Name, consensus.PoolIn(pool.Dir)
	return revival, err
}

func (a *agent) recover(ctx context.Context, force bool) (revival api.Revival, err error) {
	err = a.request(ctx, move{
		check: func(m *membership) (bool, error) {
			if force {
				return true, nil
			}
			return true, m.mayRecover(ctx)
		},
		change: func(*membership) (err error) {
			revival, err = a.cfg.recover()
			return err
		},
	})
	return revival, err
}

// mayRecover refuses while the pool can mend itself, or another survivor would lose less.
func (m *membership) mayRecover(ctx context.Context) error {
	others := m.node.Survey(ctx)
	voters, alive := len(others), 0
	if m.node.Self().Voter {
		voters, alive = voters+1, 1
	}
	var ahead []string
	for _, s := range others {
		if s.Leads {
			return fmt.Errorf("the pool has a leader, %s, so there is nothing to recover", s.Name)
		}
		if s.Answers {
			alive++
		}
		if s.Ahead {
			ahead = append(ahead, s.Name)
		}
	}
	switch {
	case alive > voters/2:
		return fmt.Errorf("%d of the pool's %d voters are up, which is a majority, so there is nothing to recover", alive, voters)
	case len(ahead) > 0:
		return errors.New("more of the log has survived on " + strings.Join(ahead, " and ") + ": recover there, or give --force to lose the rest")
	}
	return nil
}
