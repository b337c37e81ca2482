package sim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// longestUpdate is how long after the last arrival replicas of an earlier revision may go on restarting before that is taken to be for ever.
const longestUpdate = 24 * time.Hour

type services struct {
	// revisions says how the replicas of each job go.
	revisions map[api.JobID]fate
	// coming lists the replicas whose start has yet to be reported.
	coming []*attempt
}

func (r *replay) planServices() {
	r.revisions = map[api.JobID]fate{}
	for i := range r.workload.Services {
		v := &r.workload.Services[i].Object
		a := arrival{at: r.at(*cmp.Or(v.Sim.Submit, new(api.Duration))), job: v.JobsBefore, service: uint(i) + 1}
		if v.Status != nil {
			a.liveID = v.Status.Job
		}
		r.arrivals = append(r.arrivals, a)
	}
}

func (r *replay) offerService(v Sourced[Service]) {
	r.changed, r.idleRounds = r.now, 0
	if err := r.applyService(&v.Object); err != nil {
		r.refuse(v.Source, api.KindService, v.Object.Name, err)
	}
}

func (r *replay) applyService(v *Service) error {
	m := &v.Service
	supplyProgram(&m.Job)
	if err := m.Validate(); err != nil {
		return err
	}
	set, err := scheduler.AdmitService(r.state, m, scheduler.Submitter{User: r.owner(&m.Job), Admin: true})
	if err != nil {
		return err
	}
	if m.Status != nil {
		defer r.reopen(set.Spec.Queue)()
	}
	known := r.state.Service(m.Name) != nil
	if err := r.apply(set); err != nil {
		return err
	}
	if q := r.enter(set.Spec.Queue); !known {
		q.Jobs++
	}
	r.revisions[r.state.Service(m.Name).Wanted().Job] = fate{runtime: v.Sim.Runtime, usage: v.Sim.Usage}
	return nil
}

// reportReplicas tells the state which replicas have started.
func (r *replay) reportReplicas() {
	if len(r.coming) == 0 {
		return
	}
	for _, a := range r.coming {
		if r.running.Get(a.Job, a.Position) == a {
			r.must(&state.ReplicaUp{Job: a.Job, Index: a.Position, Attempt: a.task.Attempt, Node: a.host.id})
		}
	}
	r.coming = nil
	r.observe()
}

// endless is an error if an attempt that has ended by itself shows that the replay never will.
func (r *replay) endless(a *attempt) error {
	if a.spec.Service == "" || r.Until != nil || len(r.arrivals) > 0 {
		return nil
	}
	if a.Job != r.state.Service(a.spec.Service).Wanted().Job && a.task.Started < r.lastArrival.Add(longestUpdate) {
		return nil
	}
	cause := "their sim.runtime is up"
	switch a.outcome.Reason {
	case api.ReasonTimeout:
		cause = "their time limit is up"
	case api.ReasonOOM:
		cause = "they run out of memory"
	case api.ReasonEvicted:
		return nil // the next may find room
	}
	return fmt.Errorf("the replay would never end, since the replicas of service %s start again whenever %s: end it with --until", a.spec.Service, cause)
}
