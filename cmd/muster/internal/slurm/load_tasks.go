package slurm

import (
	"context"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// startedTasks asks the nodes about a job's tasks, but not about those beyond the indexes that refs name.
func startedTasks(ctx context.Context, client *api.Client, job *api.Job, refs []jobRef) (tasks []api.Task, err error) {
	first, last := 0, limit.Index
	if len(refs) > 0 && !slices.ContainsFunc(refs, func(r jobRef) bool { return r.tasks.IsZero() }) {
		first, last = last, first
		for _, r := range refs {
			first, last = min(first, r.tasks.Index(0)), max(last, r.tasks.Index(r.tasks.Len()-1))
		}
	}
	for first <= last {
		limit := min(last-first+1, api.MaxTaskPage)
		page, err := client.Tasks(ctx, job.ID, api.TaskQuery{Started: true, Quick: true, From: first, Limit: limit})
		if api.CodeOf(err) == api.NotFound { // it was forgotten just now
			return nil, nil
		} else if tasks = append(tasks, page...); err != nil || len(page) < limit {
			return tasks, err
		}
		first = page[len(page)-1].Index + 1
	}
	return tasks, nil
}

// withRecords adds to a job's entries what its tasks have used, and the tasks of an array that have ended.
// The records are newer than the entries, so a task that has moved on meanwhile is left as it was.
func withRecords(job *api.Job, entries []*entry, records []api.Task) []*entry {
	recorded := make(map[int]*api.Task, len(records))
	for i, t := range records {
		recorded[t.Index] = &records[i]
	}
	var waiting spanList
	running := map[int]bool{}
	for _, e := range entries {
		if e.state == api.Pending && !e.lone {
			waiting = e.indexes
		}
		for i, t := range e.tasks {
			if running[t.Index] = true; recorded[t.Index] != nil && recorded[t.Index].Attempt == t.Attempt {
				e.tasks[i].Usage = recorded[t.Index].Usage
			}
		}
	}
	if !isArray(job) || job.Status.Service != "" {
		return entries
	}
	slurm := new(detailsOf(job))
	for _, t := range records {
		if t.State.Ended() && !running[t.Index] && !waiting.has(t.Index) {
			entries = append(entries, taskEntry(job, slurm, t))
		}
	}
	if unstarted := indexesOf(job.Array, job.Status.Tasks.Cancelled).keep(func(index int) bool { return recorded[index] == nil }); len(unstarted) > 0 {
		e := &entry{job: job, slurm: slurm, indexes: unstarted, state: api.Cancelled, ended: job.Status.Ended}
		if job.Status.State == api.Cancelled {
			e.reason, e.message = job.Status.Reason, job.Status.Message
		}
		entries = append(entries, e)
	}
	return entries
}
