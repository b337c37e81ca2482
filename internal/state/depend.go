package state

import (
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
	Down api.JobID
}

func (s *State) checkAfter(spec *Spec) error {
	for _, a := range spec.After {
		up, err := s.FindJob(a.Job)
		if err != nil {
			return api.Invalid.Errorf("after: %v", err)
		}
		if a.When != api.AfterEach || up.Spec.Array.Indexes() == spec.Array.Indexes() {
			continue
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
	var each []*Job
	for _, a := range j.Spec.After {
		switch up := s.Job(a.Job); {
		case a.When == api.AfterEach:
			if each = append(each, up); up.Ended == 0 {
				s.edges.Set(edge{Up: a.Job, When: a.When, Down: j.ID})
			}
		case a.When == api.AfterStart && up.Began:
		case up.Ended == 0:
			j.Unmet++
			s.edges.Set(edge{Up: a.Job, When: a.When, Down: j.ID})
		case !met(up, a.When):
			s.cancelWhole(j, neverMet(up, a.When), 0)
			return
		}
	}
	if len(each) > 0 {
		s.gate(j, each)
	}
}

// gate sorts a new job's tasks by how the same index has done in the jobs that they wait for.
func (s *State) gate(j *Job, ups []*Job) {
	j.Waiting, j.Gated = nil, j.Waiting
	if slices.ContainsFunc(ups, func(up *Job) bool { return up.Counts().Ended() > 0 }) {
		j.Gated = nil
		for p := range j.Spec.Array.Len() {
			s.sortGated(j, p)
		}
	}
	s.finishIfDone(j)
}

// sortGated puts a task that is in no set into the one that its upstream tasks call for.
func (s *State) sortGated(j *Job, position int) {
	index, into := j.Spec.Array.Index(position), &j.Waiting
	for _, a := range j.Spec.After {
		// A job that is forgotten had ended, and had it failed this index, the task would not have been gated still.
		up := s.Job(a.Job)
		if a.When != api.AfterEach || up == nil {
			continue
		}
		p, _ := up.Spec.Array.Position(index)
		switch state := up.TaskState(p); state {
		case api.Succeeded:
		case api.Failed, api.Cancelled:
			if j.Cancelled.Add(position); j.Cancellation == nil {
				message := fmt.Sprintf("task %d waited for task %d.%d to succeed, which ended as %s", index, up.ID, index, state)
				j.Cancellation = &Outcome{Reason: api.ReasonDependency, Message: message}
			}
			return
		default:
			into = &j.Gated
		}
	}
	into.Add(position)
}

// met reports whether a job that has ended satisfies a dependency on the whole of it.
func met(up *Job, when api.AfterWhen) bool {
	switch when {
	case api.AfterSuccess:
		return up.State() == api.Succeeded
	case api.AfterFailure:
		return up.State() == api.Failed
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

func neverMet(up *Job, when api.AfterWhen) Outcome {
	message := fmt.Sprintf("it waited for job %d to %s, but that ended as %s", up.ID, After{When: when}.Goal(), up.State())
	if when == api.AfterStart {
		message += " before it did"
	}
	return Outcome{Reason: api.ReasonDependency, Message: message}
}

// Waits reports whether one of a job's dependencies is still open.
func (s *State) Waits(j *Job, a After) bool {
	_, open := s.edges.Get(edge{Up: a.Job, When: a.When, Down: j.ID})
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

// tasksEnded settles the tasks that wait, index by index, for some that have ended for good.
func (s *State) tasksEnded(up *Job, positions Positions) {
	for _, e := range s.edgesFrom(up.ID, api.AfterEach) {
		if _, open := s.edges.Get(e); !open {
			continue // it ended through an earlier edge
		}
		down := s.editJob(e.Down)
		var cancelled Positions
		for p := range positions.All() {
			if p, has := down.Spec.Array.Position(up.Spec.Array.Index(p)); has && down.Gated.Remove(p) {
				if s.sortGated(down, p); down.Cancelled.Has(p) {
					cancelled.Add(p)
				}
			}
		}
		if len(cancelled) > 0 {
			s.tasksEnded(down, cancelled)
			s.finishIfDone(down)
		}
	}
}

// jobEnded closes the job's own dependencies, and settles those on it.
func (s *State) jobEnded(j *Job) {
	j.Unmet = 0
	for _, a := range j.Spec.After {
		s.edges.Delete(edge{Up: a.Job, When: a.When, Down: j.ID})
	}
	for _, e := range s.edgesFrom(j.ID, "") {
		if _, open := s.edges.Delete(e); !open || e.When == api.AfterEach {
			continue
		}
		down := s.editJob(e.Down)
		if down.Unmet--; !met(j, e.When) {
			s.cancelWhole(down, neverMet(j, e.When), 0)
		}
	}
}
