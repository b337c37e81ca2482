package metrics

import (
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func eachWorkflow(read func(*pool, *state.Workflow, writer)) func(*pool, writer) {
	return func(p *pool, w writer) {
		for flow := range p.State.Workflows() {
			read(p, flow, w)
		}
	}
}

func workflowMetrics() []metric[*pool] {
	by := labels{"workflow"}
	return []metric[*pool]{
		{gauge("workflow_last_success_timestamp_seconds", by, "When an instance of a workflow last ran to success, or 0."),
			eachWorkflow(func(_ *pool, flow *state.Workflow, w writer) { w.put(flow.LastSuccess.Sub(0).Seconds(), flow.Name) })},
		{gauge("workflow_lag_seconds", by, "Time since the planned time of a workflow's oldest instance that has not ended, or 0."),
			eachWorkflow(func(p *pool, flow *state.Workflow, w writer) {
				lag, _ := p.delays(flow)
				w.put(lag.Seconds(), flow.Name)
			})},
		{gauge("workflow_lateness_seconds", by, "How far past its deadline a workflow's most overdue instance is, or 0."),
			eachWorkflow(func(p *pool, flow *state.Workflow, w writer) {
				_, lateness := p.delays(flow)
				w.put(lateness.Seconds(), flow.Name)
			})},
		{gauge("workflow_failed", by, "1 if an instance of a workflow is suspended, or the latest to succeed or fail has failed."),
			eachWorkflow(func(p *pool, flow *state.Workflow, w writer) { w.flag(p.hasFailed(flow), flow.Name) })},
	}
}

// delays leaves out backfills and reruns, which somebody has asked for after their time.
func (p *pool) delays(flow *state.Workflow) (lag, lateness time.Duration) {
	for _, phase := range []state.Phase{state.Waiting, state.Active} {
		if flow.Records[phase] == 0 {
			continue
		}
		for i := range p.State.InstancesIn(flow.Name, phase) {
			if i.State.Ended() || i.Origin == api.OriginBackfill || i.Reruns > 0 {
				continue
			}
			lag = max(lag, p.now.Sub(i.Planned))
			if deadline := flow.FormOf(i).Deadline; deadline != 0 {
				lateness = max(lateness, p.now.Sub(i.Planned)-deadline)
			}
			if phase == state.Waiting { // those that follow are later, and have the same deadline
				break
			}
		}
	}
	return lag, lateness
}

func (p *pool) hasFailed(flow *state.Workflow) bool {
	for i := range p.State.InstancesIn(flow.Name, state.Active) {
		if i.State == api.InstanceSuspended {
			return true
		}
	}
	for i := range p.State.LatestInstances(flow.Name, state.Always) {
		if i.State == api.InstanceFailed || i.State.Succeeded() {
			return i.State == api.InstanceFailed
		}
	}
	return false
}
