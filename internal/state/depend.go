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
		s.openGate(down, positions.translate(up.Spec.Array, down.Spec.Array).common(down.Gated))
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
