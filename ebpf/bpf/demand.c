// Adds up the CPU time and the run-queue wait of threads for each watched cgroup.
//
// Every thread carries a mark of how much of its time has been counted. Whichever program meets the thread moves the
// mark and charges the difference, so nothing is counted twice, and a total never falls when a thread ends.

#include "kernel.h"

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

// The kernel lends its task structures and helpers only to programs under a licence that is compatible with the GPL,
// and does not count the Apache licence as one. So this folder may also be used under the MIT licence or the GPL,
// version 2. It is loaded into the kernel as data, and not linked with the rest of muster.
char licence[] SEC("license") = "Dual MIT/GPL";

// How many cgroups are searched from a thread's own upwards. The verifier needs a bound.
#define MAX_DEPTH 32

struct account {
	__u64 id;      // the sampler's name for it
	__u64 since;   // when the watch began
	__u64 cpu;
	__u64 wait;
	__u64 threads; // rises by one for each pass in which a thread was active
};

struct mark {
	__u64 cpu;
	__u64 wait;
	__u64 at;   // when it was last moved, or 0
	__u64 pass; // the last in which the thread was active
};

// By cgroup id.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 16384);
	__type(key, __u64);
	__type(value, struct account);
} accounts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct mark);
} marks SEC(".maps");

__u64 pass = 1;
__u64 pass_end = 0;

// advance raises *counted to total, and returns by how much. Of two CPUs that try at once, only one gains.
static __always_inline __u64 advance(__u64 *counted, __u64 total)
{
	__u64 old = *(volatile __u64 *)counted;
	return total > old && __sync_val_compare_and_swap(counted, old, total) == old ? total - old : 0;
}

// add_unfinished adds the wait that the kernel books only when it ends, or the run that it books at the next tick.
// The order of the reads makes a race lose time until the next pass, rather than count it twice.
static __always_inline void add_unfinished(struct task_struct *task, __u64 *cpu, __u64 *wait)
{
	// The scheduler has a clock of its own, which stands still on an idle CPU. That of the reader's CPU is fresh.
	struct task_struct *reader = bpf_get_current_task_btf();
	__u64 now = reader->sched_info.last_arrival;
	if (bpf_core_field_exists(task->se.cfs_rq)) { // CONFIG_FAIR_GROUP_SCHED
		struct rq *rq = task->se.cfs_rq->rq;
		__u64 booked = rq->clock;
		now = reader->se.cfs_rq->rq->clock;
		if (rq->curr == task && now > booked)
			*cpu += now - booked;
	}
	__u64 queued = task->sched_info.last_queued;
	if (queued && now > queued)
		*wait += now - queued;
}

enum stage { LISTED, EXITING, FREED };

// A gain is what a thread has used since a time.
struct gain {
	__u64 cpu;
	__u64 wait;
	__u64 since;
	int runnable;
};

static __always_inline struct gain collect(struct task_struct *task, struct mark *mark, enum stage stage)
{
	__u64 cpu = task->se.sum_exec_runtime, wait = task->sched_info.run_delay;
	barrier();
	int runnable = stage == EXITING || task->__state == TASK_RUNNING;
	if (runnable && stage == LISTED)
		add_unfinished(task, &cpu, &wait);
	struct gain gain = {advance(&mark->cpu, cpu), advance(&mark->wait, wait), mark->at, runnable};
	if (!gain.since)
		gain.since = task->start_time;
	mark->at = bpf_ktime_get_ns();
	return gain;
}

// charge adds a gain to an account, and returns whether the thread was active while it was watched.
static __always_inline int charge(struct account *account, struct gain gain)
{
	// Of a gain that began before the watch, only what cannot have been used before it counts.
	if (gain.since < account->since) {
		__u64 sum = gain.cpu + gain.wait, before = account->since - gain.since;
		__u64 kept = sum > before ? (sum - before) >> 10 : 0, unit = (sum >> 10) + 1;
		gain.cpu = kept * (gain.cpu / unit);
		gain.wait = kept * (gain.wait / unit);
	}
	__sync_fetch_and_add(&account->cpu, gain.cpu);
	__sync_fetch_and_add(&account->wait, gain.wait);
	return gain.runnable || gain.cpu || gain.wait;
}

// visit charges every watched cgroup that holds the thread. Other threads get no mark.
static __always_inline void visit(struct task_struct *task, enum stage stage)
{
	struct cgroup_subsys_state *css = &task->cgroups->dfl_cgrp->self;
	struct mark *mark = 0;
	struct gain gain = {};
	__u64 last_active = 0, this_pass = pass;

	for (int depth = 0; depth < MAX_DEPTH && css; depth++, css = css->parent) {
		__u64 id = css->cgroup->kn->id;
		struct account *account = bpf_map_lookup_elem(&accounts, &id);
		if (!account)
			continue;
		if (!mark) {
			mark = bpf_task_storage_get(&marks, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
			if (!mark)
				return; // The next visit collects it.
			gain = collect(task, mark, stage);
			last_active = mark->pass;
		}
		if (charge(account, gain) && stage != FREED && last_active != this_pass) {
			mark->pass = this_pass;
			__sync_fetch_and_add(&account->threads, 1);
		}
	}
}

SEC("iter/task")
int each_thread(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (task) {
		visit(task, LISTED);
	} else {
		pass++;
		pass_end = bpf_ktime_get_ns();
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int thread_exits(struct task_struct **args)
{
	visit(args[0], EXITING);
	return 0;
}

// At its exit a thread's last slice is not booked yet, and that may be most of a short life. Here its figures are
// final. This hook alone would not do: it waits for the parent and for RCU, which may take seconds.
SEC("tp_btf/sched_process_free")
int thread_is_freed(struct task_struct **args)
{
	visit(args[0], FREED);
	return 0;
}
