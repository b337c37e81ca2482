package e2e

import (
	"context"
	"fmt"
	"regexp"
	"syscall"
	"testing"
)

// TestMetrics has preemption, and the tests of the state a node's own eviction.
func TestEvictionsAreCountedByCause(t *testing.T) {
	t.Parallel()
	n, forever := startNode(t, "n", rehearsal...), newGate(t).wait()
	m := monitor(n)
	n.apply("{kind: Policy, reclaim: true}\n---\n{kind: Queue, name: owed}")
	counts := map[string]float64{}
	evicts := func(cause string, victim []string, evict func()) {
		id := n.submit(forever, append(victim, "--cpus", "4")...)
		n.started(id)
		evict()
		counts[fmt.Sprintf(`queue_evictions_total{cause=%q,queue="default"}`, cause)] = 1
		counts[`queue_attempts_total{outcome="evicted",queue="default"}`]++
		m.shows(counts)
		n.ok("cancel", id)
		n.try("wait", id)
	}
	evicts("scavenger", []string{"--class", "scavenger"}, func() {
		id := n.submit(forever, "--cpus", "4")
		m.shows(map[string]float64{`queue_evictions_total{cause="scavenger",queue="default"}`: 1})
		n.ok("cancel", id)
	})
	evicts("reclaim", nil, func() { n.ok("run", "--queue", "owed", "--", "true") })
	evicts("reservation", nil, func() {
		n.apply("{kind: Reservation, name: r, for: {queues: [owed]}, duration: 1h, resources: {cpus: 1}}")
	})
	n.ok("delete", "reservation", "r")
	evicts("drain", nil, func() { n.ok("node", "drain", "n", "--deadline", "0s") })
}

func TestANodeKnowsItsTasksQueuesWithoutALeader(t *testing.T) {
	t.Parallel()
	leader, n := startPair(t)
	n.started(n.submit(newGate(t).wait(), "--require", "node="+n.name))
	leader.stop(syscall.SIGKILL)
	n.stop(syscall.SIGKILL)
	n.launch(n.command(context.Background(), n.agentArgs()...))
	var ports [][]string
	eventually(t, "it runs again", func() bool {
		ports = regexp.MustCompile(`http=(\S+)`).FindAllStringSubmatch(n.log(), -1)
		return len(ports) > 1
	})
	m := monitored{n, ports[1][1]}
	m.shows(map[string]float64{`tasks_running{queue="default"}`: 1, `node_booked{resource="cpus"}`: 1, "node_healthy": 0})
}
