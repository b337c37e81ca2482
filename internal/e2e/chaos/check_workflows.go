package chaos

import (
	"math"
	"slices"
	"time"

	"github.com/muster/muster/api"
)

// A workflow is one as it was applied. A step's failure fails its instance, and that cancels its dependants.
type workflow struct {
	Name string
	// Every is the time between planned times, from Start up to and with End. It is 0 if there is no schedule.
	Every      time.Duration `json:",omitempty"`
	Start, End time.Time     `json:",omitzero"`
	Upstream   string        `json:",omitempty"`
	Steps      []step
}

type step struct {
	Name    string
	Needs   []string `json:",omitempty"`
	Retries int
	Fenced  bool `json:",omitempty"`
}

// A trigger is a request for an instance. It has the instance's time only if it was acknowledged.
type trigger struct {
	request
	Instance api.InstanceRef
}

// stepName stands for the name of a submission, so that the rules for jobs hold for each step of each instance.
func stepName(i api.InstanceRef, step string) string { return i.String() + "." + step }

func (e *evidence) workflow(name string) workflow {
	if i := slices.IndexFunc(e.Workflows, func(w workflow) bool { return w.Name == name }); i >= 0 {
		return e.Workflows[i]
	}
	return workflow{}
}

func (w workflow) step(name string) step {
	if i := slices.IndexFunc(w.Steps, func(s step) bool { return s.Name == name }); i >= 0 {
		return w.Steps[i]
	}
	return step{}
}

// planned owes nothing to the pool's calendar.
func (w workflow) planned() (all []api.InstanceRef) {
	for t := w.Start.Truncate(w.Every); w.Every != 0 && !t.After(w.End); t = t.Add(w.Every) {
		if !t.Before(w.Start) {
			all = append(all, api.InstanceRef{Workflow: w.Name, Planned: t})
		}
	}
	return all
}

// upstream returns what an instance waits for: all that was planned since its own previous time.
func (e *evidence) upstream(i api.InstanceRef) []api.InstanceRef {
	w := e.workflow(i.Workflow)
	return slices.DeleteFunc(e.workflow(w.Upstream).planned(), func(u api.InstanceRef) bool {
		return u.Planned.After(i.Planned) || !u.Planned.After(i.Planned.Add(-w.Every))
	})
}

// listed counts how often the pool lists an instance.
func (e *evidence) listed(ref api.InstanceRef) int {
	return count(e.Instances, func(i api.InstanceSummary) bool { return i.Workflow == ref.Workflow && i.Planned.Equal(ref.Planned) })
}

func (d *dossier) timesHaveOneInstance(complain complain) {
	for _, w := range d.Workflows {
		planned := w.planned()
		for _, ref := range planned {
			if n := d.listed(ref); n != 1 {
				complain("%s was planned, and the pool has %d instances of it", ref, n)
			}
		}
		for _, i := range d.Instances {
			if w.Every != 0 && i.Workflow == w.Name && !slices.ContainsFunc(planned, func(p api.InstanceRef) bool { return p.Planned.Equal(i.Planned) }) {
				complain("the pool has %s, which was not planned", i.InstanceRef)
			}
		}
	}
	for _, j := range d.Jobs {
		if of := j.Status.Step; of != nil && d.listed(of.InstanceRef) == 0 {
			complain("job %d is %s, and the pool does not have that instance", j.ID, j.Name)
		}
	}
}

// clockSlack covers a trigger's time being cut to the second, and the wall clock's drift from the tasks' clock.
const clockSlack = 2 * time.Second

func (d *dossier) triggersMakeOneInstance(complain complain) {
	given := map[string]bool{}
	for _, t := range d.Triggers {
		switch name := t.Instance.String(); {
		case t.Answer == refused:
			complain("a trigger of %s was refused through %s: %s", t.Instance.Workflow, t.Via, t.Error)
		case t.Answer == unanswered:
		case given[name]:
			complain("two triggers were acknowledged as %s", name)
		default:
			if given[name] = true; d.listed(t.Instance) != 1 {
				complain("a trigger was acknowledged as %s, and the pool has %d instances of it", name, d.listed(t.Instance))
			}
		}
	}
	// Each of the others, earliest first, uses up an unanswered trigger that was sent before it.
	others := map[string]int{}
	for _, i := range d.Instances {
		if d.workflow(i.Workflow).Every != 0 || given[i.String()] {
			continue
		}
		causes := count(d.Triggers, func(t trigger) bool {
			return t.Answer == unanswered && t.Instance.Workflow == i.Workflow && t.From <= i.Planned.Sub(d.Booted)+clockSlack
		})
		if others[i.Workflow] < causes {
			others[i.Workflow]++
		} else {
			complain("no trigger accounts for %s", i.InstanceRef)
		}
	}
}

// hasFailed reports whether the job of one of an instance's steps has. Other rules ask for the cause of that.
func (d *dossier) hasFailed(i api.InstanceRef) bool {
	return slices.ContainsFunc(d.workflow(i.Workflow).Steps, func(s step) bool {
		return slices.ContainsFunc(d.jobs[stepName(i, s.Name)], func(j job) bool { return j.Status.State == api.Failed })
	})
}

// endedWell reports whether the pool says that a step has, and the step wrote so before some time.
func (d *dossier) endedWell(name string, before instant) bool {
	return d.succeeded(name) && slices.ContainsFunc(d.runs[taskName{name, 0}], func(a attempt) bool { return a.succeeded() && a.Ended < before })
}

func (d *dossier) instancesRunTheirSteps(complain complain) {
	for _, i := range d.Instances {
		want := api.InstanceSucceeded
		if d.hasFailed(i.InstanceRef) {
			want = api.InstanceFailed
		} else if slices.ContainsFunc(d.upstream(i.InstanceRef), d.hasFailed) {
			want = api.InstanceCancelled
		}
		if i.State != want {
			complain("%s is %s, and by its steps and upstream instances should be %s", i.InstanceRef, i.State, want)
		}
		for _, s := range d.workflow(i.Workflow).Steps {
			if name := stepName(i.InstanceRef, s.Name); want == api.InstanceSucceeded && !d.endedWell(name, math.MaxInt64) {
				complain("%s did not run to a good end, though no step of its instance or upstream of it failed", name)
			}
		}
	}
}

func (d *dossier) stepsWait(complain complain) {
	for _, i := range d.Instances {
		w := d.workflow(i.Workflow)
		var upstream []string
		for _, u := range d.upstream(i.InstanceRef) {
			for _, s := range d.workflow(u.Workflow).Steps {
				upstream = append(upstream, stepName(u, s.Name))
			}
		}
		for _, s := range w.Steps {
			before := slices.Clone(upstream)
			for _, need := range s.Needs {
				before = append(before, stepName(i.InstanceRef, need))
			}
			for _, a := range d.runs[taskName{stepName(i.InstanceRef, s.Name), 0}] {
				if due := i.Planned.Sub(d.Booted); w.Every != 0 && a.Started < due-clockSlack {
					complain("%s started before its time, %.3f", a, due.Seconds())
				}
				for _, name := range before {
					if !d.endedWell(name, a.Started) {
						complain("%s started before %s had ended well", a, name)
					}
				}
			}
		}
	}
}
