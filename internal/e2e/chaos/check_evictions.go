package chaos

import "github.com/muster/muster/api"

// Only the jobs of these queues may be evicted. Those of the second all have one priority, so there it is by reclaim.
const (
	rankedQueue = "rivals/ranked"
	flatQueue   = "rivals/flat"
)

func (s submission) evictable() bool { return s.Queue == rankedQueue || s.Queue == flatQueue }

// record returns what the pool says of an attempt.
func (d *dossier) record(task taskName, number int) (api.Task, bool) {
	for _, j := range d.jobs[task.submission] {
		for _, t := range j.Tasks {
			if t.Index == task.index && t.Attempt == number {
				return t, true
			}
		}
	}
	return api.Task{}, false
}

// evicted reports whether the pool was free to evict an attempt, and its node says that it was told to stop it.
func (d *dossier) evicted(a attempt) bool {
	t, _ := d.record(taskName{a.Name, a.Index}, a.Number)
	return d.submission[a.Name].evictable() && t.Reason == api.ReasonEvicted
}

// evictionsBefore bounds how many of a task's earlier attempts were evicted. A node
// may have no record of one that never started, and also stops those that were lost.
func (d *dossier) evictionsBefore(task taskName, number int, by instant) (least, most int) {
	s := d.submission[task.submission]
	for earlier := 1; earlier < number && s.evictable(); earlier++ {
		t, recorded := d.record(task, earlier)
		if !recorded || t.Reason == api.ReasonEvicted {
			most++
		}
		if t.Reason == api.ReasonEvicted && !d.mayLose(s, t.Node, by) {
			least++
		}
	}
	return least, most
}
