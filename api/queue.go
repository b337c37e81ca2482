package api

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/limit"
)

// Queue is a part of the pool. Queues form a tree, and only its leaves take jobs. A queue's
// limits hold for all beneath it together; Order, Defaults and Resize pass down to queues that set none.
type Queue struct {
	Kind string `json:"kind"`
	// Name is a path, such as research/vision. Missing parents are made with defaults.
	Name string `json:"name"`
	// Weight is its claim beside its siblings: 1 if nil.
	Weight *int `json:"weight,omitempty"`
	// Guarantee is kept free for it, even while it is idle.
	Guarantee Resources `json:"guarantee,omitzero"`
	// Capability is the most that it may hold.
	Capability Bounds `json:"capability,omitzero"`
	// Deserved replaces the share that Weight would give.
	Deserved Bounds `json:"deserved,omitzero"`
	// Reclaimable lets other queues take back what it has borrowed: true if nil.
	Reclaimable *bool `json:"reclaimable,omitempty"`
	// PreemptibleOnly refuses jobs that may not be evicted.
	PreemptibleOnly bool `json:"preemptibleOnly,omitempty"`
	// Order applies among jobs of one priority. It is [OrderFair] unless this queue or one above it says otherwise.
	Order Order `json:"order,omitempty"`
	// Require selects the nodes that it may use.
	Require Selector `json:"require,omitzero"`
	// Users lists who may submit, as names and @groups. If it is empty everybody may.
	Users   []string `json:"users,omitempty"`
	PerUser PerUser  `json:"perUser,omitzero"`
	// MaxTime bounds a job's time, and is the time of one that has no other.
	MaxTime Duration `json:"maxTime,omitzero"`
	// MaxPriority is the highest priority that needs no admin. It is [DefaultMaxPriority] unless this queue or one above it says otherwise.
	MaxPriority *int     `json:"maxPriority,omitempty"`
	Defaults    Defaults `json:"defaults,omitzero"`
	// Resize, unless it is nil, replaces that of the queues above it.
	Resize *ResizePolicy `json:"resize,omitempty"`
	// Closed, unless it is nil, has apply close or open the queue. The pool answers with Status instead.
	Closed *bool `json:"closed,omitempty"`

	Status *QueueStatus `json:"status,omitempty"`
}

func (*Queue) kind() string { return KindQueue }

// DefaultMaxPriority is the highest priority that needs no admin, where no queue says.
const DefaultMaxPriority = 100

// Bounds names amounts of some resources, and says nothing of those that are nil.
type Bounds struct {
	CPUs *CPUs `json:"cpus,omitempty"`
	Mem  *Size `json:"mem,omitempty"`
	GPUs *GPUs `json:"gpus,omitempty"`
}

// PerUser bounds what each user holds in a queue.
type PerUser struct {
	CPUs *CPUs `json:"cpus,omitempty"`
	Mem  *Size `json:"mem,omitempty"`
	GPUs *GPUs `json:"gpus,omitempty"`
	// Jobs bounds their unfinished jobs; 0 is no limit.
	Jobs int `json:"jobs,omitempty"`
}

func (p PerUser) bounds() Bounds { return Bounds{p.CPUs, p.Mem, p.GPUs} }

// Defaults is what a job gets if it names none.
type Defaults struct {
	CPUs CPUs `json:"cpus,omitzero"`
	// Mem is booked for each task, and is no hard limit.
	Mem  Size     `json:"mem,omitzero"`
	Time Duration `json:"time,omitzero"`
}

// Order says which of a queue's jobs of one priority goes first.
type Order string

// The orders.
const (
	OrderFair       Order = "fair"        // that of the user with the lowest share, recent use included
	OrderFairTasks  Order = "fair-tasks"  // that of the user with the fewest running tasks
	OrderFIFO       Order = "fifo"        // the oldest
	OrderShortFirst Order = "short-first" // one that its user's earlier jobs predict to be short
)

// QueueState says whether a queue takes jobs.
type QueueState string

// The states of a queue. A closing one still has jobs.
const (
	QueueOpen    QueueState = "open"
	QueueClosing QueueState = "closing"
	QueueClosed  QueueState = "closed"
)

// QueueStatus is what the pool says of a queue, with all beneath it.
type QueueStatus struct {
	State QueueState `json:"state"`
	// Message names the jobs that keep a queue closing.
	Message string `json:"message,omitempty"`
	// Demand is what is booked, and what tasks that could start now ask for.
	Demand   Amounts `json:"demand"`
	Deserved Amounts `json:"deserved"`
	Booked   Amounts `json:"booked"`
	// Guarantee is what is really kept for it, and Ceiling the most that it can get as the pool is now.
	Guarantee Amounts `json:"guarantee"`
	Ceiling   Amounts `json:"ceiling"`
	// Overused is set while it holds more of some resource than it deserves.
	Overused bool `json:"overused"`
	// Jobs counts those that have not ended; Running and Waiting count tasks, the latter those that could start now.
	Jobs    int `json:"jobs"`
	Running int `json:"running"`
	Waiting int `json:"waiting"`
}

// QueueWhy explains a queue.
type QueueWhy struct {
	Queue  string      `json:"queue"`
	Status QueueStatus `json:"status"`
	// Finding is the first of Findings: what matters most.
	Finding
	Findings []Finding `json:"findings"`
	// Shares shows how its deserved share was reached, from the top of the tree down, for each resource that it asks for.
	Shares []Share `json:"shares"`
}

// Finding is one fact about a queue.
type Finding struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Share is how a queue came by its part of one resource of its parent's.
type Share struct {
	Queue string `json:"queue"`
	// Resource is cpus, mem or gpus. The amounts are numbers of CPUs or GPUs, or bytes.
	Resource string `json:"resource"`
	// Of is what the parent had to divide.
	Of        float64 `json:"of"`
	Weight    int     `json:"weight"`
	Guarantee float64 `json:"guarantee"`
	Ceiling   float64 `json:"ceiling"`
	Demand    float64 `json:"demand"`
	Deserved  float64 `json:"deserved"`
	// SetBy is what decided it: weight, demand, ceiling, guarantee or deserved.
	SetBy   string `json:"setBy"`
	Message string `json:"message"`
}

var queueName = lazyRegexp(`^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*$`)

func checkQueueName(field, name string) error {
	if len(name) > maxName || !queueName().MatchString(name) {
		return fmt.Errorf("%s %s must be a path such as research/vision: up to %d letters, digits, . _ and -, with / between its parts", field, quote(name), maxName)
	}
	if depth := strings.Count(name, "/") + 1; depth > limit.QueueDepth {
		return fmt.Errorf("%s %s is %d deep; the limit is %d", field, quote(name), depth, limit.QueueDepth)
	}
	return nil
}

// Validate checks what can be checked without a pool.
func (q *Queue) Validate() error {
	switch {
	case q.Weight != nil && (*q.Weight < 1 || *q.Weight > limit.Weight):
		return fmt.Errorf("weight is %d; it must be from 1 to %d", *q.Weight, limit.Weight)
	case q.MaxPriority != nil && (*q.MaxPriority < -limit.Priority || *q.MaxPriority > limit.Priority):
		return fmt.Errorf("maxPriority %d is outside %d to %d", *q.MaxPriority, -limit.Priority, limit.Priority)
	case q.PerUser.Jobs < 0 || q.MaxTime < 0 || q.Defaults.Time < 0:
		return errors.New("perUser.jobs, maxTime and defaults.time must not be negative")
	case q.MaxTime > 0 && q.Defaults.Time > q.MaxTime:
		return fmt.Errorf("defaults.time is %s, which is above the maxTime of %s", q.Defaults.Time, q.MaxTime)
	}
	guarantee := Bounds{&q.Guarantee.CPUs, &q.Guarantee.Mem, &q.Guarantee.GPUs}
	return cmp.Or(
		checkKind(q.Kind, KindQueue), checkQueueName("name", q.Name),
		checkChoice("order", q.Order, OrderFair, OrderFairTasks, OrderFIFO, OrderShortFirst), checkUsers("users", q.Users),
		guarantee.validate("guarantee"), q.Capability.validate("capability"), q.Deserved.validate("deserved"), q.PerUser.bounds().validate("perUser"),
		within("guarantee", q.Guarantee.onlyDivided()), within("resize", q.Resize.validate()),
		within("defaults", Resources{CPUs: q.Defaults.CPUs, Mem: q.Defaults.Mem}.validate()),
		guarantee.notAbove("guarantee", q.Capability, "capability"), q.Deserved.notAbove("deserved", q.Capability, "capability"),
		guarantee.notAbove("guarantee", q.Deserved, "deserved"),
	)
}

func within(field string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

func (b Bounds) validate(field string) error {
	switch {
	case b.CPUs != nil && (*b.CPUs < 0 || *b.CPUs > maxCPUs), b.GPUs != nil && (*b.GPUs < 0 || CPUs(*b.GPUs) > maxCPUs):
		return fmt.Errorf("%s: cpus and gpus must be from 0 to %s", field, maxCPUs)
	case b.Mem != nil && *b.Mem > maxMem:
		return fmt.Errorf("%s: mem is %s; the limit is %s", field, b.Mem, maxMem)
	case b.Mem != nil && *b.Mem != 0 && *b.Mem < MiB:
		return fmt.Errorf("%s: mem is %d bytes: give a unit, such as 64G", field, int64(*b.Mem))
	}
	return nil
}

func (b Bounds) notAbove(field string, limit Bounds, limitField string) error {
	return cmp.Or(
		notAbove(field, "cpus", b.CPUs, limit.CPUs, limitField),
		notAbove(field, "mem", b.Mem, limit.Mem, limitField),
		notAbove(field, "gpus", b.GPUs, limit.GPUs, limitField),
	)
}

func notAbove[T ~int64](field, resource string, value, limit *T, limitField string) error {
	if value != nil && limit != nil && *value > *limit {
		return fmt.Errorf("%s.%s is %v, which is above %s.%[2]s of %[5]v", field, resource, *value, limitField, *limit)
	}
	return nil
}

func checkUsers(field string, users []string) error {
	if len(users) > limit.Listed {
		return fmt.Errorf("%s has %d entries; the limit is %d, so use a @group", field, len(users), limit.Listed)
	}
	for _, name := range users {
		if name == "" || name == "@" || strings.ContainsAny(name, ",") {
			return fmt.Errorf("%s: %s is neither one user's name nor a @group", field, quote(name))
		}
		if err := checkLine(field, name); err != nil {
			return err
		}
	}
	return nil
}
