package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// replicaSet names a service's replicas, as "web", "web.2", "web.1-3" or "service/web" does.
type replicaSet struct {
	service string
	// indexes is zero for all.
	indexes api.Array
}

// namesService tells a service from a job, whose id starts with a digit or is last.
func namesService(arg string) bool {
	name, _, _ := strings.Cut(arg, ".")
	return strings.HasPrefix(name, "service/") || api.ValidateServiceName(name) == nil
}

func parseReplicas(arg string) (set replicaSet, err error) {
	name, indexes, some := strings.Cut(strings.TrimPrefix(arg, "service/"), ".")
	if err := api.ValidateServiceName(name); err != nil {
		return set, usageError{err}
	}
	if set.service = name; some {
		if set.indexes, err = api.ParseArray(indexes); err != nil || set.indexes.Limit > 0 {
			return set, usagef("%q names no replica: after the dot comes an index (%s.2) or a range of them (%[2]s.1-3)", arg, name)
		}
	}
	return set, nil
}

func (s replicaSet) String() string {
	if s.indexes.IsZero() {
		return s.service
	}
	return s.service + "." + s.indexes.String()
}

// single reports whether it names one replica.
func (s replicaSet) single() bool { return !s.indexes.IsZero() && s.indexes.Len() == 1 }

func replicaName(t api.Task) string { return fmt.Sprintf("%s.%d", t.Replica.Service, t.Index) }

// replicas lists those of a set that wait or run. If it names indexes, and q does not narrow it, there is at least one.
func (a *app) replicas(ctx context.Context, set replicaSet, q api.TaskQuery) ([]api.Task, error) {
	q.Limit = api.MaxTaskPage
	pages := pageTasks(set.indexes, q, func(q api.TaskQuery) ([]api.Task, error) { return a.client().Replicas(ctx, set.service, q) })
	var tasks []api.Task
	for task, err := range pages {
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	if len(tasks) == 0 && !set.indexes.IsZero() && q.State == "" {
		return nil, api.NotFound.Errorf("service %s has no replica %s: `muster get tasks %[1]s` lists them", set.service, set.indexes)
	}
	return tasks, nil
}

// runningReplicas lists at least one.
func (a *app) runningReplicas(ctx context.Context, set replicaSet) ([]api.Task, error) {
	tasks, err := a.replicas(ctx, set, api.TaskQuery{Quick: true})
	tasks = slices.DeleteFunc(tasks, func(t api.Task) bool { return t.State != api.Running })
	if err == nil && len(tasks) == 0 {
		err = fmt.Errorf("no replica of %s is running: see `muster why %s`", set, set.service)
	}
	return tasks, err
}

// eachReplica does something to each replica that list finds for some arguments, and prints those for which it worked.
func (a *app) eachReplica(args []string, done string, list func(replicaSet) ([]api.Task, error), do func(api.Task) error) error {
	var names []string
	tasks := map[string]api.Task{}
	for _, arg := range args {
		set, err := parseReplicas(arg)
		if err != nil {
			return err
		}
		found, err := list(set)
		if err != nil {
			return err
		}
		for _, t := range found {
			if _, twice := tasks[replicaName(t)]; !twice {
				names, tasks[replicaName(t)] = append(names, replicaName(t)), t
			}
		}
	}
	return a.eachNamed(kindService, names, done, func(name string) error { return do(tasks[name]) })
}

func (a *app) rankReplicas(ctx context.Context, args []string, cost int) error {
	return a.eachReplica(args, "updated", func(set replicaSet) ([]api.Task, error) {
		if set.indexes.IsZero() {
			return nil, usagef("a deletion cost ranks a replica among the others: name one, as in %s.0", set)
		}
		return a.replicas(ctx, set, api.TaskQuery{Quick: true})
	}, func(t api.Task) error { return a.client().RankReplica(ctx, t.Replica.Service, t.Index, cost) })
}

func (a *app) signalReplicas(ctx context.Context, args []string, action api.Action) error {
	if !action.IsZero() || slices.ContainsFunc(args, func(arg string) bool { return !namesService(arg) }) {
		return usagef("services are signalled by name alone, and not together with jobs")
	}
	return a.eachReplica(args, "signalled", func(set replicaSet) ([]api.Task, error) { return a.runningReplicas(ctx, set) }, func(t api.Task) error {
		action.Jobs = []api.Target{{From: t.Job, To: t.Job, Tasks: onlyIndex(t.Index)}}
		outcomes, err := a.client().ActOnJobs(ctx, api.Signal, action)
		if err == nil && len(outcomes) > 0 && outcomes[0].Error != "" {
			err = fmt.Errorf("%s: %s", replicaName(t), outcomes[0].Error)
		}
		return err
	})
}

func (a *app) replicaToEnter(ctx context.Context, arg string) (api.Process, error) {
	set, err := parseReplicas(arg)
	if err != nil {
		return api.Process{}, err
	}
	running, err := a.runningReplicas(ctx, set)
	switch {
	case err != nil:
		return api.Process{}, err
	case len(running) > 1:
		return api.Process{}, fmt.Errorf("several replicas of %s are running: name one, as in %s", set, replicaName(running[0]))
	}
	return api.Process{Job: running[0].Job, Index: running[0].Index}, nil
}
