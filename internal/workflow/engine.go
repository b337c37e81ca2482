package workflow

import (
	"cmp"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// maxWork bounds a pass, so that neither requests nor the scheduler wait long. It is in looks at an
// upstream instance; a look at an instance or a workflow counts as lookCost, and so does a command.
// A step's job counts one more for each bytesPerLook, which bounds the entry in the log.
const (
	maxWork      = 100_000
	lookCost     = 20
	bytesPerLook = 40
)

// Engine does what is due. It keeps only what it can work out again from the state, and
// looks only at what has changed or whose time has come: a workflow that waits costs nothing.
type Engine struct {
	*View
	commit func(state.Command) error

	alarms alarms
	tracks map[string]*track
	// A waiting instance is parked on one upstream instance, and looked at again when that ends.
	parkedOn map[state.InstanceKey]state.InstanceKey
	parked   links
	// woken counts, during one Observe, the times of each workflow that have been looked up, or is allWoken.
	woken map[string]int
	// untold is what this pass has yet to tell of.
	untold []news
}

const allWoken = -1

// track is what the engine knows of one workflow.
type track struct {
	// ready holds the instances that lack only their turn; see [again] for the second set.
	ready, readyAgain btree.Set[state.Time]
	// caughtUp is the time of the last pass that made missed instances, and sweepAt when records are next pruned.
	caughtUp, sweepAt state.Time
}

// NewEngine follows a state. commit must apply a command to it, and every change must be passed to [Engine.Observe] before commit returns or the next pass begins.
func NewEngine(s *state.State, commit func(state.Command) error) *Engine {
	e := &Engine{
		View: NewView(s, s.Now), commit: commit, alarms: newAlarms(), tracks: map[string]*track{},
		parkedOn: map[state.InstanceKey]state.InstanceKey{}, parked: links{}, woken: map[string]int{},
	}
	for w := range s.Workflows() {
		e.noteWorkflow(w.Name)
	}
	return e
}

// Observe notes what needs a look.
func (e *Engine) Observe(changes state.Changes) {
	clear(e.woken)
	for _, name := range changes.Workflows {
		e.noteWorkflow(name)
	}
	for _, key := range changes.Instances {
		e.noteInstance(key)
	}
}

func (e *Engine) noteWorkflow(name string) {
	whole := state.InstanceKey{Workflow: name}
	if e.state.Workflow(name) == nil {
		e.alarms.clear(whole)
		delete(e.tracks, name)
		delete(e.calendars, name)
		return
	}
	e.tracks[name] = cmp.Or(e.tracks[name], &track{})
	e.alarms.set(whole, workflowChanged)
	e.wakeAll(name, state.Waiting)
	e.wakeAll(name, state.Active)
	for _, dependant := range e.state.Dependants(name) {
		e.wakeWaiting(e.state.Workflow(dependant))
	}
}

// wakeWaiting wakes all of a workflow's instances that wait, once for any number of changes.
func (e *Engine) wakeWaiting(w *state.Workflow) {
	if e.woken[w.Name] != allWoken {
		e.woken[w.Name] = allWoken
		e.wakeAll(w.Name, state.Waiting)
	}
}

func (e *Engine) wakeAll(name string, phase state.Phase) {
	for i := range e.state.InstancesIn(name, phase) {
		e.work++
		e.alarms.set(i.InstanceKey, instanceChanged)
	}
}

func (e *Engine) noteInstance(key state.InstanceKey) {
	if e.tracks[key.Workflow] != nil {
		e.alarms.set(state.InstanceKey{Workflow: key.Workflow}, workflowChanged)
	}
	i := e.state.Instance(key)
	if e.unlist(key); i != nil && !i.State.Ended() {
		e.alarms.set(key, instanceChanged)
		return
	}
	e.alarms.clear(key)
	for waiter := range e.parked[key] {
		e.alarms.set(waiter, instanceChanged)
	}
	if i != nil && failed(i.Standing) {
		e.wakeDoomed(key)
	}
}

// wakeDoomed finds the instances that a failure cancels, whichever they are parked on.
func (e *Engine) wakeDoomed(key state.InstanceKey) {
	for _, name := range e.state.Dependants(key.Workflow) {
		e.wakeSelecting(e.state.Workflow(name), key)
	}
}

// wakeSelecting looks up the times that select an instance, until it is less work to wake all that wait.
func (e *Engine) wakeSelecting(w *state.Workflow, key state.InstanceKey) {
	if w.Records[state.Waiting] == 0 || e.woken[w.Name] == allWoken {
		return
	}
	for _, d := range w.Wanted().DependsOn {
		if d.OnFailure != api.UpstreamCancel {
			continue
		}
		for t := range e.selecting(w, e.state.Remembered(w.Name), d, key) {
			if e.woken[w.Name]++; e.woken[w.Name] > w.Records[state.Waiting] {
				e.wakeWaiting(w)
				return
			}
			if i := e.state.Instance(keyOf(w, t)); i != nil && i.Phase() == state.Waiting {
				e.alarms.set(i.InstanceKey, instanceChanged)
			}
		}
	}
}

// unlist has an instance be neither parked nor ready.
func (e *Engine) unlist(key state.InstanceKey) {
	e.parked.remove(e.parkedOn[key], key)
	delete(e.parkedOn, key)
	if t := e.tracks[key.Workflow]; t != nil {
		t.ready.Delete(key.Planned)
		t.readyAgain.Delete(key.Planned)
	}
}

// Next is when a pass is next needed, which may have passed; or 0.
func (e *Engine) Next() state.Time { return e.alarms.first().at }

// Pass does what is due, or the first part of it. Its commands must be logged as one entry. An error is a fault in muster itself.
func (e *Engine) Pass(now state.Time) error {
	e.now, e.work = now, 0
	for a := e.alarms.first(); a.at != 0 && a.at <= now && e.work < maxWork; a = e.alarms.first() {
		e.alarms.clear(a.key)
		e.work += lookCost
		look := e.tend
		if a.key.Planned == 0 {
			look = e.turn
		}
		if err := look(a.key); err != nil {
			return err
		}
	}
	return e.tell()
}

func (e *Engine) apply(c state.Command) error {
	e.work += lookCost
	return e.commit(c)
}

// turn is a look at a workflow as a whole.
func (e *Engine) turn(key state.InstanceKey) error {
	for _, step := range []func(*state.Workflow) error{e.beginReady, e.advance, e.sweep} {
		if err := step(e.state.Workflow(key.Workflow)); err != nil {
			return err
		}
	}
	return nil
}

// tend is a look at an instance that has not ended.
func (e *Engine) tend(key state.InstanceKey) error {
	w, i := e.state.Workflow(key.Workflow), e.state.Instance(key)
	var err error
	if i.Phase() == state.Waiting {
		_, _, err = e.consider(w, i)
	} else if !i.State.Ended() {
		err = e.drive(w, i)
	}
	if err != nil {
		return err
	}
	return e.checkDeadline(w, e.state.Instance(key))
}

// consider cancels a waiting instance, parks it, or lists it as ready.
func (e *Engine) consider(w *state.Workflow, i *state.Instance) (g gate, ready bool, err error) {
	if e.unlist(i.InstanceKey); i.Planned > e.now && i.Origin != api.OriginTrigger {
		e.alarms.set(i.InstanceKey, i.Planned)
		return g, false, nil
	}
	if g = e.gate(w, i.Planned); g.fatal.State != "" {
		return g, false, e.settle(i, g.fatal)
	}
	if on, blocked := g.blocker(); blocked {
		e.parkedOn[i.InstanceKey] = on
		e.parked.add(on, i.InstanceKey)
		return g, false, nil
	}
	if t := e.tracks[w.Name]; again(i) {
		t.readyAgain.Insert(i.Planned)
	} else {
		t.ready.Insert(i.Planned)
	}
	e.alarms.set(keyOf(w, 0), workflowChanged)
	return g, true, nil
}

func (e *Engine) beginReady(w *state.Workflow) error {
	t := e.tracks[w.Name]
	for ; !w.Paused && w.Records[state.Active] < w.Wanted().MaxActive && t.ready.Len()+t.readyAgain.Len() > 0; w = e.state.Workflow(w.Name) {
		if e.work >= maxWork {
			e.alarms.set(keyOf(w, 0), workflowChanged)
			return nil
		}
		planned, found := t.ready.Min()
		if !found {
			planned, _ = t.readyAgain.Min()
		}
		// While it waited for its turn, an upstream instance may have been sent back to run again.
		g, ready, err := e.consider(w, e.state.Instance(keyOf(w, planned)))
		if ready {
			err = e.apply(&state.BeginInstance{InstanceKey: keyOf(w, planned), Waited: g.selected})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// settle gives an instance a standing that it has come to by itself.
func (e *Engine) settle(i *state.Instance, s state.Standing) error {
	if s.State != api.InstanceRunning {
		e.untold = append(e.untold, news{i.InstanceKey, api.State(s.State), s.Reason, s.Message, s.Job})
	}
	return e.apply(&state.MarkInstance{InstanceKey: i.InstanceKey, Standing: s})
}
