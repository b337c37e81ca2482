package runner

import (
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
)

// driftInterval is how often running tasks' cgroups are compared with what they should be. Tests shorten it.
var driftInterval = 30 * time.Second

// watchDrift makes sure that a comparison is on its way. It needs r.mu.
func (r *Runner) watchDrift() {
	if r.drift == nil && r.enforcement.tree != nil {
		r.drift = r.later(driftInterval, r.repairDrift)
	}
}

// repairDrift comes again only while tasks run.
func (r *Runner) repairDrift() {
	type confined struct {
		repair func(cgroup.Limits) ([]string, error)
		room   wire.Room
	}
	running := map[*attempt]confined{}
	r.fitting.Lock()
	defer r.fitting.Unlock()
	r.mu.Lock()
	r.drift = nil
	for _, a := range r.attempts {
		if a.ended() || a.abort != nil || a.group == (cgroup.Group{}) {
			continue
		}
		r.watchDrift()
		switch {
		case r.unfitted[a] || a.amended:
		case a.want == nil: // Its room is a label's, which the cgroup may be ahead of or behind.
			running[a] = confined{a.group.Resize, a.record.Room}
		default:
			running[a] = confined{a.group.Repair, a.record.Room}
		}
	}
	r.mu.Unlock()

	r.protectMemory()
	r.complain("set the CPUs of tasks", r.cpus.repair())
	for a, c := range running {
		if r.ctx.Err() != nil {
			return
		}
		repaired, err := r.cpus.reapply(a, c.room, c.repair)
		for _, change := range repaired {
			r.log.Warn("repaired a task's cgroup, which something else had changed", append(keyAttrs(a.key), "change", change)...)
		}
		r.complain("repair a task's cgroup", err)
	}
}
