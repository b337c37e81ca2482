package runner

import (
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
)

// driftInterval is how often running tasks' cgroups are compared with what they should be. Tests shorten it.
var driftInterval = 30 * time.Second

// watchDrift makes sure that a comparison is on its way. It needs r.mu.
func (r *Runner) watchDrift(after time.Duration) {
	if r.drift != nil || r.enforcement.tree == nil {
		return
	}
	r.drift = time.AfterFunc(after, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.spawn(r.repairDrift)
	})
}

// repairDrift comes again only while tasks run.
func (r *Runner) repairDrift() {
	type confined struct {
		group cgroup.Group
		room  wire.Room
	}
	running := map[*attempt]confined{}
	r.mu.Lock()
	for _, a := range r.attempts {
		if !a.ended() && a.abort == nil && a.group != (cgroup.Group{}) {
			running[a] = confined{a.group, a.record.Room}
		}
	}
	if r.drift = nil; len(running) > 0 {
		r.watchDrift(driftInterval)
	}
	r.mu.Unlock()

	r.protectMemory()
	for a, c := range running {
		if r.ctx.Err() != nil {
			return
		}
		repaired, err := r.cpus.reapply(a, c.group, c.room)
		for _, change := range repaired {
			r.log.Warn("repaired a task's cgroup, which something else had changed", append(keyAttrs(a.key), "change", change)...)
		}
		r.complain("repair a task's cgroup", err)
	}
}
