package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// deepest bounds the folders that a removal has open at once.
const deepest = 32

// A removal deletes what a user has left. Unlike os.RemoveAll it stays on one
// mount, gets into folders that their owner has locked, and can be called off.
// It goes by descriptors, so no link can lead it astray, even if a process still runs there.
type removal struct {
	device uint64
	// top is the folder to be deleted. What lies too deep is moved up into it.
	top int
}

var errMounted = errors.New("something is mounted there: unmount it")

// removeTree deletes all that it can of a folder in parent, and returns the first error.
func removeTree(ctx context.Context, parent *os.File, name string) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(parent.Fd()), &st); err != nil {
		return err
	}
	return (&removal{device: st.Dev}).remove(ctx, int(parent.Fd()), name, 0)
}

func (r *removal) remove(ctx context.Context, parent int, name string, depth int) error {
	err := unix.Unlinkat(parent, name, 0)
	if errors.Is(err, unix.EISDIR) {
		// A mount point, even of the same file system, is refused as busy before it is found not to be empty.
		if err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR); errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
			return r.removeFolder(ctx, parent, name, depth)
		}
	}
	return naming(name, err)
}

func naming(name string, err error) error {
	if err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	} else if errors.Is(err, unix.EBUSY) {
		err = errMounted
	}
	return fmt.Errorf("%q: %w", name, err)
}

func (r *removal) removeFolder(ctx context.Context, parent int, name string, depth int) error {
	dir, err := r.unlock(parent, name)
	if err != nil {
		return naming(name, err)
	}
	defer dir.Close()
	switch depth {
	case 0:
		r.top = int(dir.Fd())
	case deepest:
		return naming(name, unix.Renameat(parent, name, r.top, rand.Text()))
	}
	// A listing may miss entries while others come and go, so it is read until a pass finds nothing to delete.
	for {
		removed, err := r.pass(ctx, dir, depth)
		if err == nil && removed == 0 {
			return naming(name, unix.Unlinkat(parent, name, unix.AT_REMOVEDIR))
		} else if err != nil && (depth > 0 || removed == 0 || ctx.Err() != nil) {
			return err
		}
	}
}

func (r *removal) pass(ctx context.Context, dir *os.File, depth int) (removed int, first error) {
	if _, err := dir.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(1024)
		for _, name := range names {
			err := r.remove(ctx, int(dir.Fd()), name, depth+1)
			if first = cmp.Or(first, err); err == nil {
				removed++
			}
		}
		if errors.Is(err, io.EOF) {
			return removed, first
		} else if err != nil {
			return removed, cmp.Or(first, naming(dir.Name(), err))
		}
	}
	return removed, ctx.Err()
}

// unlock opens a folder, and gives its owner the rights that an agent which is not root needs.
func (r *removal) unlock(parent int, name string) (*os.File, error) {
	handle, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	var st unix.Stat_t
	if err := unix.Fstat(handle, &st); err != nil {
		return nil, err
	}
	if st.Dev != r.device { // It has been mounted just now.
		return nil, errMounted
	}
	if st.Mode&0o700 != 0o700 {
		_ = unix.Chmod(fmt.Sprint("/proc/self/fd/", handle), 0o700) // If it matters, the next step says so.
	}
	fd, err := unix.Openat(handle, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
