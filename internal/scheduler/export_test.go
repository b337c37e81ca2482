package scheduler

import "github.com/muster/muster/api"

// Impoverish makes the next pass resume the latest if it may, as in a pool that is too large for a whole one.
func (sch *Scheduler) Impoverish() { sch.credit, sch.smallHosts = -mostCredit, -1 }

// Resumptions rises with each pass that is resumed.
func (sch *Scheduler) Resumptions() int { return sch.resumptions }

// FirstInLine gives, for each leaf in which several users wait, the job that is found to be first and that which a look at every class
// gives. A third of the jobs are passed over, by salt.
func (sch *Scheduler) FirstInLine(salt int) map[string][2]api.JobID {
	p, jobs := sch.last, map[string][2]api.JobID{}
	counts := func(w waiter) bool { return (int(w.job)+salt)%3 != 0 }
	for _, q := range sch.leaves {
		sticky := q.sticky
		found, first := p.firstInLine(q, nil, counts), (*class)(nil)
		for _, c := range q.classes {
			if p.rank(c); counts(c.waiter()) && (first == nil || q.before(c, first)) {
				first = c
			}
		}
		if q.sticky = sticky; len(q.standings.ranking) > 1 && first != nil {
			jobs[q.name] = [2]api.JobID{found.first.job, first.first.job}
		}
	}
	return jobs
}
