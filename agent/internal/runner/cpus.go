package runner

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"syscall"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
)

const slowClaim = 5 * time.Second

// A cpuLedger keeps the CPUs of pinned tasks to themselves, and shared tasks on the rest. Scavengers are not in it.
type cpuLedger struct {
	all cpuset.CPUSet

	mu     sync.Mutex
	owners map[*attempt]*owner
	owned  cpuset.CPUSet
	shared map[*attempt]*sharer
	// moving holds the owners that have yet to reach their goals.
	moving map[*attempt]*owner
	// released is closed, and replaced, when CPUs come back or a waiting task is to have others.
	released chan struct{}
}

type owner struct {
	held cpuset.CPUSet
	// goal and pin are set by a resize.
	goal cpuset.CPUSet
	pin  func(cpuset.CPUSet) error
}

type sharer struct {
	group cgroup.Group
	cpus  string // what the group is set to, if known
}

func newCPULedger(all cpuset.CPUSet) *cpuLedger {
	return &cpuLedger{
		all: all, owners: map[*attempt]*owner{}, shared: map[*attempt]*sharer{},
		moving: map[*attempt]*owner{}, released: make(chan struct{}),
	}
}

// claim takes the CPUs that own names for a, or with none asks for the shared CPUs, and returns
// where a is to run. It waits for an attempt that is being shrunk, that the leader has given up but that is not yet gone,
// or that a restored pool does not know, and calls slow if that takes long.
func (l *cpuLedger) claim(ctx context.Context, a *attempt, own func() cpuset.CPUSet, slow func()) (cpuset.CPUSet, error) {
	defer time.AfterFunc(slowClaim, slow).Stop()
	for {
		l.mu.Lock()
		released := l.released
		l.mu.Unlock()
		cpus, granted, err := l.tryClaim(a, own())
		if granted {
			return cpus, err
		}
		if err := await(ctx, released); err != nil {
			return cpus, err
		}
	}
}

func (l *cpuLedger) tryClaim(a *attempt, own cpuset.CPUSet) (cpus cpuset.CPUSet, granted bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owners[a] != nil { // Its start is being made again.
		delete(l.owners, a)
		l.recount()
	}
	if own.IsEmpty() {
		cpus = l.all.Difference(l.owned)
		return cpus, !cpus.IsEmpty() || l.owned.IsEmpty(), nil
	}
	if !own.Intersection(l.owned).IsEmpty() {
		return cpus, false, nil
	}
	l.owners[a], l.owned = &owner{held: own}, l.owned.Union(own)
	return own, true, l.fitShared()
}

// share enters a group that was made with cpus, which may have changed since.
func (l *cpuLedger) share(a *attempt, group cgroup.Group, cpus cpuset.CPUSet) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shared[a] = &sharer{group, cpus.String()}
	return l.shared[a].moveTo(l.all.Difference(l.owned).String())
}

// adopt enters an attempt that runs already. Call repair afterwards.
func (l *cpuLedger) adopt(a *attempt, own []int, group cgroup.Group) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(own) == 0 {
		l.shared[a] = &sharer{group: group}
		return
	}
	l.owners[a] = &owner{held: cpuset.New(own...)}
	l.owned = l.owned.Union(l.owners[a].held)
}

// pass gives what an attempt has to one that has followed it in a lane.
func (l *cpuLedger) pass(from, to *attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if o := l.owners[from]; o != nil {
		l.owners[to] = o
	}
	if s := l.shared[from]; s != nil {
		l.shared[to] = s
	}
	delete(l.owners, from)
	delete(l.shared, from)
}

// repair finishes a change that an agent's death, or an error, cut short.
func (l *cpuLedger) repair() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settle()
}

// reapply calls set with the limits that an attempt's group should have. The lock keeps its CPUs from changing meanwhile.
func (l *cpuLedger) reapply(a *attempt, room wire.Room, set func(cgroup.Limits) ([]string, error)) (changed []string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case isScavenger(room):
		return set(limits(room, l.all))
	case l.owners[a] != nil:
		return set(limits(room, l.owners[a].held))
	case l.shared[a] != nil:
		return set(limits(room, l.all.Difference(l.owned)))
	}
	return nil, nil
}

func (l *cpuLedger) release(a *attempt) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.shared, a)
	o := l.owners[a]
	if o == nil {
		return nil
	}
	delete(l.owners, a)
	delete(l.moving, a)
	l.owned = l.owned.Difference(o.held)
	l.wake()
	return l.settle()
}

// wake has those who wait look again. It needs l.mu.
func (l *cpuLedger) wake() {
	close(l.released)
	l.released = make(chan struct{})
}

func (l *cpuLedger) fitShared() error {
	if len(l.shared) == 0 {
		return nil
	}
	free := l.all.Difference(l.owned).String()
	var first error
	for _, s := range l.shared {
		if err := s.moveTo(free); first == nil {
			first = err
		}
	}
	return first
}

// moveTo leaves a group alone if no CPU is free: the leader has then given it up, and it is being killed.
func (s *sharer) moveTo(cpus string) error {
	if cpus == "" || cpus == s.cpus {
		return nil
	}
	if err := unlessGone(s.group.SetCPUs(cpus)); err != nil {
		return err
	}
	s.cpus = cpus
	return nil
}

// unlessGone drops the error about a cgroup that has been removed just now, or a process that has ended.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV) || errors.Is(err, syscall.ESRCH) {
		return nil
	}
	return err
}
