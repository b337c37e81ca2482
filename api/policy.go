package api

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster/muster/internal/limit"
)

// Policy holds the settings of the whole pool. Applying it replaces it:
// a field left out returns to its default.
type Policy struct {
	Kind string `json:"kind"`
	// Placement is [PlacePack] if empty.
	Placement Placement `json:"placement,omitempty"`
	// NUMAWeight multiplies the score for a narrow set of NUMA nodes: 1 if nil.
	NUMAWeight *int `json:"numaWeight,omitempty"`
	// Prefer adds to every job's own.
	Prefer []Preference `json:"prefer,omitempty"`
	// Resources are counted across the pool.
	Resources Counted `json:"resources,omitempty"`
	// Preempt lets a job evict those of lower priority in its queue.
	Preempt bool `json:"preempt,omitempty"`
	// Reclaim lets a queue evict from those that hold more than they deserve.
	Reclaim bool `json:"reclaim,omitempty"`
	// Backfill is [BackfillSafe] if empty.
	Backfill BackfillMode `json:"backfill,omitempty"`
	// Routes choose the queue of a job that names none; the first that matches wins. DefaultQueue takes the rest.
	Routes       []Route `json:"routes,omitempty"`
	DefaultQueue string  `json:"defaultQueue,omitempty"`
	// Grace is the time from SIGTERM to SIGKILL when a task is stopped: 30s if nil.
	Grace *Duration `json:"grace,omitempty"`
	// LostAfter is how long a node may be silent before its tasks are given up: 10m if zero.
	LostAfter Duration `json:"lostAfter,omitzero"`
	History   History  `json:"history,omitzero"`
	Limits    Limits   `json:"limits,omitzero"`
}

// BackfillMode says which jobs may pass one that does not fit.
type BackfillMode string

// The modes of backfill.
const (
	BackfillSafe   BackfillMode = "safe"   // those that cannot delay it
	BackfillGreedy BackfillMode = "greedy" // any that fit, so that large jobs can starve
	BackfillNone   BackfillMode = "none"   // none of its queue
)

// Route sends the jobs that match all of its other fields to Queue.
type Route struct {
	User  string `json:"user,omitempty"`
	Group string `json:"group,omitempty"`
	// Selector is matched against the job's labels.
	Selector Selector `json:"selector,omitzero"`
	Queue    string   `json:"queue"`
}

// History bounds the finished jobs that the pool remembers, with their output.
type History struct {
	// Age is 30d if zero.
	Age Duration `json:"age,omitzero"`
	// Jobs is 100,000 if zero.
	Jobs int `json:"jobs,omitempty"`
	// Instances is the ended instances of each workflow: 200 if zero. Of others only the outcome is kept.
	Instances int `json:"instances,omitempty"`
	// Events is the events that are kept of each sort, whatever their age: 20,000 if zero.
	Events int `json:"events,omitempty"`
}

// Limits are the limits that an admin can change.
type Limits struct {
	// WaitingJobs bounds each user's unfinished jobs: 250,000 if zero.
	WaitingJobs int `json:"waitingJobs,omitempty"`
	// Output bounds what a node keeps of one attempt's output: 64M if zero.
	Output Size `json:"output,omitzero"`
}

func (*Policy) kind() string { return KindPolicy }

// Validate checks what can be checked without a pool.
func (p *Policy) Validate() error {
	switch {
	case p.Grace != nil && *p.Grace < 0:
		return fmt.Errorf("grace is %s; it must not be negative", p.Grace)
	case p.LostAfter != 0 && time.Duration(p.LostAfter) < limit.Silence:
		return fmt.Errorf("lostAfter is %s; the least is %s, after which a node is unreachable", p.LostAfter, limit.Silence)
	case p.History.Age < 0 || p.History.Jobs < 0 || p.History.Instances < 0:
		return fmt.Errorf("history is %s, %d jobs and %d instances; none may be negative", p.History.Age, p.History.Jobs, p.History.Instances)
	case p.History.Events < 0 || p.History.Events > maxEvents:
		return fmt.Errorf("history.events is %d; it must be from 1 to %d", p.History.Events, maxEvents)
	case p.NUMAWeight != nil && (*p.NUMAWeight < 0 || *p.NUMAWeight > limit.Weight):
		return fmt.Errorf("numaWeight is %d; it must be from 0 to %d", *p.NUMAWeight, limit.Weight)
	case p.Limits.WaitingJobs < 0:
		return fmt.Errorf("limits.waitingJobs is %d; it must not be negative", p.Limits.WaitingJobs)
	case p.Limits.Output != 0 && p.Limits.Output < MiB:
		return fmt.Errorf("limits.output is %d bytes, and the least is 1M: give a unit, such as 64M", int64(p.Limits.Output))
	}
	if len(p.Routes) > limit.Listed {
		return fmt.Errorf("routes has %d entries; the limit is %d", len(p.Routes), limit.Listed)
	}
	for i, r := range p.Routes {
		if err := cmp.Or(checkQueueName("queue", r.Queue), checkLine("user", r.User), checkLine("group", r.Group)); err != nil {
			return fmt.Errorf("route %d: %w", i+1, err)
		}
	}
	return cmp.Or(
		checkKind(p.Kind, KindPolicy), checkQueueName("defaultQueue", cmp.Or(p.DefaultQueue, DefaultQueue)),
		checkChoice("backfill", p.Backfill, BackfillSafe, BackfillGreedy, BackfillNone),
		checkChoice("placement", p.Placement, PlacePack, PlaceBalance), checkPreferences(p.Prefer), within("resources", p.Resources.Validate()),
	)
}
