package cli

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// parseTargets reads ids, ranges and tasks. Commas part them too, up to a dot,
// after which they part indexes.
func parseTargets(args []string) ([]api.Target, error) {
	var targets []api.Target
	for _, arg := range args {
		words := []string{arg}
		if !strings.Contains(arg, ".") {
			words = strings.Split(arg, ",")
		}
		for _, word := range words {
			t, err := parseTarget(word)
			if err != nil {
				return nil, err
			}
			targets = append(targets, t)
		}
	}
	return targets, nil
}

// parseTarget is for where no service will do.
func parseTarget(word string) (api.Target, error) {
	t, err := api.ParseTarget(word)
	switch {
	case err == nil:
		return t, nil
	case namesService(word):
		return t, usagef("%v; for a service there are scale, edit service and delete service", err)
	}
	return t, usageError{err}
}

// parseJobs is parseTargets where single tasks make no sense.
func parseJobs(args []string) ([]api.Target, error) {
	targets, err := parseTargets(args)
	for _, t := range targets {
		if !t.Tasks.IsZero() {
			return nil, usagef("%s names tasks, but this takes whole jobs: leave out the dot and what follows", t)
		}
	}
	return targets, err
}

// parseOne reads a target within one job.
func parseOne(arg string) (api.Target, error) {
	t, err := parseTarget(arg)
	if err == nil && !t.Single() {
		err = usagef("%s is a range, but this takes one job", t)
	}
	return t, err
}

// jobsOf lists the jobs of a target, ended or not, without their environments
// and scripts. There is at least one.
func (a *app) jobsOf(ctx context.Context, t api.Target) ([]api.Job, error) {
	t.Tasks = api.Array{}
	jobs, err := a.client().Jobs(ctx, api.JobQuery{Selection: api.Selection{Jobs: []api.Target{t}}, All: true, Brief: true, Quick: true})
	if err == nil && len(jobs) == 0 {
		err = fmt.Errorf("no job matches %s: see `muster get jobs --all`", t)
	}
	return jobs, err
}

// jobIDs asks the pool only for what the target does not say itself.
func (a *app) jobIDs(ctx context.Context, t api.Target) ([]api.JobID, error) {
	if t.Single() && !t.Last {
		return []api.JobID{t.From}, nil
	}
	jobs, err := a.jobsOf(ctx, t)
	ids := make([]api.JobID, len(jobs))
	for i := range jobs {
		ids[i] = jobs[i].ID
	}
	return ids, err
}

// wholeJob is the id of the one job that arg names.
func (a *app) wholeJob(ctx context.Context, arg string) (api.JobID, error) {
	t, err := parseOne(arg)
	if err != nil {
		return 0, err
	}
	if !t.Tasks.IsZero() {
		return 0, usagef("%s names tasks, but this takes a whole job: see `muster get tasks %[1]s`", t)
	}
	ids, err := a.jobIDs(ctx, t)
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}

// jobAndTasks is the job of a target, which must have at least one of any tasks named.
func (a *app) jobAndTasks(ctx context.Context, t api.Target) (*api.Job, error) {
	jobs, err := a.jobsOf(ctx, t)
	if err != nil {
		return nil, err
	}
	job := &jobs[0]
	if t.Tasks.IsZero() || job.Status.Service != "" { // which indexes replicas have is for the pool to say
		return job, nil
	}
	indexes := job.Array
	if job.IsGang() {
		indexes = firstIndexes(job.TaskCount())
	}
	for position := range t.Tasks.Len() {
		if _, has := indexes.Position(t.Tasks.Index(position)); has {
			return job, nil
		}
	}
	if !job.HasIndexes() {
		return nil, fmt.Errorf("job %d has no task %s: it is not an array", job.ID, t.Tasks)
	}
	return nil, fmt.Errorf("job %d has no task %s: its indexes are %.200s", job.ID, t.Tasks, indexes.Indexes())
}

// firstIndexes is those of the first n members of a gang.
func firstIndexes(n int) api.Array {
	indexes, _ := api.ParseArray(fmt.Sprint("0-", n-1)) // a gang is far smaller than an array may be
	return indexes
}

func onlyIndex(index int) api.Array {
	indexes, _ := api.ParseArray(strconv.Itoa(index)) // the pool has given it
	return indexes
}

// hasIndexes reports whether a job, as the pool lists it, may have other tasks than that of index 0.
func hasIndexes(job *api.Job) bool { return job.HasIndexes() || job.Status.Service != "" }

// programTasks is the tasks to look at where none are named. It is zero, for all, unless only the first runs the program.
func programTasks(job *api.Job) api.Array {
	if job.Launch == api.LaunchFirst {
		return firstIndexes(1)
	}
	return api.Array{}
}

// tasks lists a job's tasks page by page; the limit of q is the size of a page.
// Unless only is zero, it keeps those indexes.
func (a *app) tasks(ctx context.Context, id api.JobID, only api.Array, q api.TaskQuery) iter.Seq2[api.Task, error] {
	return pageTasks(only, q, func(q api.TaskQuery) ([]api.Task, error) { return a.client().Tasks(ctx, id, q) })
}

func pageTasks(only api.Array, q api.TaskQuery, fetch func(api.TaskQuery) ([]api.Task, error)) iter.Seq2[api.Task, error] {
	last := limit.Index
	if !only.IsZero() {
		q.From, last = only.Index(0), only.Index(only.Len()-1)
		q.Limit = min(q.Limit, last-q.From+1)
	}
	return func(yield func(api.Task, error) bool) {
		for q := q; q.From <= last; {
			page, err := fetch(q)
			if err != nil {
				yield(api.Task{}, err)
				return
			}
			for _, task := range page {
				if _, wanted := only.Position(task.Index); (wanted || only.IsZero()) && !yield(task, nil) {
					return
				}
				q.From = task.Index + 1
			}
			if len(page) < q.Limit {
				return
			}
		}
	}
}

// selectionFlags adds the flags that choose jobs by something other than their ids.
func selectionFlags(flags *pflag.FlagSet, s *api.Selection) {
	flags.Func("user", "only the jobs of this `user`", into(&s.User, parseWord))
	flags.Func("queue", "only the jobs in this `queue`, or beneath it", into(&s.Queue, parseWord))
	flags.Func("name", "only the jobs with this `name`", into(&s.Name, parseWord))
	flags.FuncP("selector", "l", "only those whose labels match this `selector`", into(&s.Selector, parseFilter))
}
