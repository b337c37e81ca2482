package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

func TestAnyNodeAnswers(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	order := filepath.Join(sharedDir(t), "order")
	var ids []string
	for i, n := range p {
		flags := []string{"--require", "node=" + p[(i+1)%3].name, "--hold"}
		if i > 0 {
			flags[2] = "--after=" + ids[i-1]
		}
		ids = append(ids, n.submit("echo $MUSTER_NODE | tee -a "+order, flags...))
	}
	contains(t, p[0].ok("why", ids[2]), "waits for job "+ids[1])
	p[2].ok("release", ids[0])
	p[1].ok("wait", ids[2])
	equal(t, "order", readFile(order), "b\nc\na\n")
	for _, n := range p {
		for i, id := range ids {
			equal(t, "output", n.ok("logs", id), p[(i+1)%3].name)
		}
	}

	// The state keeps no record of an array's successes; the nodes do.
	g := newGate(t)
	array := p[1].submit("echo $MUSTER_TASK_INDEX on $MUSTER_NODE; "+g.wait(), "--array", "10-120:10")
	eventually(t, "the pool is full", func() bool { return p[0].status(array).Counts.Running == 12 })
	g.open(t)
	p[2].ok("wait", array)
	for _, task := range p[2].tasks(array) {
		equal(t, "output", p[1].ok("logs", fmt.Sprint(array, ".", task.Index)), fmt.Sprint(task.Index, " on ", task.Node))
	}
}

// Fifty jobs are acknowledged and the leader is killed at once: all exist, and no id is used again.
func TestAcknowledgedJobsSurviveTheLeader(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	leader, others := p.split()
	names := map[string]string{}
	for i := range 50 {
		name := fmt.Sprint("job", i)
		names[leader.submit("true", "--hold", "--name", name)] = name
	}
	leader.stop(syscall.SIGKILL)

	next := others[0].submit("echo $MUSTER_JOB_ID")
	equal(t, "the next id", next, "51")
	equal(t, "output", others[1].ok("logs", "-f", next), "51")
	jobs := get[[]api.Job](others[1].client, "jobs")
	for _, j := range jobs[:50] {
		equal(t, "name of job "+j.ID.String(), j.Name, names[j.ID.String()])
	}
	leader.start()
	leader.ok("release", "1-50")
	leader.ok("wait", "1-50")
}

// Submissions that are in flight when the leader dies make exactly one job each, which runs exactly once.
func TestSubmissionsRideOutElections(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	runs := filepath.Join(sharedDir(t), "runs")
	const clients, each = 6, 40
	ids := make(chan api.JobID, clients*each)
	var submitting sync.WaitGroup
	for i := range clients {
		c := api.NewClient(p[i%3].socket)
		defer c.Close()
		_, err := c.Agent(t.Context())
		must(t, err)
		submitting.Go(func() {
			for range each {
				id, err := c.Submit(t.Context(), &api.Job{Command: []string{"sh", "-c", "echo $MUSTER_JOB_ID >> " + runs}})
				if err != nil {
					t.Error(err)
				}
				ids <- id
			}
		})
	}
	leader, _ := p.split()
	eventually(t, "submissions flow", func() bool { return len(ids) > 20 })
	leader.stop(syscall.SIGKILL)
	leader.start()
	submitting.Wait()

	equal(t, "jobs", len(get[[]api.Job](p[0].client, "jobs", "--all")), clients*each)
	p[0].ok("wait", fmt.Sprint("1-", clients*each))
	lines := strings.Fields(readFile(runs))
	equal(t, "runs", len(lines), clients*each)
	slices.Sort(lines)
	equal(t, "jobs that ran", len(slices.Compact(lines)), clients*each)
}

func TestRunRidesOutFaults(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	leader, others := p.split()
	run := others[0].command(t.Context(), "run", "--require", "node="+others[1].name, "--", "sh", "-c", "cat; exit 3")
	stdin, err := run.StdinPipe()
	must(t, err)
	stdout, err := run.StdoutPipe()
	must(t, err)
	must(t, run.Start())
	lines := bufio.NewReader(stdout)
	echo := func(line string) {
		_, err := io.WriteString(stdin, line)
		must(t, err)
		got, err := lines.ReadString('\n')
		must(t, err)
		equal(t, "echo", got, line)
	}
	echo("at first\n")
	for _, n := range []*node{leader, others[1], others[0]} {
		n.stop(syscall.SIGKILL)
		n.start()
		echo("after " + n.name + " was killed\n")
	}
	stdin.Close()
	rest, _ := io.ReadAll(lines)
	equal(t, "further output", string(rest), "")
	_ = run.Wait() // its exit status is checked next
	equal(t, "exit status", run.ProcessState.ExitCode(), 3)
}

func TestSilentNode(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	b := startNode(t, "b", append([]string{"--join", a.ok("token")}, rehearsal...)...)
	a.apply("{kind: Policy, lostAfter: 11s}")
	a.ok("node", "drain", "a")
	once := a.submit("exec sleep 1000")
	again := a.submit(`[ $MUSTER_ATTEMPT = 2 ] || exec sleep 1000`, "--retries", "1", "--retry-on", "lost", "--retry-delay", "0s")
	pids := []int{a.started(once).PID, a.started(again).PID}
	a.ok("node", "undrain", "a")

	b.stop(syscall.SIGKILL)
	a.ok("wait", again)
	equal(t, "state", get[api.Node](a.client, "node", "b").Status.State, api.NodeUnreachable)
	equal(t, "reason", a.status(once).Reason, api.ReasonLost)
	b.start()
	eventually(t, "the attempts that were given up are gone", func() bool { return !slices.ContainsFunc(pids, alive) })
	equal(t, "reason, after the node's late report", a.status(once).Reason, api.ReasonLost)
}

func TestDrainDeadlineMovesTasks(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	id := a.submit(`echo $MUSTER_NODE; [ $MUSTER_ATTEMPT = 2 ] || exec sleep 1000`)
	a.started(id)
	startNode(t, "b", append([]string{"--join", a.ok("token")}, rehearsal...)...)
	a.ok("node", "drain", "a", "--deadline", "0s", "--wait")
	a.ok("wait", id)
	equal(t, "node", a.ok("logs", id), "b")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	demo := exec.CommandContext(t.Context(), "sh", "../../docs/examples/demo.sh", binary, "../../internal")
	out, err := demo.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "The result is whole") {
		t.Errorf("the demo: %v\n%s", err, out)
	}
}

// The default folders are bound to the test's own, and the default port is in a network of its own.
func TestAgentWithNoFlags(t *testing.T) {
	needRoot(t)
	t.Parallel()
	name, err := os.Hostname()
	must(t, err)
	n := newNode(t, name)
	n.socket = filepath.Join(n.dir, "run", "muster", "muster.sock")
	const setUp = "unset MUSTER_SOCKET; mkdir -p lib run; mount -o bind lib /var/lib; mount -o bind run /run"
	n.launchAfter(setUp, syscall.CLONE_NEWNET, "agent")
	equal(t, "socket", n.ok("run", "--", "sh", "-c", "echo $MUSTER_SOCKET"), api.SystemSocket)
	contains(t, n.nodes()[0].Status.Address, ":7411")
	n.stop(syscall.SIGTERM)
	equal(t, "exit status", n.agent.ProcessState.ExitCode(), 0)
	n.launchAfter(setUp, syscall.CLONE_NEWNET, "agent")
	equal(t, "the job from before", n.status("1").State, api.Succeeded)
}
