package volcano

import (
	"cmp"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// batchJob translates Kubernetes' own Job, whose pods are independent. owners is the metadata above its spec, from the top down.
func (t *translator) batchJob(spec field, owners ...meta) *api.Job {
	const defaultBackoffLimit = 6
	name := owners[0].name
	job := &api.Job{Kind: api.KindJob, Name: name, Hold: spec.get("suspend").on()}
	atOnce := spec.get("parallelism").number(1, 1)
	count := cmp.Or(spec.get("completions").number(0, 0), atOnce)
	c := podContext{owners: owners, labels: api.Labels{"job-name": name}, name: append(literal(name+"-"), valueOf("MUSTER_TASK_INDEX")...)}
	if mode := spec.get("completionMode"); mode.choice("Indexed", "NonIndexed") == "Indexed" {
		c.index = valueOf("MUSTER_TASK_INDEX")
		c.given = []variable{{mode, "JOB_COMPLETION_INDEX", c.index}}
	}
	if count > 1 {
		var err error
		job.Array, err = api.ParseArray("0-" + strconv.Itoa(count-1) + "%" + strconv.Itoa(atOnce))
		spec.get("completions").check(err)
	} else {
		c.name = literal(name)
	}
	p := t.pod(spec.need("template"), c)
	if p.role.Tasks = count; p.restart == "" || p.restart == "Always" {
		p.spec.get("restartPolicy").refuse("must be OnFailure or Never")
	}
	t.fill(job, []*pod{p}, p.class, false)
	backoff := spec.get("backoffLimit")
	if job.Retries = min(backoff.number(0, defaultBackoffLimit), limit.Retries); count > 1 && job.Retries != defaultBackoffLimit && job.Retries > 0 {
		backoff.warn("counts for each task by itself")
	}
	if deadline := spec.get("activeDeadlineSeconds"); deadline.given() {
		job.Time = min(seconds(deadline, 1), cmp.Or(job.Time, seconds(deadline, 1)))
		deadline.warn("limits each attempt, and not the job as a whole")
	}
	spec.ignoreKeys("selector", "manualSelector", "podReplacementPolicy")
	spec.get("ttlSecondsAfterFinished").drop("the policy's history says how long a job is remembered")
	return job
}
