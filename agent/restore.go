package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
)

// CheckBackup reads a whole backup, and describes what a restore would bring back.
func CheckBackup(backup io.Reader) (api.Revival, error) {
	store := leader.NewStore()
	found, err := consensus.CheckBackup(backup, consensus.Config{Level: state.Format, Machine: store})
	revival := revivalOf(store)
	revival.Pool = found.Pool
	return revival, err
}

func revivalOf(store *leader.Store) api.Revival {
	view := store.View()
	unfinished, _ := view.JobCounts()
	return api.Revival{Time: view.Now.Time(), Unfinished: unfinished}
}

// Restore makes a node whose agent is stopped the one voter of a backup's pool, as of the backup.
// What its data directory held is set aside. [api.Client.Restore] does the same for a running agent.
func Restore(cfg Config, backup io.Reader) (api.Revival, error) {
	return whileStopped(cfg, func(cfg Config) (api.Revival, error) { return cfg.restore(backup) })
}

func (c Config) restore(backup io.Reader) (api.Revival, error) {
	pool, store := c.pool()
	aside, err := consensus.Restore(pool, backup)
	revival := revivalOf(store)
	revival.Node, revival.Aside = c.Name, aside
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
	lock, err := lockDir(cfg.DataDir)
	if err != nil {
		return api.Revival{}, err
	}
	defer lock.Close()
	return revive(cfg)
}

// restore reads the backup twice, so that a bad one never interrupts the node.
func (a *agent) restore(ctx context.Context, backup io.Reader, force bool) (revival api.Revival, err error) {
	spool, err := os.CreateTemp(a.cfg.DataDir, "backup-")
	if err != nil {
		return revival, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return revival, err
	}
	found, err := CheckBackup(io.TeeReader(backup, spool))
	if err != nil {
		return revival, api.Invalid.Errorf("%v", err)
	}
	err = a.request(ctx, move{
		check: func(m *membership) (bool, error) {
			if found.Pool != m.node.Pool() {
				if err := m.mayLeave(ctx); err != nil {
					return false, fmt.Errorf("the backup is of another pool, and %w", err)
				}
			} else if name := m.leader.Load(); name != nil && !force {
				return false, fmt.Errorf("the pool works, led by %s, and would forget all that it has done since the backup: give --force if that is what you want", *name)
			}
			return true, nil
		},
		change: func(*membership) (err error) {
			if _, err = spool.Seek(0, io.SeekStart); err == nil {
				revival, err = a.cfg.restore(spool)
			}
			return err
		},
	})
	revival.Pool = found.Pool
	return revival, err
}
