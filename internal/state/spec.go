package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

// memPerCPU is what a task books if it names no memory.
const memPerCPU = 256 * api.MiB

// Spec is what a job asks for, with defaults filled in. It is never changed in place.
type Spec struct {
	Name    string     `cbor:"1,keyasint,omitempty"`
	Queue   string     `cbor:"2,keyasint"`
	Labels  api.Labels `cbor:"3,keyasint,omitempty"`
	Program Program    `cbor:"4,keyasint"`

	CPUs api.CPUs `cbor:"5,keyasint"`
	// Mem is the hard limit, or 0.
	Mem      api.Size      `cbor:"6,keyasint,omitempty"`
	Require  Selector      `cbor:"7,keyasint,omitzero"`
	Time     time.Duration `cbor:"8,keyasint,omitempty"`
	Priority int           `cbor:"9,keyasint,omitempty"`
	Array    Array         `cbor:"10,keyasint,omitzero"`
	After    []After       `cbor:"11,keyasint,omitempty"`
	Begin    Time          `cbor:"12,keyasint,omitempty"`

	Retries    int           `cbor:"13,keyasint,omitempty"`
	RetryOn    []string      `cbor:"14,keyasint,omitempty"`
	RetryDelay time.Duration `cbor:"15,keyasint,omitempty"`
	OOMGrowth  float64       `cbor:"16,keyasint,omitempty"`

	NotifyWhen    []api.State `cbor:"17,keyasint,omitempty"`
	NotifyCommand []string    `cbor:"18,keyasint,omitempty"`

	Fence bool `cbor:"19,keyasint,omitempty"`

	GPUs api.GPUs `cbor:"20,keyasint,omitempty"`
	// DefaultMem is what its queue has it book where it names no memory, or 0.
	DefaultMem api.Size `cbor:"21,keyasint,omitempty"`
	// Gang, if set, makes Array the indexes of its members.
	Gang *Gang `cbor:"22,keyasint,omitempty"`
	// Protected is preemptible: false.
	Protected   bool      `cbor:"23,keyasint,omitempty"`
	FailOnEvict bool      `cbor:"24,keyasint,omitempty"`
	Class       api.Class `cbor:"25,keyasint,omitempty"`
	Reservation string    `cbor:"26,keyasint,omitempty"`
	// Notice marks a job that tells of another's end. Its priority puts it first in line, and preempts nobody.
	Notice bool `cbor:"27,keyasint,omitempty"`

	Counted Counts  `cbor:"28,keyasint,omitempty"`
	Placing Placing `cbor:"29,keyasint,omitzero"`
	// Service is that of which its tasks are replicas.
	Service string `cbor:"30,keyasint,omitempty"`

	Annotations api.Annotations `cbor:"31,keyasint,omitempty"`
	Warn        Warn            `cbor:"32,keyasint,omitzero"`
}

// Warn is a signal that comes before the time limit.
type Warn struct {
	Signal int           `cbor:"1,keyasint"`
	Before time.Duration `cbor:"2,keyasint"`
	Execs  bool          `cbor:"3,keyasint,omitempty"`
}

// After is one dependency.
type After struct {
	Job  api.JobID     `cbor:"1,keyasint"`
	When api.AfterWhen `cbor:"2,keyasint"`
	// Task is one more than the index of the task that is waited for, or 0 for the whole job.
	Task int `cbor:"3,keyasint,omitempty"`
}

// Selector is an [api.Selector] that is stored as its text.
type Selector struct{ api.Selector }

// MarshalBinary writes the text.
func (s Selector) MarshalBinary() ([]byte, error) { return s.MarshalText() }

// UnmarshalBinary reads the text.
func (s *Selector) UnmarshalBinary(text []byte) error { return s.UnmarshalText(text) }

// Array is an [api.Array] that is stored as its text.
type Array struct{ api.Array }

// MarshalBinary writes the text.
func (a Array) MarshalBinary() ([]byte, error) { return a.MarshalText() }

// UnmarshalBinary reads the text.
func (a *Array) UnmarshalBinary(text []byte) error { return a.UnmarshalText(text) }

// Size is the number of bytes that it takes in the log.
func (s *Spec) Size() int { return len(stored(*s)) }

// Request is what the task at a position books. grown is its memory after oomGrowth, or 0.
func (s *Spec) Request(position int, grown api.Size) Resources {
	r := s.named(position)
	unnamed := api.Size(r.CPUs) * (memPerCPU / api.KiB) / api.Size(api.CPU) * api.KiB
	r.Mem = cmp.Or(max(grown, r.Mem), s.DefaultMem, unnamed)
	return r
}

// named is what the job itself asks for at a position; its Mem is a hard limit, or 0.
func (s *Spec) named(position int) Resources {
	if s.Gang == nil {
		return Resources{s.CPUs, s.Mem, s.GPUs}
	}
	role := s.Gang.RoleAt(position).Resources
	return Resources{cmp.Or(role.CPUs, s.CPUs), cmp.Or(role.Mem, s.Mem), cmp.Or(role.GPUs, s.GPUs)}
}

// Limited reports whether the task at a position names its memory.
func (s *Spec) Limited(position int) bool { return s.named(position).Mem > 0 }

// CountedAt is the counted resources of the task at a position.
func (s *Spec) CountedAt(position int) Counts {
	if s.Gang == nil {
		return s.Counted
	}
	return s.Gang.RoleAt(position).Counted.over(s.Counted)
}

// Scavenges reports whether its tasks book nothing.
func (s *Spec) Scavenges() bool { return s.Class == api.ClassScavenger }

// SameRoom reports whether two specs ask the same of nodes.
func (s *Spec) SameRoom(o *Spec) bool {
	return s.CPUs == o.CPUs && s.Mem == o.Mem && s.GPUs == o.GPUs && s.Scavenges() == o.Scavenges() && slices.Equal(s.Counted, o.Counted) &&
		s.Isolated() == o.Isolated() && s.Require.String() == o.Require.String() && s.Placing.Key() == o.Placing.Key()
}

// Evictable reports whether other jobs and reservations may evict the job's tasks.
func (s *Spec) Evictable() bool { return !s.Protected && s.Class != api.ClassCritical }

// NewSpec fills in the defaults of a valid job, whose dependencies are named by id.
// It also returns the environment that the spec's digest stands for.
func NewSpec(j *api.Job) (*Spec, []string) {
	env := entries(j.Env)
	s := &Spec{
		Name: j.Name, Queue: cmp.Or(j.Queue, api.DefaultQueue), Labels: j.Labels,
		Program: newProgram(j, env), Annotations: j.Annotations,
		CPUs: cmp.Or(j.Resources.CPUs, api.CPU), Mem: j.Resources.Mem, Require: Selector{j.Require},
		Time: time.Duration(j.Time), Priority: j.Priority, Array: Array{j.Array}, Begin: At(j.Begin),
		Retries: j.Retries, RetryDelay: defaultRetryDelay, OOMGrowth: j.OOMGrowth, Fence: j.Fence,
		GPUs: j.Resources.GPUs, Protected: j.Preemptible != nil && !*j.Preemptible, FailOnEvict: j.OnEvict == api.EvictFail, Reservation: j.Reservation,
		Counted: asked(j.Resources), Placing: newPlacing(j),
	}
	if s.Name == "" {
		s.Name = defaultName(j)
	}
	if w := j.Warn; w != nil {
		s.Warn = Warn{int(w.Signal), time.Duration(w.Before), w.Execs}
	}
	if j.Class != api.ClassBatch {
		s.Class = j.Class
	}
	if j.IsGang() {
		s.Gang = newGang(j)
		s.Array.Array, _ = api.ParseArray(fmt.Sprint("0-", j.TaskCount()-1)) // Validate has bounded it
	}
	for _, a := range j.After {
		s.After = append(s.After, newAfter(a))
	}
	slices.SortFunc(s.After, func(a, b After) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.When, b.When), cmp.Compare(a.Task, b.Task))
	})
	s.After = slices.Compact(s.After)
	for _, f := range j.RetryOn {
		s.RetryOn = append(s.RetryOn, strings.TrimLeft(string(f), "0"))
	}
	if j.RetryDelay != nil {
		s.RetryDelay = time.Duration(*j.RetryDelay)
	}
	s.NotifyWhen, s.NotifyCommand = notifying(j.Notify)
	return s, env
}

func notifying(n *api.Notify) (when []api.State, command []string) {
	if n == nil {
		return nil, nil
	} else if len(n.When) == 0 {
		return []api.State{api.Failed}, n.Command
	}
	return n.When, n.Command
}

// Manifest is the inverse of [NewSpec]. With secrets it includes the environment and the script.
func (s *State) Manifest(j *Job, secrets bool) *api.Job {
	spec := j.Spec
	m := &api.Job{
		Kind: api.KindJob, ID: j.ID, Name: spec.Name, Queue: spec.Queue, Labels: spec.Labels, Annotations: spec.Annotations, User: j.Owner.Name,
		Resources: api.Resources(Resources{spec.CPUs, spec.Mem, spec.GPUs}.Amounts(spec.Counted...)), Require: spec.Require.Selector,
		Time: api.Duration(spec.Time), Priority: spec.Priority, Array: spec.Array.Array, Begin: spec.Begin.Time(),
		Hold: j.Held, Retries: spec.Retries, OOMGrowth: spec.OOMGrowth, Fence: spec.Fence, Class: spec.Class, Reservation: spec.Reservation,
	}
	if spec.Placing.describe(m); spec.Protected {
		m.Preemptible = new(false)
	}
	if spec.FailOnEvict {
		m.OnEvict = api.EvictFail
	}
	if spec.Gang != nil {
		spec.Gang.describe(m, secrets)
	}
	if spec.Program.describe(m); secrets {
		m.Script, m.Env = spec.Program.Script, variables(s.Env(spec))
	}
	if w := spec.Warn; w != (Warn{}) {
		m.Warn = &api.Warn{Signal: api.SignalNumber(w.Signal), Before: api.Duration(w.Before), Execs: w.Execs}
	}
	for _, a := range spec.After {
		m.After = append(m.After, a.manifest())
	}
	for _, f := range spec.RetryOn {
		m.RetryOn = append(m.RetryOn, api.Failure(f))
	}
	if spec.Retries > 0 {
		m.RetryDelay = new(api.Duration(spec.RetryDelay))
	}
	if len(spec.NotifyCommand) > 0 {
		m.Notify = &api.Notify{When: spec.NotifyWhen, Command: spec.NotifyCommand}
	}
	return m
}
