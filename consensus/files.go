package consensus

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// The identity file names the node, and so the folder that holds everything else. One rename of it therefore moves a
// host from one pool, or epoch, to another.
const (
	identityFile  = "identity"
	applicantFile = "joining"
	nodeDirPrefix = "node-"
	// What Restore and Recover have replaced, and what a member held when it last came over to a new epoch.
	replacedPrefix = "replaced-"
	previousDir    = "previous-epoch"

	// In the node's folder:
	peersFile    = "peers"
	logFile      = "raft.db"
	snapshotsDir = "snapshots" // the name is Raft's choice
)

// nodeFolders lists the node's folder, and any that a crash has left beside it.
func nodeFolders(dir string) []string {
	var folders []string
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), nodeDirPrefix) {
			folders = append(folders, filepath.Join(dir, e.Name()))
		}
	}
	return folders
}

// lockDir creates dir if need be and keeps other users of this package out of it.
func lockDir(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is in use by a running node: stop that node, or use another directory", dir)
		}
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return func() {
		// Closing alone would leave the lock with any child that has forked but not yet called exec.
		_ = unix.Flock(int(f.Fd()), unix.LOCK_UN)
		f.Close()
	}, nil
}

const damageAdvice = "remove this node from the pool with --force, move pool/ out of its data directory, and start it with --join; " +
	"if the other voters are no quorum, first run `muster recover` on one of them; if there is none, `muster restore` a backup"

func damaged(path string, why error) error {
	return fmt.Errorf("%s is damaged (%w): %s", path, why, damageAdvice)
}

func writeFailed(path string, why error) error {
	if e, ok := errors.AsType[*fs.PathError](why); ok && e.Path == path {
		why = e.Err
	}
	return fmt.Errorf("write %s: %w: make room or repair the disk, then try again", path, why)
}

func readFile(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := decode(data, formatVersion, v); errors.Is(err, errNewer) {
		return fmt.Errorf("%s is %w", path, err)
	} else if err != nil {
		return fmt.Errorf("%s is %w: %s", path, err, damageAdvice)
	}
	return nil
}

func writeFile(path string, v any) error {
	dir := filepath.Dir(path)
	err := renameio.WriteFile(path, encode(v), 0o600, renameio.WithTempDir(dir), renameio.IgnoreUmask())
	if err != nil {
		return writeFailed(path, err)
	}
	return syncDir(dir)
}

// syncDir makes new names durable, which renameio does not.
func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
