package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// applyWeb applies a service named web, which runs a line of shell.
func (c client) applyWeb(script, fields string) {
	c.t.Helper()
	c.apply(fmt.Sprintf("{kind: Service, name: web, command: [sh, -c, %q], %s}", script, fields))
}

const serve = "exec sleep 1000"

func (c client) web() *api.ServiceStatus { return get[api.Service](c, "service", "web").Status }

// settled waits until web has so many replicas, all ready and of one revision, and returns them.
func (c client) settled(replicas int) (tasks []api.Task) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("web has %d replicas", replicas), func() bool {
		status := c.web()
		tasks = c.tasks("web")
		return len(tasks) == replicas && !slices.ContainsFunc(tasks, func(t api.Task) bool {
			return !t.Replica.Ready || t.PID == 0 || t.Replica.Revision != status.Revision
		})
	})
	return tasks
}

// nodesOf lists the node of each task, by name.
func nodesOf(tasks []api.Task) string {
	var names []string
	for _, t := range tasks {
		names = append(names, t.Node)
	}
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

func pidsOf(tasks []api.Task) map[int]bool {
	pids := map[int]bool{}
	for _, t := range tasks {
		pids[t.PID] = true
	}
	return pids
}

func TestServiceFillsTiersInOrder(t *testing.T) {
	t.Parallel()
	// Neither the order of the names nor that of joining is the order of the tiers.
	flags := func(label string, more ...string) []string {
		return append([]string{"--enforce", "none", "--cpus", "2", "--label", label}, more...)
	}
	a := startNode(t, "on-demand", flags("billing=on-demand")...)
	token := a.ok("token")
	startNode(t, "burst", flags("role=burst", "--join", token)...)
	startNode(t, "prepaid", flags("billing=prepaid", "--join", token)...)

	steps := []string{
		1: "prepaid", 2: "prepaid prepaid", 3: "on-demand prepaid prepaid", 4: "on-demand on-demand prepaid prepaid", 5: "burst on-demand on-demand prepaid prepaid",
	}
	a.applyWeb(serve, "burst: true, minReady: 10ms")
	for _, n := range []int{1, 2, 3, 4, 5, 4, 3, 2, 1, 5} {
		a.ok("scale", "web", fmt.Sprint(n))
		equal(t, fmt.Sprint("the nodes of ", n), nodesOf(a.settled(n)), steps[n])
	}
	for _, task := range a.tasks("web") {
		equal(t, "balancer", task.Replica.Balancer, api.DefaultBalancer)
		equal(t, "tier of "+task.Node, task.Replica.Tier, map[string]int{"prepaid": 100, "on-demand": 10, "burst": 1}[task.Node])
		if name := fmt.Sprint("web.", task.Index); task.Node == "burst" {
			contains(t, a.ok("why", name), "tier 1")
			a.ok("update", name, "--deletion-cost", "1")
		}
	}
	a.ok("scale", "web", "2")
	equal(t, "the nodes, with a deletion cost", nodesOf(a.settled(2)), "burst prepaid")

	// Without burst: true, the fifth finds no node.
	a.ok("scale", "web", "0")
	a.settled(0)
	a.applyWeb(serve, "replicas: 5, minReady: 10ms")
	eventually(t, "four are ready", func() bool { return a.web().Ready == 4 })
	equal(t, "the nodes, without burst", nodesOf(get[[]api.Task](a.client, "tasks", "web", "--state", "running")), steps[4])
	why := a.ok("why", "web")
	contains(t, why, "service web is pending (resources): 4 of 5 replicas run")
	contains(t, why, "burst")
}

func TestReplicaBacksOff(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	const first = 100 * time.Millisecond
	a.applyWeb(`echo try $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT -gt 3 ] || exit $((MUSTER_ATTEMPT - 1)); `+serve, "minReady: 300ms, retryDelay: "+first.String())
	eventually(t, "the fourth attempt is ready", func() bool {
		tasks := a.tasks("web")
		return len(tasks) == 1 && tasks[0].Attempt == 4 && tasks[0].Replica.Ready
	})
	attempts := get[[]api.Task](a.client, "tasks", "web", "--attempts")
	equal(t, "attempts", len(attempts), 4)
	equal(t, "failures, an exit with 0 included", attempts[3].Replica.Failures, 3)
	for i, next := range attempts[1:] {
		if pause := next.Started.Sub(attempts[i].Ended); pause < first<<i {
			t.Errorf("attempt %d started %s after the one before, want at least %s", next.Attempt, pause, first<<i)
		}
	}
	equal(t, "earlier output", a.ok("logs", "web.0", "--attempt", "2"), "try 2")
}

func TestRollingUpdate(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", "--enforce", "none", "--cpus", "8")
	journal := filepath.Join(sharedDir(t), "journal")
	version := func(name string) string {
		return fmt.Sprintf(`trap 'echo - >> %[1]s; exit' TERM; echo + >> %[1]s; sleep 1000 & wait # %s`, journal, name)
	}
	const fields = "replicas: 3, minReady: 500ms, retryDelay: 1h"
	a.applyWeb(version("one"), fields)
	first := pidsOf(a.settled(3))
	a.applyWeb(version("two"), fields)
	second := pidsOf(a.settled(3))
	equal(t, "replicas of the first revision are alive", slices.ContainsFunc(slices.Collect(maps.Keys(first)), alive), false)
	up := 0
	for i, change := range strings.Fields(readFile(journal)) {
		if up += map[string]int{"+": 1, "-": -1}[change]; i >= 2 && up < 3 {
			t.Errorf("only %d were up after change %d of:\n%s", up, i, readFile(journal))
		}
	}

	a.apply("{kind: Service, name: web, command: [/no/such/program], " + fields + "}")
	eventually(t, "the update halts", func() bool { return a.web().State == api.ServiceHalted })
	why := a.ok("why", "web")
	contains(t, why, "service web is halted (retry-delay): 3 of 3 replicas run; the update to revision 3 has halted")
	contains(t, why, "/no/such/program")
	equal(t, "the old pids", maps.Equal(pidsOf(get[[]api.Task](a.client, "tasks", "web", "--state", "running")), second), true)

	a.applyWeb(version("two"), fields)
	equal(t, "the pids after going back", maps.Equal(pidsOf(a.settled(3)), second), true)
	equal(t, "state", a.web().State, api.ServiceRunning)
}

func TestDrainReplacesAReplicaFirst(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	journal := filepath.Join(sharedDir(t), "journal")
	a.applyWeb(fmt.Sprintf(`trap 'echo $MUSTER_NODE stops >> %[1]s; exit' TERM; echo $MUSTER_NODE starts >> %[1]s; sleep 1000 & wait`, journal), "minReady: 500ms")
	old := a.settled(1)[0]

	// With nowhere to go, it stays.
	a.ok("node", "drain", "a")
	eventually(t, "a replacement waits", func() bool { return a.web().Pending == 1 })
	equal(t, "the replica is alive", alive(old.PID), true)

	startNode(t, "b", append([]string{"--join", a.ok("token")}, rehearsal...)...)
	a.ok("node", "drain", "a", "--wait")
	equal(t, "node", nodesOf(a.settled(1)), "b")
	equal(t, "order", readFile(journal), "a starts\nb starts\na stops\n")
}

// Three nodes have a replica each, and the leader's whole node dies: the other two keep their pids, and the third is replaced.
func TestServiceOutlivesTheLeadersNode(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	p[0].apply("{kind: Policy, placement: balance}")
	p[0].applyWeb(serve, "replicas: 3, minReady: 10ms")
	before := p[0].settled(3)
	equal(t, "nodes", nodesOf(before), "a b c")
	leader, others := p.split()
	doomed := before[slices.IndexFunc(before, func(t api.Task) bool { return t.Node == leader.name })]

	keeper, died := leader.keeper(), time.Now()
	leader.stop(syscall.SIGKILL)
	for _, pid := range []int{keeper, doomed.PID} {
		if process, err := os.FindProcess(pid); err == nil && pid != 0 {
			_ = process.Kill() // the replica may have gone with its keeper
		}
	}
	var after []api.Task
	eventually(t, "the replica is replaced", func() bool {
		if after = others[0].tasks("web"); len(after) == 3 && !strings.Contains(nodesOf(after), leader.name) {
			return true
		}
		time.Sleep(100 * time.Millisecond) // asking without a pause would take a CPU for all these seconds
		return false
	})
	after = others[0].settled(3)
	for _, task := range after {
		if !pidsOf(before)[task.PID] {
			t.Logf("the replacement started %s after the node died", task.Started.Sub(died).Round(100*time.Millisecond))
		}
	}
	for _, task := range before {
		equal(t, "the replica on "+task.Node+" is kept", pidsOf(after)[task.PID] && alive(task.PID), task.Node != leader.name)
	}
}

func TestCountedResourcesOfNodesAndOfThePool(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	startNode(t, "b", append([]string{"--join", a.ok("token"), "--resource", "ip=2"}, rehearsal...)...)
	a.apply("{kind: Policy, resources: {licence: 3}}")
	a.refused("3 ip", "submit", "--resource", "ip=3", "--", "true")
	a.refused("4 licence", "submit", "--resource", "licence=4", "--", "true")

	g := newGate(t)
	var ids []string
	for name, want := range map[string]int{"ip": 2, "licence": 3} {
		id := a.submit(g.wait(), "--array", "1-5", "--cpus", "0.5", "--resource", name+"=1")
		ids = append(ids, id)
		eventually(t, "the rest wait for "+name, func() bool { return a.status(id).Counts.Running >= want })
		contains(t, a.ok("why", id), name)
		running := get[[]api.Task](a.client, "tasks", id, "--state", "running")
		equal(t, "tasks with "+name, len(running), want)
		equal(t, "booked", running[0].Resources.Counted[name], 1)
		if name == "ip" {
			equal(t, "nodes", nodesOf(running), "b b")
		}
	}
	g.open(t)
	a.ok(append([]string{"wait"}, ids...)...)
}
