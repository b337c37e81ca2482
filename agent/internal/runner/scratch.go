package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/wire"
)

// A scratchFolder is this agent's own folder in [Config.ScratchDir], with one in it for each task.
// Nobody else can add to it or rename anything in it, so what no task has can be deleted.
type scratchFolder string

func (r *Runner) findScratch() (scratchFolder, error) {
	name, err := r.treeName()
	if err != nil {
		return "", err
	}
	dir, err := filepath.Abs(cmp.Or(r.cfg.ScratchDir, os.TempDir()))
	return scratchFolder(filepath.Join(dir, name)), err
}

// pathFor never gives the same path twice. A restored pool may use a key again while the folder of its first run is being deleted.
func (s scratchFolder) pathFor(key wire.Key) string {
	return filepath.Join(string(s), fmt.Sprintf("%d.%d.%d-%s", key.Job, key.Index, key.Attempt, strings.ToLower(rand.Text()[:6])))
}

// open refuses a link, or another user's folder: it may lie where all can write.
func (s scratchFolder) open() (*os.File, error) {
	fd, err := unix.Open(string(s), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: string(s), Err: err}
	}
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && int(st.Uid) != os.Geteuid() {
		err = fmt.Errorf("%s belongs to uid %d, not to the agent: remove it", s, st.Uid)
	}
	if err == nil && st.Mode&0o777 != 0o711 { // Users must pass through, whatever the agent's umask.
		err = unix.Fchmod(fd, 0o711)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), string(s)), nil
}

// add makes a task's folder, and the agent's if that is missing.
func (s scratchFolder) add(name string, user account) error {
	parent, err := s.open()
	if errors.Is(err, fs.ErrNotExist) {
		if err = makePassable(string(s)); err == nil {
			parent, err = s.open()
		}
	}
	if err != nil {
		return err
	}
	defer parent.Close()
	fd := int(parent.Fd())
	// It is there already if a keeper died just before the start.
	if err := unix.Mkdirat(fd, name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	if user.identity == nil {
		return nil
	}
	return unix.Fchownat(fd, name, int(user.identity.UID), int(user.identity.GID), unix.AT_SYMLINK_NOFOLLOW)
}

// makePassable makes dir and its missing parents, so that all users can pass through them.
func makePassable(dir string) error {
	err := os.Mkdir(dir, 0o711)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makePassable(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, 0o711)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return os.Chmod(dir, 0o711)
}

func (s scratchFolder) removeIfEmpty() { _ = unix.Rmdir(string(s)) }

func (r *Runner) makeScratch(ctx context.Context, path string, user account) error {
	if err := r.starting.enter(ctx); err != nil {
		return err
	}
	defer r.starting.leave()
	if err := r.scratch.add(filepath.Base(path), user); err != nil {
		return fmt.Errorf("cannot make the scratch folder %s: %w", path, err)
	}
	return nil
}

// removeScratch takes a whole path, since an earlier agent may have had another ScratchDir.
func (r *Runner) removeScratch(path string) error {
	// Most are empty, and need not wait for those that are not.
	r.starting <- struct{}{} // even during Close
	err := unix.Rmdir(path)
	if r.starting.leave(); err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err := r.clearing.enter(r.ctx); err != nil {
		return err
	}
	defer r.clearing.leave()
	parent, err := scratchFolder(filepath.Dir(path)).open()
	if err != nil {
		return err
	}
	defer parent.Close()
	return removeTree(r.ctx, parent, filepath.Base(path))
}

// clearScratch deletes the folder of an attempt that has ended. If it had booked
// scratch, its end is reported after that, or the next task might not find the room. It needs r.mu.
func (r *Runner) clearScratch(a *attempt) {
	path := a.scratch
	if path == "" {
		close(a.cleared)
		return
	}
	r.spawn(func() {
		err := r.removeScratch(path)
		if err != nil && r.ctx.Err() != nil {
			return // The next agent goes on with it.
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		withheld := !a.over() && r.attempts[a.name] == a && a.stamp.Pool == r.stamp.Pool
		close(a.cleared)
		if err != nil {
			r.log.Warn("cannot delete all of a task's scratch folder", append(keyAttrs(a.key), "folder", path, "error", err)...)
		}
		if withheld {
			r.reportOn(a, false)
		}
	})
}

// sweepScratch deletes, in the background, the folders that earlier agents have left and that no attempt has.
func (r *Runner) sweepScratch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spawn(func() {
		dir, err := r.scratch.open()
		if errors.Is(err, fs.ErrNotExist) {
			return
		}
		var names []string
		if err == nil {
			names, err = dir.Readdirnames(0)
			dir.Close()
		}
		r.complain("list the scratch folders", err)
		// An attempt has its path before the folder is made, so this misses none that is listed.
		inUse := map[string]bool{}
		r.mu.Lock()
		for _, a := range r.attempts {
			inUse[filepath.Base(a.scratch)] = true
			for _, next := range a.lane {
				inUse[filepath.Base(next.scratch)] = true
			}
		}
		r.mu.Unlock()
		for _, name := range names {
			if path := filepath.Join(string(r.scratch), name); !inUse[name] {
				if err := r.removeScratch(path); err != nil && r.ctx.Err() == nil {
					r.log.Warn("cannot delete all of an old scratch folder", "folder", path, "error", err)
				}
			}
		}
	})
}
