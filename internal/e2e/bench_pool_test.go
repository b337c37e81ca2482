package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/api"
)

// submitFrom sends jobs, one a request, from 32 clients. It returns how long that took.
func submitFrom(b *testing.B, n *node, count int, job func(i int) *api.Job) time.Duration {
	var next atomic.Int64
	var clients errgroup.Group
	start := time.Now()
	for range 32 {
		clients.Go(func() (err error) {
			c := api.NewClient(n.socket)
			defer c.Close()
			for i := int(next.Add(1)); i <= count && err == nil; i = int(next.Add(1)) {
				_, err = c.Submit(b.Context(), job(i))
			}
			return err
		})
	}
	must(b, clients.Wait())
	return time.Since(start)
}

// work gives jobs of so many tasks, with names and arguments of their own.
func work(b *testing.B, tasks int, cpus api.CPUs, limit time.Duration) func(int) *api.Job {
	var array api.Array
	if tasks > 1 {
		must(b, array.UnmarshalText(fmt.Append(nil, "1-", tasks)))
	}
	return func(i int) *api.Job {
		return &api.Job{
			Name: fmt.Sprint("work-", i), Command: []string{"process", "--input", fmt.Sprintf("/data/part-%06d", i)}, Chdir: "/data",
			Array: array, Resources: api.Resources{CPUs: cpus}, Time: api.Duration(limit),
		}
	}
}

// fill gives a pool its only room, and takes that, so that further jobs wait.
func fill(b *testing.B, n *node) {
	newStandIns(n.client).growTo(1)
	submitFrom(b, n, 1, work(b, 1, 64*api.CPU, 24*time.Hour))
}

func (n *node) process() procfs.Proc {
	p, err := procfs.NewProc(n.agent.Process.Pid)
	must(n.t, err)
	return p
}

// resident leaves out the binary's pages, which come and go.
func (n *node) resident() int64 {
	status, err := n.process().NewStatus()
	must(n.t, err)
	return int64(status.RssAnon)
}

// traffic is what the agent has read and written.
func (n *node) traffic() uint64 {
	counts, err := n.process().IO()
	must(n.t, err)
	return counts.RChar + counts.WChar
}

// costs times some work of so many parts, and remarks on the CPU time for 1,000 of them. This process stands for clients and nodes.
func (p pool) costs(b *testing.B, what string, parts int, do func()) figure {
	leader, others := p.split()
	meters := []func() float64{meter(b, leader.agent.Process.Pid), meter(b, others[0].agent.Process.Pid), meter(b, os.Getpid())}
	whole := timeOf(do)
	var spent figures
	for _, share := range meters {
		spent = append(spent, took(whole).scaled(share()/100*1000/float64(parts)))
	}
	remark("CPU time of the leader, a follower and the benchmark for 1,000 "+what, spent)
	return rate(parts, whole)
}

func BenchmarkSubmissions(b *testing.B) {
	const count = 30_000
	p := startPool(b, "--submit-only")
	leader, others := p.split()
	fill(b, leader)
	through := func(what string, n *node) figures {
		return figures{p.costs(b, what, count, func() { submitFrom(b, n, count, work(b, 1, api.CPU, 0)) })}
	}
	rowSubmissions.report(b, measured{muster: through("submissions", leader)})
	remark("submissions through a follower", through("submissions through a follower", others[0]), perSecond(5000))
	equal(b, "the last id", leader.submit("true"), fmt.Sprint(2*count+2))
}

// BenchmarkStarts counts a start once its end is committed and acknowledged too. Each node gets 100 tasks, 8 at a time.
// MUSTER_STAND_INS sets another number of nodes.
func BenchmarkStarts(b *testing.B) {
	const arrays = 200
	nodes := 2000
	if text := os.Getenv("MUSTER_STAND_INS"); text != "" {
		nodes = atoi(b, text)
	}
	p := startPool(b, "--submit-only")
	leader, others := p.split()
	s, alone := newStandIns(leader.client), leader.resident()
	about := func(what string) string { return fmt.Sprintf("%s stand-ins: %s", digits(float64(s.count)), what) }
	run := func() figures {
		tasks := 100 * s.count
		want := s.ended.Load() + int64(tasks)
		return figures{p.costs(b, fmt.Sprintf("starts on %s nodes", digits(float64(s.count))), tasks, func() {
			submitFrom(b, leader, arrays, work(b, tasks/arrays, 8*api.CPU, 0))
			eventually(b, "all have ended", func() bool { return s.ended.Load() == want })
		})}
	}
	s.growTo(nodes / 10)
	remark(about("starts, and what the leader has grown by"), append(run(), memory(leader.resident()-alone)))

	s.growTo(nodes)
	const watched = 6 * time.Second // four pings
	idle, before := meter(b, leader.agent.Process.Pid), leader.traffic()
	time.Sleep(watched)
	remark(about("the idle leader, what it has grown by, and its bytes over TCP"),
		figures{cpuShare(idle()), memory(leader.resident() - alone), rate(int(leader.traffic()-before), watched)})

	rowStarts.report(b, measured{muster: run()})
	remark(about("what the leader has grown by after the starts"), figures{memory(leader.resident() - alone)})
	remark(about("the latest snapshot, and the time to encode one"), leader.snapshotCost())

	want := s.welcomed.Load() + int64(nodes)
	remark(about("from kill -9 of the leader until all are back"), figures{took(timeOf(func() {
		leader.stop(syscall.SIGKILL)
		eventually(b, "all are back", func() bool { return s.welcomed.Load() >= want })
	}))})
	equal(b, "unfinished jobs", others[0].ok("get", "jobs"), "")
}

// snapshotCost is the size of the node's latest snapshot, and the time that it takes to encode the next.
func (n *node) snapshotCost() figures {
	var size int64
	paths, err := filepath.Glob(filepath.Join(n.dataDir(), "pool", "node-*", "snapshots", "*[0-9]", "state.bin"))
	must(n.t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil { // else it has just been replaced
			size = info.Size()
		}
	}
	return figures{memory(size), took(timeOf(func() { n.request("GET", "/v1/agent/replica", "", "") }))}
}

// BenchmarkLongHistory runs short jobs, all of which the pool remembers, while clients watch.
func BenchmarkLongHistory(b *testing.B) {
	const tenth = 10_000
	p := startPool(b, "--submit-only")
	leader, others := p.split()
	s := newStandIns(leader.client).growTo(100)
	for _, args := range [][]string{{"get", "jobs"}, {"get", "jobs", "--all", "--limit", "50"}, {"get", "events"}} {
		watcher := others[0].command(b.Context(), append(args, "--watch")...)
		must(b, watcher.Start())
		b.Cleanup(func() { contains(b, fmt.Sprint(watcher.Wait()), "killed") })
	}
	empty := leader.resident()
	run := func() {
		want := s.ended.Load() + tenth
		submitFrom(b, leader, tenth, work(b, 1, api.CPU, 0))
		eventually(b, "a tenth has ended", func() bool { return s.ended.Load() == want })
	}
	first := p.costs(b, "short jobs of the first tenth", tenth, run)
	remark("100,000 short jobs, kept and watched: the first tenth, and the leader's growth", figures{first, memory(leader.resident() - empty)})
	for range 8 {
		run()
	}
	last := p.costs(b, "short jobs of the last tenth", tenth, run)
	remark("100,000 short jobs, kept and watched: the last tenth, and the leader's growth", figures{last, memory(leader.resident() - empty)}, first.scaled(0.9))
	equal(b, "the first job", leader.status("1").State, api.Succeeded)
	b.ReportMetric(0, "ns/op")
}
