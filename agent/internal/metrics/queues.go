package metrics

import (
	"cmp"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// backlog sums up a queue's own unfinished jobs.
type backlog struct {
	pendingJobs, runningJobs   int
	pendingTasks, runningTasks int
	longestWait                time.Duration
}

func backlogsOf(s *state.State, now state.Time) map[string]*backlog {
	backlogs := map[string]*backlog{}
	for q := range s.Queues() {
		backlogs[q.Name] = &backlog{}
	}
	for j := range s.Unfinished() {
		b := backlogs[j.Spec.Queue]
		switch {
		case j.Spec.Service != "": // it has replicas, and is no job to its user
		case j.Running > 0:
			b.runningJobs++
		default:
			b.pendingJobs++
		}
		b.pendingTasks += j.Counts().Pending
		b.runningTasks += j.Running
		b.longestWait = max(b.longestWait, j.LongestWait(now))
	}
	return backlogs
}

// queue is all that a scrape knows of one.
type queue struct {
	scheduler.Share
	*backlog
	leader.QueueCounts
	rules *state.Rules
}

func eachQueue(read func(*queue, writer)) func(*pool, writer) {
	return func(p *pool, w writer) {
		var q queue
		for _, share := range p.Shares {
			q = queue{share, p.backlogs[share.Queue], p.Queues[share.Queue], p.State.Queue(share.Queue).Rules}
			read(&q, w)
		}
	}
}

// eachLeaf passes over the queues that hold no jobs of their own, so that a sum over all counts nothing twice.
func eachLeaf(read func(*queue, writer)) func(*pool, writer) {
	return eachQueue(func(q *queue, w writer) {
		if q.Leaf {
			read(q, w)
		}
	})
}

// limits writes an amount of those resources of which an admin has set one, that is, not left unset.
func (q *queue) limits(w writer, amount, set state.Resources, unset int64) {
	for k := range state.Kinds {
		if set.Of(k) != unset {
			w.amount(amount, k, q.Queue)
		}
	}
}

func queueMetrics() []metric[*pool] {
	amounts := labels{"queue", "resource"}
	return []metric[*pool]{
		{gauge("queue_deserved", amounts, "A queue's share of the pool, in CPUs, bytes and GPUs."),
			eachQueue(func(q *queue, w writer) { w.amounts(q.Deserved, q.Queue) })},
		{gauge("queue_booked", amounts, "What the tasks in and beneath a queue have booked, in CPUs, bytes and GPUs."),
			eachQueue(func(q *queue, w writer) { w.amounts(q.Booked, q.Queue) })},
		{gauge("queue_demand", amounts, "What is booked in and beneath a queue, and what tasks that could start now ask for."),
			eachQueue(func(q *queue, w writer) { w.amounts(q.Demand, q.Queue) })},
		{gauge("queue_guarantee", amounts, "A queue's guarantee, where one is set."),
			eachQueue(func(q *queue, w writer) { q.limits(w, q.rules.Guarantee, q.rules.Guarantee, 0) })},
		{gauge("queue_guarantee_kept", amounts, "What the pool can really keep for a queue, where a guarantee is set."),
			eachQueue(func(q *queue, w writer) { q.limits(w, q.Guarantee, q.rules.Guarantee, 0) })},
		{gauge("queue_capability", amounts, "The most that a queue may hold, where that is set."),
			eachQueue(func(q *queue, w writer) { q.limits(w, q.rules.Capability, q.rules.Capability, state.Unbounded) })},
		{gauge("queue_jobs", labels{"queue", "state"}, "Jobs that have not ended, by whether any of their tasks runs."),
			eachLeaf(func(q *queue, w writer) {
				w.put(float64(q.pendingJobs), q.Queue, string(api.Pending))
				w.put(float64(q.runningJobs), q.Queue, string(api.Running))
			})},
		{gauge("queue_tasks", labels{"queue", "state"}, "Tasks that run, that wait for the pool, or that are blocked by something of their own job."),
			eachLeaf(func(q *queue, w writer) {
				w.put(float64(q.runningTasks), q.Queue, string(api.Running))
				w.put(float64(q.Waiting), q.Queue, "waiting")
				w.put(float64(max(q.pendingTasks-q.Waiting, 0)), q.Queue, "blocked")
			})},
		{gauge("queue_longest_wait_seconds", labels{"queue"}, "How long the oldest waiting task has waited for the pool."),
			eachLeaf(func(q *queue, w writer) { w.put(q.longestWait.Seconds(), q.Queue) })},
		{histogram("queue_wait_seconds", labels{"queue"}, "How long attempts had waited for the pool when they were placed."),
			eachLeaf(func(q *queue, w writer) { w.histogram(q.Waits, &leader.WaitBounds, q.Queue) })},
		{counter("queue_attempts_total", labels{"queue", "outcome"}, "Attempts that have ended, by outcome."),
			eachLeaf(func(q *queue, w writer) {
				for i, reason := range leader.Outcomes {
					w.put(float64(q.Ends[i]), q.Queue, cmp.Or(string(reason), string(api.Succeeded)))
				}
			})},
		{counter("queue_evictions_total", labels{"queue", "cause"}, "Attempts that were evicted, by cause."),
			eachLeaf(func(q *queue, w writer) {
				for i, cause := range leader.Causes {
					w.put(float64(q.Evictions[i]), q.Queue, string(cause))
				}
			})},
		{counter("queue_resizes_total", labels{"queue", "resource", "direction"}, "Changes to the bookings of running tasks."),
			eachLeaf(func(q *queue, w writer) {
				for k := range state.GPUs {
					w.put(float64(q.Grown[k]), q.Queue, k.String(), "up")
					w.put(float64(q.Shrunk[k]), q.Queue, k.String(), "down")
				}
			})},
	}
}
