package keeper

import (
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// children reaps every child of this process, adopted orphans included.
type children struct {
	// reaping is held to reap, and shared by those who need a pid to stay what it is.
	reaping sync.RWMutex
	exits   sync.Map // pid to chan unix.WaitStatus
	reaped  broadcast
}

func reapChildren() *children {
	c := new(children)
	died := make(chan os.Signal, 1)
	signal.Notify(died, unix.SIGCHLD)
	go func() {
		for range died {
			c.reap()
			c.reaped.notify()
		}
	}()
	return c
}

func (c *children) reap() {
	c.reaping.Lock()
	defer c.reaping.Unlock()
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil) // Its one error means that there is no child.
		if pid <= 0 {
			return
		}
		if exit, ok := c.exits.LoadAndDelete(pid); ok {
			exit.(chan unix.WaitStatus) <- status
		}
	}
}

// A child is a process that the keeper started itself.
type child struct {
	pid  int
	exit chan unix.WaitStatus
}

// start calls fork, during which no child is reaped.
func (c *children) start(fork func() (pid int, err error)) (child, error) {
	c.reaping.RLock()
	defer c.reaping.RUnlock()
	pid, err := fork()
	if err != nil {
		return child{}, err
	}
	exit := make(chan unix.WaitStatus, 1)
	c.exits.Store(pid, exit)
	return child{pid, exit}, nil
}

// signal does nothing once the child has been reaped, when its pid may be another's.
func (c *children) signal(to child, sig unix.Signal) {
	c.reaping.RLock()
	defer c.reaping.RUnlock()
	if exit, _ := c.exits.Load(to.pid); exit == to.exit {
		_ = unix.Kill(to.pid, sig) // Only a setuid program is out of reach, and nothing can be done about it.
	}
}
