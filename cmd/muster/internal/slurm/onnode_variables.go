package slurm

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/taskname"
)

// isOfNode reports whether the pool sets a variable for each node anew.
func isOfNode(name string) bool {
	return strings.HasPrefix(name, "MUSTER_") || name == "CUDA_VISIBLE_DEVICES" || name == "CUDA_DEVICE_ORDER"
}

func (l *launch) dropVariables() {
	isGang, kept := l.env["MUSTER_HOSTFILE"] != "", map[string]bool{}
	for _, name := range l.keep {
		kept[name] = true
	}
	maps.DeleteFunc(l.env, func(name, _ string) bool {
		if l.keep == nil {
			return isGang && slices.Contains(taskname.RendezvousVariables(), name)
		}
		return !kept[name] && !isOfNode(name) && !strings.HasPrefix(name, "SLURM_")
	})
}

// describeJob sets the variables that are known only now.
func (l *launch) describeJob() fileNames {
	env := l.env
	number := func(name string) int { n, _ := wholeNumber(env[name]); return n }
	id, _ := strconv.ParseUint(env["MUSTER_JOB_ID"], 10, 64)
	host, _ := os.Hostname() // it does not fail
	names := fileNames{
		Job: id, ArrayJob: id, IsArray: env["SLURM_ARRAY_TASK_COUNT"] != "", Index: number("MUSTER_TASK_INDEX"), Step: env["SLURM_STEP_ID"],
		Name: env["SLURM_JOB_NAME"], User: cmp.Or(env["SLURM_JOB_USER"], ownName()), Node: number("SLURM_NODEID"), Task: number("SLURM_PROCID"),
	}
	if names.Host, _, _ = strings.Cut(host, "."); names.IsArray {
		names.Job = taskNumber(api.JobID(id), names.Index)
		env["SLURM_ARRAY_JOB_ID"], env["SLURM_ARRAY_TASK_ID"] = env["MUSTER_JOB_ID"], env["MUSTER_TASK_INDEX"]
	}
	node := env["MUSTER_NODE"]
	nodes := strings.Split(cmp.Or(env["MUSTER_NODES"], node), ",")
	booked, _ := api.ParseCPUs(env["MUSTER_CPUS"])
	cpus := wholeCPUs(booked)
	env.set(strconv.FormatUint(names.Job, 10), "SLURM_JOB_ID", "SLURM_JOBID")
	env.set(compressHosts(nodes), "SLURM_JOB_NODELIST", "SLURM_NODELIST")
	env.set(node, "SLURMD_NODENAME", "SLURM_TOPOLOGY_ADDR")
	maps.Copy(env, environment{
		"SLURM_JOB_USER": names.User, "SLURM_JOB_UID": strconv.Itoa(os.Getuid()), "SLURM_JOB_GID": strconv.Itoa(os.Getgid()),
		"SLURM_JOB_PARTITION": env["MUSTER_QUEUE"], "SLURM_CLUSTER_NAME": clusterName, "SLURM_JOB_NUM_NODES": strconv.Itoa(len(nodes)),
		"SLURM_CPUS_ON_NODE": strconv.Itoa(cpus), "SLURM_TASK_PID": strconv.Itoa(os.Getpid()), "HOSTNAME": host,
		"SLURM_PRIO_PROCESS": "0", "SLURM_NODE_ALIASES": "(null)", "SLURM_TOPOLOGY_ADDR_PATTERN": "node",
	})
	onEach := func(n int) string { return counts(slices.Repeat([]int{n}, len(nodes))).String() }
	for name, value := range (environment{ // unless sbatch or srun knew better
		"SLURM_NNODES": strconv.Itoa(len(nodes)), "SLURM_JOB_CPUS_PER_NODE": onEach(cpus), "SLURM_TASKS_PER_NODE": onEach(max(cpus/max(number("SLURM_CPUS_PER_TASK"), 1), 1)),
		"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0", "SLURM_GTIDS": "0",
	}) {
		env[name] = cmp.Or(env[name], value)
	}
	if names.Step != "" {
		env["SLURM_STEP_NODELIST"] = cmp.Or(env["SLURM_STEP_NODELIST"], node)
	}
	if attempt := number("MUSTER_ATTEMPT"); attempt > 1 {
		env.setNumber(attempt-1, "SLURM_RESTART_COUNT")
	}
	if env["TMPDIR"] == "" || os.MkdirAll(env["TMPDIR"], 0o700) != nil { // it may be a folder of the host that submitted
		env["TMPDIR"] = "/tmp"
	}
	if env["MUSTER_GPUS"] != "" {
		l.showGPUs(names.Step != "")
	}
	return names
}

func (l *launch) showGPUs(inStep bool) {
	chosen := func(list string) string {
		all := strings.Split(list, ",")
		if l.gpus == nil {
			return list
		}
		var some []string
		for _, position := range l.gpus {
			some = append(some, all[position%len(all)])
		}
		return strings.Join(some, ",")
	}
	env := l.env
	env["SLURM_JOB_GPUS"], env["CUDA_VISIBLE_DEVICES"] = env["MUSTER_GPUS"], chosen(env["CUDA_VISIBLE_DEVICES"])
	own := chosen(env["MUSTER_GPUS"])
	if env.setNumber(len(splitList(own)), "SLURM_GPUS_ON_NODE"); inStep {
		env["SLURM_STEP_GPUS"] = own
	}
}
