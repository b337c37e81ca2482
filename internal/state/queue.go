package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/resize"
)

// Queue is one node of the tree of queues. Its Rules are replaced, never changed in place.
type Queue struct {
	Name   string `cbor:"1,keyasint"`
	Rules  *Rules `cbor:"2,keyasint"`
	Closed bool   `cbor:"3,keyasint,omitempty"`
	// Jobs counts its own unfinished jobs, of which only a leaf has any.
	Jobs int `cbor:"4,keyasint,omitempty"`
	// Promised is the job for which room is gathered, or 0. Gathering is since when some has stood idle for it, or 0.
	Promised  api.JobID `cbor:"5,keyasint,omitempty"`
	Gathering Time      `cbor:"6,keyasint,omitempty"`

	writer *byte
}

// Rules is what an admin has said of a queue. Limits that were left out are [Unbounded].
type Rules struct {
	Weight          int            `cbor:"1,keyasint"`
	Guarantee       Resources      `cbor:"2,keyasint,omitzero"`
	Capability      Resources      `cbor:"3,keyasint"`
	Deserved        Resources      `cbor:"4,keyasint"`
	Unreclaimable   bool           `cbor:"5,keyasint,omitempty"`
	PreemptibleOnly bool           `cbor:"6,keyasint,omitempty"`
	Order           api.Order      `cbor:"7,keyasint,omitempty"`
	Require         Selector       `cbor:"8,keyasint,omitzero"`
	Users           []string       `cbor:"9,keyasint,omitempty"`
	PerUser         Resources      `cbor:"10,keyasint"`
	JobsPerUser     int            `cbor:"11,keyasint,omitempty"`
	MaxTime         time.Duration  `cbor:"12,keyasint,omitempty"`
	MaxPriority     *int           `cbor:"13,keyasint,omitzero"`
	DefaultCPUs     api.CPUs       `cbor:"14,keyasint,omitempty"`
	DefaultMem      api.Size       `cbor:"15,keyasint,omitempty"`
	DefaultTime     time.Duration  `cbor:"16,keyasint,omitempty"`
	Resize          *resize.Policy `cbor:"17,keyasint,omitempty"`
}

// NewRules fills in the defaults of a valid queue.
func NewRules(q *api.Queue) *Rules {
	return &Rules{
		Weight: *cmp.Or(q.Weight, new(1)), Guarantee: ResourcesOf(q.Guarantee), Capability: bounded(q.Capability), Deserved: bounded(q.Deserved),
		Unreclaimable: q.Reclaimable != nil && !*q.Reclaimable, PreemptibleOnly: q.PreemptibleOnly, Order: q.Order, Require: Selector{q.Require},
		Users: q.Users, PerUser: bounded(api.Bounds{CPUs: q.PerUser.CPUs, Mem: q.PerUser.Mem, GPUs: q.PerUser.GPUs}), JobsPerUser: q.PerUser.Jobs, MaxTime: time.Duration(q.MaxTime), MaxPriority: q.MaxPriority,
		DefaultCPUs: q.Defaults.CPUs, DefaultMem: q.Defaults.Mem, DefaultTime: time.Duration(q.Defaults.Time), Resize: newResize(q.Resize),
	}
}

// Manifest is the inverse of [NewRules].
func (q *Queue) Manifest() *api.Queue {
	r, each := q.Rules, q.Rules.PerUser.bounds()
	return &api.Queue{
		Kind: api.KindQueue, Name: q.Name, Weight: new(r.Weight), Guarantee: api.Resources(r.Guarantee.Amounts()), Capability: r.Capability.bounds(),
		Deserved: r.Deserved.bounds(), Reclaimable: new(!r.Unreclaimable), PreemptibleOnly: r.PreemptibleOnly, Order: r.Order, Require: r.Require.Selector,
		Users: r.Users, PerUser: api.PerUser{CPUs: each.CPUs, Mem: each.Mem, GPUs: each.GPUs, Jobs: r.JobsPerUser},
		MaxTime: api.Duration(r.MaxTime), MaxPriority: r.MaxPriority,
		Defaults: api.Defaults{CPUs: r.DefaultCPUs, Mem: r.DefaultMem, Time: api.Duration(r.DefaultTime)}, Resize: resizeManifest(r.Resize),
	}
}

// ParentOf is the name of a queue's parent, or "".
func ParentOf(name string) string { return name[:max(0, strings.LastIndexByte(name, '/'))] }

// Within reports whether a queue is another, or lies beneath it.
func Within(name, ancestor string) bool {
	rest, ok := strings.CutPrefix(name, ancestor)
	return ok && (rest == "" || rest[0] == '/')
}

// Queue returns a queue, or nil.
func (s *State) Queue(name string) *Queue {
	if q := s.recentQueues.get(hashOf(name), name); q != nil {
		return q
	}
	q, _ := s.queues.Get(name)
	return q
}

// Queues yields every queue by name, and so each before its children.
func (s *State) Queues() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) { s.queues.Scan(func(_ string, q *Queue) bool { return yield(q) }) }
}

// Path yields a queue that exists, and then each above it.
func (s *State) Path(name string) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for at := name; at != "" && yield(s.Queue(at)); {
			at = ParentOf(at)
		}
	}
}

// children lists the names of the queues right beneath one.
func (s *State) children(name string) (names []string) {
	s.queues.Ascend(name+"/", func(below string, _ *Queue) bool {
		if ParentOf(below) == name {
			names = append(names, below)
		}
		return Within(below, name)
	})
	return names
}

// FindQueue returns a queue, or an error that says that there is none.
func (s *State) FindQueue(name string) (*Queue, error) {
	if q := s.Queue(name); q != nil {
		return q, nil
	}
	return nil, api.NotFound.Errorf("queue %q does not exist: `muster get queues` lists them", name)
}

// FindLeaf returns a queue that can hold jobs.
func (s *State) FindLeaf(name string) (*Queue, error) {
	q, err := s.FindQueue(name)
	if err != nil {
		return nil, api.Invalid.Errorf("%v", err)
	}
	if children := s.children(name); len(children) > 0 {
		return nil, api.Invalid.Errorf("queue %q has children: submit to %s", name, FirstFew(children, " or "))
	}
	return q, nil
}

// FirstFew lists some names, and counts the rest.
func FirstFew(names []string, between string) string {
	const few = 10
	if len(names) > few {
		return fmt.Sprintf("%s%s%d more", strings.Join(names[:few], ", "), between, len(names)-few)
	} else if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + between + names[last]
	}
	return strings.Join(names, "")
}

// ClosedBy returns the nearest closed queue at or above one, or nil.
func (s *State) ClosedBy(name string) *Queue {
	for q := range s.Path(name) {
		if q.Closed {
			return q
		}
	}
	return nil
}

// TakesJobs is the one gate for every way by which a job enters a queue.
func (s *State) TakesJobs(name string) error {
	if _, err := s.FindLeaf(name); err != nil {
		return err
	}
	if q := s.ClosedBy(name); q != nil {
		return api.Conflict.Errorf("queue %q is closed to new jobs: use another, or ask an admin to run `muster queue open %s`", name, q.Name)
	}
	return nil
}

func (s *State) editQueue(name string, change func(*Queue)) {
	q := s.Queue(name)
	if q.writer != s.writer {
		q = new(*q)
		q.writer = s.writer
		s.queues.Set(name, q)
	}
	change(q)
	s.recentQueues.put(hashOf(name), name, q, spread*s.queues.Len())
}

// SetQueue makes a queue and any missing parents, or replaces its rules.
type SetQueue struct {
	Name  string `cbor:"1,keyasint"`
	Rules *Rules `cbor:"2,keyasint"`
}

func (c *SetQueue) apply(s *State) error {
	var missing []string
	above := c.Name
	for ; above != "" && s.Queue(above) == nil; above = ParentOf(above) {
		missing = append(missing, above)
	}
	switch parent := s.Queue(above); {
	case len(missing) == 0:
	case s.queues.Len()+len(missing) > limit.Queues:
		return api.TooLarge.Errorf("the pool has %d queues; the limit is %d", s.queues.Len(), limit.Queues)
	case parent != nil && parent.Jobs > 0:
		return api.Conflict.Errorf("queue %q has jobs (%d), so it cannot have the child %q: wait for them, or move them with `muster update --to-queue`", above, parent.Jobs, c.Name)
	case slices.Contains(s.Policy.queues(), above):
		return api.Conflict.Errorf("the policy sends jobs to queue %q, so it cannot have the child %q: change its defaultQueue or routes first", above, c.Name)
	case parent != nil && len(s.children(above)) == 0 && len(s.workflowsIn(above)) > 0:
		return api.Conflict.Errorf("queue %q cannot have the child %q, since workflows have steps in it: edit %s first", above, c.Name, FirstFew(s.workflowsIn(above), " and "))
	}
	for _, name := range missing {
		s.queues.Set(name, &Queue{Name: name, Rules: NewRules(&api.Queue{})})
	}
	before := s.Queue(c.Name).Rules.Resize
	s.editQueue(c.Name, func(q *Queue) { q.Rules = c.Rules })
	if after := c.Rules.Resize; before != after && (before == nil || after == nil || *before != *after) {
		s.touchResized(c.Name)
	}
	s.changes.Settings = true
	return nil
}

// CheckGuarantees refuses a tree in which children are guaranteed more than their parent may hold.
// It is no part of [SetQueue], since one file may change a parent and its children in any order.
func (s *State) CheckGuarantees() error {
	below := map[string]Resources{}
	for _, q := range slices.Backward(slices.Collect(s.Queues())) {
		if k := q.Rules.Capability.Short(below[q.Name]); k != Kinds {
			return api.Invalid.Errorf("the children of queue %q are guaranteed %s together, which is above its capability of %s",
				q.Name, k.Format(below[q.Name].Of(k)), k.Format(q.Rules.Capability.Of(k)))
		}
		below[ParentOf(q.Name)] = below[ParentOf(q.Name)].Plus(q.Rules.Guarantee.Max(below[q.Name]))
	}
	return nil
}

// CloseQueue makes a queue, and all beneath it, refuse new jobs; or undoes that.
type CloseQueue struct {
	Name   string `cbor:"1,keyasint"`
	Closed bool   `cbor:"2,keyasint,omitempty"`
}

func (c *CloseQueue) apply(s *State) error {
	if _, err := s.FindQueue(c.Name); err != nil {
		return err
	}
	if above := s.ClosedBy(ParentOf(c.Name)); above != nil && !c.Closed {
		return api.Conflict.Errorf("queue %q is closed because %q is: run `muster queue open %[2]s`", c.Name, above.Name)
	}
	s.editQueue(c.Name, func(q *Queue) { q.Closed = c.Closed })
	return nil
}

// DeleteQueue removes a queue that nothing depends on.
type DeleteQueue struct {
	Name string `cbor:"1,keyasint"`
}

func (c *DeleteQueue) apply(s *State) error {
	q, err := s.FindQueue(c.Name)
	switch children := s.children(c.Name); {
	case err != nil:
		return err
	case q.Jobs > 0:
		return api.Conflict.Errorf("queue %q has jobs (%d): close it and wait for them, or cancel them with `muster cancel --queue %[1]s`, and delete its services", c.Name, q.Jobs)
	case len(children) > 0:
		return api.Conflict.Errorf("queue %q has children: delete %s first", c.Name, FirstFew(children, " and "))
	case c.Name == api.DefaultQueue:
		return api.Conflict.Errorf("every pool has the queue %q: close it instead", c.Name)
	case slices.Contains(s.Policy.queues(), c.Name):
		return api.Conflict.Errorf("the policy sends jobs to queue %q: change its defaultQueue or routes first", c.Name)
	case len(s.workflowsIn(c.Name)) > 0:
		return api.Conflict.Errorf("workflows have steps in queue %q: edit or delete %s first", c.Name, FirstFew(s.workflowsIn(c.Name), " and "))
	}
	s.queues.Delete(c.Name)
	s.recentQueues.put(hashOf(c.Name), c.Name, nil, 0)
	for _, a := range s.accounts.rows.Items() {
		if a.key.queue == c.Name {
			s.accounts.delete(a.key)
		}
	}
	s.changes.Settings = true
	return nil
}

// Promise names the job for which a queue gathers room; 0 is none.
type Promise struct {
	Queue     string    `cbor:"1,keyasint"`
	Job       api.JobID `cbor:"2,keyasint,omitempty"`
	Gathering bool      `cbor:"3,keyasint,omitempty"`
}

func (c *Promise) apply(s *State) error {
	if _, err := s.FindQueue(c.Queue); err != nil {
		return err
	}
	s.editQueue(c.Queue, func(q *Queue) {
		if q.Promised, q.Gathering = c.Job, 0; c.Gathering {
			q.Gathering = s.Now
		}
	})
	return nil
}

func (s *State) dropPromise(j *Job) {
	if s.Queue(j.Spec.Queue).Promised == j.ID {
		s.editQueue(j.Spec.Queue, func(q *Queue) { q.Promised, q.Gathering = 0, 0 })
	}
}
