package runner

import (
	"fmt"
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

// A stray is a task whose record was damaged or deleted before its keeper died. The next keeper
// cannot kill it, but its cgroup lies in this node's own tree, and has the attempt's name.

var recordGone = keeper.End{Cause: keeper.Lost, Message: "the node's keeper died, and its record of the task is gone", Lane: wire.LaneUnknown}

const sweepInterval = 250 * time.Millisecond

// attemptNamed returns nil for a name that is not of an attempt of this pool. It needs r.mu.
func (r *Runner) attemptNamed(name string) *attempt {
	var key wire.Key
	if _, err := fmt.Sscanf(name, "%d.%d.%d-", &key.Job, &key.Index, &key.Attempt); err != nil || attemptName(r.stamp.Pool, key) != name {
		return nil
	}
	return newAttempt(r.stamp, key, wire.Room{})
}

// sweepStrays sees to the groups that are not the keeper's. Those that are empty were made for
// tasks that never reached it. ends has what it says of the records that it could not read. It needs r.mu.
func (r *Runner) sweepStrays(tree *cgroup.Tree, known map[string]*attempt, ends map[string]keeper.End) {
	groups, err := tree.Groups()
	r.complain("list the tasks' cgroups", err)
	// In a lane a group keeps the name of its first attempt.
	inUse := map[string]bool{}
	for _, a := range r.attempts {
		if !a.ended() && (known[a.name] != nil || a.abort != nil) {
			inUse[a.name], inUse[a.group.Name] = true, true
		}
	}
	for _, group := range groups {
		if inUse[group.Name] {
			continue
		}
		a := r.attempts[group.Name]
		if empty, err := group.Empty(); empty || err != nil {
			r.complain("remove a stale cgroup", group.Remove())
			continue
		}
		if a == nil {
			if a = r.attemptNamed(group.Name); a == nil {
				r.log.Warn("left alone a cgroup that has processes, and is of no task of this pool", "name", group.Name)
				continue
			}
			r.attempts[a.name] = a
		}
		end, ok := ends[a.name]
		if !ok {
			end = recordGone
		}
		a.abort = func() {} // The keeper does not have it, and there is no start to call off.
		r.spawn(func() { r.sweep(a, group, end) })
	}
}

// sweep ends a stray once no process of it is left.
func (r *Runner) sweep(a *attempt, group cgroup.Group, end keeper.End) {
	for killed, stuck := time.Now(), false; ; {
		r.complain("kill a lost task", group.Kill())
		select {
		case <-time.After(sweepInterval):
		case <-r.ctx.Done():
			return
		}
		pids, err := group.Processes()
		if err == nil && len(pids) == 0 {
			break
		}
		if !stuck && time.Since(killed) >= keeper.StuckAfter {
			stuck = true
			go func() {
				message := keeper.DescribeStuck(killed, pids)
				r.mu.Lock()
				defer r.mu.Unlock()
				r.noteStuck(a, message)
			}()
		}
	}
	r.complain("remove a cgroup", group.Remove())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endHere(a, end)
}
