package chaos

import (
	"slices"
	"time"

	"github.com/muster/muster/api"
)

func planned(workflow string, at instant) api.InstanceRef {
	return api.InstanceRef{Workflow: workflow, Planned: time.Unix(0, 0).Add(at).UTC()}
}

// The instances of addWorkflows.
var (
	firstLoad  = planned("load", 180*sec)
	secondLoad = planned("load", 240*sec)
	report     = planned("report", 240*sec)
	triggered  = planned("pair", 205*sec)
)

// addWorkflows adds two loads, a report that waits for both, and a triggered pair of steps. All of them succeeded.
func (e *evidence) addWorkflows() {
	start, end := firstLoad.Planned, secondLoad.Planned
	e.Workflows = []workflow{
		{Name: "load", Every: time.Minute, Start: start, End: end, Steps: []step{{Name: "a"}}},
		{Name: "report", Every: 2 * time.Minute, Start: start, End: end, Upstream: "load", Steps: []step{{Name: "a"}}},
		{Name: "pair", Steps: []step{{Name: "a", Retries: 1}, {Name: "b", Needs: []string{"a"}}}},
	}
	e.Triggers = []trigger{{request{span: span{From: 205 * sec}, Answer: acknowledged}, triggered}}
	e.addInstance(firstLoad, 181*sec)
	e.addInstance(triggered, 206*sec)
	e.addInstance(secondLoad, 241*sec)
	e.addInstance(report, 250*sec)
}

func (e *evidence) addInstance(i api.InstanceRef, at instant) {
	e.Instances = append(e.Instances, api.InstanceSummary{InstanceRef: i, State: api.InstanceSucceeded})
	for n, s := range e.workflow(i.Workflow).Steps {
		e.addStep(i, s.Name, at+2*instant(n)*sec)
	}
}

// addStep adds a job that ran for a second.
func (e *evidence) addStep(i api.InstanceRef, step string, at instant) {
	id, name := api.JobID(len(e.Jobs)+1), stepName(i, step)
	status := api.JobStatus{
		State: api.Succeeded, Counts: api.Counts{Succeeded: 1}, Step: &api.StepRef{InstanceRef: i, Step: step},
		Submitted: e.Booted.Add(at), Ended: e.Booted.Add(at + sec),
	}
	e.Jobs = append(e.Jobs, job{id, name, status, []api.Task{{State: api.Succeeded, Attempt: 1, Node: "a"}}})
	e.Attempts = append(e.Attempts, attempt{Name: name, Job: id, Number: 1, Node: "a", Started: at, Seen: at + sec, Ended: at + sec})
}

// runOf returns the place of a step's first attempt.
func (e *evidence) runOf(i api.InstanceRef, step string) int {
	return slices.IndexFunc(e.Attempts, func(a attempt) bool { return a.Name == stepName(i, step) })
}

func (e *evidence) dropStep(i api.InstanceRef, step string) {
	e.Jobs = slices.DeleteFunc(e.Jobs, func(j job) bool { return j.Name == stepName(i, step) })
	e.Attempts = slices.DeleteFunc(e.Attempts, func(a attempt) bool { return a.Name == stepName(i, step) })
}

func (e *evidence) placeOf(ref api.InstanceRef) int {
	return slices.IndexFunc(e.Instances, func(i api.InstanceSummary) bool { return i.InstanceRef == ref })
}

func (e *evidence) unlist(ref api.InstanceRef) {
	e.Instances = slices.Delete(e.Instances, e.placeOf(ref), e.placeOf(ref)+1)
}

func (e *evidence) failFirstLoad() {
	a := &e.Attempts[e.runOf(firstLoad, "a")]
	j := &e.Jobs[a.Job-1]
	a.Exit, j.Status.State, e.Instances[e.placeOf(firstLoad)].State = 3, api.Failed, api.InstanceFailed
	j.Tasks[0].State, j.Tasks[0].Reason, j.Tasks[0].ExitCode = api.Failed, api.ReasonExit, new(3)
}

func (e *evidence) cancelReport() {
	e.dropStep(report, "a")
	e.Instances[e.placeOf(report)].State = api.InstanceCancelled
}

func (e *evidence) triggerInVain(at instant) {
	e.Triggers = append(e.Triggers, trigger{request{span: span{From: at}, Answer: unanswered}, api.InstanceRef{Workflow: "pair"}})
}

func workflowCase(name string, change func(*evidence), want ...string) checkCase {
	return checkCase{name, func(e *evidence) { e.addWorkflows(); change(e) }, want}
}

var workflowCases = []checkCase{
	workflowCase("every instance ran", func(*evidence) {}),
	workflowCase("a planned time was left out", func(e *evidence) { e.dropStep(report, "a"); e.unlist(report) }, "wrong instances"),
	workflowCase("a planned time has two instances", func(e *evidence) { e.Instances = append(e.Instances, e.Instances[0]) }, "wrong instances"),
	workflowCase("a time before the start ran", func(e *evidence) { e.addInstance(planned("load", 120*sec), 181*sec) }, "wrong instances"),
	workflowCase("a time off the line ran", func(e *evidence) { e.addInstance(planned("report", 180*sec), 250*sec) }, "wrong instances"),
	workflowCase("an instance ran and is gone", func(e *evidence) { e.Triggers[0].Answer = unanswered; e.unlist(triggered) }, "wrong instances"),

	workflowCase("a step was submitted twice", func(e *evidence) { e.addStep(firstLoad, "a", 190*sec) }, "duplicate job", "too many runs"),
	workflowCase("a step with retries to spare was", func(e *evidence) { e.addStep(triggered, "a", 220*sec) }, "duplicate job"),
	workflowCase("a step without retries ran twice", func(e *evidence) { e.runAgain(e.runOf(report, "a"), 2) }, "too many runs", "needless retry"),
	workflowCase("a step was retried after its keeper's death", func(e *evidence) {
		e.runAgain(e.runOf(triggered, "a"), 2)
		e.inject(killKeeper, "a", 207*sec)
	}),
	workflowCase("the keeper had died long before the step", func(e *evidence) {
		e.runAgain(e.runOf(triggered, "a"), 2)
		e.inject(killKeeper, "a", 190*sec)
	}, "needless retry"),

	workflowCase("a step was left out", func(e *evidence) { e.dropStep(triggered, "b") }, "missing step"),
	workflowCase("a step's success wrote no end", func(e *evidence) { e.Attempts[e.runOf(report, "a")].Exit = 3 }, "false success", "missing step"),
	workflowCase("an instance never ended", func(e *evidence) { e.Instances[0].State = api.InstanceRunning }, "missing step"),
	workflowCase("an upstream failure cancelled its dependant", func(e *evidence) { e.failFirstLoad(); e.cancelReport() }),
	workflowCase("an upstream success did", (*evidence).cancelReport, "missing step"),
	workflowCase("an instance followed an upstream failure", (*evidence).failFirstLoad, "missing step", "early step"),

	workflowCase("a step started before one that it needs had ended", func(e *evidence) { e.Attempts[e.runOf(triggered, "b")].Started = 206 * sec }, "early step"),
	workflowCase("a step started before an upstream one had", func(e *evidence) { e.Attempts[e.runOf(report, "a")].Started = 241 * sec }, "early step"),
	workflowCase("the earlier upstream instance ended later", func(e *evidence) { e.Attempts[e.runOf(firstLoad, "a")].Ended = 260 * sec }, "early step"),
	workflowCase("a step started before its time", func(e *evidence) { e.Attempts[e.runOf(secondLoad, "a")].Started = 230 * sec }, "early step"),

	workflowCase("a trigger was refused", func(e *evidence) { e.triggerInVain(sec); e.Triggers[1].Answer = refused }, "wrong trigger"),
	workflowCase("a trigger made no instance", func(e *evidence) {
		e.Triggers = append(e.Triggers, trigger{e.Triggers[0].request, planned("pair", 206*sec)})
	}, "wrong trigger"),
	workflowCase("two triggers made one", func(e *evidence) { e.Triggers = append(e.Triggers, e.Triggers[0]) }, "wrong trigger"),
	workflowCase("one trigger made two", func(e *evidence) { e.addInstance(planned("pair", 206*sec), 207*sec) }, "wrong trigger"),
	workflowCase("an unanswered trigger made none", func(e *evidence) { e.triggerInVain(210 * sec) }),
	workflowCase("an unanswered trigger made one", func(e *evidence) { e.triggerInVain(210 * sec); e.addInstance(planned("pair", 215*sec), 216*sec) }),
	workflowCase("an unanswered trigger made two", func(e *evidence) {
		e.triggerInVain(210 * sec)
		e.addInstance(planned("pair", 215*sec), 216*sec)
		e.addInstance(planned("pair", 216*sec), 217*sec)
	}, "wrong trigger"),
	workflowCase("an instance came before its unanswered trigger", func(e *evidence) {
		e.triggerInVain(230 * sec)
		e.addInstance(planned("pair", 215*sec), 216*sec)
	}, "wrong trigger"),
}
