package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

func (c *control) showJobs(args []string) error {
	f, d := &jobFilter{}, depth{ended: true, reasons: true, since: c.now.Add(-minJobAge)}
	if len(args) > 0 {
		ref, ok := parseJobRef(args[0])
		if !ok {
			return c.refuse("scontrol_print_job error: %s", invalidJob)
		}
		f.refs, d.since = []jobRef{ref}, time.Time{}
	}
	l, err := c.load(f, d)
	switch {
	case err != nil:
		return c.unreachable("slurm_load_jobs error", err)
	case len(args) > 0 && len(l.known) == 0:
		return c.noSuchJob()
	case len(args) > 0 && len(l.entries) == 0:
		return c.notFound("Job", args[0])
	case len(l.entries) == 0:
		return c.printLines("No jobs in the system")
	}
	slices.SortStableFunc(l.entries, func(a, b *entry) int { // an array's own record comes first
		return cmp.Or(cmp.Compare(a.job.ID, b.job.ID), cmp.Compare(digit(a.state != api.Pending), digit(b.state != api.Pending)))
	})
	records, users := make([]record, len(l.entries)), accounts{}
	for i, e := range l.entries {
		records[i] = c.jobRecord(e, users.of(e.job.User))
	}
	return c.printRecords(records)
}

func (c *control) jobRecord(e *entry, owner account) (r record) {
	job, d, held := e.job, e.slurm, e.held()
	stamp := func(t time.Time) string { return c.stamp(t, "Unknown") }
	array := ""
	if len(e.indexes) > 0 {
		if array = fmt.Sprintf(" ArrayJobId=%d ArrayTaskId=%s", job.ID, e.taskID()); job.Array.Limit > 0 {
			array += fmt.Sprintf(" ArrayTaskThrottle=%d", job.Array.Limit)
		}
	}
	r.addf("JobId=%d%s JobName=%s", e.number(), array, job.Name)
	r.addf("UserId=%s(%s) GroupId=%s(%s) MCS_label=N/A", job.User, owner.uid, owner.group, owner.gid)
	r.addf("Priority=%d Nice=%d Account=%s QOS=%s", e.priority(), d.Nice, orNull(d.Account), orNull(d.QOS))
	r.addf("JobState=%s Reason=%s Dependency=%s", e.slurmState(), e.slurmReason(), orNull(e.dependency()))
	r.addf("Requeue=%d Restarts=%d BatchFlag=%d Reboot=0 ExitCode=%s", digit(!d.NoRequeue), e.restarts, digit(e.isBatch()), e.exitText())
	if c.detailed {
		r.addf("DerivedExitCode=0:0")
	}
	r.addf("RunTime=%s TimeLimit=%s TimeMin=N/A", longClock(e.elapsed(c.now)), limitText(job.Time, longClock, unlimited))
	r.addf("SubmitTime=%s EligibleTime=%s", stamp(job.Status.Submitted), stamp(e.eligible()))
	r.addf("AccrueTime=%s", stamp(e.eligible()))
	r.addf("StartTime=%s EndTime=%s Deadline=N/A", stamp(e.start(c.now)), stamp(e.end()))
	r.addf("SuspendTime=None SecsPreSuspend=0 LastSchedEval=%s Scheduler=Main", stamp(cmp.Or(e.started, job.Status.Submitted)))
	r.addf("Partition=%s AllocNode:Sid=%s:0", job.Queue, null)
	r.addf("ReqNodeList=%s ExcNodeList=%s", orNull(d.NodeList), orNull(d.Exclude))
	if r.addf("NodeList=%s", e.nodeList()); e.batchHost() != "" {
		r.addf("BatchHost=%s", e.batchHost())
	}
	r.addf("NumNodes=%d NumCPUs=%d NumTasks=%d CPUs/Task=%d ReqB:S:C:T=0:0:*:*", held.nodes, held.cpus(), e.ntasks(), e.cpusPerTask())
	r.addf("TRES=%s", strings.Join(held.tres(units{}), ","))
	if r.addf("Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*"); c.detailed && len(e.tasks) > 0 {
		r.addf("JOB_GRES=%s", gresText(held))
		for _, t := range e.tasks {
			gres := strings.Join(holding{Amounts: t.Resources}.gres("", ":"), ",")
			r.addf("  Nodes=%s CPU_IDs=%s Mem=%d GRES=%s", t.Node, t.CPUSet, wholeMegabytes(t.Resources.Mem), gres)
		}
	}
	cpus, _ := held.perNode()
	mem, perCPU := e.minMemory()
	r.addf("MinCPUsNode=%d MinMemory%s=%s MinTmpDiskNode=%s", cpus, []string{"Node", "CPU"}[digit(perCPU)], units{}.megabytes(mem), units{}.megabytes(job.Resources.Scratch))
	r.addf("Features=%s DelayBoot=00:00:00", orNull(e.features()))
	if job.Reservation != "" {
		r.addf("Reservation=%s", job.Reservation)
	}
	r.addf("OverSubscribe=%s Contiguous=0 Licenses=%s Network=(null)", e.overSubscribe(), orNull(d.Licenses))
	r.addf("Command=%s", orNull(e.command()))
	if r.addf("WorkDir=%s", cmp.Or(job.Chdir, "/")); d.Comment != "" {
		r.addf("Comment=%s ", d.Comment)
	}
	if in, out, err := e.streams(); e.isBatch() {
		r = append(r, "StdErr="+orNull(err), "StdIn="+in, "StdOut="+orNull(out))
	}
	if r.addf("Power="); e.gresPerNode() != "" {
		r.addf("TresPerNode=%s", e.gresPerNode())
	}
	return append(r, "")
}

func (c *control) showNodes(args []string) error {
	names, err := expandHosts(cmp.Or(args...))
	if err != nil {
		return err
	}
	cl, err := c.loadCluster()
	if err != nil {
		return err
	}
	var records []record
	for _, name := range names {
		h := cl.host(name)
		if h == nil {
			return cmp.Or(c.printRecords(records), c.notFound("Node", name))
		}
		records = append(records, h.record())
	}
	if len(names) == 0 {
		for _, h := range cl.hosts {
			records = append(records, h.record())
		}
	}
	return c.printRecords(records)
}

func (h *host) record() (r record) {
	capacity := h.capacity()
	capacity.Mem = capacity.Mem / api.MiB * api.MiB
	allocated := ""
	if booked := h.booked(); booked.CPUs > 0 {
		parts := booked.tres(units{})
		allocated = strings.Join(append(parts[:2:2], parts[3:]...), ",") // without billing
	}
	r.addf("NodeName=%s CoresPerSocket=%d ", h.Name, h.cores())
	r.addf("CPUAlloc=%d CPUEfctv=%d CPUTot=%[2]d CPULoad=N/A", h.bookedCPUs(), h.cpus())
	r.addf("AvailableFeatures=%s", h.features())
	r.addf("ActiveFeatures=%s", h.features())
	r.addf("Gres=%s", gresText(capacity))
	r.addf("NodeAddr=%s NodeHostName=%s Version=%s", h.address(), h.Name, release)
	r.addf("RealMemory=%d AllocMem=%d FreeMem=N/A Sockets=%d Boards=1", wholeMegabytes(capacity.Mem), wholeMegabytes(h.Status.Booked.Mem), h.sockets())
	r.addf("State=%s ThreadsPerCore=1 TmpDisk=%d Weight=1 Owner=N/A MCS_label=N/A", strings.ToUpper(h.state().whole), capacity.Scratch/api.MiB)
	r.addf("Partitions=%s ", strings.Join(h.partitions, ","))
	r.addf("CfgTRES=%s", strings.Join(capacity.tres(units{}), ","))
	if r.addf("AllocTRES=%s", allocated); h.reason() != "" {
		r.addf("Reason=%s", h.reason())
	}
	return r
}

func (c *control) showPartitions(args []string) error {
	cl, err := c.loadCluster()
	if err != nil {
		return err
	}
	var records []record
	for _, p := range cl.partitions {
		if allows(args, p.queue.Name) {
			records = append(records, p.record(cl))
		}
	}
	if len(records) == 0 {
		return c.notFound("Partition", cmp.Or(args...))
	}
	return c.printRecords(records)
}

func (p *partition) record(cl *cluster) (r record) {
	all := holding{nodes: len(p.hosts)}
	for _, h := range p.hosts {
		all.add(h.Status.Capacity, 1)
	}
	defaultMem := unlimited
	if p.defaults.Mem > 0 {
		defaultMem = fmt.Sprint(wholeMegabytes(p.defaults.Mem))
	}
	r.addf("PartitionName=%s", p.queue.Name)
	r.addf("AllowGroups=%s AllowAccounts=ALL AllowQos=ALL", cmp.Or(p.groups(), "ALL"))
	r.addf("AllocNodes=ALL Default=%s QoS=N/A", []string{"NO", "YES"}[digit(p.isDefault)])
	r.addf("DefaultTime=%s DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO", limitText(p.defaults.Time, longClock, "NONE"))
	r.addf("MaxNodes=UNLIMITED MaxTime=%s MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED", limitText(p.maxTime, longClock, unlimited))
	r.addf("Nodes=%s", orNull(namesOf(p.hosts)))
	r.addf("PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO")
	r.addf("OverTimeLimit=NONE PreemptMode=%s", cl.preemptMode())
	r.addf("State=%s TotalCPUs=%d TotalNodes=%d SelectTypeParameters=NONE", p.state(), all.cpus(), all.nodes)
	r.addf("JobDefaults=(null)")
	r.addf("DefMemPerNode=%s MaxMemPerNode=UNLIMITED", defaultMem)
	if r.addf("TRES=%s", strings.Join(all.tres(units{}), ",")); p.resize != nil {
		r = append(r, adaptText(p.resize))
	}
	return r
}

// showConfig lists the settings that have a counterpart here.
func (c *control) showConfig([]string) error {
	cl, err := c.loadCluster()
	if err != nil {
		return err
	}
	const defaultMemPerCPU = 256
	scheduler := "sched/backfill"
	if cl.policy.Backfill == api.BackfillNone {
		scheduler = "sched/builtin"
	}
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.0f sec", d.Seconds()) }
	lines := []string{"Configuration data as of " + c.stamp(c.now, "")}
	for _, setting := range [][2]string{
		{"AccountingStorageEnforce", "none"}, {"AccountingStorageType", "accounting_storage/slurmdbd"}, {"ClusterName", clusterName},
		{"DefMemPerCPU", fmt.Sprint(defaultMemPerCPU)}, {"GresTypes", "gpu"}, {"JobRequeue", "1"}, {"KillWait", seconds(cl.grace())},
		{"MaxArraySize", fmt.Sprint(limit.ArrayTasks)}, {"MaxJobCount", fmt.Sprint(cl.policy.Limits.WaitingJobs)}, {"MaxMemPerNode", unlimited},
		{"MinJobAge", seconds(minJobAge)}, {"MpiDefault", "none"}, {"PreemptMode", cl.preemptMode()}, {"SchedulerType", scheduler},
		{"SelectType", "select/cons_tres"}, {"SelectTypeParameters", "CR_CPU_MEMORY"}, {"SlurmctldHost[0]", cl.leader},
		{"SlurmdTimeout", seconds(time.Duration(cl.policy.LostAfter))}, {"SLURM_VERSION", release},
	} {
		lines = append(lines, fmt.Sprintf("%-23s = %s", setting[0], setting[1]))
	}
	return c.printLines(append(lines, "", cl.pong())...)
}

func (c *cluster) pong() string { return "Slurmctld(primary) at " + c.leader + " is UP" }
