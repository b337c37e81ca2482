package runner

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/muster/muster/agent/internal/logs"
	"github.com/muster/muster/internal/wire"
)

const stampVersion = 1

// savedStamp says whose tasks these are before any leader has been heard from.
type savedStamp struct {
	Version int    `json:"version"`
	Pool    string `json:"pool"`
	Epoch   uint64 `json:"epoch"`
	Term    uint64 `json:"term"`
}

// digest makes any text fit for a file name.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

func (r *Runner) tasksDir() string  { return filepath.Join(r.cfg.Dir, "tasks") }
func (r *Runner) stampFile() string { return filepath.Join(r.tasksDir(), "pool.json") }

func (r *Runner) store(pool string) logs.Store {
	return logs.Store(filepath.Join(r.tasksDir(), digest(pool)))
}

func (r *Runner) readStamp() (wire.Stamp, error) {
	var saved savedStamp
	data, err := os.ReadFile(r.stampFile())
	if errors.Is(err, fs.ErrNotExist) {
		return wire.Stamp{}, nil
	} else if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		return wire.Stamp{}, fmt.Errorf("read %s: %w; it is safe to delete", r.stampFile(), err)
	}
	if saved.Version > stampVersion {
		return wire.Stamp{}, fmt.Errorf("%s has format %d, and this release knows %d: run the newer muster that wrote it",
			r.stampFile(), saved.Version, stampVersion)
	}
	return wire.Stamp{Pool: saved.Pool, Epoch: saved.Epoch, Term: saved.Term}, nil
}

// advance takes note of a stamp, unless it is older than the newest seen. It needs r.mu.
func (r *Runner) advance(stamp wire.Stamp) error {
	newest := r.stamp
	if stamp == newest && !r.stampUnsaved {
		return nil
	}
	if stamp.Pool == newest.Pool && cmp.Or(cmp.Compare(stamp.Epoch, newest.Epoch), cmp.Compare(stamp.Term, newest.Term)) < 0 {
		return fmt.Errorf("refused a leader of epoch %d, term %d: this node has seen epoch %d, term %d",
			stamp.Epoch, stamp.Term, newest.Epoch, newest.Term)
	}
	r.stamp = stamp
	data, err := json.Marshal(savedStamp{stampVersion, stamp.Pool, stamp.Epoch, stamp.Term})
	if err == nil {
		err = renameio.WriteFile(r.stampFile(), data, 0o600, renameio.WithTempDir(r.tasksDir()))
	}
	// A full disk must not keep the node from stopping tasks. The next orders try again.
	if !r.stampUnsaved {
		r.complain("save the pool's id", err)
	}
	r.stampUnsaved = err != nil
	return nil
}

// discardOtherPools kills the tasks of a pool that the node has left. Their output stays, since the move may be a mistake. It needs r.mu.
func (r *Runner) discardOtherPools() {
	for _, a := range r.attempts {
		if a.stamp.Pool != r.stamp.Pool {
			r.kill(a)
			r.dropIfForeign(a)
		}
	}
}

// dropIfForeign forgets an attempt that has ended, and that no leader will acknowledge. It needs r.mu.
func (r *Runner) dropIfForeign(a *attempt) {
	if !a.ended() || r.stamp.Pool == "" || a.stamp.Pool == r.stamp.Pool {
		return
	}
	delete(r.attempts, a.name)
	r.keeper.Forget([]string{a.name})
}

// Busy reports whether any task runs.
func (r *Runner) Busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.attempts {
		if !a.ended() {
			return true
		}
	}
	return false
}
