package controller

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// Describe sums a service up. Why a replica finds no room is for the scheduler to add: Reason is then empty, and waiting is that replica's job.
func Describe(s *state.State, v *state.Service, now state.Time) (status *api.ServiceStatus, waiting api.JobID) {
	r, wanted := newRollout(s, v, now), s.Job(v.Wanted().Job)
	live := slices.Concat(r.fresh, r.stale, r.trials)
	status = &api.ServiceStatus{
		State: api.ServiceRunning, Revision: v.Wanted().Number, Job: wanted.ID,
		Running: count(live, func(x *Replica) bool { return x.runs() && !x.cutOff() }), Ready: count(live, isReady),
		Pending: count(live, func(x *Replica) bool { return !x.runs() }), Updated: count(live, func(x *Replica) bool { return x.Job == wanted }),
	}
	if !wanted.Spec.Scavenges() {
		status.Resources = wanted.Spec.Request(0, 0).Amounts(wanted.Spec.Counted...)
	}
	if b := s.BalancerFor(wanted.Spec); b != nil {
		status.Balancer = b.Name
	}
	switch {
	case r.halted():
		status.State = api.ServiceHalted
	case status.Updated < len(live):
		status.State = api.ServiceUpdating
	case status.Running < v.Replicas:
		status.State = api.ServicePending
	}
	for _, x := range slices.Concat(r.trials, r.fresh, r.stale) {
		switch {
		case x.Failures > 0 && x.NotBefore > now:
			status.Reason = api.ReasonRetryDelay
			status.Message = fmt.Sprintf("replica %d ended (%s), and starts again at %s; failures in a row: %d", x.Position, cmp.Or(x.Outcome.Message, "exit code 0"), x.NotBefore, x.Failures)
		case x.Failures > 0 && r.halted():
			status.Reason = api.ReasonRetryDelay
			if status.Message = fmt.Sprintf("replica %d has failed, and has yet to stay up for %s", x.Position, api.Duration(state.Steady)); !x.runs() {
				status.Message = fmt.Sprintf("replica %d ended (%s), and waits for room to try again", x.Position, cmp.Or(x.Outcome.Message, "exit code 0"))
			}
		case !x.runs():
			return status, x.Job.ID
		case x.cutOff():
			status.Reason, status.Message = api.ReasonUnreachable, fmt.Sprintf("replica %d is on node %s, which is unreachable", x.Position, x.node.Name)
		default:
			continue
		}
		break
	}
	if r.halted() {
		status.Message = fmt.Sprintf("the update to revision %d has halted: %s", v.Wanted().Number, status.Message)
	}
	return status, 0
}
