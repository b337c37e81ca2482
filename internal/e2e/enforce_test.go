package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/api"
)

func startEnforcing(t *testing.T) *node {
	t.Helper()
	needRoot(t)
	if runtime.NumCPU() < 2 {
		t.Skip("sharing out CPUs takes at least two")
	}
	return startNode(t, "n", "--enforce", "required")
}

func allowedCPUs(t *testing.T, pid int) cpuset.CPUSet {
	t.Helper()
	_, rest, _ := strings.Cut(readFile(fmt.Sprintf("/proc/%d/status", pid)), "Cpus_allowed_list:")
	set, err := cpuset.Parse(strings.Fields(rest)[0])
	must(t, err)
	return set
}

// reportPID is a line of shell by which a task shows that its program, not only its start stage, runs.
func reportPID(file string) string { return "echo $$ > " + file + "; " }

func TestEnforceWholeCPUsAreExclusive(t *testing.T) {
	n, g := startEnforcing(t), newGate(t)
	cpus := int(n.nodes()[0].Status.Capacity.CPUs / api.CPU)
	id := n.submit(reportPID("pid.$MUSTER_TASK_INDEX")+g.wait(), "--array", "0-"+strconv.Itoa(cpus), "--mem", "16M")
	var seen cpuset.CPUSet
	for i := range cpus {
		own := allowedCPUs(t, atoi(t, awaitLine(t, filepath.Join(n.dir, "pid."+strconv.Itoa(i)))))
		equal(t, "CPUs of a task", own.Size(), 1)
		equal(t, "the cpuset that get tasks shows", n.tasks(id)[i].CPUSet, own.String())
		seen = seen.Union(own)
	}
	equal(t, "different CPUs", seen.Size(), cpus)
	equal(t, "the task that is one too many", n.status(id).Counts.Pending, 1)
	g.open(t)
	n.ok("wait", id)

	// A cpuset holds where an affinity would not.
	contains(t, n.ok("run", "--", "sh", "-c", "taskset -p ffff $$ >/dev/null; nproc"), "1")
}

func TestEnforceFractionsKeepOffOwnedCPUs(t *testing.T) {
	n, first, second := startEnforcing(t), newGate(t), newGate(t)
	n.submit(reportPID("shared")+first.wait(), "--cpus", "0.5")
	shared := atoi(t, awaitLine(t, filepath.Join(n.dir, "shared")))
	all := allowedCPUs(t, shared)

	n.submit(reportPID("pinned") + second.wait())
	owned := allowedCPUs(t, atoi(t, awaitLine(t, filepath.Join(n.dir, "pinned"))))
	equal(t, "the shared CPUs", allowedCPUs(t, shared).String(), all.Difference(owned).String())
	second.open(t)
	eventually(t, "the CPU is shared again", func() bool { return allowedCPUs(t, shared).Equals(all) })
}

// A quota is an upper bound, so a busy machine cannot make this fail.
func TestEnforceQuota(t *testing.T) {
	n := startEnforcing(t)
	id := n.submit("while :; do :; done", "--cpus", "0.1", "--time", "3s")
	equal(t, "exit status", n.try("wait", id).code, 128+int(syscall.SIGTERM))
	task := n.tasks(id)[0]
	equal(t, "reason", task.Reason, api.ReasonTimeout)
	if share := task.Usage.CPUSeconds / task.Ended.Sub(task.Started).Seconds(); share <= 0 || share > 0.2 {
		t.Errorf("a task of 0.1 CPUs used %.2f", share)
	}
}

const allocate100M = "dd if=/dev/zero of=/dev/null bs=100M count=1"

func TestEnforceMemory(t *testing.T) {
	n := startEnforcing(t)
	r := n.try("run", "--mem", "32M", "--", "sh", "-c", "exec "+allocate100M)
	equal(t, "exit status", r.code, 137)
	contains(t, r.stderr, "32M")
	equal(t, "reason", n.status("1").Reason, api.ReasonOOM)

	// Only the child is killed, and the shell would go on as if nothing had happened.
	id := n.submit(allocate100M+"; "+newGate(t).wait(), "--mem", "32M")
	equal(t, "exit status", n.try("wait", id).code, 137)
	equal(t, "reason", n.tasks(id)[0].Reason, api.ReasonOOM)

	n.ok("run", "--cpus", "0.1", "--", "sh", "-c", allocate100M) // books 25.6M, and names no limit
}

func TestEnforceOOMGrowth(t *testing.T) {
	n := startEnforcing(t)
	id := n.submit(allocate100M, "--mem", "40M", "--retries", "3", "--retry-on", "oom", "--retry-delay", "0s", "--oom-growth", "2")
	n.ok("wait", id)
	var got []string
	for _, task := range get[[]api.Task](n.client, "tasks", id, "--attempts") {
		got = append(got, fmt.Sprint(task.Resources.Mem, " ", task.State, " ", task.Reason))
	}
	equal(t, "attempts", strings.Join(got, "; "), "40M failed oom; 80M failed oom; 160M succeeded ")
}

func TestEnforcePidLimit(t *testing.T) {
	n := startEnforcing(t)
	const readLimit = `path=$(sed -n 's/^[0-9]*:pids://p' /proc/self/cgroup)
		if [ -n "$path" ]; then cat /sys/fs/cgroup/pids$path/pids.max; else cat /sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/pids.max; fi`
	if limit := atoi(t, n.ok("run", "--", "sh", "-c", readLimit)); limit < 1000 {
		t.Errorf("the pid limit is %d", limit)
	}
}

// frozen reports whether the kernel says that a process's cgroup is frozen.
func frozen(pid int) bool {
	for line := range strings.Lines(readFile(fmt.Sprintf("/proc/%d/cgroup", pid))) {
		path := strings.TrimSpace(line[strings.LastIndex(line, ":")+1:])
		if strings.Contains(readFile("/sys/fs/cgroup"+path+"/cgroup.events")+readFile("/sys/fs/cgroup/unified"+path+"/cgroup.events"), "frozen 1") ||
			readFile("/sys/fs/cgroup/freezer"+path+"/freezer.state") == "FROZEN\n" {
			return true
		}
	}
	return false
}

func TestEnforcePause(t *testing.T) {
	n := startEnforcing(t)
	id := n.submit(reportPID("pid") + newGate(t).wait())
	pid := atoi(t, awaitLine(t, filepath.Join(n.dir, "pid")))
	n.ok("pause", id)
	eventually(t, "it is frozen", func() bool { return frozen(pid) })
	equal(t, "state", n.status(id).State, api.Paused)
	n.ok("resume", id)
	eventually(t, "it is thawed", func() bool { return !frozen(pid) })

	n.ok("pause", id)
	eventually(t, "it is frozen again", func() bool { return frozen(pid) })
	n.ok("cancel", id)
	equal(t, "exit status", n.try("wait", id).code, 128+int(syscall.SIGTERM))
}

// A task detaches a child that ignores SIGTERM, the agent restarts, and the job
// is cancelled: no process is left, and only then is the room free.
func TestEnforceCancelLeavesNoProcess(t *testing.T) {
	n := startEnforcing(t)
	n.apply("{kind: Policy, grace: 1h}")
	all := n.nodes()[0].Status.Capacity.CPUs.String()
	id := n.submit(`(setsid sh -c 'trap "" TERM; `+reportPID("child")+`exec sleep 1000' >/dev/null 2>&1 &); `+reportPID("parent")+"exec sleep 1000", "--cpus", all, "--mem", "64M")
	child, parent := atoi(t, awaitLine(t, filepath.Join(n.dir, "child"))), atoi(t, awaitLine(t, filepath.Join(n.dir, "parent")))
	next := n.submit(fmt.Sprintf("test ! -e /proc/%d/cwd", child))

	n.stop(syscall.SIGKILL)
	n.start()
	n.ok("cancel", id)
	eventually(t, "the parent is gone", func() bool { return !alive(parent) })
	equal(t, "the child lives through the grace", alive(child), true)
	equal(t, "reason", n.status(id).Reason, api.ReasonStopping)
	equal(t, "the next job", n.status(next).State, api.Pending)

	n.apply("{kind: Policy, grace: 1s}")
	second := n.submit(`trap "" TERM; `+reportPID("stubborn")+"sleep 1000", "--after", next)
	n.ok("cancel", "--now", id)
	n.ok("wait", next)
	equal(t, "the child is alive", alive(child), false)
	equal(t, "state", n.status(id).State, api.Cancelled)

	// Without --now, the end of the grace does the same.
	awaitLine(t, filepath.Join(n.dir, "stubborn"))
	n.ok("cancel", second)
	equal(t, "exit status", n.try("wait", second).code, 128+int(syscall.SIGKILL))
	equal(t, "booked", n.nodes()[0].Status.Booked.IsZero(), true)
}

func TestEnforceNothingIsLeftBehind(t *testing.T) {
	n := startEnforcing(t)
	out := n.ok("run", "--", "sh", "-c", "setsid sleep 1000 >/dev/null 2>&1 & echo $!; sed -n 's/^0:://p' /proc/self/cgroup")
	child, group, _ := strings.Cut(out, "\n")
	equal(t, "a child that outlived its task is alive", alive(atoi(t, child)), false)
	n.stop(syscall.SIGTERM)
	equal(t, "the keeper", n.keeper(), 0)
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		if _, err := os.Stat(mount + filepath.Dir(group)); err == nil {
			t.Errorf("the cgroup %s is left", mount+filepath.Dir(group))
		}
	}
}

// siblingCgroups lists the cgroups of all tasks of the node that runs a process.
func siblingCgroups(pid int) []string {
	_, path, _ := strings.Cut("\n"+readFile(fmt.Sprintf("/proc/%d/cgroup", pid)), "\n0::")
	pattern := filepath.Dir(strings.TrimSpace(path)) + "/[0-9]*"
	v2, _ := filepath.Glob("/sys/fs/cgroup" + pattern)
	hybrid, _ := filepath.Glob("/sys/fs/cgroup/unified" + pattern)
	return append(v2, hybrid...)
}

func TestEnforceTasksOutliveTheAgent(t *testing.T) {
	n, early, late := startEnforcing(t), newGate(t), newGate(t)
	ends := n.submit("echo before; "+reportPID("ends")+early.wait()+"; echo after; exit 7", "--mem", "16M")
	stays := n.submit(reportPID("stays")+late.wait()+"; echo done", "--mem", "16M")
	endsPID, staysPID := atoi(t, awaitLine(t, filepath.Join(n.dir, "ends"))), atoi(t, awaitLine(t, filepath.Join(n.dir, "stays")))
	cpus := allowedCPUs(t, staysPID)

	n.stop(syscall.SIGKILL)
	early.open(t)
	eventually(t, "the first task ends with no agent", func() bool { return !alive(endsPID) })
	eventually(t, "the keeper has seen it end", func() bool { return len(siblingCgroups(staysPID)) == 1 })
	restarted := time.Now()
	n.start()
	equal(t, "exit status", n.try("wait", ends).code, 7)
	equal(t, "it ended before the agent was back", n.status(ends).Ended.Before(restarted), true)
	equal(t, "output", n.ok("logs", ends), "before\nafter")
	equal(t, "pid", n.started(stays).PID, staysPID)
	equal(t, "CPUs", allowedCPUs(t, staysPID).String(), cpus.String())
	equal(t, "CPUs of an exec", n.ok("exec", stays, "--", "nproc"), "1")
	late.open(t)
	equal(t, "output", n.ok("logs", "-f", stays), "done")
}

func TestEnforceDeadKeeper(t *testing.T) {
	n := startEnforcing(t)
	id := n.submit(reportPID("pid") + "exec sleep 1000")
	pid := atoi(t, awaitLine(t, filepath.Join(n.dir, "pid")))
	must(t, syscall.Kill(n.keeper(), syscall.SIGKILL))
	equal(t, "exit status", n.try("wait", id).code, 1)
	task := n.tasks(id)[0]
	equal(t, "reason", task.Reason, api.ReasonLost)
	equal(t, "exit code", task.ExitCode, nil)
	equal(t, "the task is alive", alive(pid), false)
	n.ok("run", "--", "true")
}
