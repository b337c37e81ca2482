package chaos

import (
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// The workload's gangs are rigid, so the members of one run share the number of their attempt.

// fellows returns the members of a gang's run that wrote anything.
func (d *dossier) fellows(name string, number int) (found []attempt) {
	if s := d.submission[name]; s.Gang {
		for index := range s.Tasks {
			for _, a := range d.runs[taskName{name, index}] {
				if a.Number == number {
					found = append(found, a)
				}
			}
		}
	}
	return found
}

// gangMayBreak reports whether, by some time, a member of the attempt's run had failed or may have been lost.
func (d *dossier) gangMayBreak(a attempt, by instant) bool {
	s := d.submission[a.Name]
	return slices.ContainsFunc(d.fellows(a.Name, a.Number), func(b attempt) bool { return b.Exit != 0 && b.Ended <= by+slack }) ||
		s.Gang && slices.ContainsFunc(strings.Split(a.Told.Nodes, ","), func(node string) bool { return d.mayLose(s, node, by) })
}

func (d *dossier) gangsRunTogether(complain complain) {
	for _, a := range d.Attempts {
		s := d.submission[a.Name]
		if s.Gang && (a.Told.Size != s.Tasks || !slices.Contains(strings.Split(a.Told.Nodes, ","), a.Node)) {
			complain("%s is one of %d, and was told %+v", a, s.Tasks, a.Told)
		}
		for _, b := range d.fellows(a.Name, a.Number) {
			if a.Index < b.Index && a.Told != b.Told {
				complain("%s was told %+v, and %s %+v", a, a.Told, b, b.Told)
			}
		}
		for _, b := range d.fellows(a.Name, a.Number-1) {
			if b.Seen > a.Started && !d.mayLose(s, b.Node, a.Started) {
				complain("%s started while %s of the run before was alive", a, b)
			}
		}
	}
	for _, j := range d.Jobs {
		tasks := j.latest()
		if d.submission[j.Name].Gang && slices.ContainsFunc(tasks, func(t api.Task) bool { return t.Attempt != tasks[0].Attempt }) {
			complain("the members of job %d (%s) were not started equally often: %+v", j.ID, j.Name, tasks)
		}
	}
}
