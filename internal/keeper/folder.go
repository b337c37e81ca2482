package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Folder is where a keeper lives.
type Folder string

// ExecOutput returns the base of the output files of a process started by [Folder.Exec].
func (f Folder) ExecOutput(name string) string { return filepath.Join(f.execs(), name) }

func (f Folder) path(name string) string   { return filepath.Join(string(f), name) }
func (f Folder) execs() string             { return f.path("exec") }
func (f Folder) records() string           { return f.path("records") }
func (f Folder) record(name string) string { return filepath.Join(f.records(), name) }

const socketName = "socket"

var errTaken = errors.New("another keeper holds the folder")

// lock never closes its descriptor, so that it is the process's exit that frees the folder.
func (f Folder) lock() (fd int, err error) {
	fd, err = unix.Open(f.path("lock"), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err == nil {
		err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		return 0, errTaken
	} else if err != nil {
		return 0, fmt.Errorf("lock %s: %w", f.path("lock"), err)
	}
	return fd, nil
}

// atSocket calls use with an address that fits in 108 bytes, however long the folder's path is.
func atSocket[T any](f Folder, use func(address string) (T, error)) (result T, err error) {
	dir, err := os.Open(string(f))
	if err != nil {
		return result, err
	}
	defer dir.Close()
	if result, err = use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)); err != nil {
		var op *net.OpError
		if errors.As(err, &op) {
			op.Addr = &net.UnixAddr{Name: f.path(socketName)}
		}
	}
	return result, err
}

func (f Folder) listen() (*net.UnixListener, error) {
	os.Remove(f.path(socketName))
	return atSocket(f, func(address string) (*net.UnixListener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return listener, err
	})
}

func (f Folder) dial(ctx context.Context) (net.Conn, error) {
	return atSocket(f, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}
