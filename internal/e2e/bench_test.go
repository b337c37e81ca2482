package e2e

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// pair times muster and its floor in turns, and reports the medians and their ratio. What comes before each round is not timed.
func pair(b *testing.B, rounds int, floorName string, muster, floor func(), before ...func()) {
	timed := func(f func(), before ...func()) turn {
		return func() time.Duration {
			for _, prepare := range before {
				prepare()
			}
			start := time.Now()
			f()
			return time.Since(start)
		}
	}
	medians := inTurns(rounds*b.N, timed(muster, before...), timed(floor))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*medians[0][0].value, "ms-muster")
	b.ReportMetric(1000*medians[1][0].value, "ms-"+floorName)
	b.ReportMetric(medians[0][0].over(medians[1][0]).value, "x-"+floorName)
}

// A turn does a piece of work once, and says how long that took.
type turn func() time.Duration

// inTurns gives the median time of each side. They take turns, so that all meet the same load. A side that is nil gets no figure.
func inTurns(rounds int, sides ...turn) []figures {
	all := make([][]time.Duration, len(sides))
	for range rounds {
		for i, side := range sides {
			if side != nil {
				all[i] = append(all[i], side())
			}
		}
	}
	medians := make([]figures, len(sides))
	for i, d := range all {
		if slices.Sort(d); len(d) > 0 {
			medians[i] = figures{took((d[len(d)/2] + d[(len(d)-1)/2]) / 2)}
		}
	}
	return medians
}

// meter returns a function that gives the share of one CPU, in percent, that the processes have used since. Their children do not count.
func meter(b *testing.B, pids ...int) func() float64 {
	used := func() (sum time.Duration) {
		for _, pid := range pids {
			var t unix.Timespec
			must(b, unix.ClockGettime(^int32(pid)<<3|2, &t)) // the clock that clock_getcpuclockid(3) gives
			sum += time.Duration(t.Nano())
		}
		return sum
	}
	before, since := used(), time.Now()
	return func() float64 { return 100 * float64(used()-before) / float64(time.Since(since)) }
}

// benchNode is a pool of one with two CPUs, as xargs -P2 uses, and as confined as this user can make it.
func benchNode(b *testing.B) *node {
	n := startNode(b, "n", "--cpus", "2")
	if missing := n.nodes()[0].Status.Unenforced; len(missing) > 0 {
		b.Logf("not enforced, so not paid for: %s", strings.Join(missing, ", "))
	}
	return n
}

func BenchmarkRunIsolated(b *testing.B) {
	needRoot(b)
	n := benchNode(b)
	pair(b, 101, "run", func() { n.ok("run", "--isolate", "--", "true") }, func() { n.ok("run", "--", "true") })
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
	pair(b, 10, "submit", func() {
		leader.stop(syscall.SIGKILL)
		others[0].submit("true", "--hold")
	}, func() { others[0].submit("true", "--hold") }, func() {
		if leader != nil {
			leader.start()
		}
		leader, others = p.split()
	})
}

// BenchmarkBusyPool keeps 16 processes spinning for each CPU of each of three voters that share
// the host. It counts elections over a minute, and times submissions beside those on the idle pool.
func BenchmarkBusyPool(b *testing.B) {
	p := startPool(b)
	elections := func() int { return strings.Count(p[0].log()+p[1].log()+p[2].log(), "this node leads") }
	submitFor := func(d time.Duration) float64 {
		count := 0
		for end := time.Now().Add(d); time.Now().Before(end); count++ {
			p[count%3].submit("true", "--hold")
		}
		return d.Seconds() * 1000 / float64(count)
	}
	idle, before := submitFor(2*time.Second), elections()
	tasks := 3 * runtime.NumCPU()
	id := p[0].submit("for i in $(seq 16); do (while :; do :; done) & done; wait", "--array", fmt.Sprint("1-", tasks))
	eventually(b, "every CPU is busy", func() bool { return p[0].status(id).Counts.Running == tasks })
	busy := submitFor(time.Duration(b.N) * time.Minute)
	p[0].ok("cancel", id)
	p[0].try("wait", id)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(elections()-before), "elections")
	b.ReportMetric(busy, "ms-submit")
	b.ReportMetric(busy/idle, "x-idle")
	equal(b, "elections", elections(), before)
}
