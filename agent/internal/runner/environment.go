package runner

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/taskname"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// variables is a task's environment.
type variables map[string]string

// variables returns a task's. hostfile is a path, if the task is a gang's.
func (r *Runner) variables(l launch, home, dir, hostfile string) variables {
	name, key := l.program.User.Name, l.attempt.key
	v := make(variables, len(l.program.Env)+16)
	v["PATH"], v["HOME"], v["USER"], v["LOGNAME"] = defaultPath, home, name, name
	for _, variable := range l.program.Env {
		if name, value, ok := strings.Cut(variable, "="); ok {
			v[name] = value
		}
	}
	v.disinherit()
	maps.Copy(v, variables{
		"PWD":               dir,
		"MUSTER_JOB_ID":     strconv.FormatUint(key.Job, 10),
		"MUSTER_TASK_INDEX": strconv.Itoa(key.Index),
		"MUSTER_TASK_COUNT": strconv.Itoa(l.program.Tasks),
		"MUSTER_ATTEMPT":    strconv.Itoa(key.Attempt),
		"MUSTER_NODE":       r.cfg.Node,
		"MUSTER_QUEUE":      l.program.Queue,
		"MUSTER_CPUS":       thousandths(l.room.MilliCPUs),
		"MUSTER_SOCKET":     l.socket,
		"MUSTER_SCRATCH":    l.scratch,
	})
	if l.program.Service != "" {
		v["MUSTER_SERVICE"] = l.program.Service
	}
	if l.roster != nil {
		v.join(l, hostfile)
	}
	if len(r.cfg.GPUDevices) > 0 || len(l.gpus()) > 0 {
		v.showGPUs(l)
	}
	v.copy(l.program.EnvCopy)
	return v
}

func (v variables) list() []string {
	env := make([]string, 0, len(v))
	for _, name := range slices.Sorted(maps.Keys(v)) {
		env = append(env, name+"="+v[name])
	}
	return env
}

// disinherit drops what the pool had given to the task from which this job was submitted.
// Names such as RANK are not the pool's alone, so they stay unless the environment is evidently a task's.
func (v variables) disinherit() {
	given := []string{"MUSTER_NODES", "MUSTER_NODE_RANK", "MUSTER_HOSTFILE", "MUSTER_ROLE", "MUSTER_ROLE_INDEX", "MUSTER_SERVICE", "MUSTER_GPUS", "MUSTER_GPU_SHARE"}
	if v["MUSTER_JOB_ID"] != "" {
		given = append(given, "CUDA_VISIBLE_DEVICES")
	}
	if v["MUSTER_HOSTFILE"] != "" {
		given = append(given, taskname.RendezvousVariables()...)
	}
	hosts := taskname.HostsVariable("")
	maps.DeleteFunc(v, func(name, _ string) bool {
		return strings.HasPrefix(name, hosts) || slices.Contains(given, name)
	})
}

// join tells a member of its gang.
func (v variables) join(l launch, hostfile string) {
	roster, rank := l.roster, l.attempt.key.Index
	localRank, _ := slices.BinarySearch(roster.Local, rank)
	maps.Copy(v, variables{
		"MUSTER_NODE_RANK": strconv.Itoa(roster.NodeRank),
		"MUSTER_HOSTFILE":  hostfile,
		"MASTER_ADDR":      roster.Master,
		"MASTER_PORT":      strconv.Itoa(roster.Port),
		"RANK":             strconv.Itoa(rank),
		"WORLD_SIZE":       strconv.Itoa(roster.Size),
		"LOCAL_RANK":       strconv.Itoa(localRank),
		"LOCAL_WORLD_SIZE": strconv.Itoa(len(roster.Local)),
	})
	// The kernel would refuse to start the program, and a list that was cut short would mislead it.
	if len("MUSTER_NODES=")+len(roster.Nodes) <= limit.Argument {
		v["MUSTER_NODES"] = roster.Nodes
	}
	if role, index := l.program.RoleOf(rank); role.Name != "" {
		v["MUSTER_ROLE"], v["MUSTER_ROLE_INDEX"] = role.Name, strconv.Itoa(index)
	}
	left := api.Size(limit.Argument)
	for i, hosts := range roster.RoleHosts {
		name := taskname.HostsVariable(l.program.Roles[i].Name)
		if left -= api.Size(len(name) + 1 + len(hosts)); left >= 0 {
			v[name] = hosts
		}
	}
}

// copy takes entries NAME=OTHER. All see the variables as they were, so their order does not matter.
func (v variables) copy(entries []string) {
	copies := variables{}
	for _, entry := range entries {
		name, other, _ := strings.Cut(entry, "=")
		if value, set := v[other]; set {
			copies[name] = value
		}
	}
	maps.Copy(v, copies)
}

func thousandths(n int64) string { return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64) }
