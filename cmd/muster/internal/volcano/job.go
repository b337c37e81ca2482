package volcano

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// task is one of a Volcano job's, which has replicas.
type task struct {
	at       field
	name     string
	replicas int
	// least is its minAvailable, or -1.
	least    int
	after    []string
	policies policies
	pod      *pod
}

// volcanoJob is the spec of a Job, or of a template for one.
type volcanoJob struct {
	spec   field
	owners []meta
	name   string
	// tasks have replicas, and each stands after those that it depends on.
	tasks    []*task
	least    int
	policies policies
	plugins  plugins
}

func (t *translator) job(o *object) (made []api.Object) {
	m := o.needName()
	j := readJob(m.name, o.need("spec"), m)
	if len(j.tasks) == 0 {
		return nil
	}
	// Tasks that know nothing of each other but their order can be jobs of their own.
	tied := j.plugins.tie() || slices.ContainsFunc(j.tasks, j.finishes)
	if tied || !slices.ContainsFunc(j.tasks, func(k *task) bool { return len(k.after) > 0 }) {
		return []api.Object{t.together(j)}
	}
	for _, k := range j.tasks {
		job := t.assemble(j, []*task{k}, min(j.least, k.needs()))
		job.Name += "-" + k.name
		for _, name := range k.after {
			job.After = append(job.After, api.After{Job: api.JobRef{Name: j.name + "-" + name}, When: api.AfterStart})
		}
		if len(k.after) > 0 {
			k.at.get("dependsOn").note("makes each task a job of its own; %s waits until the first replica of those has started", job.Name)
			k.at.get("dependsOn").get("iteration").drop("it waits for all of them", "all")
		}
		made = append(made, job)
	}
	return made
}

// step is the job of a template. owners is the metadata above it, from the top down.
func (t *translator) step(name string, spec field, owners ...meta) api.Step {
	j := readJob(name, spec, owners...)
	if len(j.tasks) == 0 {
		return api.Step{}
	}
	job := t.together(j)
	job.Kind = ""
	return api.Step{Job: *job}
}

// together makes one job of all tasks.
func (t *translator) together(j *volcanoJob) *api.Job {
	least := j.least
	for _, k := range j.tasks {
		if len(k.after) > 0 {
			least = max(least, j.replicas())
			k.at.get("dependsOn").warn("not carried over: all tasks start together, as one gang")
		}
	}
	return t.assemble(j, j.tasks, least)
}

func (j *volcanoJob) replicas() (n int) {
	for _, k := range j.tasks {
		n += k.replicas
	}
	return n
}

func (k *task) needs() int {
	if k.least < 0 {
		return k.replicas
	}
	return k.least
}

func readJob(name string, spec field, owners ...meta) *volcanoJob {
	j := &volcanoJob{spec: spec, owners: owners, name: name, policies: readPolicies(spec.get("policies"))}
	list, needed := spec.need("tasks"), 0
	for i, e := range list.few(limit.Roles) {
		k := readTask(e, name, i)
		if slices.ContainsFunc(j.tasks, func(o *task) bool { return o.name == k.name }) {
			e.get("name").refuse("duplicated task name %s: each task needs its own", quote(k.name))
			continue
		}
		j.tasks, needed = append(j.tasks, k), needed+k.needs()
	}
	j.plugins = readPlugins(spec.get("plugins"), j.tasks)
	j.sortTasks()
	least := spec.get("minAvailable")
	if j.least = cmp.Or(least.number(0, 0), needed); j.least > j.replicas() && !spec.refused {
		least.refuse("is %d, and the tasks have only %d replicas", j.least, j.replicas())
	} else if len(j.tasks) == 0 && !spec.refused {
		spec.child(nil, ".tasks").refuse("no task has replicas, so nothing would run")
	}
	spec.ignoreKeys("schedulerName")
	spec.get("ttlSecondsAfterFinished").number(0, 0)
	spec.get("ttlSecondsAfterFinished").drop("the policy's history says how long a job is remembered")
	spec.get("runningEstimate").drop("the pool plans only by time limits, which would end the job; activeDeadlineSeconds sets one")
	spec.get("minSuccess").drop("a job succeeds when all of its tasks have", strconv.Itoa(j.replicas()))
	spec.get("networkTopology").drop("the pool knows no HyperNodes; podAffinity keeps a job within one value of a label")
	spec.get("volumes").forbid(noClaims)
	return j
}

func readTask(f field, job string, position int) *task {
	k := &task{
		at: f, name: cmp.Or(f.get("name").word(), "default"+strconv.Itoa(position)), replicas: f.get("replicas").number(0, 0),
		least: f.get("minAvailable").number(0, -1), after: f.get("dependsOn").get("name").words(), policies: readPolicies(f.get("policies")),
	}
	checkName(f.get("name"), k.name, maxLabel, false)
	if pod := fmt.Sprintf("%s-%s-%d", job, k.name, position); len(pod) > maxLabel {
		f.get("name").refuse("makes the name of a pod %s, which is longer than the %d characters that Volcano allows", quote(pod), maxLabel)
	}
	if k.least > k.replicas {
		f.get("minAvailable").refuse("is %d, and the task has only %d replicas", k.least, k.replicas)
	}
	return k
}

// sortTasks puts each after those that it depends on, and leaves out those without replicas.
func (j *volcanoJob) sortTasks() {
	var sorted []*task
	placed := map[string]*task{}
	for left := j.tasks; len(left) > 0; {
		i := slices.IndexFunc(left, func(k *task) bool {
			return !slices.ContainsFunc(k.after, func(name string) bool { return placed[name] == nil })
		})
		if i < 0 {
			i = 0
			left[0].at.get("dependsOn").refuse("names a task that the job has not, or the tasks form a cycle")
		}
		k := left[i]
		placed[k.name], left = k, slices.Delete(left, i, i+1)
		k.after = slices.DeleteFunc(k.after, func(name string) bool { return placed[name] == nil || placed[name].replicas == 0 })
		if k.replicas > 0 {
			sorted = append(sorted, k)
		} else {
			k.at.note("is left out, since it has no replicas")
			k.at.ignoreKeys("template", "maxRetry", "topologyPolicy", "dependsOn")
		}
	}
	j.tasks = sorted
}

// assemble makes a job of some tasks, of whose replicas so many must start together.
func (t *translator) assemble(j *volcanoJob, tasks []*task, least int) *api.Job {
	job := &api.Job{Kind: api.KindJob, Name: j.name, Queue: t.queuePath(j.spec.get("queue"))}
	switch first := tasks[0]; {
	case len(tasks) > 1 || j.plugins.tie() || first.replicas > 1 && (least > 1 || j.reactsAsWhole(first)):
		tasks = j.gang(job, tasks, least)
	case first.replicas > 1: // in a gang, one's failure would reach the others
		var err error
		job.Array, err = api.ParseArray("0-" + strconv.Itoa(first.replicas-1))
		first.at.get("replicas").check(err)
	}
	hostNames := regexp.MustCompile(regexp.QuoteMeta(j.name) + `-[a-z0-9-]+-\d+\.` + regexp.QuoteMeta(j.name) + `\b`)
	var pods []*pod
	for _, k := range tasks {
		c := podContext{owners: j.owners, gang: job.IsGang(), hostNames: hostNames, labels: api.Labels{jobNameLabel: j.name, taskNameLabel: k.name}}
		if c.index = valueOf("MUSTER_TASK_INDEX"); c.gang {
			c.index = valueOf("MUSTER_ROLE_INDEX")
		}
		if c.name = append(literal(j.name+"-"+k.name+"-"), c.index...); k.replicas == 1 {
			c.name = literal(j.name + "-" + k.name + "-0")
		}
		c.given = j.plugins.variables(j.tasks, k, c.index)
		k.pod = t.pod(k.at.need("template"), c)
		k.pod.role.Name, k.pod.role.Tasks, k.pod.role.Finishes = k.name, k.replicas, j.finishes(k) && len(tasks) > 1
		j.plugins.equip(k.pod)
		if policy := k.at.get("topologyPolicy"); !policy.empty() {
			if k.pod.numa = policy; k.pod.numaPolicy() != api.NUMANone && (k.pod.role.Resources.CPUs == 0 || !k.pod.role.Resources.CPUs.Whole()) {
				policy.refuse("needs a whole number of CPUs")
			}
		}
		pods = append(pods, k.pod)
	}
	t.fill(job, pods, j.spec.get("priorityClassName"), false)
	j.retries(job, tasks)
	return job
}

// gang sizes a job, and returns its tasks in the order of their roles. Its minimum is its first members, so those that it needs go first.
func (j *volcanoJob) gang(job *api.Job, tasks []*task, least int) []*task {
	sum := 0
	for _, k := range tasks {
		job.Tasks, sum = job.Tasks+k.replicas, sum+k.needs()
	}
	needs := func(k *task) int {
		if j.plugins.ranks() || j.finishes(k) && len(tasks) > 1 {
			return k.replicas
		} else if least < sum { // Volcano then goes by the job's minimum alone
			return 0
		}
		return k.needs()
	}
	order := func(k *task) int {
		if needs(k) == k.replicas {
			return j.plugins.order(k.name) - limit.Roles
		}
		return -min(needs(k), 1)
	}
	tasks = slices.SortedStableFunc(slices.Values(tasks), func(a, b *task) int { return order(a) - order(b) })
	first, before := max(least, 1), 0
	for _, k := range tasks {
		if needs(k) > 0 {
			first = max(first, before+needs(k))
		}
		before += k.replicas
	}
	at := j.spec.get("minAvailable")
	if first > max(least, 1) {
		at.warn("is raised to %d, so that the gang starts with all the members that it needs", first)
	}
	if first < job.Tasks {
		job.MinTasks, job.RunAll = first, true
	}
	return tasks
}
