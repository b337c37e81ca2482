package server

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func getTop(c *call) error {
	limit := c.query.number("limit", 31)
	if err := c.query.finish(); err != nil {
		return err
	}
	view := c.leader.Store.View()
	var busy []state.NodeID
	for n := range view.Nodes() {
		if n.Tasks > 0 {
			busy = append(busy, n.ID)
		}
	}
	return reply(c, top(view, c.askUse(view, busy), limit))
}

// top sums up the running tasks. limit is 0 for all jobs.
func top(view *state.State, live liveUse, limit int) api.Top {
	all := api.Top{Nodes: []api.NodeLoad{}, Queues: []api.QueueLoad{}, Jobs: []api.JobLoad{}}
	queueAt, jobAt := map[string]int{}, map[api.JobID]int{}
	for n := range view.Nodes() {
		if n.SubmitOnly {
			continue
		}
		node := api.NodeLoad{Name: n.Name, State: n.State(), Capacity: n.Capacity().Amounts()}
		for _, ref := range view.TasksOn(n.ID) {
			j := view.Job(ref.Job)
			if _, listed := jobAt[j.ID]; !listed {
				jobAt[j.ID] = len(all.Jobs)
				all.Jobs = append(all.Jobs, api.JobLoad{ID: j.ID, Name: j.Spec.Name, Service: j.Spec.Service, User: j.Owner.Name, Queue: j.Spec.Queue})
			}
			if _, listed := queueAt[j.Spec.Queue]; !listed {
				queueAt[j.Spec.Queue] = len(all.Queues)
				all.Queues = append(all.Queues, api.QueueLoad{Name: j.Spec.Queue})
			}
			t, _ := j.Task(ref.Position)
			for _, load := range []*api.Load{&node.Load, &all.Queues[queueAt[j.Spec.Queue]].Load, &all.Jobs[jobAt[j.ID]].Load} {
				addLoad(load, t, live.of(j, t))
			}
		}
		if all.Nodes = append(all.Nodes, node); node.Tasks > 0 && live[n.ID] == nil {
			all.Silent = append(all.Silent, n.Name)
		}
	}
	slices.Sort(all.Silent)
	slices.SortFunc(all.Nodes, func(a, b api.NodeLoad) int { return cmp.Or(busier(a.Load, b.Load), cmp.Compare(a.Name, b.Name)) })
	slices.SortFunc(all.Queues, func(a, b api.QueueLoad) int { return cmp.Or(busier(a.Load, b.Load), cmp.Compare(a.Name, b.Name)) })
	slices.SortFunc(all.Jobs, func(a, b api.JobLoad) int { return cmp.Or(busier(a.Load, b.Load), cmp.Compare(a.ID, b.ID)) })
	if limit > 0 && len(all.Jobs) > limit {
		all.Jobs, all.MoreJobs = all.Jobs[:limit], len(all.Jobs)-limit
	}
	return all
}

func addLoad(load *api.Load, t state.Task, u *api.Usage) {
	// Sums stop where a client could no longer read them.
	const mostCPUs = 1_000_000_000 * api.CPU
	b := load.Booked
	load.Tasks, load.Booked = load.Tasks+1, t.Booked.Plus(state.Resources{CPUs: b.CPUs, Mem: b.Mem, GPUs: b.GPUs}).Amounts()
	if isHeldBack(t) {
		load.HeldBack++
	}
	if u == nil {
		return
	}
	if load.Measured++; load.Usage == nil {
		load.Usage = new(api.LoadUsage)
	}
	sum := load.Usage
	sum.CPUs, sum.CPUDemand, sum.Mem = min(sum.CPUs+u.CPUs, mostCPUs), min(sum.CPUDemand+u.CPUDemand, mostCPUs), min(sum.Mem+u.Mem, state.Unbounded)
}

// busier orders by the CPUs used, and then by those booked.
func busier(a, b api.Load) int {
	used := func(l api.Load) api.CPUs {
		if l.Usage == nil {
			return 0
		}
		return l.Usage.CPUs
	}
	return cmp.Or(cmp.Compare(used(b), used(a)), cmp.Compare(b.Booked.CPUs, a.Booked.CPUs))
}
