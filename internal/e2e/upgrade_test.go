package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// switchTo restarts the agent as another binary, and waits until the keeper has followed.
func (n *node) switchTo(program string) {
	n.t.Helper()
	keeper := n.keeper()
	n.stop(syscall.SIGTERM)
	n.program = program
	n.start()
	eventually(n.t, "the keeper of "+n.name+" runs "+program, func() bool {
		exe, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", keeper))
		return exe == program
	})
}

// stream runs one short job after another through a node, until the function that it returns is called.
func stream(t *testing.T, n *node, runs string, done *atomic.Int64) (stop func()) {
	c := api.NewClient(n.socket)
	_, err := c.Agent(t.Context())
	must(t, err)
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for !stopped.Load() {
			id, err := c.Submit(context.Background(), &api.Job{Command: []string{"sh", "-c", "echo $MUSTER_JOB_ID >> " + runs + "; sleep 0.1"}})
			var status *api.JobStatus
			if err == nil {
				status, err = c.Wait(context.Background(), id, 0)
			}
			if err != nil || status.State != api.Succeeded {
				t.Errorf("job %d through %s: %+v, %v", id, n.name, status, err)
				return
			}
			done.Add(1)
		}
	})
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		running.Wait()
		c.Close()
	})
	t.Cleanup(stop)
	return stop
}

func TestRollingUpgradeAcrossFormatLevels(t *testing.T) {
	t.Parallel()
	next := buildNextRelease(t)
	p := startPool(t, rehearsal...)
	worker := startNode(t, "w", append([]string{"--join", p[0].ok("token", "--worker")}, rehearsal...)...)
	g, runs := newGate(t), filepath.Join(sharedDir(t), "runs")
	pids := map[string]int{}
	for _, n := range append(p[:3:3], worker) {
		id := p[0].submit("echo before; "+g.wait()+"; echo after; exit 7", "--require", "node="+n.name)
		pids[id] = p[0].started(id).PID
	}
	var done atomic.Int64
	stops := []func(){stream(t, p[0], runs, &done), stream(t, p[1], runs, &done)}
	step := func(n *node, program string) {
		n.switchTo(program)
		before := done.Load()
		eventually(t, "jobs go on", func() bool { return done.Load() > before+4 || t.Failed() })
	}
	stamp := func() (int, string) { return p[0].request(http.MethodPost, "/v1/stamp", "", "") }

	// Until the last voter has the new level nothing of it is written, so there is a way back, even for a leader.
	step(p[0], next)
	step(p[1], next)
	eventually(t, "an upgraded node leads", func() bool {
		if leader, _ := p.split(); leader == p[2] {
			step(p[2], binary)
		}
		status, _ := stamp()
		return status == http.StatusConflict
	})
	_, refusal := stamp()
	contains(t, refusal, "upgrade c")
	leader, _ := p.split()
	step(leader, binary)
	step(leader, next)

	step(p[2], next)
	eventually(t, "the pool takes the new command", func() bool {
		status, _ := stamp()
		return status == http.StatusOK
	})
	// A worker may lag by a release.
	step(worker, binary)
	equal(t, "a job on the old worker", p[0].ok("run", "--require", "node=w,stamp=next", "--", "sh", "-c", "echo $MUSTER_NODE"), "w")
	step(worker, next)

	for _, stop := range stops {
		stop()
	}
	lines := strings.Fields(readFile(runs))
	slices.Sort(lines)
	equal(t, "runs", int64(len(lines)), done.Load())
	equal(t, "jobs that ran", int64(len(slices.Compact(lines))), done.Load())
	for id, pid := range pids {
		equal(t, "pid of job "+id, p[0].started(id).PID, pid)
	}
	g.open(t)
	for id := range pids {
		equal(t, "exit status of job "+id, p[0].try("wait", id).code, 7)
		equal(t, "output of job "+id, p[0].ok("logs", id), "before\nafter")
	}
	for _, n := range p[0].nodes() {
		equal(t, "version of "+n.Name, n.Status.Version, "next")
	}
	p.awaitEqualReplicas()

	// Now there is no way back, and trying it harms nothing.
	p[2].stop(syscall.SIGTERM)
	p[2].program = binary
	p[2].refusesToStart("upgrade")
	p[2].program = next
	p[2].start()
}
