package keeper

import (
	"errors"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// An outcome is what a start stage says before it has become the program or has died.
// Nothing waits for it as a rule, since each time that the keeper wakes adds a tenth to the cost of a short task.
type outcome struct {
	// mu is held across each read, so that a handover finds every byte in message or still in fd.
	mu      sync.Mutex
	fd      int // 0 once all has been read
	message []byte
}

// known reads what has come, and reports whether that is all.
func (o *outcome) known() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	var buffer [512]byte
	for o.fd != 0 {
		switch n, err := unix.Read(o.fd, buffer[:]); {
		case n > 0:
			o.message = append(o.message, buffer[:n]...)
		case errors.Is(err, unix.EAGAIN):
			return false
		default: // The exit code is still there if the message is not.
			unix.Close(o.fd)
			o.fd = 0
		}
	}
	return true
}

// await returns when the stage is over.
func (o *outcome) await() {
	for !o.known() {
		o.mu.Lock()
		fd := o.fd
		o.mu.Unlock()
		// The timeout covers a descriptor that another caller closes just now.
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(outcomeInterval.Milliseconds()))
	}
}

// failure waits for the stage to be over, and returns why the program could not be started, or "".
func (o *outcome) failure() string {
	o.await()
	return strings.ToValidUTF8(string(o.message), "?")
}
