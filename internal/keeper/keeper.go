package keeper

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/cgroup"
)

const (
	// firstAgentWait is how long a new keeper waits for the agent that started it.
	firstAgentWait = 30 * time.Second
	// syncAfter is how long an exit may go unacknowledged before it is worth an fsync.
	syncAfter = time.Second
	// parallelism bounds the starts, and the ends, that are in hand at once: each takes a thread and descriptors.
	parallelism = 8

	// A start is refused while it would eat into the descriptors that are needed to end the others.
	descriptorsPerProcess = 4
	descriptorsInReserve  = 128
)

type keeper struct {
	folder      Folder
	log         *slog.Logger
	bootID      string
	descriptors uint64
	null        *os.File
	listener    *net.UnixListener
	children    *children
	leaseTimer  int

	starting, ending gate
	withStreams      atomic.Int64
	syncing          sync.Mutex
	// serving is held for an agent's whole connection, so that the next agent learns of all that this one asked for.
	serving sync.Mutex
	idle    chan struct{}

	mu        sync.Mutex
	processes map[string]*process
	live      int
	agent     *outbox[event]
	expecting bool
	leaving   bool
	root      cgroup.Group
	// lease is the instant of [SinceBoot] until which fenced processes may run.
	lease time.Duration
}

// A gate lets a bounded number of goroutines through at once.
type gate chan struct{}

func (g gate) enter() { g <- struct{}{} }
func (g gate) leave() { <-g }

func open(folder Folder, log *slog.Logger) (k *keeper, err error) {
	if err := settle(); err != nil {
		return nil, err
	}
	if err := folder.lock(); err != nil {
		return nil, err
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	k = &keeper{
		folder: folder, log: log, descriptors: limit.Cur, children: reapChildren(),
		starting: make(gate, parallelism), ending: make(gate, parallelism),
		idle: make(chan struct{}), processes: map[string]*process{}, expecting: true,
	}
	if k.bootID, err = BootID(); err != nil {
		return nil, err
	}
	if k.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
		return nil, err
	}
	if err := k.watchLease(); err != nil {
		return nil, err
	}
	if err := k.recoverRecords(); err != nil {
		return nil, err
	}
	k.listener, err = folder.listen()
	return k, err
}

// run serves until there is neither a process nor an agent.
func (k *keeper) run() {
	time.AfterFunc(firstAgentWait, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.expecting = false
		k.leaveIfIdle()
	})
	go k.accept()
	<-k.idle
	k.listener.Close()
	os.Remove(k.folder.path(socketName))

	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.processes {
		if p.isExec {
			os.Remove(k.folder.record(p.name))
		} else {
			k.syncRecord(p.name)
		}
	}
	k.complain("discard the output of exec", os.RemoveAll(k.folder.execs()))
	k.complain("remove the cgroup subtree", k.root.Remove())
}

// leaveIfIdle needs k.mu.
func (k *keeper) leaveIfIdle() {
	if k.live == 0 && k.agent == nil && !k.expecting && !k.leaving {
		k.leaving = true
		close(k.idle)
	}
}

func (k *keeper) complain(action string, err error) {
	if err != nil {
		k.log.Warn("cannot "+action, "error", err)
	}
}

func (k *keeper) find(name string) *process {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.processes[name]
}

// admit returns false if there is a process of that name already.
func (k *keeper) admit(p *process) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.processes[p.name] != nil || k.leaving {
		return false
	}
	k.processes[p.name] = p
	k.live++
	return true
}

// announce changes a process's status, and tells the agent.
func (k *keeper) announce(p *process, change func(*Status)) {
	defer p.changed.notify()
	k.mu.Lock()
	defer k.mu.Unlock()
	change(&p.status)
	if k.agent != nil && !p.isExec {
		k.agent.put(event{p.status})
	}
	if p.status.End != nil {
		k.live--
		k.leaveIfIdle()
	}
}

func (k *keeper) statusOf(p *process) Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	return p.status
}

func (k *keeper) relabel(p *process, label []byte) {
	<-p.launched
	k.mu.Lock()
	p.status.Label = label
	k.mu.Unlock()
	k.complain("record a label", appendRecord(k.folder.record(p.name), record{Label: label}))
}

// forget drops a process that has ended.
func (k *keeper) forget(name string) {
	k.mu.Lock()
	p := k.processes[name]
	ended := p != nil && p.status.End != nil
	if ended {
		delete(k.processes, name)
	}
	k.mu.Unlock()
	if ended {
		os.Remove(k.folder.record(name))
	}
}

func (k *keeper) syncRecord(name string) {
	k.syncing.Lock()
	defer k.syncing.Unlock()
	k.complain("sync a record", syncFiles(k.folder.record(name), k.folder.records()))
}
