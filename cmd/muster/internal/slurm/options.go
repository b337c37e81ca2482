package slurm

import (
	"slices"
	"strings"
	"time"
)

// scope says which commands have an option.
type scope uint8

const (
	ofSbatch scope = 1 << iota
	ofSrun
	// notOfSteps marks what srun can use only to make an allocation.
	notOfSteps
	ofBoth = ofSbatch | ofSrun
	ofJobs = ofBoth | notOfSteps
)

// A knownOption is an option of sbatch or srun.
type knownOption struct {
	long  string
	short rune
	takes arity
	scope scope
	set   setter
}

func knownOptions(command scope) (options []*knownOption) {
	for _, o := range slices.Concat(honouredOptions(), idleOptions(), refusedOptions()) {
		if o.scope&command != 0 {
			options = append(options, &o)
		}
	}
	return options
}

func honouredOptions() []knownOption {
	return []knownOption{
		{"account", 'A', needsValue, ofJobs, setsText(func(r *request) *string { return &r.Account })},
		{"array", 'a', needsValue, ofSbatch, setArray},
		{"begin", 'b', needsValue, ofJobs, setBegin},
		{"chdir", 'D', needsValue, ofBoth, setsText(func(r *request) *string { return &r.chdir })},
		{"cluster", 0, needsValue, ofBoth, setClusters},
		{"clusters", 'M', needsValue, ofBoth, setClusters},
		{"comment", 0, needsValue, ofJobs, setsText(func(r *request) *string { return &r.Comment })},
		{"constraint", 'C', needsValue, ofJobs, setsText(func(r *request) *string { return &r.Constraint })},
		{"cpu-bind", 0, needsValue, ofSrun, setCPUBind},
		{"cpu_bind", 0, needsValue, ofSrun, setCPUBind},
		{"cpus-per-gpu", 0, needsValue, ofBoth, setsCount(func(r *request) *int { return &r.cpusPerGPU })},
		{"cpus-per-task", 'c', needsValue, ofBoth, setsCount(func(r *request) *int { return &r.CPUsPerTask })},
		{"dependency", 'd', needsValue, ofJobs, setsText(func(r *request) *string { return &r.Dependency })},
		{"disable-status", 'X', noValue, ofSrun, isAlwaysSo},
		{"distribution", 'm', needsValue, ofBoth, setDistribution},
		{"error", 'e', needsValue, ofBoth, setsText(func(r *request) *string { return &r.Stderr })},
		{"exact", 0, noValue, ofSrun, isAlwaysSo},
		{"exclude", 'x', needsValue, ofBoth, setHosts},
		{"exclusive", 0, mayHaveValue, ofBoth, setExclusive},
		{"export", 0, needsValue, ofBoth, setsText(func(r *request) *string { return &r.export })},
		{"export-file", 0, needsValue, ofSbatch, setsText(func(r *request) *string { return &r.exportFile })},
		{"gpu-bind", 0, needsValue, ofBoth, setGPUBind},
		{"gpus", 'G', needsValue, ofBoth, setsGPUs(func(r *request) *int { return &r.gpus.inAll })},
		{"gpus-per-node", 0, needsValue, ofBoth, setsGPUs(func(r *request) *int { return &r.gpus.perNode })},
		{"gpus-per-task", 0, needsValue, ofBoth, setsGPUs(func(r *request) *int { return &r.gpus.perTask })},
		{"gres", 0, needsValue, ofBoth, setGres},
		{"help", 'h', noValue, ofBoth, setsTrue(func(r *request) *bool { return &r.help })},
		{"hold", 'H', noValue, ofJobs, setsTrue(func(r *request) *bool { return &r.hold })},
		{"ignore-pbs", 0, noValue, ofSbatch, setsTrue(func(r *request) *bool { return &r.ignorePBS })},
		{"immediate", 'I', mayHaveValue, ofSrun, setsSeconds(func(r *request) *time.Duration { return &r.immediate })},
		{"input", 'i', needsValue, ofBoth, setsText(func(r *request) *string { return &r.Stdin })},
		{"job-name", 'J', needsValue, ofBoth, setsText(func(r *request) *string { return &r.name })},
		{"jobid", 0, needsValue, ofSrun, setsText(func(r *request) *string { return &r.jobID })},
		{"kill-on-bad-exit", 'K', mayHaveValue, ofSrun, func(r *request, _, v string) error { r.killOnBadExit = v != "0"; return nil }},
		{"kill-on-invalid-dep", 0, needsValue, ofSbatch, setKillOnInvalidDep},
		{"label", 'l', noValue, ofSrun, setsTrue(func(r *request) *bool { return &r.label })},
		{"licenses", 'L', needsValue, ofJobs, setLicenses},
		{"mem", 0, needsValue, ofBoth, setMem},
		{"mem-per-cpu", 0, needsValue, ofBoth, setMem},
		{"mem-per-gpu", 0, needsValue, ofBoth, setMem},
		{"mincpus", 0, needsValue, ofJobs, setsCount(func(r *request) *int { return &r.minCPUs })},
		{"mpi", 0, needsValue, ofSrun, setsText(func(r *request) *string { return &r.mpi })},
		{"multi-prog", 0, noValue, ofSrun, setsTrue(func(r *request) *bool { return &r.multiProg })},
		{"nice", 0, mayHaveValue, ofJobs, setNice},
		{"no-requeue", 0, noValue, ofSbatch, setRequeue},
		{"nodefile", 'F', needsValue, ofBoth, setHosts},
		{"nodelist", 'w', needsValue, ofBoth, setHosts},
		{"nodes", 'N', needsValue, ofBoth, setNodes},
		{"ntasks", 'n', needsValue, ofBoth, setsCount(func(r *request) *int { return &r.ntasks })},
		{"ntasks-per-gpu", 0, needsValue, ofBoth, setsCount(func(r *request) *int { return &r.gpus.tasksPerGPU })},
		{"ntasks-per-node", 0, needsValue, ofBoth, setsCount(func(r *request) *int { return &r.perNode })},
		{"open-mode", 0, needsValue, ofBoth, setOpenMode},
		{"output", 'o', needsValue, ofBoth, setsText(func(r *request) *string { return &r.Stdout })},
		{"overcommit", 'O', noValue, ofBoth, setsTrue(func(r *request) *bool { return &r.overcommit })},
		{"overlap", 0, noValue, ofSrun, setsTrue(func(r *request) *bool { return &r.overlap })},
		{"parsable", 0, noValue, ofSbatch, setsTrue(func(r *request) *bool { return &r.parsable })},
		{"partition", 'p', needsValue, ofJobs, setsText(func(r *request) *string { return &r.partition })},
		{"prefer", 0, needsValue, ofJobs, setsText(func(r *request) *string { return &r.prefer })},
		{"preserve-env", 'E', noValue, ofSrun, setsTrue(func(r *request) *bool { return &r.preserveEnv })},
		{"priority", 0, needsValue, ofJobs, setPriority},
		{"propagate", 0, mayHaveValue, ofBoth, setPropagate},
		{"pty", 0, noValue, ofSrun, setsTrue(func(r *request) *bool { return &r.pty })},
		{"qos", 'q', needsValue, ofJobs, setsText(func(r *request) *string { return &r.QOS })},
		{"quiet", 'Q', noValue, ofBoth, setsTrue(func(r *request) *bool { return &r.quiet })},
		{"quit-on-interrupt", 0, noValue, ofSrun, isAlwaysSo},
		{"relative", 'r', needsValue, ofSrun, setRelative},
		{"requeue", 0, mayHaveValue, ofSbatch, setRequeue},
		{"reservation", 0, needsValue, ofJobs, setsText(func(r *request) *string { return &r.reservation })},
		{"signal", 0, needsValue, ofJobs, setSignal},
		{"tasks-per-node", 0, needsValue, ofBoth, setsCount(func(r *request) *int { return &r.perNode })},
		{"test-only", 0, noValue, ofBoth, setsTrue(func(r *request) *bool { return &r.testOnly })},
		{"time", 't', needsValue, ofBoth, setTimeLimit},
		{"tmp", 0, needsValue, ofJobs, setTmp},
		{"tres-per-task", 0, needsValue, ofBoth, setTresPerTask},
		{"uid", 0, needsValue, ofJobs, setsText(func(r *request) *string { return &r.user })},
		{"unbuffered", 'u', noValue, ofSrun, setsTrue(func(r *request) *bool { return &r.unbuffered })},
		{"usage", 0, noValue, ofBoth, setsTrue(func(r *request) *bool { return &r.usage })},
		{"use-min-nodes", 0, noValue, ofBoth, isAlwaysSo},
		{"version", 'V', noValue, ofBoth, setsTrue(func(r *request) *bool { return &r.version })},
		{"wait", 'W', needsValue, ofSrun, setsSeconds(func(r *request) *time.Duration { return &r.waitForRest })},
		{"wait", 'W', noValue, ofSbatch, setsTrue(func(r *request) *bool { return &r.wait })},
		{"wait-all-nodes", 0, needsValue, ofSbatch, isAlwaysSo},
		{"wckey", 0, needsValue, ofJobs, setsText(func(r *request) *string { return &r.WCKey })},
		{"wrap", 0, needsValue, ofSbatch, func(r *request, _, v string) error { r.wrap = &v; return nil }},
	}
}

// idleOptions cannot change what a job computes.
func idleOptions() []knownOption {
	because := func(why string) setter {
		return func(r *request, long, _ string) error { r.warnf("--%s is ignored: %s", long, why); return nil }
	}
	mail := func(r *request, _, value string) error {
		if !strings.EqualFold(value, "none") {
			r.warnf("--mail-type and --mail-user are ignored: the pool sends no mail; see --notify of muster submit")
		}
		return nil
	}
	return slices.Concat(
		listed(ofBoth, mail, "mail-type= mail-user="),
		listed(ofBoth, because("the pool chooses the CPUs and memory of a node itself"),
			`cores-per-socket= core-spec/S= extra-node-info/B= gres-flags= hint= mem-bind= mem_bind= ntasks-per-core= ntasks-per-socket=
			sockets-per-node= thread-spec= threads-per-core= tres-bind=`),
		listed(ofBoth, because("the pool chooses the nodes by its own rules"),
			"cluster-constraint= consolidate-segments contiguous segment= spread-job spread-segments switches="),
		listed(ofBoth, because("a job's CPUs are its own"), "oversubscribe/s"),
		listed(ofBoth, because("a job always gets its whole --time"), "time-min="),
		listed(ofBoth, because("a job ends when one of its nodes is lost"), "no-kill/k?"),
		listed(ofSbatch, because("no login shell is run; see --export"), "get-user-env?"),
		listed(ofBoth, because("it has no meaning here"),
			"acctg-freq= cpu-freq= delay-boot= extra= gpu-freq= mcs-label= network= oom-kill-step? power= profile= reboot resv-ports? stepmgr verbose/v"),
		listed(ofSrun, because("it has no meaning here"),
			"accel-bind= bcast-exclude= compress? external-launcher msg-timeout= send-libs? slurmd-debug= threads/T="),
	)
}

func refusedOptions() []knownOption {
	instead := func(advice string) setter {
		return func(_ *request, long, value string) error {
			if strings.EqualFold(value, "none") {
				return nil
			}
			return rejectf("--%s is not supported: %s", long, advice)
		}
	}
	return slices.Concat(
		listed(ofBoth, instead("copy the files in the script"), "bb= bbf="),
		listed(ofSrun, instead("keep the program in a shared folder"), "bcast?"),
		listed(ofBoth, instead("use --image of muster submit"), "container= container-id= container-type="),
		listed(ofBoth, instead("use --time, and cancel the job if it is late"), "deadline="),
		listed(ofBoth, instead("a job has the groups of its user"), "gid="),
		listed(ofBoth, instead("use --gpus-per-node"), "gpus-per-socket="),
		listed(ofSbatch, instead("use --constraint, which holds for every node"), "batch="),
		listed(ofBoth, instead("use --licenses or --gres"), "resources="),
		listed(ofBoth, instead("the display is not forwarded"), "x11?"),
		listed(ofSrun, instead("run it from the task's own script"), "epilog= prolog= task-epilog= task-prolog="),
		listed(ofSrun, instead("there are no heterogeneous jobs"), "het-group= pack-group="),
		listed(ofSrun, instead("every task runs in a job"), "no-allocate/Z"),
		listed(ofSrun, instead("a task ends with its first process"), "wait-for-children"),
	)
}

// listed reads words of the form LONG[/SHORT], followed by = if a value is needed and by ? if one is allowed.
func listed(in scope, set setter, words string) (options []knownOption) {
	for word := range strings.FieldsSeq(words) {
		o := knownOption{scope: in, set: set}
		if name, ok := strings.CutSuffix(word, "="); ok {
			word, o.takes = name, needsValue
		} else if name, ok := strings.CutSuffix(word, "?"); ok {
			word, o.takes = name, mayHaveValue
		}
		long, short, hasShort := strings.Cut(word, "/")
		if o.long = long; hasShort {
			o.short = rune(short[0])
		}
		options = append(options, o)
	}
	return options
}

// The variables that stand for options; see [variableSettings].
const (
	// sbatchVariables follow SBATCH_.
	sbatchVariables = `ACCOUNT ACCTG_FREQ ARRAY_INX=array BATCH CLUSTERS CONSTRAINT CONTAINER CORE_SPEC CPUS_PER_GPU DELAY_BOOT DISTRIBUTION
		ERROR EXCLUSIVE EXPORT GET_USER_ENV GPU_BIND GPU_FREQ GPUS GPUS_PER_NODE GPUS_PER_TASK GRES GRES_FLAGS HINT IGNORE_PBS INPUT JOB_NAME
		MEM_BIND MEM_PER_CPU MEM_PER_GPU MEM_PER_NODE=mem NETWORK NO_KILL NO_REQUEUE OPEN_MODE OUTPUT OVERCOMMIT PARTITION POWER PROFILE QOS
		REQUEUE RESERVATION SIGNAL SPREAD_JOB THREAD_SPEC THREADS_PER_CORE TIMELIMIT=time TRES_PER_TASK USE_MIN_NODES WAIT WAIT_ALL_NODES WCKEY`
	// srunVariables follow SLURM_, as do allocationVariables. Inside a job the latter describe that job, and are no options.
	srunVariables = `BCAST CPU_BIND DISTRIBUTION EPILOG EXACT EXPORT_ENV=export GPU_BIND GPUS_PER_TASK IMMEDIATE KILL_BAD_EXIT=kill-on-bad-exit
		LABELIO=label MPI_TYPE=mpi NTASKS_PER_GPU OPEN_MODE OVERCOMMIT OVERLAP PROLOG REMOTE_CWD=chdir STDERRMODE=error STDINMODE=input
		STDOUTMODE=output TASK_EPILOG TASK_PROLOG UNBUFFEREDIO=unbuffered WAIT WORKING_DIR=chdir`
	allocationVariables = `ACCOUNT CLUSTERS CONSTRAINT CPUS_PER_GPU CPUS_PER_TASK DEPENDENCY EXCLUSIVE GPUS GPUS_PER_NODE GRES HINT JOB_NAME
		NNODES=nodes JOB_NUM_NODES=nodes MEM_PER_CPU MEM_PER_GPU MEM_PER_NODE=mem NPROCS=ntasks NTASKS NTASKS_PER_NODE PARTITION QOS
		RESERVATION SIGNAL TIMELIMIT=time WCKEY`
	// srunOwnVariables follow SRUN_.
	srunOwnVariables = `CONTAINER CPUS_PER_TASK ERROR EXPORT_ENV=export INPUT OUTPUT TRES_PER_TASK`
)
