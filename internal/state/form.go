package state

import (
	"cmp"
	"time"

	"github.com/muster/muster/api"
)

// defaultMaxActive goes with [api.OverlapAllow].
const defaultMaxActive = 16

// Form is one revision of a workflow, but for its schedule. It is never changed in place.
type Form struct {
	Revision int  `cbor:"1,keyasint,omitempty"`
	Owner    User `cbor:"2,keyasint"`
	// Groups names the owner's, and Admin says that an admin applied it. Its steps are admitted by both.
	Groups []string `cbor:"3,keyasint,omitempty"`
	Admin  bool     `cbor:"4,keyasint,omitempty"`

	DependsOn []Dependency  `cbor:"5,keyasint,omitempty"`
	Overlap   api.Overlap   `cbor:"6,keyasint"`
	MaxActive int           `cbor:"7,keyasint"`
	CatchUp   api.CatchUp   `cbor:"8,keyasint"`
	Deadline  time.Duration `cbor:"9,keyasint,omitempty"`

	NotifyWhen    []api.State `cbor:"10,keyasint,omitempty"`
	NotifyCommand []string    `cbor:"11,keyasint,omitempty"`

	Steps []Step `cbor:"12,keyasint"`
}

// Step is a job that each instance submits.
type Step struct {
	// Spec has no queue and no CPUs where the step names none: routes and defaults are those of the day on which it runs.
	Spec *Spec `cbor:"1,keyasint"`
	// Needs holds positions of other steps.
	Needs     []int           `cbor:"2,keyasint,omitempty"`
	OnFailure api.StepFailure `cbor:"3,keyasint"`
}

// Dependency is an [api.Dependency] as it is stored. It has a window if From and To differ.
type Dependency struct {
	Workflow  string              `cbor:"1,keyasint"`
	Cycle     api.Cycle           `cbor:"2,keyasint,omitempty"`
	Recent    bool                `cbor:"3,keyasint,omitempty"`
	From      time.Duration       `cbor:"4,keyasint,omitempty"`
	To        time.Duration       `cbor:"5,keyasint,omitempty"`
	OnFailure api.UpstreamFailure `cbor:"6,keyasint"`
}

func newDependency(d api.Dependency) Dependency {
	window := cmp.Or(d.Window, &api.Window{})
	return Dependency{d.Workflow, d.Cycle, d.Recent, time.Duration(window.From), time.Duration(window.To), cmp.Or(d.OnFailure, api.UpstreamWait)}
}

// Manifest is the dependency as users write it.
func (d Dependency) Manifest() api.Dependency {
	m := api.Dependency{Workflow: d.Workflow, Cycle: d.Cycle, Recent: d.Recent, OnFailure: d.OnFailure}
	if d.From != d.To {
		m.Window = &api.Window{From: api.Offset(d.From), To: api.Offset(d.To)}
	}
	return m
}

// Same reports whether two forms differ in nothing but their number.
func (f *Form) Same(o *Form) bool {
	a, b := *f, *o
	a.Revision, b.Revision = 0, 0
	return stored(a) == stored(b)
}

// NewSetWorkflow fills in the defaults of a valid workflow. Its timetable, and who it runs as, are for the caller to add.
func (s *State) NewSetWorkflow(m *api.Workflow) *SetWorkflow {
	f := &Form{
		DependsOn: mapped(m.DependsOn, newDependency), Overlap: cmp.Or(m.Overlap, api.OverlapWait), MaxActive: 1,
		CatchUp: cmp.Or(m.CatchUp, api.CatchUpAll), Deadline: time.Duration(m.Deadline),
	}
	if f.NotifyWhen, f.NotifyCommand = notifying(m.Notify); f.Overlap == api.OverlapAllow {
		f.MaxActive = cmp.Or(m.MaxActive, defaultMaxActive)
	}
	c, positions := &SetWorkflow{Name: m.Name, Form: f, Envs: map[string][]string{}}, map[string]int{}
	for at, step := range m.Steps {
		positions[step.Name] = at
	}
	for _, step := range m.Steps {
		spec, env := NewSpec(&step.Job)
		spec.Queue, spec.CPUs = step.Queue, step.Resources.CPUs
		if env = s.NewEnv(spec, env); len(env) > 0 {
			c.Envs[spec.Program.Env] = env
		}
		f.Steps = append(f.Steps, Step{spec, mapped(step.Needs, func(name string) int { return positions[name] }), cmp.Or(step.OnFailure, api.StepFail)})
	}
	return c
}

// StepManifest is a step as a job. With secrets it includes the environment and the script.
func (s *State) StepManifest(step Step, secrets bool) *api.Job {
	m := s.Manifest(&Job{Spec: step.Spec}, secrets)
	m.Kind = ""
	return m
}

// WorkflowManifest is the inverse of [State.NewSetWorkflow], with the schedule's times in UTC. With secrets it includes environments and scripts.
func (s *State) WorkflowManifest(w *Workflow, secrets bool) *api.Workflow {
	f := w.Wanted()
	m := &api.Workflow{
		Kind: api.KindWorkflow, Name: w.Name, User: f.Owner.Name, DependsOn: mapped(f.DependsOn, Dependency.Manifest),
		Overlap: f.Overlap, Deadline: api.Duration(f.Deadline),
	}
	if t := w.Timetable; t != nil {
		m.Schedule, m.CatchUp = &api.Schedule{Cron: t.Cron, TimeZone: t.Zone, Start: t.Start.Time(), End: t.End.Time()}, f.CatchUp
	}
	if f.Overlap == api.OverlapAllow {
		m.MaxActive = f.MaxActive
	}
	if len(f.NotifyCommand) > 0 {
		m.Notify = &api.Notify{When: f.NotifyWhen, Command: f.NotifyCommand}
	}
	for _, step := range f.Steps {
		needs := mapped(step.Needs, func(at int) string { return f.Steps[at].Spec.Name })
		m.Steps = append(m.Steps, api.Step{Job: *s.StepManifest(step, secrets), Needs: needs, OnFailure: step.OnFailure})
	}
	return m
}
