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
	"github.com/muster/muster/internal/keeper/stage"
	"github.com/muster/muster/internal/resident"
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
	descriptorsPerLane    = 16
	descriptorsInReserve  = 128
	// No lane is opened once more than one part in so many is in use, so that no start is refused for a lane's sake.
	partForLanes = 16
)

type keeper struct {
	folder      Folder
	log         *slog.Logger
	bootID      string
	descriptors uint64
	null        int
	starter     stage.Starter
	listener    *net.UnixListener
	children    children
	lock        int
	leaseTimer  int

	starting, ending gate
	// spoken counts the descriptors that processes may need.
	spoken  atomic.Int64
	syncing sync.Mutex
	// serving is held for an agent's whole connection, so that the next agent learns of all that this one asked for.
	serving sync.Mutex
	// steps is shared for each step in a process's life, and held by an upgrade, which so finds
	// all between two steps. It is taken before any other lock but serving, and never twice.
	steps sync.RWMutex
	idle  chan struct{}
	// rest fires once no process has lived for a while.
	rest *time.Timer

	mu        sync.Mutex
	processes map[string]*process
	live      int
	// lanes holds those that are open.
	lanes     map[*lane]bool
	agent     *outbox[event]
	expecting bool
	upgrading bool
	leaving   bool
	// unrecorded names the exits that the disk had no room for, which would be lost with the keeper.
	unrecorded map[string]bool
	root       cgroup.Group
	// lease is the instant of [SinceBoot] until which fenced processes may run.
	lease time.Duration
}

// A gate lets a bounded number of goroutines through at once.
type gate chan struct{}

func (g gate) enter() { g <- struct{}{} }
func (g gate) leave() { <-g }

// open starts afresh, unless this process has just been a keeper under another binary.
func open(folder Folder, log *slog.Logger) (k *keeper, err error) {
	handover, upgraded := os.LookupEnv(handoverVariable)
	os.Unsetenv(handoverVariable)
	if err := settle(); err != nil {
		return nil, err
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	k = &keeper{
		folder: folder, log: log, descriptors: limit.Cur,
		starting: make(gate, parallelism), ending: make(gate, parallelism),
		idle: make(chan struct{}), processes: map[string]*process{}, lanes: map[*lane]bool{}, unrecorded: map[string]bool{}, expecting: true,
	}
	k.rest = time.AfterFunc(resident.Rest, resident.Shed)
	if k.bootID, err = BootID(); err != nil {
		return nil, err
	}
	if k.null, err = unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("open %s: %w", os.DevNull, err)
	}
	if err := k.watchLease(); err != nil {
		return nil, err
	}
	defer k.children.watch()
	if upgraded {
		err = k.resume(handover)
		k.complain("go on after an upgrade", err) // Nobody reads stdout any more.
		return k, err
	}
	closeInherited()
	if k.lock, err = folder.lock(); err != nil {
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
	k.steps.Lock() // The last process to end may still be removing its cgroup.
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
	if k.live+len(k.unrecorded) == 0 && k.agent == nil && !k.expecting && !k.upgrading && !k.leaving {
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
	k.rest.Stop()
	if l := p.lane; l != nil {
		l.members, k.lanes[l] = append(l.members, p), true
	}
	return true
}

// announce changes a process's status, unless it has ended, and tells the agent.
func (k *keeper) announce(p *process, change func(*Status)) {
	defer p.changed.notify()
	k.mu.Lock()
	defer k.mu.Unlock()
	if p.status.End != nil {
		return
	}
	change(&p.status)
	if !p.isExec && !k.lanes[p.lane] {
		k.tell(p)
	}
	if p.status.End != nil {
		if k.live--; k.live == 0 {
			k.rest.Reset(resident.Rest)
		}
		k.leaveIfIdle()
	}
}

// tell needs k.mu.
func (k *keeper) tell(of ...*process) {
	if k.agent == nil {
		return
	}
	statuses := make([]Status, len(of))
	for i, p := range of {
		statuses[i] = p.status
		statuses[i].Label, statuses[i].Group = nil, cgroup.Group{} // The agent gave them.
	}
	k.agent.put(event{statuses})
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
	// Until it is over nobody else adds to its record.
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.over {
		k.complain("compact a record", compactRecord(k.folder.record(p.name), k.folder.path("compacted")))
	}
}

// forget drops a process that has ended.
func (k *keeper) forget(name string) {
	k.mu.Lock()
	p := k.processes[name]
	ended := p != nil && p.status.End != nil
	if ended {
		delete(k.processes, name)
		delete(k.unrecorded, name)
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
