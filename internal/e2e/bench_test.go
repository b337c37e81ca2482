package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// pair times muster and its floor in turn, so that both meet the same load, and reports the medians and their ratio.
// What comes before each round is not timed.
func pair(b *testing.B, rounds int, floorName string, muster, floor func(), before ...func()) {
	var times [2][]time.Duration
	for range rounds * b.N {
		for _, prepare := range before {
			prepare()
		}
		for i, f := range []func(){muster, floor} {
			start := time.Now()
			f()
			times[i] = append(times[i], time.Since(start))
		}
	}
	median := func(d []time.Duration) float64 {
		slices.Sort(d)
		return d[len(d)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[0]), "ms-muster")
	b.ReportMetric(median(times[1]), "ms-"+floorName)
	b.ReportMetric(median(times[0])/median(times[1]), "x-"+floorName)
}

// benchNode is a pool of one with two CPUs, as xargs -P2 uses, and as confined as this user can make it.
func benchNode(b *testing.B) *node {
	n := startNode(b, "n", "--cpus", "2")
	if missing := n.nodes()[0].Status.Unenforced; len(missing) > 0 {
		b.Logf("not enforced, so not paid for: %s", strings.Join(missing, ", "))
	}
	return n
}

func BenchmarkRunTrue(b *testing.B) {
	n := benchNode(b)
	pair(b, 201, "true", func() { n.ok("run", "--", "true") }, func() { must(b, exec.Command("true").Run()) })
}

func BenchmarkArrayOf1000True(b *testing.B) {
	n := benchNode(b)
	pair(b, 5, "xargs", func() { n.ok("wait", n.ok("submit", "--array", "1-1000", "--", "true")) }, func() {
		xargs := exec.Command("xargs", "-P2", "-n1", "true")
		xargs.Stdin = strings.NewReader(strings.Repeat("x\n", 1000))
		must(b, xargs.Run())
	})
}

// BenchmarkFirstJob is from starting an agent on an empty folder to the end of its first job.
func BenchmarkFirstJob(b *testing.B) {
	pair(b, 11, "true", func() { startNode(b, "n").ok("run", "--", "true") }, func() { must(b, exec.Command("true").Run()) })
}

// BenchmarkFailover is from kill -9 of the leader's agent to the next accepted submission, beside one with no fault.
func BenchmarkFailover(b *testing.B) {
	p := startPool(b, rehearsal...)
	var leader *node
	var others []*node
	pair(b, 9, "submit", func() {
		leader.stop(syscall.SIGKILL)
		others[0].submit("true", "--hold")
	}, func() { others[0].submit("true", "--hold") }, func() {
		if leader != nil {
			leader.start()
		}
		leader, others = p.split()
	})
}
