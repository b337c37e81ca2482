package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// A Line is waiting tasks that fare alike, and the job that is first among them.
type Line struct {
	Queue string
	First api.JobID
	Tasks int
}

// Lines lists what could start but for room, the oldest job first.
func (sch *Scheduler) Lines() []Line {
	lines := make([]Line, 0, len(sch.classes))
	for _, c := range sch.classes {
		lines = append(lines, Line{c.queue().name, c.first.job, c.tasks})
	}
	slices.SortFunc(lines, func(a, b Line) int { return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Tasks, b.Tasks)) })
	return lines
}

// Stuck reports whether a job waits for what no end of other work will bring. [Explainer.Why] has the reason.
func (e *Explainer) Stuck(id api.JobID) bool {
	p := e.sch.last
	b := p.jobs.Get(id)
	if b == nil || len(b.queued) == 0 {
		return false
	}
	c := new(*b.queued[0].class) // couldStart notes its answer there, and a look must change nothing
	nd := c.need
	switch {
	case nd.joins: // an elastic gang that runs
		return false
	case !c.scavenges && p.couldStart(c):
		return false
	case !c.scavenges && beyondLimits(p.state, nd.spec, nd) != nil:
		return true
	}
	census := p.census(nd)
	if noNode(p.state, nd, census).message != "" {
		return true
	}
	// A job that it must be near may yet start, and the replicas of an older revision will make way.
	return !c.scavenges && c.seekers() == 0 && !rollsOut(p.state, nd.spec)
}

func rollsOut(s *state.State, spec *state.Spec) bool {
	v := s.Service(spec.Service)
	return v != nil && slices.ContainsFunc(v.Revisions[:len(v.Revisions)-1], func(r state.Revision) bool { return s.Job(r.Job).Running > 0 })
}
