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
	owners map[*attempt]cpuset.CPUSet
	owned  cpuset.CPUSet
	shared map[*attempt]*sharer
	// released is closed, and replaced, when CPUs come back.
	released chan struct{}
}

type sharer struct {
	group cgroup.Group
	cpus  string // what the group is set to, if known
}

func newCPULedger(all cpuset.CPUSet) *cpuLedger {
	return &cpuLedger{all: all, owners: map[*attempt]cpuset.CPUSet{}, shared: map[*attempt]*sharer{}, released: make(chan struct{})}
}

// claim takes own for a, or with none asks for the shared CPUs, and returns
// where a is to run. It waits for an attempt that the leader has given up but that is not yet gone,
// or that a restored pool does not know, and calls slow if that takes long.
func (l *cpuLedger) claim(ctx context.Context, a *attempt, own cpuset.CPUSet, slow func()) (cpuset.CPUSet, error) {
	defer time.AfterFunc(slowClaim, slow).Stop()
	for {
		cpus, released, err := l.tryClaim(a, own)
		if released == nil {
			return cpus, err
		}
		select {
		case <-released:
		case <-ctx.Done():
			return cpus, ctx.Err()
		}
	}
}

func (l *cpuLedger) tryClaim(a *attempt, own cpuset.CPUSet) (cpus cpuset.CPUSet, wait <-chan struct{}, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if own.IsEmpty() {
		if cpus = l.all.Difference(l.owned); cpus.IsEmpty() && !l.owned.IsEmpty() {
			wait = l.released
		}
		return cpus, wait, nil
	}
	if _, again := l.owners[a]; !again && !own.Intersection(l.owned).IsEmpty() {
		return cpus, l.released, nil
	}
	l.owners[a], l.owned = own, l.owned.Union(own)
	return own, nil, l.fitShared()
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
	l.owners[a] = cpuset.New(own...)
	l.owned = l.owned.Union(l.owners[a])
}

// repair finishes a change that an agent's death cut short.
func (l *cpuLedger) repair() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fitShared()
}

// reapply repairs an attempt's group. The lock keeps the shared CPUs from changing meanwhile.
func (l *cpuLedger) reapply(a *attempt, group cgroup.Group, room wire.Room) (repaired []string, err error) {
	cpus := cpuset.New(room.CPUs...)
	if isScavenger(room) {
		cpus = l.all
	} else if cpus.IsEmpty() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.shared[a] == nil {
			return nil, nil
		}
		cpus = l.all.Difference(l.owned)
	}
	return group.Repair(limits(room, cpus))
}

func (l *cpuLedger) release(a *attempt) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.shared, a)
	own, ok := l.owners[a]
	if !ok {
		return nil
	}
	delete(l.owners, a)
	l.owned = l.owned.Difference(own)
	close(l.released)
	l.released = make(chan struct{})
	return l.fitShared()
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
	// The keeper may have removed the group just now.
	if err := s.group.SetCPUs(cpus); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENODEV) {
		return err
	}
	s.cpus = cpus
	return nil
}
