package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// users submit the workload's jobs, which they know by their place in it.
type users struct {
	// arrivals are those still to come, by time.
	arrivals    []arrival
	lastArrival state.Time
	// offers has an entry for each manifest, since only those can be waited for. named finds them by name and by a live pool's id, once one is.
	offers []offer
	named  map[api.JobRef][]int
	// listed is set if any job has the id that a live pool gave it.
	listed bool

	uids map[string]uint32
	// caller owns the jobs that name no user.
	caller string
}

type arrival struct {
	at     state.Time
	liveID api.JobID
	job    int
	// service counts from 1. If it is set, job is the one before which it comes.
	service uint
}

type offer struct {
	at   state.Time
	made bool
	// id is 0 until the pool has taken the job.
	id api.JobID
}

// A fate is how each attempt of a job goes if nothing interferes.
type fate struct {
	// runtime is nil for never.
	runtime *api.Duration
	// as is [api.Failed] or [api.Cancelled] for a job that ended so in a live pool.
	as    api.State
	usage *Usage
}

func (r *replay) planArrivals() {
	w := r.workload
	r.uids, r.arrivals = map[string]uint32{}, make([]arrival, 0, w.jobCount())
	r.offers, r.records = make([]offer, 0, len(w.Jobs)), make([]record, 0, w.jobCount()+1)
	for i := range w.Jobs {
		j, at := &w.Jobs[i].Object, r.origin
		if j.Sim.Submit != nil {
			at = r.at(*j.Sim.Submit)
		} else if j.Status != nil {
			at = max(at, state.At(j.Status.Submitted))
		}
		r.arrivals, r.offers = append(r.arrivals, arrival{at: at, liveID: j.ID, job: i}), append(r.offers, offer{at: at})
		r.listed, r.tasks = r.listed || j.ID != 0, r.tasks+j.size()
	}
	if w.Trace != nil {
		r.tasks += len(w.Trace.Jobs)
		for i, j := range w.Trace.Jobs {
			r.arrivals = append(r.arrivals, arrival{at: r.origin.Add(j.Submit), job: len(w.Jobs) + i})
		}
	}
	r.planServices()
	slices.SortFunc(r.arrivals, func(a, b arrival) int { // less 1, a 0 comes last
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.liveID-1, b.liveID-1), cmp.Compare(a.job, b.job), cmp.Compare(a.service-1, b.service-1))
	})
}

func (u *users) user(name string) state.User {
	if u.uids[name] == 0 {
		u.uids[name] = uint32(len(u.uids) + 1)
	}
	return state.User{Name: name, UID: u.uids[name]}
}

func (u *users) nextArrival() state.Time {
	if len(u.arrivals) == 0 {
		return 0
	}
	return u.arrivals[0].at
}

func (r *replay) arrive() {
	for ; len(r.arrivals) > 0 && r.arrivals[0].at <= r.now; r.arrivals = r.arrivals[1:] {
		if a := r.arrivals[0]; a.service > 0 {
			r.offerService(r.workload.Services[a.service-1])
		} else {
			r.offer(a.job)
		}
		r.lastArrival = r.now
		r.observe() // while the job is at hand
	}
}

// offer submits a job unless that has been done.
func (r *replay) offer(i int) {
	o := &offer{}
	if i < len(r.offers) {
		o = &r.offers[i]
	}
	if o.made {
		return
	}
	o.made, r.changed, r.idleRounds = true, r.now, 0
	job := r.workload.job(i)
	var err error
	if o.id, err = r.submit(&job); err != nil {
		r.done += job.size()
		r.refuse(r.workload.jobSource(i), api.KindJob, job.Name, err)
	}
}

func (r *replay) refuse(source, kind, name string, why error) {
	if r.refused++; r.Refused != nil {
		r.Refused(source, kind, name, errors.New(r.plainly(why.Error())))
	}
}

var noProgram = []string{"job"}

// supplyProgram gives a program to a job that names none, since nothing is run.
func supplyProgram(m *api.Job) {
	if len(m.Command) == 0 && m.Script == "" {
		m.Command, m.Args = noProgram, nil
	}
}

func (r *replay) owner(m *api.Job) state.User { return r.user(cmp.Or(m.User, r.caller, "user")) }

func (r *replay) submit(job *Job) (api.JobID, error) {
	m, f := &job.Job, fate{runtime: job.Sim.Runtime}
	supplyProgram(m)
	if m.Status != nil {
		f = r.relive(job)
	}
	f.usage = job.Sim.Usage
	if err := m.Validate(); err != nil {
		return 0, err
	}
	if err := r.resolveAfter(m); err != nil {
		return 0, err
	}
	owner := r.owner(m)
	if n, _ := r.state.UserJobs(owner.UID); n >= r.state.Policy.WaitingJobs {
		return 0, fmt.Errorf("%s has %d unfinished jobs, which is the policy's limits.waitingJobs", owner.Name, n)
	}
	spec, env, err := scheduler.Admit(r.state, m, scheduler.Submitter{User: owner, Admin: true}, nil)
	if err != nil {
		return 0, err
	}
	if m.Status != nil {
		defer r.reopen(spec.Queue)()
	}
	if err := r.apply(&state.Submit{Spec: spec, Env: r.state.NewEnv(spec, env), Owner: owner, Held: m.Hold}); err != nil {
		return 0, err
	}
	_, id := r.state.UserJobs(owner.UID)
	r.countJob(r.state.Job(id), f)
	if f.as != "" && f.runtime == nil && r.state.Job(id).Ended == 0 {
		r.must(&state.Cancel{Job: id})
	}
	return id, nil
}

// relive makes a job that a live pool has printed go as it went there.
func (r *replay) relive(job *Job) fate {
	status, f := job.Status, fate{runtime: job.Sim.Runtime}
	if r.state.Reservation(job.Reservation) == nil {
		job.Reservation = "" // it has ended since
	}
	if !status.State.Ended() || f.runtime != nil {
		return f
	}
	if status.State != api.Succeeded {
		f.as = status.State
	}
	// Its time spans all of its attempts, and the job that told of its end is listed itself.
	job.Retries, job.RetryOn, job.RetryDelay, job.OOMGrowth, job.Notify = 0, nil, nil, 0, nil
	if !status.Started.IsZero() {
		ran := api.Duration(min(max(status.Ended.Sub(status.Started), 0), 100*365*24*time.Hour))
		if limit := job.Array.Limit; limit > 0 {
			ran /= api.Duration((job.Array.Len() + limit - 1) / limit) // its tasks ran in waves
		}
		f.runtime = new(min(ran, cmp.Or(job.Time, ran)))
	}
	return f
}

// reopen lets in a job that a live pool took before the queue was closed. It returns what closes that again.
func (r *replay) reopen(queue string) func() {
	closed := slices.DeleteFunc(slices.Collect(r.state.Path(queue)), func(q *state.Queue) bool { return !q.Closed })
	set := func(to bool) {
		for _, q := range slices.Backward(closed) {
			r.must(&state.CloseQueue{Name: q.Name, Closed: to})
		}
	}
	set(false)
	return func() { set(true) }
}

func (r *replay) find(ref api.JobRef) []int {
	if r.named == nil {
		r.named = map[api.JobRef][]int{}
		for i, j := range r.workload.Jobs {
			for _, ref := range []api.JobRef{{Name: j.Object.Name}, {ID: j.Object.ID}} {
				r.named[ref] = append(r.named[ref], i)
			}
		}
	}
	return r.named[ref]
}

// resolveAfter names the jobs that one waits for by the replay's ids. It submits first those that come at the same instant.
func (r *replay) resolveAfter(m *api.Job) error {
	after := m.After
	m.After = nil
	for _, a := range after {
		switch found := r.find(a.Job); {
		case a.Job.Name == "" && !r.listed:
		case len(found) == 0 && m.Status != nil:
			continue // it had ended, and so was not listed
		case len(found) == 0:
			return fmt.Errorf("after: the workload has no job %s", a.Job)
		case len(found) > 1:
			return fmt.Errorf("after: %d jobs are named %s: give each a name of its own", len(found), a.Job)
		default:
			up := &r.offers[found[0]]
			if up.at > r.now {
				return fmt.Errorf("after: job %s is submitted only later, at %s", a.Job, api.Duration(up.at-r.origin))
			}
			if r.offer(found[0]); up.id == 0 {
				return fmt.Errorf("after: job %s was refused, or itself waits for this one", a.Job)
			}
			a.Job = api.JobRef{ID: up.id}
		}
		m.After = append(m.After, a)
	}
	return nil
}
