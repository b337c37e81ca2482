package runner

import (
	"syscall"
	"time"

	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

// A pool that has been restored or recovered begins a new epoch, in which it may know more or less than its nodes.

// adopt makes an attempt of an earlier epoch the pool's own. It needs r.mu.
func (r *Runner) adopt(a *attempt, inherited bool) {
	a.stamp, a.forgotten = r.stamp, false
	r.relabel(a)
	if !inherited {
		// The leader had no use for what it heard of the attempt before it assigned it.
		r.reportOn(a, a.record.Started != 0)
		r.reportStuck(a)
	}
}

// disown deals with a running attempt of an earlier epoch that the pool does not list. It needs r.mu.
func (r *Runner) disown(a *attempt) {
	attrs := append(keyAttrs(a.key), "pid", a.record.PID)
	if a.replica && !a.fenced { // it would never end, and no command could reach it
		r.log.Warn("stopping a replica from before the pool was restored, which the pool does not know", attrs...)
		r.steer(a, keeper.Want{Stop: int(syscall.SIGKILL), Lose: "killed because it is a replica that the restored pool does not know"})
		return
	}
	if !a.fenced {
		r.log.Warn("a task from before the pool was restored still runs, and the pool does not know it; it keeps its CPUs until it ends", attrs...)
		return
	}
	r.log.Warn("killing a fenced task from before the pool was restored, which the pool does not know", attrs...)
	r.steer(a, keeper.Want{Stop: int(syscall.SIGKILL), Lose: "killed because it is fenced, and the restored pool has no lease for it"})
}

// recall ends an inherited attempt that is not on the node as the job's history says. It needs r.mu.
func (r *Runner) recall(a *attempt) {
	a.abort = func() {} // The keeper never has it, and there is no start to call off.
	pool := a.stamp.Pool
	r.spawn(func() {
		if r.starting.enter(r.ctx) != nil {
			return
		}
		defer r.starting.leave()
		history, err := r.history(pool, a.key.Job, a.key.Index, a.key.Index)
		r.complain("read a job's history", err)
		r.mu.Lock()
		defer r.mu.Unlock()
		if past, ok := history.Entries[a.key]; ok {
			a.record, a.written = past.Attempt, past.Written
		} else {
			a.record.Ended, a.record.Cause = time.Now().UnixNano(), wire.Lost
			a.record.Message = "it was placed before the pool was restored, and the node has no record of it"
		}
		r.progressed(a, a.record.Started != 0)
	})
}
