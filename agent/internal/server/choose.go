package server

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// choice is a job that a selection takes in.
type choice struct {
	job *state.Job
	// tasks is zero for the whole job.
	tasks api.Array
	// named is set if the job was asked for by itself, and so deserves an error if nothing can be done to it.
	named bool
}

// choose lists a selection's jobs by id, and the named ones that do not
// exist. A job that has ended is chosen only if it is named, or with ended; that of a service, only if it is named.
func choose(s *state.State, sel api.Selection, who caller, ended bool) (chosen []choice, missing []api.Outcome) {
	return reach{ended: ended}.choose(s, sel, who)
}

// reach says which jobs a range or a filter takes in, beside the plain ones that have not ended.
type reach struct {
	ended, services bool
	// since leaves out those that ended earlier.
	since state.Time
}

func (r reach) takes(j *state.Job) bool {
	return (j.Ended == 0 || r.ended && j.Ended >= r.since) && (j.Spec.Service == "" || r.services)
}

func (r reach) choose(s *state.State, sel api.Selection, who caller) (chosen []choice, missing []api.Outcome) {
	add := func(jobs iter.Seq[*state.Job], tasks api.Array, named bool) {
		for j := range jobs {
			if (named || r.takes(j)) && matches(sel, j) {
				chosen = append(chosen, choice{j, tasks, named})
			}
		}
	}
	switch {
	case len(sel.Jobs) > 0:
	case r.since != 0:
		add(s.Unfinished(), api.Array{}, false)
		add(s.FinishedSince(r.since), api.Array{}, false)
	default:
		add(s.JobsAfter(0, r.ended), api.Array{}, false)
	}
	var ranges []api.Target
	for _, t := range sel.Jobs {
		if t.Last {
			if _, t.From = s.UserJobs(who.UID); t.From == 0 {
				missing = append(missing, refusedFor(0, api.NotFound.Errorf("%s has submitted no job, so there is no last one", who.Name)))
				continue
			}
			t.To = t.From
		}
		if !t.Single() {
			ranges = append(ranges, t)
		} else if _, err := s.FindJob(t.From); err != nil {
			missing = append(missing, refusedFor(t.From, err))
		} else {
			add(s.Jobs(t.From, t.To), t.Tasks, true)
		}
	}
	// However the ranges overlap, no job is walked twice.
	slices.SortFunc(ranges, func(a, b api.Target) int { return cmp.Compare(a.From, b.From) })
	var next api.JobID
	for _, t := range ranges {
		add(s.Jobs(max(t.From, next), t.To), api.Array{}, false)
		next = max(next, t.To+1)
	}
	slices.SortStableFunc(chosen, func(a, b choice) int { return cmp.Compare(a.job.ID, b.job.ID) })
	return slices.CompactFunc(chosen, func(a, b choice) bool { return a.job == b.job && a.tasks.String() == b.tasks.String() }), missing
}

// A window is a part of a list of jobs: of those after an id, the newest or the oldest so many. A limit of 0 is none.
type window struct {
	after  api.JobID
	oldest bool
	limit  int
}

// list is choose for whole jobs. Unless ids or a time are given, it looks at no job beyond the window.
func (r reach) list(s *state.State, sel api.Selection, who caller, w window) (jobs []*state.Job, _ error) {
	if len(sel.Jobs) > 0 || r.since != 0 {
		chosen, missing := r.choose(s, sel, who)
		if len(missing) > 0 {
			return nil, api.NotFound.Errorf("%s", missing[0].Error)
		}
		for _, ch := range chosen {
			if ch.job.ID > w.after {
				jobs = append(jobs, ch.job)
			}
		}
		jobs = slices.Compact(jobs)
		n := min(cmp.Or(w.limit, len(jobs)), len(jobs))
		if w.oldest {
			return jobs[:n], nil
		}
		return jobs[len(jobs)-n:], nil
	}
	candidates := s.LatestJobs(r.ended)
	if w.oldest {
		candidates = s.JobsAfter(w.after, r.ended)
	}
	for j := range candidates {
		if !r.takes(j) || !matches(sel, j) {
			continue
		}
		if jobs = append(jobs, j); len(jobs) == w.limit {
			break
		}
	}
	if !w.oldest {
		slices.Reverse(jobs)
	}
	return jobs, nil
}

func matches(sel api.Selection, j *state.Job) bool {
	return (sel.User == "" || sel.User == j.Owner.Name) && (sel.Queue == "" || state.Within(j.Spec.Queue, sel.Queue)) &&
		(sel.Name == "" || sel.Name == j.Spec.Name) && sel.Selector.Matches(j.Spec.Labels)
}
