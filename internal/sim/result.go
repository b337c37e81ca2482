package sim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// shortRun is the least run time by which a slowdown is reckoned, so that jobs of a second do not drown the rest.
const shortRun = 10 * time.Second

// Result is how a replay went.
type Result struct {
	Figures
	// Refused counts the jobs that the pool did not take. They are in no other figure.
	Refused int `json:"refused"`
	// Duration is the second at which the replay ended.
	Duration float64 `json:"duration"`
	// Queues holds those that took a job, by name.
	Queues []QueueResult `json:"queues"`
	// Left says why jobs still wait, the most common reason first.
	Left []Left `json:"-"`
}

// QueueResult is the part of one queue.
type QueueResult struct {
	Name string `json:"name"`
	Figures
}

// Figures sum some jobs up. Times are in seconds, and shares from 0 to 1.
type Figures struct {
	// Jobs counts a service as one, as Waiting does. A service has neither a wait nor a slowdown.
	Jobs int `json:"jobs"`
	// Placements and Evictions count attempts of tasks.
	Placements int `json:"placements"`
	Evictions  int `json:"evictions"`
	// Resizes counts changes of the bookings of running tasks.
	Resizes int `json:"resizes,omitempty"`
	// Waiting counts the jobs that had tasks still to start at the end.
	Waiting int `json:"waiting"`
	// A wait lasts from submission to the first start; jobs that never started have none.
	MeanWait float64 `json:"meanWait"`
	MaxWait  float64 `json:"maxWait"`
	// MeanBoundedSlowdown is over the jobs that ran and ended.
	MeanBoundedSlowdown float64 `json:"meanBoundedSlowdown"`
	// Utilisation is the booked share of the pool's CPUs from the first submission to the end.
	Utilisation float64 `json:"utilisation"`
	// Allocated is the booked share of the pool at the end.
	Allocated Shares `json:"allocated"`
}

// Shares has a share of each resource. That of memory leaves out the nodes that have no limit.
type Shares struct {
	CPUs float64 `json:"cpus"`
	Mem  float64 `json:"mem"`
	GPUs float64 `json:"gpus"`
}

// Left is the jobs that wait for one reason, with the first as an example.
type Left struct {
	Reason       api.Reason
	Jobs         int
	Job, Message string
}

type tally struct {
	// records has an entry for each job, by its id. Only those of the workload's unfinished jobs have sums.
	records []record
	queues  map[string]*sums
	// first is when the pool first took a job.
	first   state.Time
	refused int
	// done counts those of the workload's tasks that have started or never will.
	tasks, done int
}

type record struct {
	fate
	sums *sums
	// started counts its tasks that have.
	started int
}

type sums struct {
	Figures
	started, ended             int
	wait, slowdown, cpuSeconds float64
	booked                     state.Resources
}

func newTally() tally { return tally{queues: map[string]*sums{}} }

// record returns nil unless the job is an unfinished one of the workload.
func (t *tally) record(id api.JobID) *record {
	if int(id) >= len(t.records) || t.records[id].sums == nil {
		return nil
	}
	return &t.records[id]
}

func seconds(d state.Time) float64 { return time.Duration(d).Seconds() }

func cpuSeconds(cpus api.CPUs, from, to state.Time) float64 {
	return float64(cpus) / float64(api.CPU) * seconds(max(to-from, 0))
}

// enter returns the sums of a queue that has taken work.
func (r *replay) enter(queue string) *sums {
	if r.first = cmp.Or(r.first, r.now); r.queues[queue] == nil {
		r.queues[queue] = &sums{}
	}
	return r.queues[queue]
}

func (r *replay) countJob(j *state.Job, f fate) {
	q := r.enter(j.Spec.Queue)
	q.Jobs++
	r.records = append(r.records, make([]record, int(j.ID)+1-len(r.records))...)
	r.records[j.ID] = record{fate: f, sums: q}
}

func (r *replay) countStart(a *attempt, j *state.Job) {
	record, t := r.record(j.ID), a.task
	if record != nil {
		a.sums = record.sums
	} else {
		a.sums = r.queues[j.Spec.Queue]
	}
	q := a.sums
	q.Placements++
	if record == nil || t.Attempt > 1 {
		return
	}
	if record.started, r.done = record.started+1, r.done+1; record.started == 1 {
		wait := seconds(r.now - j.Submitted)
		q.started, q.wait, q.MaxWait = q.started+1, q.wait+wait, max(q.MaxWait, wait)
	}
}

func (r *replay) countAttempt(a *attempt, end state.Time, event EventType) {
	q := a.sums
	if q.cpuSeconds += cpuSeconds(a.task.Booked.CPUs, a.booked, a.host.upTo(end)); event == EventEvict {
		q.Evictions++
	} else if event == EventResize {
		q.Resizes++
	}
}

// countEnd enters a job that has changed, if it has just ended.
func (r *replay) countEnd(id api.JobID) {
	record := r.record(id)
	if record == nil {
		return
	}
	j := r.state.Job(id)
	if j.Ended == 0 {
		return
	}
	q := record.sums
	record.sums = nil
	if r.done += j.Spec.Array.Len() - record.started; record.started == 0 {
		return
	}
	q.ended++
	q.slowdown += max(1, seconds(j.Ended-j.Submitted)/max(seconds(j.Ended-j.Started), shortRun.Seconds()))
}

func (r *replay) result() *Result {
	result := &Result{Refused: r.refused, Duration: seconds(r.changed - r.origin), Queues: []QueueResult{}, Left: r.countWaiting()}
	var pool sums
	for _, h := range r.pool {
		n := r.state.Node(h.id)
		if n.Drain != nil {
			continue
		}
		pool.cpuSeconds += cpuSeconds(h.size().CPUs, r.first, h.upTo(r.changed))
		alive := r.connected(h.id)
		if alive {
			pool.booked = pool.booked.Plus(state.ResourcesOf(api.Resources(h.size())))
		}
		for _, ref := range r.state.TasksOn(h.id) {
			a := r.running.Get(ref.Job, ref.Position)
			r.countAttempt(a, r.changed, "")
			booked := a.task.Booked
			if h.size().Mem == 0 {
				booked.Mem = 0
			}
			if q := a.sums; alive {
				q.booked = q.booked.Plus(booked)
			}
		}
	}
	var total sums
	for _, name := range slices.Sorted(maps.Keys(r.queues)) {
		total.add(r.queues[name])
		result.Queues = append(result.Queues, QueueResult{name, r.queues[name].within(&pool)})
	}
	result.Figures = total.within(&pool)
	return result
}

func (s *sums) add(o *sums) {
	s.Jobs, s.Placements, s.Evictions, s.Waiting = s.Jobs+o.Jobs, s.Placements+o.Placements, s.Evictions+o.Evictions, s.Waiting+o.Waiting
	s.started, s.ended, s.MaxWait, s.booked = s.started+o.started, s.ended+o.ended, max(s.MaxWait, o.MaxWait), s.booked.Plus(o.booked)
	s.Resizes, s.wait, s.slowdown, s.cpuSeconds = s.Resizes+o.Resizes, s.wait+o.wait, s.slowdown+o.slowdown, s.cpuSeconds+o.cpuSeconds
}

// within works out the means, and the shares of all that the pool had to give.
func (s *sums) within(pool *sums) Figures {
	f, has, of := s.Figures, s.booked, pool.booked
	f.MeanWait, f.MeanBoundedSlowdown = ratio(s.wait, float64(s.started)), ratio(s.slowdown, float64(s.ended))
	f.Allocated = Shares{ratio(has.CPUs, of.CPUs), ratio(has.Mem, of.Mem), ratio(has.GPUs, of.GPUs)}
	if f.Utilisation = ratio(s.cpuSeconds, pool.cpuSeconds); pool.cpuSeconds == 0 { // all happened at one instant
		f.Utilisation = f.Allocated.CPUs
	}
	return f
}

func ratio[T ~int64 | float64](part, whole T) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// countWaiting asks the scheduler why each job that is left waits.
func (r *replay) countWaiting() (left []Left) {
	explainer, counted := r.scheduler.Explainer(), map[string]bool{}
	for j := range r.state.Unfinished() {
		service := j.Spec.Service
		if !j.HasPending() || service == "" && r.record(j.ID) == nil || counted[service] {
			continue
		}
		counted[service] = service != ""
		r.queues[j.Spec.Queue].Waiting++
		reason := explainer.Reason(j)
		i := slices.IndexFunc(left, func(l Left) bool { return l.Reason == reason })
		if i < 0 {
			why, _ := explainer.Why(j.ID, false) // it fails only for a job that does not exist
			i, left = len(left), append(left, Left{Reason: reason, Job: j.Spec.Name, Message: r.plainly(why.Message)})
		}
		left[i].Jobs++
	}
	slices.SortStableFunc(left, func(a, b Left) int { return cmp.Compare(b.Jobs, a.Jobs) })
	return left
}
