package workflow

import (
	"slices"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// news is something that a workflow's notify may want to hear.
type news struct {
	state.InstanceKey
	// is is the state of the instance, or [api.Late].
	is      api.State
	reason  api.Reason
	message string
	job     api.JobID
}

// when is the word in a notify that asks for it.
func (n news) when() api.State {
	switch {
	case n.is == api.Late:
		return api.Late
	case api.InstanceState(n.is).Succeeded():
		return api.Succeeded
	}
	return api.Failed
}

// comesInCrowds reports whether one outage may bring thousands of such news, which then share a notice.
func (n news) comesInCrowds() bool { return n.is == api.Late || n.is == api.Cancelled }

func (e *Engine) checkDeadline(w *state.Workflow, i *state.Instance) error {
	deadline := w.FormOf(i).Deadline
	if deadline == 0 || i.Late || i.State.Ended() || again(i) {
		return nil
	}
	if at := i.Planned.Add(deadline); at > e.now {
		e.alarms.set(i.InstanceKey, at)
		return nil
	}
	e.untold = append(e.untold, news{InstanceKey: i.InstanceKey, is: api.Late})
	return e.apply(&state.MarkLate{InstanceKey: i.InstanceKey})
}

// tell submits the notices of a pass, which are so logged together with what they tell of.
func (e *Engine) tell() error {
	type topic struct {
		workflow string
		is       api.State
	}
	untold, counts := e.untold, map[topic]int{}
	e.untold = nil
	for _, n := range untold {
		counts[topic{n.Workflow, n.is}]++
	}
	for _, n := range untold {
		w, count := e.state.Workflow(n.Workflow), 1
		if about := (topic{n.Workflow, n.is}); n.comesInCrowds() {
			count, counts[about] = counts[about], 0
		}
		if count == 0 || !slices.Contains(w.Wanted().NotifyWhen, n.when()) || e.swamped(w.Wanted().Owner) {
			continue
		}
		if queue := e.noticeQueue(w.Wanted(), n); queue != "" {
			if err := e.apply(&state.Tell{Workflow: w.Name, Queue: queue, Env: e.noticeEnv(w, n, count)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// spareNotices is how far notices may take a user beyond the limit of unfinished jobs.
const spareNotices = 1000

// swamped keeps notices that find no node from piling up for ever.
func (v *View) swamped(owner state.User) bool {
	jobs, _ := v.state.UserJobs(owner.UID)
	return jobs-spareNotices >= v.state.Policy.WaitingJobs
}

// noticeQueue is that of the first step or, if its owner has been shut out of that, the one to which the policy sends them; or "".
// A notice enters even a queue that is full. One of a step's failure enters a closed one too, as that of a job does;
// the others would let a schedule keep running commands there.
func (v *View) noticeQueue(f *state.Form, n news) string {
	like := f.Steps[0].Spec
	for _, queue := range []string{like.Queue, ""} {
		job := &api.Job{Queue: queue, Labels: like.Labels, Command: f.NotifyCommand, Hold: true}
		spec, _, err := scheduler.Admit(v.state, job, submitter(f), nil)
		if (err == nil || passing(err)) && (v.state.ClosedBy(spec.Queue) == nil || n.job != 0) {
			return spec.Queue
		}
	}
	return ""
}

func (v *View) noticeEnv(w *state.Workflow, n news, count int) []string {
	if n.is == api.Late {
		why, job := v.Why(w, n.Planned)
		n.reason, n.message, n.job = why.Reason, why.Message, job
	}
	job := ""
	if n.job != 0 {
		job = n.job.String()
	}
	return append(v.env(w, n.Planned),
		"MUSTER_NOTIFY_INSTANCE="+v.Ref(n.InstanceKey).String(),
		"MUSTER_NOTIFY_STATE="+string(n.is),
		"MUSTER_NOTIFY_REASON="+string(n.reason),
		"MUSTER_NOTIFY_MESSAGE="+n.message,
		"MUSTER_NOTIFY_JOB_ID="+job,
		"MUSTER_NOTIFY_COUNT="+strconv.Itoa(count),
	)
}
