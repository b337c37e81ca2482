package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

// leastDisk is the free space below which a node counts as unable to keep its records.
const leastDisk = api.MiB

// lockDir makes the data directory, and keeps other agents out of it until unlock is called.
func lockDir(dir string) (unlock func(), _ error) {
	if err := os.MkdirAll(dir, 0o755); err != nil { // what is private lies in folders of its own
		return nil, fmt.Errorf("cannot make the data directory (%w): give another --data-dir", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory (%w): give another --data-dir", err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("cannot lock %s (%w): another agent is using it; stop that, or give another --data-dir", dir, err)
	}
	return func() {
		// Closing alone would leave the lock with a child that has forked and not yet called exec, and a reload takes it again at once.
		_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN)
		lock.Close()
	}, nil
}

func (a *agent) checkDataDir() error {
	var disk unix.Statfs_t
	if err := unix.Statfs(a.cfg.DataDir, &disk); err != nil {
		return fmt.Errorf("cannot use the data directory: %w", err)
	}
	if os.Geteuid() == 0 {
		disk.Bavail = disk.Bfree // with the blocks that are kept for root
	}
	switch {
	case disk.Flags&unix.ST_RDONLY != 0:
		return errors.New("the data directory has become read-only: look for faults of its disk in the kernel's log")
	case disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < uint64(leastDisk):
		return errors.New("the disk of the data directory is full: free some space")
	}
	return nil
}
