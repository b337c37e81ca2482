package stage

// #include "stage.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Starter has start stages forked by a process of its own: this same binary, in which a C constructor takes over
// before Go's runtime starts. Executing the binary for each task would cost as much as a short task does.
//
// The process is started when it is first needed, and ends with this one or at its exec. The caller reaps it.
type Starter struct {
	mu     sync.Mutex
	socket int // 0 while there is no process
	pid    int
}

// patience bounds the wait for a process that has been stopped, during which the caller can reap no other.
const patience = 10 * time.Second

type header = C.struct_stage_request

type request struct {
	header
	fds  []int
	plan []byte
}

// add returns the place of the first.
func (r *request) add(fds ...int) C.uint8_t {
	r.fds = append(r.fds, fds...)
	return C.uint8_t(len(r.fds) - len(fds))
}

func flag(set bool) C.uint8_t {
	if set {
		return 1
	}
	return 0
}

// Close ends the process. Another is started if need be, which inherits what this process is by then.
func (s *Starter) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hangUp()
}

func (s *Starter) hangUp() {
	if s.socket != 0 {
		unix.Close(s.socket)
		s.socket = 0
	}
}

func (s *Starter) fork(r request) (pid int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer, err := s.ask(r)
	// Both say that it died before it had read all of the request, and so has not forked.
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		s.hangUp()
		answer, err = s.ask(r)
	}
	switch {
	case errors.Is(err, unix.EAGAIN):
		_ = unix.Kill(s.pid, unix.SIGKILL) // or it would yet fork. Its end of the socket is open, so the pid is still its own.
		s.hangUp()
		return 0, fmt.Errorf("the keeper's starter has not answered for %s", patience)
	case err != nil:
		s.hangUp()
		return 0, fmt.Errorf("ask the keeper's starter: %w", err)
	case answer < 0:
		return 0, unix.Errno(-answer)
	}
	return int(answer), nil
}

func (s *Starter) ask(r request) (answer int32, err error) {
	if s.socket == 0 {
		if s.pid, s.socket, err = launch(); err != nil {
			return 0, err
		}
	}
	r.size = C.uint32_t(len(r.plan))
	message := slices.Concat(unsafe.Slice((*byte)(unsafe.Pointer(&r.header)), unsafe.Sizeof(r.header)), r.plan)
	for rights := unix.UnixRights(r.fds...); len(message) > 0; {
		switch n, err := unix.SendmsgN(s.socket, message, rights, nil, unix.MSG_NOSIGNAL); {
		case err == nil:
			message, rights = message[n:], nil
		case !errors.Is(err, unix.EINTR):
			return 0, err
		}
	}
	for {
		n, err := unix.Read(s.socket, unsafe.Slice((*byte)(unsafe.Pointer(&answer)), unsafe.Sizeof(answer)))
		if n == 0 && err == nil {
			return 0, io.ErrUnexpectedEOF
		} else if !errors.Is(err, unix.EINTR) {
			return answer, err
		}
	}
}

func launch() (pid, socket int, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, 0, err
	}
	defer null.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(pair[1])
	files := []uintptr{null.Fd(), null.Fd(), null.Fd(), C.STATUS_FD: uintptr(pair[1]), C.PEER_FD: null.Fd()}
	limit := unix.NsecToTimeval(patience.Nanoseconds())
	err = errors.Join(unix.SetsockoptTimeval(pair[0], unix.SOL_SOCKET, unix.SO_RCVTIMEO, &limit), unix.SetsockoptTimeval(pair[0], unix.SOL_SOCKET, unix.SO_SNDTIMEO, &limit))
	if err == nil {
		pid, err = syscall.ForkExec("/proc/self/exe", []string{C.STARTER_NAME}, &syscall.ProcAttr{Files: files})
	}
	if err != nil {
		unix.Close(pair[0])
		return 0, 0, err
	}
	return pid, pair[0], nil
}
