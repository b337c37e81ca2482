package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/caller"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/taskname"
)

// environment is variables by name.
type environment map[string]string

func (e environment) setNumber(n int, names ...string) { e.set(strconv.Itoa(n), names...) }

func (e environment) set(value string, names ...string) {
	for _, name := range names {
		e[name] = value
	}
}

// Inherited reports whether a variable of the caller's comes from the Slurm job that the caller runs in, and so must not reach another.
func Inherited(name string) bool {
	if os.Getenv("SLURM_JOB_ID") == "" {
		return false
	}
	// Outside a job these are the user's own options for srun.
	return describesJob(name) || name == "ENVIRONMENT" && os.Getenv(name) == "BATCH" ||
		slices.Contains([]string{"SLURM_DISTRIBUTION", "SLURM_EXPORT_ENV", "SLURM_GPU_BIND", "SLURM_OPEN_MODE", "SLURM_OVERCOMMIT"}, name)
}

// describesJob reports whether a variable is one of those that tell a job or a task about itself.
func describesJob(name string) bool {
	rest, ok := strings.CutPrefix(name, "SLURM_")
	return name == "SLURMD_NODENAME" || ok && slices.ContainsFunc([]string{
		"ARRAY_", "CLUSTER_NAME", "CPUS_", "GPUS", "GTIDS", "JOB_", "JOBID", "LAUNCH_", "LOCALID", "MEM_PER_", "NNODES", "NODE", "NPROCS", "NTASKS",
		"PRIO_PROCESS", "PROCID", "RESTART_COUNT", "SRUN_COMM_", "STEP", "SUBMIT_", "TASK_PID", "TASKS_", "TOPOLOGY_",
	}, func(prefix string) bool { return strings.HasPrefix(rest, prefix) })
}

func isStale(name string) bool { return describesJob(name) || Inherited(name) }

// exports reads --export: whether all of the caller's variables are passed on, and which others.
func (r *request) exports() (all bool, names []string, values environment, err error) {
	values = environment{}
	if r.exportFile != "" {
		data, err := readSmallFile(r.exportFile)
		if err != nil {
			return false, nil, nil, rejectf("--export-file: %v", err)
		}
		for entry := range strings.SplitSeq(string(data), "\x00") {
			if name, value, ok := strings.Cut(entry, "="); ok {
				values[name] = value
			}
		}
	}
	all = r.export == "" && r.exportFile == ""
	var quote rune
	for _, entry := range strings.FieldsFunc(r.export, func(c rune) bool {
		if c == quote {
			quote = 0
		} else if quote == 0 && (c == '"' || c == '\'') {
			quote = c
		}
		return c == ',' && quote == 0
	}) {
		switch name, value, hasValue := strings.Cut(entry, "="); {
		case hasValue:
			if n := len(value); n > 1 && value[0] == value[n-1] && strings.ContainsAny(value[:1], `"'`) {
				value = value[1 : n-1]
			}
			values[name] = value
		case strings.EqualFold(name, "ALL"):
			all = true
		case !strings.EqualFold(name, "NONE") && !strings.EqualFold(name, "NIL"):
			names = append(names, name)
		}
	}
	return all, names, values, nil
}

// exported is the variables that --export passes on, of those that are wanted. Slurm's own always go.
func (r *request) exported(wanted func(name string) bool) (environment, error) {
	all, names, env, err := r.exports()
	if err != nil {
		return nil, err
	}
	caller.AddVariables(env, func(name string) bool {
		return (all || slices.Contains(names, name) || strings.HasPrefix(name, "SLURM_")) && wanted(name)
	}, r.warnf)
	return env, nil
}

// addVariables gives the job the caller's variables, and those of Slurm's that are known before it starts. Its own override the caller's.
func (d *draft) addVariables() error {
	r, job := d.r, d.job
	env, err := r.exported(func(name string) bool { return !isStale(name) && (job.User == "" || !caller.NamesUser(name)) })
	if err != nil {
		return err
	}
	maps.Copy(env, job.Env)
	job.Env = env
	dir, _ := os.Getwd()     // it may have been removed
	host, _ := os.Hostname() // it does not fail
	for name, value := range (environment{
		"JOB_NAME": job.Name, "SUBMIT_DIR": dir, "SUBMIT_HOST": host, "JOB_ACCOUNT": r.Account, "JOB_QOS": r.QOS, "JOB_RESERVATION": job.Reservation,
		"JOB_DEPENDENCY": r.Dependency, "JOB_LICENSES": r.Licenses, "DISTRIBUTION": r.distribution,
	}) {
		if value != "" && len(value) < limit.Annotations {
			env["SLURM_"+name] = value
		}
	}
	for name, n := range map[string]int{
		"CPUS_PER_TASK": r.CPUsPerTask, "CPUS_PER_GPU": r.cpusPerGPU, "NTASKS_PER_NODE": r.perNode, "NTASKS_PER_GPU": r.gpus.tasksPerGPU,
		"GPUS": r.gpus.inAll, "GPUS_PER_NODE": r.gpus.perNode, "GPUS_PER_TASK": r.gpus.perTask,
	} {
		if n > 0 {
			env.setNumber(n, "SLURM_"+name)
		}
	}
	// With ALL the script has every variable already, and may change them for its steps.
	if r.export != "" && !r.stepsGetAll && !slices.ContainsFunc(strings.Split(r.export, ","), func(word string) bool { return strings.EqualFold(word, "ALL") }) {
		env["SLURM_EXPORT_ENV"] = r.export
	}
	if r.appends {
		env["SLURM_OPEN_MODE"] = "a"
	}
	if r.overcommit {
		env["SLURM_OVERCOMMIT"] = "1"
	}
	if r.noGPUBind {
		env["SLURM_GPU_BIND"] = "none"
	}
	if r.mem.option != "" {
		per := cmp.Or(strings.TrimPrefix(strings.TrimPrefix(r.mem.option, "mem"), "-per-"), "node")
		env.setNumber(int(r.mem.size/api.MiB), "SLURM_MEM_PER_"+strings.ToUpper(per))
	}
	if r.namedTasks()+r.perNode > 0 {
		env.setNumber(r.tasks(), "SLURM_NTASKS", "SLURM_NPROCS")
		env["SLURM_TASKS_PER_NODE"] = r.TasksPerNode.String()
	}
	if job.Roles != nil && !job.Exclusive {
		env["SLURM_JOB_CPUS_PER_NODE"] = cpusOfMembers(job).String()
	}
	if a := job.Array; !a.IsZero() {
		env.setNumber(a.Len(), "SLURM_ARRAY_TASK_COUNT")
		env.setNumber(a.Index(0), "SLURM_ARRAY_TASK_MIN")
		env.setNumber(a.Index(a.Len()-1), "SLURM_ARRAY_TASK_MAX")
		if env.setNumber(1, "SLURM_ARRAY_TASK_STEP"); a.Len() > 1 && !strings.Contains(a.Indexes(), ",") {
			env.setNumber(a.Index(1)-a.Index(0), "SLURM_ARRAY_TASK_STEP")
		}
	}
	return nil
}

// wrapper is the words that put [runProgram] before a program. Stored jobs keep them, so their meaning must never change.
func (r *request) wrapper(options ...string) []string {
	words := append([]string{api.SelfProgram, Word, runHelper}, options...)
	if r.appends {
		words = append(words, "--append")
	}
	for _, name := range []string{"core", "stack"} {
		var limit unix.Rlimit
		if !r.noLimits && unix.Getrlimit(limitNames()[name], &limit) == nil {
			words = append(words, fmt.Sprintf("--limit=%s=%d", name, limit.Cur))
		}
	}
	return append(words, "--")
}

func limitNames() map[string]int {
	return map[string]int{"core": unix.RLIMIT_CORE, "stack": unix.RLIMIT_STACK}
}

// wrapScript makes the job's script a batch script.
func (d *draft) wrapScript() {
	r, job := d.r, d.job
	var options []string
	for fd, pattern := range []string{r.Stdin, r.Stdout, cmp.Or(r.Stderr, r.Stdout)} {
		if pattern != "" {
			options = append(options, streamOption(fd, pattern))
		}
	}
	// These count nodes, and would mislead a program that asks for its rank among Slurm's tasks.
	for _, name := range taskname.RendezvousVariables() {
		if value, own := job.Env[name]; own && job.IsGang() {
			options = append(options, "--set="+name+"="+value)
		}
	}
	job.Env["ENVIRONMENT"], job.Wrapper = "BATCH", r.wrapper(options...)
}

// streamOption has [runProgram] open a file as one of the three standard descriptors.
func streamOption(fd int, pattern string) string {
	return []string{"--input=", "--output=", "--error="}[fd] + pattern
}
