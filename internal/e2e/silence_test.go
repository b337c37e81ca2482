package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// startPair starts a voter and a member, in a pool that gives a node up as soon as it can.
func startPair(t *testing.T) (voter, member *node) {
	voter = startNode(t, "a", rehearsal...)
	member = startNode(t, "b", append([]string{"--join", voter.ok("token")}, rehearsal...)...)
	voter.apply("{kind: Policy, lostAfter: 10s}")
	return voter, member
}

// freeze stops the agent, and not its keeper or its tasks, until the function that it returns is called.
func (n *node) freeze() (resume func()) {
	process := n.agent.Process
	must(n.t, process.Signal(syscall.SIGSTOP))
	resume = func() { _ = process.Signal(syscall.SIGCONT) } // it may have exited by the end of the test
	n.t.Cleanup(resume)
	return resume
}

func TestStoppedAgentIsLostAndReturns(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	first, second, runs := newGate(t), newGate(t), filepath.Join(sharedDir(t), "runs")
	a.ok("node", "drain", "a")
	once := a.submit("echo ran >> " + runs + "; " + first.wait())
	again := a.submit("if [ $MUSTER_ATTEMPT = 1 ]; then "+first.wait()+"; exit 3; fi; "+second.wait(), "--retries", "1", "--retry-delay", "0s")
	pids := []int{a.started(once).PID, a.started(again).PID}
	a.ok("node", "undrain", "a")

	resume := b.freeze()
	eventually(t, "the second attempt runs", func() bool { return a.status(again).Nodes != nil && a.status(again).Nodes[0] == "a" })
	equal(t, "tasks that are not fenced live on", alive(pids[0]) && alive(pids[1]), true)
	first.open(t)
	eventually(t, "the first attempts end", func() bool { return !slices.ContainsFunc(pids, alive) })
	resume()
	b.ok("run", "--require", "node=b", "--", "true")

	task := a.tasks(again)[0]
	equal(t, "after the late report", fmt.Sprint(task.Attempt, task.State, task.Node), fmt.Sprint(2, api.Running, "a"))
	second.open(t)
	a.ok("wait", again)
	equal(t, "reason", a.status(once).Reason, api.ReasonLost)
	equal(t, "runs", readFile(runs), "ran\n")
}

func TestFencedTaskDiesBeforeItIsReplaced(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	lock := filepath.Join(sharedDir(t), "lock")
	a.ok("node", "drain", "a")
	id := a.submit("exec 9>"+lock+"; flock -n 9 || exit 42; echo locked >&9; [ $MUSTER_ATTEMPT = 2 ] || exec sleep 1000",
		"--fence", "--retries", "1", "--retry-on", "lost", "--retry-delay", "0s")
	awaitLine(t, lock)
	a.ok("node", "undrain", "a")
	bystander := a.started(a.submit("exec sleep 1000", "--fence", "--require", "node=a"))

	resume := b.freeze()
	a.ok("wait", id)
	resume()
	b.ok("run", "--require", "node=b", "--", "true")
	contains(t, get[[]api.Task](a.client, "tasks", id, "--attempts")[0].Message, "lease")
	equal(t, "a fenced task whose lease is renewed lives", alive(bystander.PID), true)
}

func TestLosingTheQuorumStopsOnlyFencedTasks(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	g := newGate(t)
	plain, fenced := a.submit(g.wait(), "--require", "node=b"), a.submit(g.wait(), "--require", "node=b", "--fence")
	plainPID, fencedPID := a.started(plain).PID, a.started(fenced).PID

	a.stop(syscall.SIGKILL)
	eventually(t, "the fenced task is killed", func() bool { return !alive(fencedPID) })
	equal(t, "the other lives", alive(plainPID), true)
	g.open(t)
	eventually(t, "it ends", func() bool { return !alive(plainPID) })
	a.start()
	b.ok("wait", plain)
	equal(t, "exit status", b.try("wait", fenced).code, 1)
	equal(t, "reason", b.status(fenced).Reason, api.ReasonLost)
}

func (c client) voters() (names []string) {
	for _, n := range c.nodes() {
		if n.Status.Role == api.RoleLeader || n.Status.Role == api.RoleVoter {
			names = append(names, n.Name)
		}
	}
	return names
}

func TestDeadVoterIsReplaced(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	spare := startNode(t, "d", append([]string{"--join", p[0].ok("token")}, rehearsal...)...)
	spare.apply("{kind: Policy, lostAfter: 10s}")
	id := spare.submit("true", "--hold")

	p[0].stop(syscall.SIGKILL)
	eventually(t, "d votes in place of a", func() bool { return strings.Join(spare.voters(), "") == "bcd" })
	// Without the replacement, this would be the end of the quorum.
	p[1].stop(syscall.SIGKILL)
	spare.ok("release", id)
	spare.ok("wait", id)
	p[0].start()
	eventually(t, "a votes in place of b", func() bool { return strings.Join(spare.voters(), "") == "acd" })
	pool{p[0], p[2], spare}.awaitEqualReplicas()
}

// A process in a frozen cgroup of v1 takes no signal, like one that waits for a hung mount.
func TestTaskThatOutlivesSIGKILL(t *testing.T) {
	needRoot(t)
	t.Parallel()
	_, own, found := strings.Cut(readFile("/proc/self/cgroup"), ":freezer:")
	if !found {
		t.Skip("only the freezer of cgroup v1 holds off SIGKILL")
	}
	n := startNode(t, "n", "--cpus", "1")
	freezer, err := os.MkdirTemp(filepath.Join("/sys/fs/cgroup/freezer", strings.Fields(own)[0]), "muster-test-")
	must(t, err)
	set := func(file, text string) { must(t, os.WriteFile(filepath.Join(freezer, file), []byte(text), 0)) }
	t.Cleanup(func() {
		set("freezer.state", "THAWED")
		eventually(t, "the freezer is gone", func() bool { return os.Remove(freezer) == nil })
	})
	n.apply("{kind: Policy, grace: 1s}")
	id := n.submit(reportPID("pid") + "exec sleep 1000")
	next := n.submit("true")
	pid := awaitLine(t, filepath.Join(n.dir, "pid"))
	set("cgroup.procs", pid)
	set("freezer.state", "FROZEN")
	eventually(t, "it is frozen", func() bool { return readFile(filepath.Join(freezer, "freezer.state")) == "FROZEN\n" })

	n.ok("cancel", id)
	eventually(t, "the reason shows", func() bool { return n.status(id).Reason == api.ReasonStuck })
	contains(t, n.ok("why", id), "pid "+pid)
	contains(t, n.ok("get", "nodes"), "cannot kill "+id+".0")
	n.stop(syscall.SIGKILL)
	n.start()
	equal(t, "booked", n.nodes()[0].Status.Booked.CPUs, api.CPU)
	equal(t, "the job that wants its room", n.status(next).State, api.Pending)

	set("freezer.state", "THAWED")
	n.ok("wait", next)
	equal(t, "state", n.status(id).State, api.Cancelled)
	equal(t, "stuck tasks", len(n.nodes()[0].Status.StuckTasks), 0)
}

// The only voter sleeps past lostAfter, which the death of a fenced task shows. It must not blame the others when it wakes.
func TestPausedLeaderLosesNoNode(t *testing.T) {
	t.Parallel()
	a, b := startPair(t)
	g := newGate(t)
	plain := a.submit(g.wait(), "--require", "node=b")
	a.started(plain)
	fenced := a.started(a.submit(g.wait(), "--require", "node=b", "--fence"))
	resume := a.freeze()
	eventually(t, "the lease runs out", func() bool { return !alive(fenced.PID) })
	b.refused("cannot reach a leader", "get", "nodes")
	resume()
	b.ok("run", "--require", "node=b", "--", "true")
	g.open(t)
	a.ok("wait", plain)
}
