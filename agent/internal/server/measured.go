package server

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// shownUsage holds a record's figures to what its node could have measured: it may be a mere worker.
func shownUsage(view *state.State, r record) *api.Usage {
	u, n := r.Usage, view.Node(r.node)
	if u == nil || n == nil {
		return nil
	}
	const mostBytes = 1 << 60
	cpus := func(v int64) api.CPUs { return min(api.CPUs(max(v, 0)), n.Installed().CPUs) }
	demand := func(v int64) api.CPUs { return min(api.CPUs(max(v, 0)), leader.MaxCPUs*api.CPU) }
	size := func(v int64, most api.Size) api.Size { return min(api.Size(max(v, 0)), most) }
	shown := &api.Usage{
		CPUSeconds: time.Duration(max(u.CPUTime, 0)).Seconds(), PeakCPUs: cpus(u.PeakCPUs), PeakCPUDemand: demand(u.PeakDemand),
		MeanMem: size(u.MeanMem, n.Mem), PeakMem: size(u.PeakMem, n.Mem), Read: size(u.Read, mostBytes), Written: size(u.Written, mostBytes),
	}
	if r.Ended == 0 {
		shown.CPUs, shown.CPUDemand, shown.Mem = cpus(u.CPUs), demand(u.Demand), size(u.Mem, n.Mem)
	}
	if source := api.UsageSource(u.Source); source == api.SourceEBPF || source == api.SourceProcfs {
		shown.Source = source
	}
	if p := u.Pressure; p != nil {
		percent := func(hundredths int) float64 { return float64(min(max(hundredths, 0), 100*100)) / 100 }
		shown.Pressure = &api.Pressure{CPU: percent(p.CPU), Mem: percent(p.Mem), IO: percent(p.IO)}
	}
	return shown
}

// liveUse is what running attempts use, for each node that has answered.
type liveUse map[state.NodeID]map[wire.Key]*api.Usage

// of is nil for a task that is not measured. It takes only the word of the task's own node.
func (live liveUse) of(j *state.Job, t state.Task) *api.Usage { return live[t.Node][leader.Key(j, t)] }

// askUse asks nodes about all of their running attempts, and waits only so long for all together.
func (c *call) askUse(view *state.State, nodes []state.NodeID) liveUse {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	live := liveUse{}
	var mu sync.Mutex
	eachNode(ctx, nodes, func(ctx context.Context, id state.NodeID) {
		if ctx.Err() != nil || view.Node(id).Unreachable != 0 {
			return
		}
		answer, err := c.leader.Ask(ctx, id, wire.Call{Attempts: &wire.AttemptsCall{To: math.MaxInt32, Live: true}})
		if err != nil || answer.Fault != nil {
			return
		}
		uses := map[wire.Key]*api.Usage{}
		for _, a := range answer.Attempts {
			uses[a.Key] = shownUsage(view, record{a, id})
		}
		mu.Lock()
		defer mu.Unlock()
		live[id] = uses
	})
	return live
}

// jobUsage is nil where it would mislead: for tasks that end before they can be sampled, and for unlike members, which no one request suits.
func jobUsage(j *state.Job) *api.JobUsage {
	const shortest = 2 * time.Second
	ended := max(j.Succeeded.Len()+j.Failed.Len(), 1)
	if j.Used == nil || j.Used.Ran < time.Duration(ended)*shortest || hasRoles(j.Spec) {
		return nil
	}
	return j.Usage()
}

func hasRoles(spec *state.Spec) bool { return spec.Gang.RoleAt(0).Name != "" }
