package workflow

import (
	"cmp"

	"github.com/tidwall/btree"

	"github.com/muster/muster/internal/state"
)

// Two times that are always due. Instances go first, so that a workflow's turn sees all that are ready.
const (
	instanceChanged state.Time = iota + 1
	workflowChanged
)

// alarms says when each instance next needs a look. A key without a planned time stands for a workflow.
type alarms struct {
	at    map[state.InstanceKey]state.Time
	order *btree.BTreeG[alarm]
}

type alarm struct {
	at  state.Time
	key state.InstanceKey
}

func newAlarms() alarms {
	earlier := func(a, b alarm) bool { return cmp.Or(cmp.Compare(a.at, b.at), a.key.Compare(b.key)) < 0 }
	return alarms{map[state.InstanceKey]state.Time{}, btree.NewBTreeGOptions(earlier, btree.Options{NoLocks: true})}
}

// set only ever brings an alarm forward; each look sets again those that it still needs. 0 is never.
func (a alarms) set(key state.InstanceKey, at state.Time) {
	if old := a.at[key]; state.Sooner(old, at) != old {
		a.clear(key)
		a.at[key] = at
		a.order.Set(alarm{at, key})
	}
}

func (a alarms) clear(key state.InstanceKey) {
	if at, set := a.at[key]; set {
		delete(a.at, key)
		a.order.Delete(alarm{at, key})
	}
}

// first is zero if there is none.
func (a alarms) first() alarm {
	first, _ := a.order.Min()
	return first
}

// links is a relation that is searched from one side.
type links map[state.InstanceKey]map[state.InstanceKey]struct{}

func (l links) add(from, to state.InstanceKey) {
	if l[from] == nil {
		l[from] = map[state.InstanceKey]struct{}{}
	}
	l[from][to] = struct{}{}
}

func (l links) remove(from, to state.InstanceKey) {
	if delete(l[from], to); len(l[from]) == 0 {
		delete(l, from)
	}
}
