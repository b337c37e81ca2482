package volcano

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

const (
	anyEvent      = "*"
	podFailed     = "PodFailed"
	podEvicted    = "PodEvicted"
	taskCompleted = "TaskCompleted"
	taskFailed    = "TaskFailed"

	completeJob = "CompleteJob"
	restartJob  = "RestartJob"
	// defaultRetries is Volcano's maxRetry.
	defaultRetries = 3
	maxExitCode    = 255
)

// policy is what is to follow an event. It is zero where nothing is said.
type policy struct {
	at     field
	action string
}

func (p policy) restarts() bool { return strings.HasPrefix(p.action, "Restart") }

func (p policy) ends() bool { return p.action == "AbortJob" || p.action == "TerminateJob" }

// policies has those of a job or a task, by event, or by exit code in digits.
type policies map[string]policy

func readPolicies(f field) policies {
	all := policies{}
	for _, e := range f.items() {
		p := policy{e, e.need("action").choice("AbortJob", restartJob, "RestartTask", "RestartPod", "RestartPartition", "TerminateJob", completeJob, "ResumeJob")}
		e.get("timeout").drop("a policy acts at once")
		for _, event := range policyEvents(e) {
			switch {
			case all[event].at.given():
				e.refuse("duplicate event %s: another policy has it already", event)
			case p.action == "ResumeJob" || slices.Contains([]string{"PodPending", "Unknown", "JobUpdated"}, event):
				e.note("not carried over: the pool cannot %s on %s", p.action, event)
			case event == taskCompleted && p.restarts(), event != taskCompleted && p.action == completeJob:
				e.refuse("cannot be carried over: the pool cannot %s on %s", p.action, event)
			case event == taskCompleted && p.ends():
				e.note("ends the job as a success")
			}
			all[event] = p
		}
	}
	events := slices.DeleteFunc(sortedKeys(all), func(event string) bool { return exitCode(event) != 0 })
	if len(events) > 1 && slices.Contains(events, anyEvent) {
		all[anyEvent].at.refuse("with the event *, there can be no policy for another")
	}
	return all
}

func exitCode(event string) int {
	code, _ := strconv.Atoi(event)
	return code
}

func policyEvents(e field) (events []string) {
	for _, event := range append(e.get("events").items(), e.get("event")) {
		if name := event.choice(anyEvent, podFailed, podEvicted, "PodPending", "Unknown", taskCompleted, taskFailed, "JobUpdated"); name != "" && !slices.Contains(events, name) {
			events = append(events, name)
		}
	}
	switch code := e.get("exitCode"); {
	case code.given() == (len(events) > 0):
		if !e.refused {
			e.refuse("needs either an event or an exitCode")
		}
	case code.given() && code.number(1, 1) > maxExitCode:
		code.refuse("must be from 1 to %d", maxExitCode)
	case code.given():
		return []string{strconv.Itoa(code.number(1, 1))}
	}
	return events
}

// on is the policy for an event in a task: its own, else its job's.
func (j *volcanoJob) on(k *task, event string) policy {
	return cmp.Or(k.policies[event], k.policies[anyEvent], j.policies[event], j.policies[anyEvent])
}

func (j *volcanoJob) finishes(k *task) bool {
	p := cmp.Or(k.policies[taskCompleted], j.policies[taskCompleted])
	return p.action == completeJob || p.ends()
}

// reactsAsWhole reports whether what befalls one replica is to reach the others.
func (j *volcanoJob) reactsAsWhole(k *task) bool {
	p := j.on(k, podFailed)
	return p.action == restartJob || p.action == "RestartTask" || p.ends()
}

// retries says which failures are tried again. Those of one task hold for all, since a gang restarts as a whole.
func (j *volcanoJob) retries(job *api.Job, tasks []*task) {
	failures, lost, codes := false, true, map[int]bool{}
	for i, k := range tasks {
		if k.pod.restart == "Always" {
			k.pod.spec.get("restartPolicy").warn("is taken for OnFailure: a task that succeeds is done")
		}
		failed := j.on(k, podFailed)
		again := failed.restarts() || !failed.ends() && (k.pod.restart != "Never" || j.on(k, taskFailed).restarts())
		if i > 0 && again != failures {
			k.at.note("differs from an earlier task in whether a failure is tried again, and here that of any task is")
		}
		if failures = failures || again; j.on(k, podEvicted).ends() {
			job.OnEvict, lost = api.EvictFail, false
		}
		for _, set := range []policies{j.policies, k.policies} {
			for event, p := range set {
				if code := exitCode(event); code != 0 && (p.restarts() || p.ends()) {
					codes[code] = p.restarts()
				}
				if p.restarts() && p.action != restartJob && job.Tasks > 1 {
					p.at.note("restarts the whole gang")
				}
			}
		}
	}
	on := retried(failures, lost, codes)
	if job.Retries = j.maxRetry(tasks); len(on) == 0 {
		job.Retries = 0
	} else if job.Retries > 0 && len(on) < len(retried(true, true, nil)) {
		job.RetryOn = on
	}
	if failures && len(codes) == 0 && !lost && job.Retries > 0 { // the same, in fewer words
		job.RetryOn = append([]api.Failure{api.Failure(api.ReasonExit)}, on[maxExitCode:]...)
	}
}

// retried lists each exit code, and then each other failure, that is tried again. Volcano replaces a pod that is lost, unless told otherwise.
func retried(failures, lost bool, codes map[int]bool) (on []api.Failure) {
	for code := 1; code <= maxExitCode; code++ {
		if again, said := codes[code]; again || !said && failures {
			on = append(on, api.Failure(strconv.Itoa(code)))
		}
	}
	if failures {
		for _, reason := range []api.Reason{api.ReasonSignal, api.ReasonOOM, api.ReasonTimeout, api.ReasonStartFailed} {
			on = append(on, api.Failure(reason))
		}
	}
	if lost {
		on = append(on, api.Failure(api.ReasonLost))
	}
	return on
}

// maxRetry is the job's. Where that is the default, which a cluster fills in, the most of its tasks' counts.
func (j *volcanoJob) maxRetry(tasks []*task) int {
	at := j.spec.get("maxRetry")
	most, own := at.number(0, defaultRetries), -1
	for _, k := range tasks {
		n := k.at.get("maxRetry").number(-1, defaultRetries)
		if n < 0 {
			n = math.MaxInt32
		}
		if n != defaultRetries {
			own = max(own, n)
		}
	}
	if most == defaultRetries && own >= 0 {
		most = own
	}
	for _, k := range tasks {
		k.at.get("maxRetry").drop("a job has one number of retries, here "+strconv.Itoa(min(most, limit.Retries)), strconv.Itoa(most), strconv.Itoa(defaultRetries))
	}
	if most > limit.Retries {
		at.warn("is lowered to %d, the most retries that a job can have", limit.Retries)
	}
	return min(most, limit.Retries)
}
