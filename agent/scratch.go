package agent

import (
	"cmp"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// offerScratch adds scratch, the size given or else the default, to what the node offers. It returns the folder for the runner.
func (a *agent) offerScratch(given *api.Size) string {
	dir := cmp.Or(a.cfg.ScratchDir, filepath.Join(a.cfg.DataDir, "scratch"))
	if err := checkScratchDir(dir); err != nil && a.cfg.ScratchDir == "" {
		dir = os.TempDir()
		if !a.cfg.SubmitOnly {
			a.cfg.Logger.Warn("scratch folders go to the temporary folder; --scratch-dir names a better one", "folder", dir, "why", err)
		}
	}
	switch {
	case a.cfg.SubmitOnly:
	case given != nil:
		a.host.Scratch = int64(*given)
	default:
		var disk unix.Statfs_t
		if err := unix.Statfs(nearestExisting(dir), &disk); err != nil {
			a.cfg.Logger.Warn("cannot measure the disk, so this node offers no scratch; --resource scratch=SIZE offers some", "folder", dir, "error", err)
			break
		}
		a.host.Scratch = defaultScratch(int64(min(float64(disk.Bavail)*float64(disk.Frsize), limit.Count)) + held(dir))
	}
	return dir
}

// defaultScratch is 90% of some room, cut to four binary digits so that it seldom differs from one start to the next.
func defaultScratch(room int64) int64 {
	size := min(room/10*9, limit.Count)
	if size < int64(api.MiB) {
		return 0
	}
	cut := bits.Len64(uint64(size)) - 4
	return size >> cut << cut
}

// held is the disk that the scratch folders in dir take up, as far as that can be counted without holding up the start.
func held(dir string) (bytes int64) {
	var top unix.Stat_t
	if unix.Stat(dir, &top) != nil {
		return 0
	}
	deadline := time.Now().Add(2 * time.Second)
	count := func(_ string, entry fs.DirEntry, err error) error {
		if time.Now().After(deadline) {
			return fs.SkipAll
		}
		if err != nil {
			return nil //nolint:nilerr // tasks remove files meanwhile
		}
		if info, err := entry.Info(); err == nil {
			if stat := info.Sys().(*syscall.Stat_t); stat.Dev == top.Dev {
				bytes += stat.Blocks * 512
			} else if entry.IsDir() {
				return fs.SkipDir
			}
		}
		return nil
	}
	// Each agent has one folder here, which users can only pass through. The temporary folder holds much else.
	folders, _ := fs.Glob(os.DirFS(dir), "muster-*") // the pattern is sound
	for _, name := range folders {
		var folder unix.Stat_t
		if path := filepath.Join(dir, name); unix.Lstat(path, &folder) == nil && folder.Mode&0o777 == 0o711 && int(folder.Uid) == os.Geteuid() {
			_ = filepath.WalkDir(path, count) // count returns no error
		}
	}
	return bytes
}

func nearestExisting(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); err == nil {
			break
		}
	}
	return path
}

// checkScratchDir says why the users whose tasks this agent runs could not reach dir. It need not exist yet.
func checkScratchDir(dir string) error {
	path, err := filepath.EvalSymlinks(nearestExisting(dir))
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return cmp.Or(err, fmt.Errorf("%s is not a folder", path))
	}
	if err := unix.Access(path, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("the agent cannot write in %s (%w)", path, err)
	}
	for ; os.Geteuid() == 0 && path != "/"; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o001 == 0 {
			return fmt.Errorf("not every user may enter %s (chmod o+x allows it)", path)
		}
	}
	return nil
}
