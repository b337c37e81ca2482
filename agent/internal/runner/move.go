package runner

import (
	"errors"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/cgroup"
)

// A move gives a running attempt other CPUs of its own, or with none the shared ones.
type move struct {
	attempt *attempt
	group   cgroup.Group
	own     cpuset.CPUSet
	// pin puts its processes on CPUs.
	pin func(cpuset.CPUSet) error
}

// move makes what it can of moves at once. CPUs that another attempt still holds follow when they come back.
func (l *cpuLedger) move(moves []move) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range moves {
		a := m.attempt
		o := l.owners[a]
		switch {
		case m.own.IsEmpty() && o != nil:
			delete(l.owners, a)
			delete(l.moving, a)
			l.shared[a] = &sharer{group: m.group}
			continue
		case m.own.IsEmpty() || o == nil && l.shared[a] == nil: // It goes on sharing, or has ended.
			continue
		case o == nil:
			o = &owner{}
			l.owners[a] = o
			delete(l.shared, a)
		}
		o.goal, o.pin, l.moving[a] = m.own, m.pin, o
	}
	l.recount()
	l.wake()
	return l.settle()
}

// recount needs l.mu.
func (l *cpuLedger) recount() {
	var all []int
	for _, o := range l.owners {
		all = append(all, o.held.UnsortedList()...)
	}
	l.owned = cpuset.New(all...)
}

// settle brings owners nearer to their goals, and shared tasks onto the rest. Whoever
// leaves a CPU does so before another comes, unless two owners trade all that they have. It needs l.mu.
func (l *cpuLedger) settle() (err error) {
	if len(l.moving) == 0 {
		return l.fitShared()
	}
	step := func(o *owner, cpus cpuset.CPUSet) {
		if cpus.IsEmpty() || cpus.Equals(o.held) {
			return
		}
		if e := unlessGone(o.pin(cpus)); e != nil {
			err = errors.Join(err, e)
		} else {
			o.held = cpus
		}
	}
	for _, o := range l.moving {
		step(o, o.held.Intersection(o.goal))
	}
	l.recount()
	kept := l.owned
	for _, o := range l.moving {
		if o.held.Intersection(o.goal).IsEmpty() {
			kept = kept.Difference(o.held)
		}
	}
	for a, o := range l.moving {
		next := o.goal.Difference(kept.Difference(o.held))
		kept, l.owned = kept.Union(next), l.owned.Union(next)
		err = errors.Join(err, l.fitShared())
		if step(o, next); o.held.Equals(o.goal) {
			delete(l.moving, a)
		}
	}
	l.recount()
	l.wake()
	return errors.Join(err, l.fitShared())
}
