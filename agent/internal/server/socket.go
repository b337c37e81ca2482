package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// Socket is the agent's socket, which every local user may use. It outlasts
// a Server, so that callers only wait while one makes way for the next. The zero Socket is closed.
type Socket struct {
	path     string
	listener *net.UnixListener
}

// open returns a listener of its own, whose closing leaves the Socket open.
func (s *Socket) open(path string) (net.Listener, error) {
	if path != s.path {
		listener, err := listen(path)
		if err != nil {
			return nil, err
		}
		s.Close()
		s.path, s.listener = path, listener
	}
	return duplicate(s.listener)
}

func duplicate(listener interface{ File() (*os.File, error) }) (net.Listener, error) {
	file, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}

// Close removes the socket.
func (s *Socket) Close() {
	if s.listener != nil {
		s.listener.Close()
	}
	*s = Socket{}
}

func listen(path string) (*net.UnixListener, error) {
	if most := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > most {
		return nil, fmt.Errorf("the socket's path %s is longer than the kernel's %d bytes: give a shorter --socket", path, most)
	}
	// The folder of a socket that all may use must not depend on the umask.
	if dir := filepath.Dir(path); !exists(dir) {
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
			return nil, fmt.Errorf("cannot make the socket's folder: %w", err)
		}
	}
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != os.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket: give another --socket", path)
		}
		if conn, err := net.Dial("unix", path); err == nil {
			conn.Close()
			return nil, fmt.Errorf("another agent answers at %s: stop it, or give another --socket", path)
		}
		os.Remove(path) // left by an agent that was killed; if it stays, listening says so
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("cannot make the socket: %w", err)
	}
	if err := os.Chmod(path, 0o666); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
