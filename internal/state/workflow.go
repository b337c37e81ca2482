package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// Workflow is a graph of steps, and how far its schedule has come. Package workflow
// decides what becomes of its instances. A Workflow is never changed in place.
type Workflow struct {
	Name string `cbor:"1,keyasint"`
	// Forms are the revisions that instances still run by, and last the wanted one.
	Forms []*Form `cbor:"2,keyasint"`
	// Timetable is nil if it has no schedule.
	Timetable *Timetable `cbor:"3,keyasint,omitempty"`
	// Through is the time up to which its schedule has made or passed over instances; 0 until it first has.
	Through Time `cbor:"4,keyasint,omitempty"`

	Stopped bool `cbor:"5,keyasint,omitempty"`
	Paused  bool `cbor:"6,keyasint,omitempty"`
	// PausedByRestore says that a new epoch has paused it, since its instances may have run.
	PausedByRestore bool `cbor:"7,keyasint,omitempty"`

	// Records counts its instances by phase.
	Records     [phases]int `cbor:"8,keyasint"`
	LastSuccess Time        `cbor:"9,keyasint,omitempty"`
}

// Wanted is the latest revision.
func (w *Workflow) Wanted() *Form { return w.Forms[len(w.Forms)-1] }

// FormOf is the revision by which an instance runs, or would.
func (w *Workflow) FormOf(i *Instance) *Form {
	if at := slices.IndexFunc(w.Forms, func(f *Form) bool { return f.Revision == i.Revision }); at >= 0 {
		return w.Forms[at]
	}
	return w.Wanted()
}

// Timetable is a schedule, with the lines that it had before. It is never changed in place.
type Timetable struct {
	Cron  string `cbor:"1,keyasint"`
	Zone  string `cbor:"2,keyasint,omitempty"`
	Start Time   `cbor:"3,keyasint,omitempty"`
	End   Time   `cbor:"4,keyasint,omitempty"`
	// Applied is when the workflow got a schedule, which is its start if it names none.
	Applied Time  `cbor:"5,keyasint"`
	Eras    []Era `cbor:"6,keyasint,omitempty"`
}

// Era is a line that a schedule had from one time through another.
type Era struct {
	_             struct{} `cbor:",toarray"`
	Cron, Zone    string
	From, Through Time
}

// First is the earliest time that may be planned.
func (t *Timetable) First() Time { return cmp.Or(t.Start, t.Applied) }

// Workflow returns a workflow, or nil.
func (s *State) Workflow(name string) *Workflow {
	w, _ := s.workflows.Get(name)
	return w
}

// FindWorkflow returns a workflow, or an error that says that there is none.
func (s *State) FindWorkflow(name string) (*Workflow, error) {
	if w := s.Workflow(name); w != nil {
		return w, nil
	}
	return nil, api.NotFound.Errorf("workflow %q does not exist: `muster get workflows` lists them", name)
}

// Workflows yields all of them by name.
func (s *State) Workflows() iter.Seq[*Workflow] {
	return func(yield func(*Workflow) bool) {
		s.workflows.Scan(func(_ string, w *Workflow) bool { return yield(w) })
	}
}

// reliance says that one workflow has another in its dependsOn.
type reliance struct{ on, of string }

// Dependants names, in order, the workflows that depend on one. That may be among them.
func (s *State) Dependants(name string) (names []string) {
	s.reliances.Ascend(reliance{on: name}, func(r reliance) bool {
		if r.on == name {
			names = append(names, r.of)
		}
		return r.on == name
	})
	return names
}

func (s *State) relink(name string, before, after []Dependency) {
	for _, d := range before {
		s.reliances.Delete(reliance{d.Workflow, name})
	}
	for _, d := range after {
		s.reliances.Set(reliance{d.Workflow, name})
	}
}

// workflowsThat names those that have a property.
func (s *State) workflowsThat(has func(*Workflow) bool) (names []string) {
	for w := range s.Workflows() {
		if has(w) {
			names = append(names, w.Name)
		}
	}
	return names
}

// workflowsIn names those with a step that names a queue.
func (s *State) workflowsIn(queue string) []string {
	return s.workflowsThat(func(w *Workflow) bool {
		return slices.ContainsFunc(w.Forms, func(f *Form) bool {
			return slices.ContainsFunc(f.Steps, func(step Step) bool { return step.Spec.Queue == queue })
		})
	})
}

func (s *State) editWorkflow(name string, change func(*Workflow)) {
	w := new(*s.Workflow(name))
	change(w)
	s.workflows.Set(name, w)
}

// SetWorkflow makes a workflow, or gives it a new revision.
type SetWorkflow struct {
	Name      string     `cbor:"1,keyasint"`
	Form      *Form      `cbor:"2,keyasint"`
	Timetable *Timetable `cbor:"3,keyasint,omitempty"`
	// Envs holds, by digest, the environments of its steps that the state has not.
	Envs map[string][]string `cbor:"4,keyasint,omitempty"`
}

func (c *SetWorkflow) apply(s *State) error {
	w := s.Workflow(c.Name)
	if w == nil && s.workflows.Len() >= limit.Workflows {
		return api.TooLarge.Errorf("the pool has %d workflows, which is the limit", limit.Workflows)
	}
	for _, step := range c.Form.Steps {
		digest := step.Spec.Program.Env
		if _, known := s.envs.Get(digest); !known && digest != "" && len(c.Envs[digest]) == 0 {
			return api.Internal.Errorf("environment %s is neither stored nor given", digest)
		}
	}
	for _, step := range c.Form.Steps {
		_ = s.holdEnv(step.Spec.Program.Env, c.Envs[step.Spec.Program.Env]) // checked above
	}
	form := new(*c.Form)
	if form.Revision = 1; w == nil {
		s.workflows.Set(c.Name, &Workflow{Name: c.Name})
	} else {
		form.Revision += w.Wanted().Revision
		s.relink(c.Name, w.Wanted().DependsOn, nil)
	}
	s.relink(c.Name, nil, form.DependsOn)
	s.editWorkflow(c.Name, func(w *Workflow) {
		w.Forms, w.Timetable, w.Stopped = append(slices.Clip(w.Forms), form), c.Timetable, w.Stopped && c.Timetable != nil
	})
	s.retireForms(c.Name)
	s.changes.Workflows = append(s.changes.Workflows, c.Name)
	return nil
}

// retireForms drops the earlier revisions by which no instance runs any more.
func (s *State) retireForms(name string) {
	w := s.Workflow(name)
	if len(w.Forms) == 1 {
		return
	}
	used := map[int]bool{w.Wanted().Revision: true}
	for i := range s.InstancesIn(name, Active) {
		used[i.Revision] = true
	}
	var kept []*Form
	for _, f := range w.Forms {
		if used[f.Revision] {
			kept = append(kept, f)
		} else {
			s.dropForm(f)
		}
	}
	s.editWorkflow(name, func(w *Workflow) { w.Forms = kept })
}

func (s *State) dropForm(f *Form) {
	for _, step := range f.Steps {
		s.dropEnv(step.Spec.Program.Env)
	}
}

// SteerWorkflow says whether a workflow makes instances, and whether their steps start.
type SteerWorkflow struct {
	Name    string `cbor:"1,keyasint"`
	Stopped bool   `cbor:"2,keyasint,omitempty"`
	Paused  bool   `cbor:"3,keyasint,omitempty"`
}

func (c *SteerWorkflow) apply(s *State) error {
	if _, err := s.FindWorkflow(c.Name); err != nil {
		return err
	}
	s.editWorkflow(c.Name, func(w *Workflow) {
		w.Stopped, w.Paused, w.PausedByRestore = c.Stopped, c.Paused, w.PausedByRestore && c.Paused
	})
	s.changes.Workflows = append(s.changes.Workflows, c.Name)
	return nil
}

// pauseWorkflows keeps a restored pool from running again what it may have run since its backup.
func (s *State) pauseWorkflows() {
	for _, name := range s.workflowsThat(func(w *Workflow) bool {
		return !w.Paused && (w.Timetable != nil || w.Records[Waiting]+w.Records[Active] > 0)
	}) {
		s.editWorkflow(name, func(w *Workflow) { w.Paused, w.PausedByRestore = true, true })
		s.changes.Workflows = append(s.changes.Workflows, name)
	}
}

// DeleteWorkflows removes some that no other depends on, with all that is known of their instances, and cancels their steps.
type DeleteWorkflows struct {
	Names []string `cbor:"1,keyasint"`
	By    string   `cbor:"2,keyasint"`
}

func (c *DeleteWorkflows) apply(s *State) error {
	names := slices.Compact(slices.Sorted(slices.Values(c.Names)))
	goes := func(name string) bool {
		_, found := slices.BinarySearch(names, name)
		return found
	}
	for _, name := range names {
		if _, err := s.FindWorkflow(name); err != nil {
			return err
		}
		if others := slices.DeleteFunc(s.Dependants(name), goes); len(others) > 0 {
			return api.Conflict.Errorf("workflow %s is in the dependsOn of %s: edit or delete that first, or stop this one instead", name, FirstFew(others, " and "))
		}
	}
	for _, name := range names {
		s.deleteWorkflow(s.Workflow(name), c.By)
	}
	return nil
}

func (s *State) deleteWorkflow(w *Workflow, by string) {
	for _, i := range slices.Collect(s.InstancesIn(w.Name, Active)) {
		s.cancelSteps(i, "its workflow was deleted by "+by)
	}
	for _, i := range slices.Collect(s.Instances(w.Name, Always)) {
		s.dropInstance(i)
	}
	for _, past := range s.pastWithin(w.Name, Always) {
		s.past.Delete(past)
	}
	for _, f := range s.Workflow(w.Name).Forms {
		s.dropForm(f)
	}
	s.relink(w.Name, w.Wanted().DependsOn, nil)
	s.workflows.Delete(w.Name)
	s.changes.Workflows = append(s.changes.Workflows, w.Name)
}

// Tell runs a workflow's notify command, in the folder and environment of its first step.
type Tell struct {
	Workflow string   `cbor:"1,keyasint"`
	Queue    string   `cbor:"2,keyasint"`
	Env      []string `cbor:"3,keyasint"`
}

func (c *Tell) apply(s *State) error {
	w, err := s.FindWorkflow(c.Workflow)
	if err != nil {
		return err
	}
	if _, err := s.FindLeaf(c.Queue); err != nil {
		return err
	}
	f := w.Wanted()
	like := *f.Steps[0].Spec
	like.Queue, like.CPUs, like.NotifyCommand = c.Queue, cmp.Or(like.CPUs, api.CPU), f.NotifyCommand
	s.addNotice("notify-"+w.Name, &like, f.Owner, c.Env)
	return nil
}
