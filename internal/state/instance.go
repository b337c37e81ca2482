package state

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// InstanceKey names an instance.
type InstanceKey struct {
	Workflow string `cbor:"1,keyasint"`
	Planned  Time   `cbor:"2,keyasint"`
}

// Compare orders keys by workflow, and then by time.
func (k InstanceKey) Compare(o InstanceKey) int {
	return cmp.Or(strings.Compare(k.Workflow, o.Workflow), cmp.Compare(k.Planned, o.Planned))
}

func (k InstanceKey) String() string { return k.Workflow + "@" + k.Planned.String() }

// Span is the times from First to Last, both included.
type Span struct {
	First Time `cbor:"21,keyasint"`
	Last  Time `cbor:"22,keyasint"`
}

// Always is the span of all times.
var Always = Span{math.MinInt64, math.MaxInt64}

// Standing is the state of an instance, and why.
type Standing struct {
	// State is never paused: the workflow is.
	State   api.InstanceState `cbor:"11,keyasint"`
	Reason  api.Reason        `cbor:"12,keyasint,omitempty"`
	Message string            `cbor:"13,keyasint,omitempty"`
	// Job is that of the step whose failure has brought this about, or 0.
	Job api.JobID `cbor:"14,keyasint,omitempty"`
}

// Instance is the record of one run of a workflow. It is never changed in place.
type Instance struct {
	InstanceKey
	Standing
	Origin api.Origin `cbor:"3,keyasint"`
	// Revision is that with which it began, or 0.
	Revision int `cbor:"4,keyasint,omitempty"`
	// Steps are in that revision's order. Before it begins they are those that a rerun keeps.
	Steps []StepRun `cbor:"5,keyasint,omitempty"`
	// Waited is what its dependencies selected when it began.
	Waited  []Waited `cbor:"6,keyasint,omitempty"`
	Started Time     `cbor:"7,keyasint,omitempty"`
	Ended   Time     `cbor:"8,keyasint,omitempty"`
	Late    bool     `cbor:"9,keyasint,omitempty"`
	Reruns  int      `cbor:"10,keyasint,omitempty"`
}

// Waited is the instances of a workflow that are planned in a span.
type Waited struct {
	Workflow string `cbor:"1,keyasint"`
	Span
}

// Phase sorts instances by what they need.
type Phase uint8

// The phases.
const (
	Waiting Phase = iota
	Active        // it has begun and not ended, or its steps are still stopping
	Over
	phases
)

// Phase is the instance's.
func (i *Instance) Phase() Phase {
	switch {
	case i.State == api.InstanceWaiting:
		return Waiting
	case !i.State.Ended() || slices.ContainsFunc(i.Steps, StepRun.Open):
		return Active
	}
	return Over
}

// keyed has the key beside the record, so that a search makes no record and follows no pointer.
type keyed struct {
	key InstanceKey
	*Instance
}

type phased struct {
	phase Phase
	key   InstanceKey
}

// Instance returns the record of an instance, or nil.
func (s *State) Instance(key InstanceKey) *Instance {
	found, _ := s.instances.Get(keyed{key: key})
	return found.Instance
}

func (s *State) findInstance(key InstanceKey) (*Instance, error) {
	if i := s.Instance(key); i != nil {
		return i, nil
	}
	return nil, api.NotFound.Errorf("instance %s has no record", key)
}

// Instances yields a workflow's records within a span, the earliest first.
func (s *State) Instances(workflow string, within Span) iter.Seq[*Instance] {
	return func(yield func(*Instance) bool) {
		s.instances.Ascend(keyed{key: InstanceKey{workflow, within.First}}, func(i keyed) bool {
			return i.key.Workflow == workflow && i.key.Planned <= within.Last && yield(i.Instance)
		})
	}
}

// LatestInstances is [State.Instances], the latest first.
func (s *State) LatestInstances(workflow string, within Span) iter.Seq[*Instance] {
	return func(yield func(*Instance) bool) {
		s.instances.Descend(keyed{key: InstanceKey{workflow, within.Last}}, func(i keyed) bool {
			return i.key.Workflow == workflow && i.key.Planned >= within.First && yield(i.Instance)
		})
	}
}

// InstancesIn yields a workflow's instances that are [Waiting], or those that are [Active], the earliest first.
func (s *State) InstancesIn(workflow string, phase Phase) iter.Seq[*Instance] {
	return func(yield func(*Instance) bool) {
		s.open.Ascend(phased{phase, InstanceKey{workflow, Always.First}}, func(p phased) bool {
			return p.phase == phase && p.key.Workflow == workflow && yield(s.Instance(p.key))
		})
	}
}

// OpenInstances counts those of all workflows that are not over.
func (s *State) OpenInstances() int { return s.open.Len() }

func (s *State) indexInstance(i *Instance) {
	if s.instances.Set(keyed{i.InstanceKey, i}); i.Phase() != Over {
		s.open.Set(phased{i.Phase(), i.InstanceKey})
	}
}

// putInstance stores a record in place of an old one, or of nil.
func (s *State) putInstance(old, i *Instance) {
	s.changes.Instances = append(s.changes.Instances, i.InstanceKey)
	if old != nil && old.Phase() == i.Phase() {
		s.instances.Set(keyed{i.InstanceKey, i})
		return
	}
	s.indexInstance(i)
	s.editWorkflow(i.Workflow, func(w *Workflow) {
		if w.Records[i.Phase()]++; old != nil {
			w.Records[old.Phase()]--
		}
	})
	if old == nil {
		return
	}
	if s.open.Delete(phased{old.Phase(), i.InstanceKey}); old.Phase() == Active {
		s.retireForms(i.Workflow)
	}
}

func (s *State) dropInstance(i *Instance) {
	s.instances.Delete(keyed{key: i.InstanceKey})
	s.open.Delete(phased{i.Phase(), i.InstanceKey})
	s.editWorkflow(i.Workflow, func(w *Workflow) { w.Records[i.Phase()]-- })
	s.changes.Instances = append(s.changes.Instances, i.InstanceKey)
}

// AddInstances makes records, of instances that wait or have ended. None may exist: that is what gives a planned time only one.
type AddInstances struct {
	Workflow string `cbor:"1,keyasint"`
	// Times rise.
	Times  []Time     `cbor:"2,keyasint,omitempty"`
	Origin api.Origin `cbor:"3,keyasint"`
	// Through, if set, is how far the schedule has come with these.
	Through Time `cbor:"4,keyasint,omitempty"`
	Standing
}

func (c *AddInstances) apply(s *State) error {
	w, err := s.FindWorkflow(c.Workflow)
	switch {
	case err != nil:
		return err
	case c.State != api.InstanceWaiting && !c.State.Ended():
		return api.Internal.Errorf("an instance cannot be made as %s", c.State)
	case c.Through != 0 && c.Through <= w.Through:
		return api.Conflict.Errorf("the schedule of %s is past %s already", w.Name, c.Through)
	}
	for at, t := range c.Times {
		if key := (InstanceKey{w.Name, t}); s.Instance(key) != nil || at > 0 && t <= c.Times[at-1] {
			return api.Conflict.Errorf("instance %s exists already", key)
		}
	}
	for _, t := range c.Times {
		i := &Instance{InstanceKey: InstanceKey{w.Name, t}, Standing: c.Standing, Origin: c.Origin}
		if c.State.Ended() {
			i.Ended = s.Now
		}
		s.putInstance(nil, i)
	}
	if c.Through != 0 {
		s.editWorkflow(w.Name, func(w *Workflow) { w.Through = c.Through })
	}
	return nil
}

// BeginInstance has a waiting instance run by its workflow's latest revision.
type BeginInstance struct {
	InstanceKey
	Waited []Waited `cbor:"3,keyasint,omitempty"`
}

func (c *BeginInstance) apply(s *State) error {
	old, err := s.findInstance(c.InstanceKey)
	if err != nil {
		return err
	} else if old.State != api.InstanceWaiting {
		return api.Conflict.Errorf("instance %s is %s", c.InstanceKey, old.State)
	}
	i, f := *old, s.Workflow(c.Workflow).Wanted()
	i.Standing, i.Revision, i.Waited, i.Started = Standing{State: api.InstanceRunning}, f.Revision, c.Waited, s.Now
	i.Steps = make([]StepRun, len(f.Steps))
	for at, step := range f.Steps {
		if kept := old.stepNamed(step.Spec.Name); kept >= 0 {
			i.Steps[at] = old.Steps[kept]
		} else {
			i.Steps[at].Name = step.Spec.Name
		}
	}
	s.putInstance(old, &i)
	return nil
}

// MarkInstance gives an instance another standing. If that ends it, its steps are cancelled; one that is over may be sent back to wait.
type MarkInstance struct {
	InstanceKey
	Standing
	// Keep has one that is sent back keep the steps that have succeeded.
	Keep bool `cbor:"3,keyasint,omitempty"`
}

func (c *MarkInstance) apply(s *State) error {
	old, err := s.findInstance(c.InstanceKey)
	if err != nil {
		return err
	}
	i := *old
	switch i.Standing = c.Standing; {
	case c.State.Ended():
		i.Ended = s.Now
	case c.State == api.InstanceWaiting && old.Phase() == Over:
		i.Revision, i.Waited, i.Started, i.Ended = 0, nil, 0, 0
		i.Steps = slices.DeleteFunc(slices.Clone(i.Steps), func(r StepRun) bool { return !c.Keep || r.State != api.Succeeded })
		if old.State != api.InstanceFrozen {
			i.Reruns++
		}
	case c.State != api.InstanceRunning && c.State != api.InstanceSuspended || old.State.Ended() || old.Phase() != Active:
		return api.Conflict.Errorf("instance %s is %s, and cannot become %s", c.InstanceKey, old.State, c.State)
	}
	if s.putInstance(old, &i); c.State.Ended() {
		s.cancelSteps(&i, "its instance was "+c.Message)
	}
	if old.State == api.InstanceRunning && c.State.Succeeded() {
		s.editWorkflow(i.Workflow, func(w *Workflow) { w.LastSuccess = s.Now })
	}
	return nil
}

// MarkLate records that an instance has missed its deadline.
type MarkLate struct{ InstanceKey }

func (c *MarkLate) apply(s *State) error {
	old, err := s.findInstance(c.InstanceKey)
	if err != nil {
		return err
	}
	i := *old
	i.Late = true
	s.putInstance(old, &i)
	return nil
}
