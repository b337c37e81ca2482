package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
)

// A violation is a promise that the pool broke.
type violation struct{ Rule, Detail string }

type complain func(format string, args ...any)

var rules = []struct {
	name  string
	check func(*dossier, complain)
}{
	{"refused", (*dossier).validRequestsAreAccepted},
	{"lost job", (*dossier).acknowledgedJobsExist},
	{"unfinished job", (*dossier).jobsFinish},
	{"duplicate job", (*dossier).submissionsMakeOneJob},
	{"reused id", (*dossier).idsAreGivenOnce},
	{"wrong cancel", (*dossier).cancelsHold},
	{"early dependant", (*dossier).dependantsWait},
	{"too many runs", (*dossier).retriesBoundRuns},
	{"repeated attempt", (*dossier).attemptsStartOnce},
	{"fenced twice", (*dossier).fencedTasksAreAlone},
	{"false success", (*dossier).successesWereWritten},
	{"false failure", (*dossier).failuresHaveCauses},
	{"needless kill", (*dossier).killsHaveCauses},
	{"needless retry", (*dossier).retriesHaveCauses},
	{"split gang", (*dossier).gangsRunTogether},
	{"wrong replicas", (*dossier).servicesReturn},
	{"wrong instances", (*dossier).timesHaveOneInstance},
	{"wrong trigger", (*dossier).triggersMakeOneInstance},
	{"missing step", (*dossier).instancesRunTheirSteps},
	{"early step", (*dossier).stepsWait},
	{"left behind", (*dossier).nothingIsLeft},
	{"crash", (*dossier).nothingCrashes},
	{"unhealed", (*dossier).poolHeals},
	{"replicas differ", (*dossier).replicasAgree},
}

// check returns every violation that the evidence proves.
func check(e *evidence) (found []violation) {
	d := newDossier(e)
	for _, rule := range rules {
		rule.check(d, func(format string, args ...any) {
			found = append(found, violation{rule.name, fmt.Sprintf(format, args...)})
		})
	}
	return found
}

// A dossier is evidence, indexed by the names of submissions.
type dossier struct {
	*evidence
	submission map[string]submission
	jobs       map[string][]job
	runs       map[taskName][]attempt
	lostAt     map[string][]instant // by node, where it deserved that
}

type taskName struct {
	submission string
	index      int
}

func newDossier(e *evidence) *dossier {
	d := &dossier{e, map[string]submission{}, map[string][]job{}, map[taskName][]attempt{}, map[string][]instant{}}
	for _, s := range e.Submissions {
		d.submission[s.Name] = s
	}
	for _, j := range e.Jobs {
		d.jobs[j.Name] = append(d.jobs[j.Name], j)
		// The pool submits a step itself, and is then bound as by a client's submission.
		if of := j.Status.Step; of != nil {
			s := e.workflow(of.Workflow).step(of.Step)
			from := request{span: span{From: j.Status.Submitted.Sub(e.Booted)}}
			d.submission[j.Name] = submission{request: from, Name: j.Name, Tasks: 1, Retries: s.Retries, Fenced: s.Fenced}
		}
	}
	for _, a := range e.Attempts {
		task := taskName{a.Name, a.Index}
		d.runs[task] = append(d.runs[task], a)
	}
	for _, line := range e.Events {
		// Losing the leader or the quorum is no cause to give up a node that nothing has touched.
		troubled := func(f injection) bool {
			return f.touches(line.Node) && f.From <= line.At && f.Until >= line.At-lostAfter-slack
		}
		if line.Message == loggedLostNode && slices.ContainsFunc(e.Faults, troubled) {
			d.lostAt[line.Node] = append(d.lostAt[line.Node], line.At)
		}
	}
	return d
}

// succeeded reports whether the pool says that a submission's job did.
func (d *dossier) succeeded(name string) bool {
	return slices.ContainsFunc(d.jobs[name], func(j job) bool { return j.Status.State == api.Succeeded })
}

// slack covers a starved task's time between signs of life, and the time for which a leader goes on using a dead link.
const slack = 6 * time.Second

// mayLose reports whether the pool had cause, by some time, to give up a submission's attempt on a node.
// It looks back to the submission, since an order can wait in a stopped agent until long after its node was lost.
func (d *dossier) mayLose(s submission, node string, by instant) bool {
	from, until := s.From-slack, by+slack
	killed := func(f injection) bool {
		return f.Node == node && f.Kind.killsKeeper() && f.From <= until && f.Until >= from
	}
	return s.Fenced || slices.ContainsFunc(d.Faults, killed) ||
		slices.ContainsFunc(d.lostAt[node], func(at instant) bool { return at >= s.From && at <= until })
}
