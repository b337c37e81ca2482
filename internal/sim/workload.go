package sim

import (
	"cmp"
	"strconv"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// Workload is a pool and the jobs that come to it. Of two nodes, queues, reservations or balancers of one name, the later counts.
type Workload struct {
	Nodes        []Sourced[Node]
	Queues       []Sourced[api.Queue]
	Reservations []Sourced[api.Reservation]
	Balancers    []Sourced[api.Balancer]
	Policy       Sourced[api.Policy]
	Jobs         []*Sourced[Job]
	// Services may have several of one name, each of which is applied at its own time.
	Services []Sourced[Service]
	// Trace adds a node and jobs, if it is not nil.
	Trace *Trace
}

// Add puts the manifests of another workload behind its own.
func (w *Workload) Add(later *Workload) {
	for _, v := range later.Services {
		v.Object.JobsBefore += len(w.Jobs)
		w.Services = append(w.Services, v)
	}
	w.Nodes, w.Queues, w.Jobs = append(w.Nodes, later.Nodes...), append(w.Queues, later.Queues...), append(w.Jobs, later.Jobs...)
	w.Reservations, w.Balancers = append(w.Reservations, later.Reservations...), append(w.Balancers, later.Balancers...)
	if later.Policy.Source != "" {
		w.Policy = later.Policy
	}
}

// Sourced is an object, and the file and line that messages about it name.
type Sourced[T any] struct {
	Source string
	Object T
}

// Node is one or more hosts that are alike. One that a live pool has printed has a status in place of resources.
type Node struct {
	api.Node
	// Count makes it so many, named NAME-1 and up.
	Count *int `json:"count"`
	// Resources has no limit of memory where Mem is 0, nor of scratch where Scratch is.
	Resources api.Amounts `json:"resources"`
	// NUMA is the number of equal NUMA nodes.
	NUMA *int `json:"numa"`
	// NUMAPolicy and Oversell are the agent's flags.
	NUMAPolicy api.NUMAPolicy `json:"numaPolicy"`
	Oversell   *float64       `json:"oversell"`
	Sim        struct {
		// Fail is when it falls silent for good.
		Fail *api.Duration `json:"fail"`
	} `json:"sim"`
}

// Job is a job and what only the future knows of it. One that a live pool has printed has a status, which stands in for what Sim leaves out.
type Job struct {
	api.Job
	Sim Future `json:"sim"`
}

// Future is when a job or a service comes, and how its tasks go.
type Future struct {
	Submit *api.Duration `json:"submit"`
	// Runtime is how long each attempt takes. If it is nil they do not end by themselves.
	Runtime *api.Duration `json:"runtime"`
	// Usage is what each attempt demands. If it is nil they use just what they book.
	Usage *Usage `json:"usage"`
}

// Service is one form of a service, and when that is applied.
type Service struct {
	api.Service
	Sim Future `json:"sim"`
	// JobsBefore is the number of the workload's jobs that stand before it, which come first at the same instant.
	JobsBefore int `json:"-"`
}

// size is the number of its tasks, within bounds even if it is not valid.
func (j *Job) size() int { return min(max(j.TaskCount(), 1), limit.ArrayTasks) }

// Trace is the log of a machine that had only CPUs to give.
type Trace struct {
	Source string
	CPUs   int
	Jobs   []TraceJob
}

// TraceJob is far smaller than a [Job], since a trace may have millions.
type TraceJob struct {
	Line, Number, User, CPUs int
	Submit, Runtime, Limit   time.Duration
}

// traceNode is the name of a trace's one node.
const traceNode = "trace"

func (t *Trace) node() Sourced[Node] {
	return Sourced[Node]{t.Source, Node{Node: api.Node{Name: traceNode}, Resources: api.Amounts{CPUs: api.CPUs(t.CPUs) * api.CPU}}}
}

func (w *Workload) jobCount() int {
	if w.Trace == nil {
		return len(w.Jobs)
	}
	return len(w.Jobs) + len(w.Trace.Jobs)
}

// job returns a copy of one of the manifests or, past their end, of the trace's jobs.
func (w *Workload) job(i int) Job {
	if i < len(w.Jobs) {
		return w.Jobs[i].Object
	}
	t := &w.Trace.Jobs[i-len(w.Jobs)]
	j := Job{Job: api.Job{
		Name: strconv.Itoa(t.Number), User: strconv.Itoa(t.User),
		Resources: api.Resources{CPUs: api.CPUs(t.CPUs) * api.CPU}, Time: api.Duration(t.Limit),
	}}
	j.Sim.Submit, j.Sim.Runtime = (*api.Duration)(&t.Submit), (*api.Duration)(&t.Runtime)
	return j
}

func (w *Workload) jobSource(i int) string {
	if i < len(w.Jobs) {
		return w.Jobs[i].Source
	}
	return w.Trace.Source + ":" + strconv.Itoa(w.Trace.Jobs[i-len(w.Jobs)].Line)
}

// origin is the date of second 0: the first submission to a live pool, else the midnight in UTC before the first date that is named.
func (w *Workload) origin() time.Time {
	var submitted, named time.Time
	note := func(earliest *time.Time, t time.Time) {
		if t.Year() > 1970 && (earliest.IsZero() || t.Before(*earliest)) {
			*earliest = t
		}
	}
	for i := range w.Jobs {
		j := &w.Jobs[i].Object
		if note(&named, j.Begin); j.Status != nil {
			note(&submitted, j.Status.Submitted)
		}
	}
	for _, r := range w.Reservations {
		note(&named, r.Object.Start)
	}
	return cmp.Or(submitted, named.UTC().Truncate(24*time.Hour), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC))
}
