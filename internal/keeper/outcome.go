package keeper

import (
	"errors"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// An outcome is what a start stage says before it has become the program or has died.
type outcome struct {
	// mu is held across each read, so that a handover finds every byte in message or still in file.
	mu      sync.Mutex
	file    *os.File
	message []byte
	done    chan struct{}
}

// awaitOutcome reads the rest of message from file, which is nil if there is no more, and closes it.
func awaitOutcome(file *os.File, message []byte) *outcome {
	o := &outcome{file: file, message: message, done: make(chan struct{})}
	go func() {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Read(o.read) // The exit code is still there if the message is not.
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		file.Close()
		close(o.done)
	}()
	return o
}

func (o *outcome) read(fd uintptr) (over bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var buffer [512]byte
	for {
		n, err := unix.Read(int(fd), buffer[:])
		if n <= 0 {
			return !errors.Is(err, unix.EAGAIN)
		}
		o.message = append(o.message, buffer[:n]...)
	}
}

func (o *outcome) known() bool {
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

// failure waits for the stage to be over, and returns why the program could not be started, or "".
func (o *outcome) failure() string {
	<-o.done
	return strings.ToValidUTF8(string(o.message), "?")
}
