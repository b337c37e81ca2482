package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sort"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

func divideUp(a, b int) int { return (a + b - 1) / b }

// spreadOver deals tasks out as evenly as the room on each node allows, the first nodes getting the odd ones. It is nil if they do not fit.
func spreadOver(room []int, tasks int) counts {
	upTo := func(level int) (c counts) {
		for _, n := range room {
			c = append(c, min(n, level))
		}
		return c
	}
	level := sort.Search(tasks+1, func(level int) bool { return upTo(level).sum() >= tasks })
	if level > tasks {
		return nil
	}
	dealt := upTo(level - 1)
	for i, left := 0, tasks-dealt.sum(); left > 0; i++ {
		if room[i] >= level {
			dealt[i]++
			left--
		}
	}
	return dealt
}

// onNode is the GPUs for some tasks on node i of so many.
func (g gpuRequest) onNode(tasks, i, nodes int) int {
	n := max(g.perNode, g.perTask*tasks, (g.inAll+nodes-1-i)/nodes)
	if n == 0 && g.tasksPerGPU > 0 {
		return divideUp(tasks, g.tasksPerGPU)
	}
	return n
}

// share is what some tasks need on node i of so many.
func (r *request) share(tasks, i, nodes int) api.Resources {
	gpus := r.gpus.onNode(tasks, i, nodes)
	busy := tasks
	if r.overcommit {
		busy = 1
	}
	cpus := max(busy*max(r.CPUsPerTask, 1), gpus*r.cpusPerGPU, r.minCPUs)
	return api.Resources{CPUs: api.CPUs(cpus) * api.CPU, GPUs: api.GPUs(gpus) * api.GPU, Mem: r.mem.of(cpus, gpus), Scratch: r.scratch, Counted: maps.Clone(r.counted)}
}

func (m memRequest) of(cpus, gpus int) api.Size {
	times := map[string]int{"mem": 1, "mem-per-cpu": cpus, "mem-per-gpu": gpus}[m.option]
	if times > 0 && m.size > limit.Count/api.Size(times) {
		return limit.Count
	}
	return m.size * api.Size(times)
}

func fitsIn(need api.Resources, have api.Amounts) bool {
	for name, n := range need.Counted {
		if own, counts := have.Counted[name]; counts && own < n { // else the pool may count it
			return false
		}
	}
	return need.CPUs <= have.CPUs && need.Mem <= have.Mem && need.GPUs <= have.GPUs && need.Scratch <= have.Scratch
}

// namedTasks is the number of tasks where the options fix it, and else 0: then there are so many on each node.
func (r *request) namedTasks() int {
	g := r.gpus
	switch {
	case r.ntasks > 0 || r.perNode > 0:
		return r.ntasks
	case g.tasksPerGPU > 0:
		return g.tasksPerGPU * cmp.Or(g.inAll, g.perNode*max(r.minNodes, 1))
	case g.perTask > 0:
		return g.inAll / g.perTask
	}
	return 0
}

// nodeBounds is how few and how many nodes the options allow.
func (r *request) nodeBounds(tasks int) (least, most int, err error) {
	least, most = r.minNodes, r.maxNodes
	switch {
	case len(r.named) > 0 && least > len(r.named):
		return 0, 0, rejectf("--nodes=%d with --nodelist=%s is not supported: name every node that the job may use", least, r.NodeList)
	case least > 0:
	case len(r.named) > 0:
		least = min(len(r.named), cmp.Or(tasks, maxCount))
		most = least
	case r.gpus.inAll > 0 && r.gpus.perNode > 0:
		least = divideUp(r.gpus.inAll, r.gpus.perNode)
		most = least
	case r.perNode > 0:
		least = max(divideUp(tasks, r.perNode), 1)
		most = least
	default:
		least, most = 1, min(cmp.Or(tasks, max(r.gpus.inAll, 1)), limit.GangTasks)
	}
	if tasks > 0 && tasks < least {
		r.warnf("can't run %d processes on %d nodes, setting nnodes to %[1]d", tasks, least)
		least = tasks
	}
	if most = min(most, cmp.Or(tasks, most)); r.perNode > 0 {
		if least = max(least, divideUp(tasks, r.perNode)); least > most {
			return 0, 0, unplaceable{fmt.Sprintf("%d tasks do not fit on %d nodes at %d on each", tasks, most, r.perNode), noSuchNodes}
		}
	}
	if least > limit.GangTasks {
		return 0, 0, rejectf("the job needs %d nodes; the limit is %d", least, limit.GangTasks)
	}
	return least, most, nil
}

const noSuchNodes = "Requested node configuration is not available"

// layOut chooses the tasks on each node. It asks for the sizes of the nodes only if their number is open.
func (r *request) layOut(sizes func() ([]api.Amounts, error)) (counts, error) {
	tasks := r.namedTasks()
	least, most, err := r.nodeBounds(tasks)
	if err != nil {
		return nil, err
	}
	on := func(nodes int) int { return cmp.Or(tasks, nodes*max(r.perNode, 1)) }
	if least < most {
		all, err := sizes()
		if err != nil {
			return nil, err
		}
		var room []int
		for nodes := least; nodes <= min(most, len(all)); nodes++ {
			if room == nil || nodes <= r.gpus.inAll { // only GPUs that are shared out make it depend on the number of nodes
				room = r.roomOn(all, nodes)
			}
			if room[nodes-1] > 0 && counts(room[:nodes]).sum() >= on(nodes) {
				return spreadOver(room[:nodes], on(nodes)), nil
			}
		}
	}
	// If that is too much for any node, the pool says so.
	return spreadOver(slices.Repeat([]int{on(least)}, least), on(least)), nil
}

// roomOn is how many tasks each node could hold in a job of so many nodes, the most first.
func (r *request) roomOn(sizes []api.Amounts, nodes int) (room []int) {
	for _, size := range sizes {
		most := cmp.Or(r.perNode, r.namedTasks(), 1)
		room = append(room, sort.Search(most, func(n int) bool { return !fitsIn(r.share(n+1, 0, nodes), size) }))
	}
	slices.SortFunc(room, func(a, b int) int { return cmp.Compare(b, a) })
	return room
}

// shares is what each member of the allocation holds.
func (r *request) shares() (shares []api.Resources) {
	for i, tasks := range r.TasksPerNode {
		if r.exclusive { // whole nodes are alike
			i, tasks = 0, r.TasksPerNode[0]
		}
		shares = append(shares, r.share(tasks, i, len(r.TasksPerNode)))
	}
	for name, n := range r.licenses {
		shares[0].Counted = withCount(shares[0].Counted, name, n)
	}
	return shares
}

// takeWholeNodes adds to the shares of an exclusive job the GPUs that every node which could run it has. The pool adds the CPUs.
// Memory for each CPU or GPU counts for all of them.
func (r *request) takeWholeNodes(shares []api.Resources, sizes []api.Amounts) {
	if sizes = slices.DeleteFunc(sizes, func(size api.Amounts) bool { return !fitsIn(shares[0], size) }); len(sizes) == 0 {
		return
	}
	smallest := slices.MinFunc(sizes, func(a, b api.Amounts) int { return cmp.Compare(a.CPUs, b.CPUs) })
	gpus := slices.MinFunc(sizes, func(a, b api.Amounts) int { return cmp.Compare(a.GPUs, b.GPUs) }).GPUs
	if r.gpus.none {
		gpus = 0
	}
	for i := range shares {
		shares[i].GPUs, shares[i].Mem = gpus, min(r.mem.of(int(smallest.CPUs/api.CPU), int(gpus/api.GPU)), smallest.Mem)
	}
}

// setMembers gives a job one task for each node. Runs of alike ones become roles, unless all are alike.
func setMembers(job *api.Job, shares []api.Resources) {
	// A role that has none of something gets the job's, so the job has the least.
	if job.Resources = shares[len(shares)-1]; len(shares) == 1 {
		return
	}
	job.Nodes, job.Launch = len(shares), api.LaunchFirst
	for i, share := range shares {
		if i == 0 || !reflect.DeepEqual(share, shares[i-1]) {
			job.Roles = append(job.Roles, api.Role{Name: fmt.Sprint("from-", i), Resources: share})
		}
		job.Roles[len(job.Roles)-1].Tasks++
	}
	if len(job.Roles) == 1 {
		job.Roles = nil
	}
}

// resourcesOfMembers is what a job asks for on each of its nodes.
func resourcesOfMembers(job *api.Job) (members []api.Resources) {
	for _, role := range job.Roles {
		own := role.Resources
		own.CPUs, own.Mem, own.GPUs = cmp.Or(own.CPUs, job.Resources.CPUs), cmp.Or(own.Mem, job.Resources.Mem), cmp.Or(own.GPUs, job.Resources.GPUs)
		members = append(members, slices.Repeat([]api.Resources{own}, max(role.Tasks, 1))...)
	}
	if members == nil {
		return slices.Repeat([]api.Resources{job.Resources}, cmp.Or(job.Tasks, job.Nodes, 1))
	}
	return members
}

func cpusOfMembers(job *api.Job) (cpus counts) {
	for _, member := range resourcesOfMembers(job) {
		cpus = append(cpus, wholeCPUs(member.CPUs))
	}
	return cpus
}

func wholeCPUs(c api.CPUs) int { return max(divideUp(int(c), int(api.CPU)), 1) }
