package chaos

import (
	"slices"

	"github.com/muster/muster/api"
)

func (d *dossier) retriesBoundRuns(complain complain) {
	for _, a := range d.Attempts {
		retries, runs := d.submission[a.Name].Retries, d.runs[taskName{a.Name, a.Index}]
		_, evictions := d.evictionsBefore(taskName{a.Name, a.Index}, a.Number, a.Started)
		// A lost node may start an attempt after a later one, so only a task that is never evicted has its runs counted.
		if a.Number > retries+evictions+1 || !d.submission[a.Name].evictable() && len(runs) > retries+1 && a == runs[len(runs)-1] {
			complain("%s is one of %d runs of a task with %d retries and at most %d evictions", a, len(runs), retries, evictions)
		}
	}
}

func (d *dossier) attemptsStartOnce(complain complain) {
	for _, a := range d.Attempts {
		for _, b := range d.runs[taskName{a.Name, a.Index}] {
			if a.Job == b.Job && a.Number == b.Number && a.Started < b.Started {
				complain("%s started again as %s", a, b)
			}
		}
	}
}

func (d *dossier) fencedTasksAreAlone(complain complain) {
	for _, a := range d.Attempts {
		if !d.submission[a.Name].Fenced {
			continue
		}
		runs := d.runs[taskName{a.Name, a.Index}]
		if i := slices.IndexFunc(runs, func(b attempt) bool { return b.Started < a.Started && b.Seen > a.Started }); i >= 0 {
			complain("%s started while %s was alive", a, runs[i])
		} else if a.Rival {
			complain("%s found its task's lock taken", a)
		}
	}
}

func (d *dossier) successesWereWritten(complain complain) {
	for _, j := range d.Jobs {
		for _, t := range j.latest() {
			// The pool knows which attempt of an array's task succeeded only while the node has its record.
			wrote := func(a attempt) bool { return a.succeeded() && (t.Attempt == 0 || a.Number == t.Attempt) }
			if (t.State == api.Succeeded || j.Status.State == api.Succeeded) && !slices.ContainsFunc(d.runs[taskName{j.Name, t.Index}], wrote) {
				complain("the pool says that attempt %d of %d.%d (%s) succeeded, and it wrote no such end", t.Attempt, j.ID, t.Index, j.Name)
			}
		}
	}
}

func (d *dossier) failuresHaveCauses(complain complain) {
	for _, j := range d.Jobs {
		// A task's own end is dated by its node, which may have been given up much later.
		s, ended := d.submission[j.Name], j.Status.Ended.Sub(d.Booted)
		for _, t := range j.latest() {
			wrote := func(a attempt) bool {
				return a.Number == t.Attempt && a.Ended != 0 && t.ExitCode != nil && a.Exit == *t.ExitCode
			}
			evictions, _ := d.evictionsBefore(taskName{j.Name, t.Index}, t.Attempt, ended)
			switch {
			case t.State != api.Failed || !j.Status.State.Ended():
			case t.Attempt <= s.Retries+evictions:
				complain("%d.%d (%s) failed for good at attempt %d, with %d retries and %d evictions", j.ID, t.Index, j.Name, t.Attempt, s.Retries, evictions)
			case t.Reason == api.ReasonExit && slices.ContainsFunc(d.runs[taskName{j.Name, t.Index}], wrote):
			case t.Reason == api.ReasonLost && d.mayLose(s, t.Node, ended):
			default:
				complain("nothing explains the end of attempt %d of %d.%d (%s) on %s by %.3f: %s, %s",
					t.Attempt, j.ID, t.Index, j.Name, t.Node, ended.Seconds(), t.Reason, t.Message)
			}
		}
	}
}

// mayStop reports whether the pool had cause, by some time, to end an attempt or to disregard its success.
func (d *dossier) mayStop(a attempt, by instant) bool {
	return d.mayLose(d.submission[a.Name], a.Node, by) || d.evicted(a) || d.gangMayBreak(a, by)
}

func (d *dossier) killsHaveCauses(complain complain) {
	for _, a := range d.Attempts {
		s := d.submission[a.Name]
		if cancelled := s.mayBeCancelled() && s.Cancel.From <= a.Seen+slack; a.Ended == 0 && !cancelled && !d.mayStop(a, a.Seen) {
			complain("%s was killed, though it was not cancelled or evicted, its gang was whole, its keeper lived and its node was not rightly lost", a)
		}
	}
}

func (d *dossier) retriesHaveCauses(complain complain) {
	for _, a := range d.Attempts {
		for _, next := range d.runs[taskName{a.Name, a.Index}] {
			if a.succeeded() && next.Number == a.Number+1 && !d.mayStop(a, next.Started) {
				complain("%s succeeded, its keeper lived and its node was not lost, yet %s followed", a, next)
			}
		}
	}
}
