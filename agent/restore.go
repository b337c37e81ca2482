package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
)

// CheckBackup reads a whole backup, and describes what a restore would bring back.
func CheckBackup(backup io.Reader) (api.Revival, error) {
	_, revival, err := readBackup(backup)
	return revival, err
}

func readBackup(backup io.Reader) (consensus.Backup, api.Revival, error) {
	store := leader.NewStore()
	found, err := consensus.CheckBackup(backup, consensus.Config{Level: state.Format, Machine: store})
	revival := revivalOf(store)
	revival.Pool = found.Pool
	return found, revival, err
}

func revivalOf(store *leader.Store) api.Revival {
	view := store.View()
	unfinished, _ := view.JobCounts()
	revival := api.Revival{Time: view.Now.Time(), Unfinished: unfinished}
	for n := range view.Nodes() {
		revival.Nodes = append(revival.Nodes, n.Name)
	}
	for range view.Workflows() {
		revival.Workflows++
	}
	slices.Sort(revival.Nodes)
	return revival
}

// Restore makes a node whose agent is stopped the one voter of a backup's pool, as of the backup. What its data
// directory held is set aside. Without force it refuses if that pool has a leader, or the node is in another.
// [api.Client.Restore] does the same for a running agent.
func Restore(ctx context.Context, cfg Config, backup io.Reader, force bool) (api.Revival, error) {
	return whileStopped(cfg, func(cfg Config) (api.Revival, error) {
		b, err := cfg.takeBackup(ctx, backup, force)
		if err != nil {
			return api.Revival{}, err
		}
		defer b.copy.Close()
		pool, _ := cfg.pool()
		if own := consensus.PoolIn(pool.Dir); own != "" && own != b.pool && !force {
			return api.Revival{}, fmt.Errorf("the backup is of pool %s, and this node is in pool %s: give --force to set that aside and end its tasks here", b.pool, own)
		}
		return cfg.restore(b)
	})
}

// A takenBackup is a copy of one that has been read whole, so that a bad one never interrupts a node.
type takenBackup struct {
	copy *os.File
	pool string
}

func (c Config) takeBackup(ctx context.Context, backup io.Reader, force bool) (b takenBackup, err error) {
	if b.copy, err = os.CreateTemp(c.DataDir, "backup-"); err != nil {
		return b, err
	}
	defer func() {
		if err != nil {
			b.copy.Close()
		}
	}()
	if err := os.Remove(b.copy.Name()); err != nil {
		return b, err
	}
	found, _, err := readBackup(io.TeeReader(backup, b.copy))
	if b.pool = found.Pool; err != nil {
		return b, api.Invalid.Errorf("%v", err)
	} else if force {
		return b, nil
	}
	name, err := found.Leader(ctx)
	if name != "" {
		err = poolWorks(name)
	}
	return b, err
}

func poolWorks(leader string) error {
	return fmt.Errorf("the backup's pool works, led by %s. It would follow this node, and forget all that it has done since the backup: give --force if that is what you want", leader)
}

func (c Config) restore(b takenBackup) (api.Revival, error) {
	if _, err := b.copy.Seek(0, io.SeekStart); err != nil {
		return api.Revival{}, err
	}
	pool, store := c.pool()
	aside, err := consensus.Restore(pool, b.copy)
	revival := revivalOf(store)
	revival.Node, revival.Pool, revival.Aside = c.Name, b.pool, aside
	return revival, err
}

func whileStopped(cfg Config, revive func(Config) (api.Revival, error)) (api.Revival, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return api.Revival{}, err
	}
	if info, err := os.Stat(cfg.DataDir); err == nil {
		if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
			return api.Revival{}, fmt.Errorf("%s belongs to uid %d, whose agent could not read what this would write: run it as that user", cfg.DataDir, owner)
		}
	}
	unlock, err := lockDir(cfg.DataDir)
	if err != nil {
		return api.Revival{}, err
	}
	defer unlock()
	return revive(cfg)
}

func (a *agent) restore(ctx context.Context, backup io.Reader, force bool) (revival api.Revival, err error) {
	b, err := a.cfg.takeBackup(ctx, backup, force)
	if err != nil {
		return revival, err
	}
	defer b.copy.Close()
	err = a.request(ctx, move{
		check: func(m *membership) (bool, error) {
			if b.pool != m.node.Pool() {
				if err := m.mayLeave(ctx); err != nil {
					return false, fmt.Errorf("the backup is of another pool, and %w", err)
				}
			} else if name := m.leader.Load(); name != nil && !force { // perhaps one that the backup does not know
				return false, poolWorks(*name)
			}
			return true, nil
		},
		change: func(*membership) (err error) {
			revival, err = a.cfg.restore(b)
			return err
		},
	})
	return revival, err
}
