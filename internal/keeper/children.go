package keeper

import (
	"os"
	"os/signal"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// children reaps every child of this process, adopted orphans included.
type children struct {
	// reaping is held to reap, and shared by those who need a pid to stay what it is.
	reaping sync.RWMutex
	living  sync.Map // pid to *child
	reaped  broadcast
}

// watch begins to reap. Every child whose exit matters must be known by then.
func (c *children) watch() {
	died := make(chan os.Signal, 1)
	signal.Notify(died, unix.SIGCHLD)
	go func() {
		for ; ; <-died {
			c.reap()
			c.reaped.notify()
		}
	}()
}

func (c *children) reap() {
	c.reaping.Lock()
	defer c.reaping.Unlock()
	for {
		var status unix.WaitStatus
		var used unix.Rusage
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, &used) // Its one error means that there is no child.
		if pid <= 0 {
			return
		}
		if found, ok := c.living.LoadAndDelete(pid); ok {
			found.(*child).used.Store(new(used))
			found.(*child).settle(status)
		}
	}
}

// A child is a process that the keeper started itself.
type child struct {
	pid    int
	exit   atomic.Pointer[unix.WaitStatus]
	used   atomic.Pointer[unix.Rusage] // nil too if it was reaped before an upgrade
	reaped chan struct{}
}

func (c *child) settle(status unix.WaitStatus) {
	c.exit.Store(&status)
	close(c.reaped)
}

// status is nil until the child has been reaped.
func (c *child) status() *unix.WaitStatus { return c.exit.Load() }

// start calls fork, during which no child is reaped.
func (c *children) start(fork func() (pid int, err error)) (*child, error) {
	c.reaping.RLock()
	defer c.reaping.RUnlock()
	pid, err := fork()
	if err != nil {
		return nil, err
	}
	return c.adopt(pid, nil), nil
}

// adopt enters a child, which has been reaped already if exit is set.
func (c *children) adopt(pid int, exit *unix.WaitStatus) *child {
	adopted := &child{pid: pid, reaped: make(chan struct{})}
	if exit != nil {
		adopted.settle(*exit)
	} else {
		c.living.Store(pid, adopted)
	}
	return adopted
}

// signal does nothing once the child has been reaped, when its pid may be another's.
func (c *children) signal(to *child, sig unix.Signal) {
	c.reaping.RLock()
	defer c.reaping.RUnlock()
	if to.status() == nil {
		_ = unix.Kill(to.pid, sig) // Only a setuid program is out of reach, and nothing can be done about it.
	}
}
