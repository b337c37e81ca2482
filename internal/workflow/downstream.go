package workflow

import (
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

// downstream lists an instance, and then those that depend on it, directly or not, and have run or
// been cancelled by what they waited for. Those that it must leave as they are go into changes.
func (e *Editor) downstream(key state.InstanceKey, changes *api.InstanceChanges) ([]state.InstanceKey, error) {
	keys, seen := []state.InstanceKey{key}, map[state.InstanceKey]bool{key: true}
	var busy, foreign []string
	for at := 0; at < len(keys); at++ {
		for _, k := range e.directlyBelow(keys[at]) {
			s, known := e.known(k)
			if seen[k] || !known || s.State == api.InstanceWaiting || skipped(s) || s.Reason == api.ReasonStopped {
				continue
			}
			seen[k] = true
			w, i := e.state.Workflow(k.Workflow), e.state.Instance(k)
			switch {
			case i != nil && i.Phase() == state.Active:
				busy = append(busy, e.Ref(k).String())
			case e.may(w) != nil:
				foreign = append(foreign, e.Ref(k).String())
			case s.State != api.InstanceFrozen:
				keys = append(keys, k)
				continue
			}
			changes.Left = append(changes.Left, e.Summary(w, k.Planned))
		}
		if len(seen) > limit.Instances || e.work > maxSearch {
			return nil, api.TooLarge.Errorf("too many instances depend on %s; the limit is %d: use `muster workflow backfill --rerun` on each workflow", e.Ref(key), limit.Instances)
		}
	}
	if len(busy) > 0 {
		changes.Warnings = append(changes.Warnings, fmt.Sprintf("what has begun on the old result is left to end, with what depends on it: %s", state.FirstFew(busy, " and ")))
	}
	if len(foreign) > 0 {
		changes.Warnings = append(changes.Warnings, fmt.Sprintf("what belongs to other users is left, with what depends on it: %s", state.FirstFew(foreign, " and ")))
	}
	return keys, nil
}

// directlyBelow lists the instances that wait for one, as far as anything is remembered of their workflows.
// It gives up once the work is beyond maxSearch.
func (v *View) directlyBelow(key state.InstanceKey) (below []state.InstanceKey) {
	if i := v.state.Instance(key); i != nil && i.Origin == api.OriginTrigger {
		return nil
	}
	for _, name := range v.state.Dependants(key.Workflow) {
		w := v.state.Workflow(name)
		for _, d := range w.Wanted().DependsOn {
			for t := range v.selecting(w, v.state.Remembered(name), d, key) {
				if below = append(below, keyOf(w, t)); v.work > maxSearch {
					return nil
				}
			}
		}
	}
	return below
}
