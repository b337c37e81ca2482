package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A request falls due at fixed intervals, whether or not the one before has been answered, and takes a fixed amount of work.
const (
	requestEvery = 5 * time.Millisecond
	requestWork  = time.Millisecond
)

// respondCommand makes the test binary the latency task.
const respondCommand = "respond"

func init() {
	if len(os.Args) == 3 && os.Args[1] == respondCommand {
		respond(os.Args[2])
		os.Exit(0)
	}
}

type response struct {
	Due  time.Time
	Took time.Duration
}

// respond answers requests until a file appears, and then prints how long each took from when it was due.
func respond(until string) {
	block := make([]byte, 16<<10)
	hash := func(times int) time.Duration {
		start := time.Now()
		for range times {
			sum := sha256.Sum256(block)
			block[0] = sum[0]
		}
		return time.Since(start)
	}
	fastest := time.Hour
	for range 200 {
		fastest = min(fastest, hash(10))
	}
	work := int(10 * requestWork / fastest)
	responses := make([]response, 0, 1<<16)
	for due := time.Now(); len(responses)%100 != 0 || unix.Access(until, unix.F_OK) != nil; due = due.Add(requestEvery) {
		for time.Until(due) > 0 { // Go's own timers are no finer than a millisecond.
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(time.Until(due)))), nil)
		}
		hash(work)
		responses = append(responses, response{due, time.Since(due)})
	}
	_ = json.NewEncoder(os.Stdout).Encode(responses) // The benchmark would miss them.
}

// BenchmarkLatencyBesideScavengers has a latency task own one of two CPUs, in turns alone and beside
// spinning scavengers, of which more are submitted than the node has room for.
func BenchmarkLatencyBesideScavengers(b *testing.B) {
	b.Run("whole", func(b *testing.B) { latencyBeside(b, "1", 2) })
	b.Run("tenths", func(b *testing.B) { latencyBeside(b, "0.1", 15) })
}

// latencyBeside takes the CPUs of each scavenger, and how many of them at least the node must admit.
func latencyBeside(b *testing.B, size string, least int) {
	needRoot(b)
	const cpus, rounds, phase = 2, 10, 3 * time.Second
	n, g, path := benchNode(b), newGate(b), filepath.Join(sharedDir(b), "responses")
	self, err := os.Executable()
	must(b, err)
	task := n.ok("submit", "--class", "latency", "--mem", "128M", "--output", path, "--", self, respondCommand, string(g))
	n.started(task)

	var alone, beside []window
	for range rounds * b.N {
		alone = append(alone, n.observe(phase, task))
		scavengers := n.submit("while :; do :; done", "--class", "scavenger", "--cpus", size, "--mem", "8M", "--array", "1-"+strconv.Itoa(2*least))
		eventually(b, "scavengers fill the node", func() bool { return n.status(scavengers).Counts.Running >= least })
		n.observe(time.Second) // for the last of them to start
		beside = append(beside, n.observe(phase, task, scavengers))
		n.ok("cancel", "--now", scavengers)
		n.try("wait", scavengers)
	}
	g.open(b)
	n.ok("wait", task)
	var responses []response
	must(b, json.Unmarshal([]byte(readFile(path)), &responses))

	percentile := func(windows []window, p int) float64 {
		var took []time.Duration
		for _, r := range responses {
			if slices.ContainsFunc(windows, func(w window) bool { return r.Due.After(w.from) && r.Due.Before(w.to) }) {
				took = append(took, r.Took)
			}
		}
		slices.Sort(took)
		return took[len(took)*p/100].Seconds() * 1000
	}
	var own, all, foreign float64
	for _, w := range beside {
		own, all, foreign = own+w.jobs[0], all+w.jobs[0]+w.jobs[1], foreign+w.host-w.jobs[0]-w.jobs[1]
	}
	count := float64(len(beside))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentile(alone, 99), "ms-p99-alone")
	b.ReportMetric(percentile(beside, 99), "ms-p99-beside")
	b.ReportMetric(percentile(beside, 99)/percentile(alone, 99), "x-p99")
	b.ReportMetric(percentile(beside, 50)/percentile(alone, 50), "x-p50")
	b.ReportMetric(100*own/count, "%-of-its-CPU")
	b.ReportMetric(100*all/count/cpus, "%-node-busy")
	b.ReportMetric(100*max(foreign, 0)/count/float64(runtime.NumCPU()), "%-other-load")
}

// A window is a stretch of time, with the CPUs that each of some jobs and the whole host used in it.
type window struct {
	from, to time.Time
	jobs     []float64
	host     float64
}

// observe asks nothing of the agent between from and to.
func (n *node) observe(length time.Duration, jobs ...string) window {
	read := func() (seconds []float64, at time.Time) {
		for _, id := range jobs {
			var sum float64
			for _, task := range n.tasks(id) {
				if task.Usage != nil {
					sum += task.Usage.CPUSeconds
				}
			}
			seconds = append(seconds, sum)
		}
		return seconds, time.Now()
	}
	hostSeconds := func() float64 {
		proc, err := procfs.NewDefaultFS()
		must(n.t, err)
		stat, err := proc.Stat()
		must(n.t, err)
		c := stat.CPUTotal
		return c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal
	}
	before, from := read()
	host := hostSeconds()
	time.Sleep(length)
	w := window{from: from, to: time.Now()}
	w.host = (hostSeconds() - host) / w.to.Sub(from).Seconds()
	after, at := read()
	for i := range jobs {
		w.jobs = append(w.jobs, (after[i]-before[i])/at.Sub(from).Seconds())
	}
	return w
}
