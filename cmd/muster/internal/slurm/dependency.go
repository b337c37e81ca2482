package slurm

import (
	"cmp"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

const badDependency = "Job dependency problem"

// A wait is one job of a --dependency.
type wait struct {
	on   jobRef
	when api.AfterWhen
}

func parseDependency(text string) (waits []wait, singleton bool, err error) {
	if strings.Contains(text, "?") {
		return nil, false, rejectf("--dependency=%s is not supported: a job waits for all of its dependencies, and not for one of several", text)
	}
	for _, term := range splitList(text) {
		kind, ids, hasKind := strings.Cut(strings.ToLower(term), ":")
		if !hasKind {
			kind, ids = "afterany", kind
		}
		when, known := map[string]api.AfterWhen{
			"after": api.AfterStart, "afterany": api.AfterAny, "afterburstbuffer": api.AfterAny,
			"afterok": api.AfterSuccess, "afternotok": api.AfterFailure, "aftercorr": api.AfterEach,
		}[kind]
		if !hasKind && (ids == "singleton" || ids == "0") {
			singleton = singleton || ids == "singleton"
			continue
		}
		for id := range strings.SplitSeq(ids, ":") {
			id, delay, _ := strings.Cut(id, "+")
			ref, ok := parseJobRef(id)
			if !known || !ok || ref.step != "" {
				return nil, false, unplaceable{"", badDependency}
			} else if strings.Trim(delay, "0") != "" {
				return nil, false, rejectf("--dependency=%s is not supported: there is no delay after another job; use --begin", term)
			}
			waits = append(waits, wait{ref, when})
		}
	}
	if len(waits) > limit.After {
		return nil, false, rejectf("--dependency names %d jobs; the limit is %d", len(waits), limit.After)
	}
	return waits, singleton, nil
}

// addDependencies needs the job's name, user and array.
func (s *session) addDependencies(r *request, job *api.Job) error {
	waits, singleton, err := parseDependency(r.Dependency)
	if err != nil {
		return err
	}
	var ids []api.JobID
	for _, w := range waits {
		ids = append(ids, w.on.job)
	}
	awaited, err := s.jobsAmong(ids, api.JobQuery{Brief: true, Quick: true})
	if err != nil {
		return err
	}
	known := map[api.JobID]api.Job{}
	for _, other := range awaited {
		known[other.ID] = other
	}
	for _, w := range waits {
		other, exists := known[w.on.job]
		if !exists { // Slurm takes a job that it has forgotten as done
			r.warnf("there is no job %d, so the dependency on it is dropped", w.on.job)
			continue
		}
		if w.when == api.AfterEach && (job.Array.IsZero() || other.Array.IsZero()) {
			w.when = api.AfterSuccess
		}
		after := api.After{Job: api.JobRef{ID: w.on.job}, When: w.when}
		if w.on.tasks.IsZero() || w.on.tasks.SameIndexes(other.Array) {
			job.After = append(job.After, after)
			continue
		} else if w.when == api.AfterStart || w.when == api.AfterEach || len(job.After)+w.on.tasks.Len() > limit.After {
			return rejectf("--dependency on %s is not supported: afterok, afternotok and afterany take up to %d single tasks", w.on, limit.After)
		}
		for position := range w.on.tasks.Len() {
			after.Task = new(w.on.tasks.Index(position))
			job.After = append(job.After, after)
		}
	}
	if !singleton {
		return nil
	}
	namesakes, err := s.client().Jobs(s.ctx, api.JobQuery{Selection: api.Selection{Name: job.Name, User: cmp.Or(job.User, ownName())}, Brief: true, Quick: true})
	for _, other := range namesakes {
		job.After = append(job.After, api.After{Job: api.JobRef{ID: other.ID}, When: api.AfterAny})
	}
	return err
}
