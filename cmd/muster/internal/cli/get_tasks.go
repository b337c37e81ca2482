package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

// tableTasks is how many tasks a table shows unless more are asked for.
const tableTasks = 1000

func (f *getFlags) tasksView(s subject) (view, error) {
	state, err := stateFilter(f.state, taskStates...)
	if err != nil {
		return nil, err
	}
	if len(s.names) != 1 {
		return nil, usagef("get tasks needs one job or service, as in: muster get tasks 12")
	} else if namesService(s.names[0]) {
		return f.replicasView(s, state)
	}
	t, err := parseOne(s.names[0])
	if err != nil {
		return nil, err
	}
	q := api.TaskQuery{State: state, Attempts: f.attempts, Limit: api.MaxTaskPage}
	if limit := f.taskLimit(); limit > 0 {
		q.Limit = min(q.Limit, limit+1) // one more tells whether any are left out
	}
	return func(ctx context.Context, a *app) error {
		job, err := a.jobAndTasks(ctx, t)
		if err != nil {
			return err
		}
		gpus := job.Resources.GPUs > 0 || slices.ContainsFunc(job.Roles, func(r api.Role) bool { return r.Resources.GPUs > 0 })
		return f.printTasks(a, listing[api.Task]{
			items: a.tasks(ctx, job.ID, t.Tasks, q), columns: taskColumns(gpus, len(job.Roles) > 0),
			single: !s.plural && !t.Tasks.IsZero() && t.Tasks.Len() == 1 && !f.attempts,
			none:   fmt.Sprintf("no task of job %d matches", job.ID),
		})
	}, nil
}

// taskLimit is 0 for none.
func (f *getFlags) taskLimit() int {
	if f.limit == 0 && !f.all && !f.format.forPrograms() {
		return tableTasks
	}
	return f.limit
}

// printTasks prints up to the limit, for which the attempts of a task count as one.
func (f *getFlags) printTasks(a *app, l listing[api.Task]) error {
	tasks, limit, more := l.items, f.taskLimit(), false
	l.items = func(yield func(api.Task, error) bool) {
		count, index := 0, -1
		for task, err := range tasks {
			if err == nil && task.Index != index {
				count, index = count+1, task.Index
			}
			if more = limit > 0 && count > limit; more || !yield(task, err) {
				return
			}
		}
	}
	err := l.print(a, *f.format)
	if more && f.limit == 0 {
		a.noticef("these are the first %d tasks: --all shows every one, and --state narrows them", limit)
	}
	return err
}

func taskColumns(gpus, roles bool) []column[api.Task] {
	usage := func(cell func(*api.Usage) string) func(api.Task) string {
		return func(t api.Task) string {
			if t.Usage == nil {
				return ""
			}
			return cell(t.Usage)
		}
	}
	return []column[api.Task]{
		{"TASK", false, func(t api.Task) string { return fmt.Sprintf("%d.%d", t.Job, t.Index) }},
		{"ATTEMPT", false, func(t api.Task) string { return unlessZero(t.Attempt) }},
		{"STATE", false, func(t api.Task) string { return string(t.State) }},
		{"REASON", false, func(t api.Task) string { return string(t.Reason) }},
		{"EXIT", false, func(t api.Task) string { return optional(t.ExitCode) }},
		{"NODE", false, func(t api.Task) string { return t.Node }},
		{"ROLE", !roles, func(t api.Task) string { return t.Role }},
		{"GPUS", !gpus, gpusOf},
		{"PID", true, func(t api.Task) string { return unlessZero(t.PID) }},
		{"CPUSET", true, func(t api.Task) string { return t.CPUSet }},
		{"NUMA", true, func(t api.Task) string { return t.NUMA }},
		{"COUNTED", true, func(t api.Task) string { return countedAmounts(t.Resources) }},
		{"STARTED", true, func(t api.Task) string { return timestamp(t.Started) }},
		{"TIME", false, func(t api.Task) string { return elapsed(t.Started, t.Ended) }},
		{"CPUS", false, func(t api.Task) string { return ifKnown(t.Resources.CPUs > 0, t.Resources.CPUs.String()) }},
		{"CPU-USED", false, func(t api.Task) string { return usedBy(t, func(u api.LoadUsage) string { return roundedCPUs(u.CPUs) }) }},
		{"DEMAND", false, func(t api.Task) string {
			return ifKnown(t.Ended.IsZero(), usedBy(t, func(u api.LoadUsage) string { return roundedCPUs(u.CPUDemand) }))
		}},
		{"MEM", false, func(t api.Task) string { return ifKnown(t.Resources.Mem > 0, t.Resources.Mem.Rounded()) }},
		{"MEM-USED", false, func(t api.Task) string { return usedBy(t, func(u api.LoadUsage) string { return u.Mem.Rounded() }) }},
		{"CPU-TIME", true, usage(func(u *api.Usage) string {
			return api.Duration(time.Duration(u.CPUSeconds * float64(time.Second)).Round(10 * time.Millisecond)).String()
		})},
		{"PEAK-CPU", true, usage(func(u *api.Usage) string { return roundedCPUs(u.PeakCPUs) })},
		{"PEAK-DEMAND", true, usage(func(u *api.Usage) string { return roundedCPUs(u.PeakCPUDemand) })},
		{"PEAK-MEM", true, usage(func(u *api.Usage) string { return cmp.Or(u.PeakMem, u.Mem).Rounded() })},
		{"MEM-LIMIT", true, func(t api.Task) string { return ifKnown(t.MemLimit > 0, t.MemLimit.Rounded()) }},
		{"RESIZES", true, func(t api.Task) string { return unlessZero(t.Resizes) }},
		{"SOURCE", true, usage(func(u *api.Usage) string { return string(u.Source) })},
		{"MESSAGE", true, func(t api.Task) string { return t.Message }},
	}
}

// usedBy is a cell of what an attempt uses now or, once it has ended, of what it used on average.
func usedBy(t api.Task, cell func(api.LoadUsage) string) string {
	u := t.Usage
	switch ran := t.Ended.Sub(t.Started).Seconds(); {
	case u == nil:
		return ""
	case t.Ended.IsZero():
		return cell(api.LoadUsage{CPUs: u.CPUs, CPUDemand: u.CPUDemand, Mem: u.Mem})
	case ran > 0:
		return cell(api.LoadUsage{CPUs: api.CPUs(u.CPUSeconds / ran * float64(api.CPU)), Mem: cmp.Or(u.MeanMem, u.PeakMem)})
	}
	return ""
}

// gpusOf lists a task's GPUs by number, and a fraction as in 1(0.5).
func gpusOf(t api.Task) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(t.GPUs), "[]"), " ", ",")
	if t.Resources.GPUs%api.GPU != 0 {
		return fmt.Sprintf("%s(%s)", list, t.Resources.GPUs)
	}
	return list
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
