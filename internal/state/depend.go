package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
)

// An edge is a dependency that is still open, kept by the job that it waits
// for. Only jobs that have not ended have edges, so ended ones can be forgotten freely.
type edge struct {
	_    struct{} `cbor:",toarray"`
	Up   api.JobID
	When api.AfterWhen
	// Task is as in [After].
	Task int
	Down api.JobID
}

func newAfter(a api.After) After {
	after := After{Job: a.Job.ID, When: cmp.Or(a.When, api.AfterSuccess)}
	if a.Task != nil {
		after.Task = *a.Task + 1
	}
	return after
}

func (a After) manifest() api.After {
	m := api.After{Job: api.JobRef{ID: a.Job}, When: a.When}
	if a.Task > 0 {
		m.Task = new(a.Task - 1)
	}
	return m
}

func (a After) edgeTo(down *Job) edge {
	return edge{Up: a.Job, When: a.When, Task: a.Task, Down: down.ID}
}

// Subject names the job or the task that is waited for, and says how that stands.
func (a After) Subject(up *Job) (string, api.State) {
	if a.Task == 0 {
		return fmt.Sprint("job ", up.ID), up.State()
	}
	position, _ := up.Spec.Array.Position(a.Task - 1)
	return fmt.Sprintf("task %d.%d", up.ID, a.Task-1), up.TaskState(position)
}

// maxCompared bounds the work for arrays whose indexes differ, which must be matched one by one.
const maxCompared = 4_000_000

func (s *State) checkAfter(spec *Spec) error {
	compared := 0
	for _, a := range spec.After {
		up, err := s.FindJob(a.Job)
		if err != nil {
			return api.Invalid.Errorf("after: %v", err)
		}
		if up.Spec.Service != "" && a.When != api.AfterStart {
			return api.Invalid.Errorf("after %d: that job runs the replicas of service %s, so only its start can be waited for", up.ID, up.Spec.Service)
		}
		if a.When == api.AfterEach && up.Spec.Gang != nil {
			return api.Invalid.Errorf("after %d: each goes index by index, and that job is a gang, which may start all of its tasks again", up.ID)
		}
		if _, has := up.Spec.Array.Position(a.Task - 1); a.Task > 0 && (!has || up.Spec.Gang != nil) {
			return api.Invalid.Errorf("after %d.%d: that job is no array with that index", up.ID, a.Task-1)
		}
		if a.When != api.AfterEach || up.Spec.Array.SameIndexes(spec.Array.Array) {
			continue
		}
		if compared += spec.Array.Len(); compared > maxCompared {
			return api.TooLarge.Errorf("after: the job's tasks, times the jobs with other indexes that it follows index by index, are past the limit of %d", maxCompared)
		}
		for p := range spec.Array.Len() {
			if _, has := up.Spec.Array.Position(spec.Array.Index(p)); !has {
				return api.Invalid.Errorf("after %d: each goes index by index, and that job has no index %d", up.ID, spec.Array.Index(p))
			}
		}
	}
	return nil
}

// linkAfter opens a new job's dependencies, and settles those that are decided already.
func (s *State) linkAfter(j *Job) {
	each := false
	for _, a := range j.Spec.After {
		switch up := s.Job(a.Job); {
		case a.When == api.AfterEach:
			if each = true; up.Ended == 0 {
				s.edges.Set(a.edgeTo(j))
			}
		case a.When == api.AfterStart && up.Began:
		case !a.decided(up):
			j.Unmet++
			s.edges.Set(a.edgeTo(j))
		case !a.met(up):
			s.cancelWhole(j, a.neverMet(up), 0)
			return
		}
	}
	if each {
		j.Waiting, j.Gated = nil, j.Waiting
		s.openGate(j, j.Spec.Array.all())
	}
}

// openGate settles some of a job's gated tasks, by how the same indexes have done in the jobs that they wait for.
func (s *State) openGate(j *Job, gated Positions) {
	ready, dead := slices.Clone(gated), Positions{}
	for _, a := range j.Spec.After {
		// A job that is forgotten had ended, and had it failed an index, that task would not be gated still.
		up := s.Job(a.Job)
		if a.When != api.AfterEach || up == nil {
			continue
		}
		theirs := gated.translate(j.Spec.Array, up.Spec.Array)
		ready = ready.common(theirs.common(up.Succeeded).translate(up.Spec.Array, j.Spec.Array))
		bad := union(theirs.common(up.Failed), theirs.common(up.Cancelled))
		if dead.addAll(bad.translate(up.Spec.Array, j.Spec.Array)); len(bad) > 0 && j.Cancellation == nil {
			index := up.Spec.Array.Index(bad[0].From)
			message := fmt.Sprintf("task %d waited for task %d.%d to succeed, which ended as %s", index, up.ID, index, up.TaskState(bad[0].From))
			j.Cancellation = &Outcome{Reason: api.ReasonDependency, Message: message}
		}
	}
	j.Gated.removeAll(union(ready, dead))
	j.Waiting.addAll(ready)
	if j.Cancelled.addAll(dead); len(dead) > 0 {
		s.tasksEnded(j, dead)
		s.finishIfDone(j)
	}
}

func (a After) decided(up *Job) bool {
	_, state := a.Subject(up)
	return up.Ended != 0 || a.Task > 0 && state.Ended()
}

// met reports whether a dependency that is decided is satisfied.
func (a After) met(up *Job) bool {
	switch _, state := a.Subject(up); a.When {
	case api.AfterSuccess:
		return state == api.Succeeded
	case api.AfterFailure:
		return state == api.Failed
	case api.AfterStart:
		return up.Began
	}
	return true
}

// Goal is what a dependency waits for a job to do.
func (a After) Goal() string {
	return map[api.AfterWhen]string{
		api.AfterSuccess: "succeed", api.AfterFailure: "fail", api.AfterAny: "end",
		api.AfterStart: "start", api.AfterEach: "succeed index by index",
	}[a.When]
}

func (a After) neverMet(up *Job) Outcome {
	subject, state := a.Subject(up)
	message := fmt.Sprintf("it waited for %s to %s, but that ended as %s", subject, a.Goal(), state)
	if a.When == api.AfterStart {
		message += " before it did"
	}
	return Outcome{Reason: api.ReasonDependency, Message: message}
}

// Waits reports whether one of a job's dependencies is still open.
func (s *State) Waits(j *Job, a After) bool {
	_, open := s.edges.Get(a.edgeTo(j))
	return open
}

// edgesFrom lists the open dependencies on a job that are of one form, or of any if when is "".
func (s *State) edgesFrom(up api.JobID, when api.AfterWhen) (edges []edge) {
	s.edges.Ascend(edge{Up: up, When: when}, func(e edge) bool {
		match := e.Up == up && (when == "" || e.When == when)
		if match {
			edges = append(edges, e)
		}
		return match
	})
	return edges
}

// Began says that a node has really started one of a job's tasks.
type Began struct {
	Job api.JobID `cbor:"1,keyasint"`
}

func (c *Began) apply(s *State) error {
	if _, err := s.openJob(c.Job); err != nil {
		return err
	}
	s.editJob(c.Job).Began = true
	for _, e := range s.edgesFrom(c.Job, api.AfterStart) {
		s.edges.Delete(e)
		s.editJob(e.Down).Unmet--
	}
	return nil
}

// tasksEnded settles what waits for some tasks that have ended for good: for one of them, or index by index.
func (s *State) tasksEnded(up *Job, positions Positions) {
	if s.edges.Len() == 0 {
		return
	}
	var decided []edge
	for _, when := range []api.AfterWhen{api.AfterSuccess, api.AfterFailure, api.AfterAny} {
		for _, run := range positions {
			last := up.Spec.Array.Index(run.To-1) + 1
			s.edges.Ascend(edge{Up: up.ID, When: when, Task: up.Spec.Array.Index(run.From) + 1}, func(e edge) bool {
				match := e.Up == up.ID && e.When == when && e.Task <= last
				if match {
					decided = append(decided, e)
				}
				return match
			})
		}
	}
	s.settle(up, decided)
	for _, e := range s.edgesFrom(up.ID, api.AfterEach) {
		if _, open := s.edges.Get(e); !open {
			continue // it ended through an earlier edge
		}
		down := s.editJob(e.Down)
		s.openGate(down, positions.translate(up.Spec.Array, down.Spec.Array).common(down.Gated))
	}
}

// jobEnded closes the job's own dependencies, and settles those on it.
func (s *State) jobEnded(j *Job) {
	j.Unmet = 0
	for _, a := range j.Spec.After {
		s.edges.Delete(a.edgeTo(j))
	}
	s.settle(j, s.edgesFrom(j.ID, ""))
}

// settle closes dependencies that are decided, unless an earlier one of them has ended the job that waits.
func (s *State) settle(up *Job, edges []edge) {
	for _, e := range edges {
		if _, open := s.edges.Delete(e); !open || e.When == api.AfterEach {
			continue
		}
		down, a := s.editJob(e.Down), After{e.Up, e.When, e.Task}
		if down.Unmet--; !a.met(up) {
			s.cancelWhole(down, a.neverMet(up), 0)
		}
	}
}
