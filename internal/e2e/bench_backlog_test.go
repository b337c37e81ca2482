package e2e

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

const backlogJobs = 100_000

// BenchmarkBacklog has 1,000,000 tasks wait in 100,000 jobs on three voters, and times whole commands on a follower.
func BenchmarkBacklog(b *testing.B) {
	p := startPool(b, "--submit-only")
	leader, others := p.split()
	n, last := others[0], fmt.Sprint(backlogJobs+1)
	fill(b, leader)
	empty := leader.resident()
	for _, part := range []int{backlogJobs / 10, backlogJobs - backlogJobs/10} {
		submitted := rate(part, submitFrom(b, leader, part, work(b, 10, api.CPU, 0)))
		remark(fmt.Sprintf("backlog: %s more arrays of 10, and what the leader has grown by then", digits(float64(part))), figures{submitted, memory(leader.resident() - empty)})
	}
	command := func(args ...string) func() { return func() { n.ok(args...) } }
	type use struct {
		name string
		do   func()
	}
	for _, u := range []use{{"get jobs, the first screen", n.firstScreen}, {"why", command("why", last)}, {"submit", command("submit", "--", "true")}} {
		remark("backlog: "+u.name, inTurns(9, func() time.Duration { return timeOf(u.do) })[0], took(200*time.Millisecond))
	}
	remark("backlog: the latest snapshot, and the time to encode one", leader.snapshotCost())
	for _, u := range []use{
		{"get jobs, all of it", command("get", "jobs")}, {"squeue", command("slurm", "squeue")},
		{"backup", command("backup", "backup")}, {"hold of all", command("hold", "2-"+last)}, {"release of all", command("release", "2-"+last)},
	} {
		remark("backlog: "+u.name+"; and the slowest submission meanwhile", withProbe(b, leader, u.do))
	}

	// A follower answers through the leader at once. With the third voter gone, no job is accepted until it has caught up too.
	n.stop(syscall.SIGKILL)
	remark("backlog: a follower restarts, and a commit has its vote", figures{took(timeOf(func() {
		n.start()
		others[1].stop(syscall.SIGKILL)
		n.submit("true")
	}))}, took(10*time.Second))

	n.stop(syscall.SIGKILL)
	leader.stop(syscall.SIGKILL)
	remark("backlog: two voters restart, elect a leader and explain a job", figures{took(timeOf(func() {
		n.launch(n.command(context.Background(), n.agentArgs()...))
		leader.start()
		contains(b, leader.ok("why", last), "pending")
	}))}, took(10*time.Second))
	b.ReportMetric(0, "ns/op")
}

func timeOf(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

// firstScreen is muster get jobs | head -50, to the end of both.
func (n *node) firstScreen() {
	cmd := n.command(n.t.Context(), "get", "jobs")
	out, err := cmd.StdoutPipe()
	must(n.t, err)
	must(n.t, cmd.Start())
	lines := bufio.NewScanner(out)
	for range 50 {
		lines.Scan()
	}
	equal(n.t, "line 50 is a job that waits: "+lines.Text(), strings.Contains(lines.Text(), "pending"), true)
	out.Close()
	_ = cmd.Wait() // it dies of SIGPIPE
}

// withProbe times some work, and the slowest of the submissions that are made meanwhile.
func withProbe(b *testing.B, leader *node, do func()) figures {
	c := api.NewClient(leader.socket)
	defer c.Close()
	done, slowest := make(chan struct{}), make(chan time.Duration)
	go func() {
		for worst := time.Duration(0); ; {
			worst = max(worst, timeOf(func() {
				if _, err := c.Submit(b.Context(), &api.Job{Command: []string{"true"}}); err != nil {
					b.Error(err)
				}
			}))
			select {
			case <-done:
				slowest <- worst
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	whole := timeOf(do)
	close(done)
	return figures{took(whole), took(<-slowest)}
}
