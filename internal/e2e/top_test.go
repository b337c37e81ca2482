package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

func (c client) top() (top api.Top) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(c.ok("top", "-o", "json")), &top))
	return top
}

// One task holds 32M and keeps a CPU busy, from its start to the advice at its end.
func TestUsersSeeWhatATaskUses(t *testing.T) {
	needRoot(t)
	n := startNode(t, "n", "--enforce", "required")
	id := n.submit("exec dd if=/dev/zero of=/dev/null bs=32M", "--cpus", "0.2", "--mem", "512M")
	var task api.Task
	eventually(t, "the task is seen to work for two seconds", func() bool {
		task = n.tasks(id)[0]
		return task.Usage != nil && task.Usage.Source != "" && task.Usage.CPUSeconds > 0.5 && task.Usage.CPUs > 0 && task.Usage.Mem >= 32*api.MiB
	})
	if u := task.Usage; u.CPUDemand < u.CPUs || u.PeakCPUs < u.CPUs || u.Mem > 48*api.MiB {
		t.Errorf("usage is %+v", u)
	}
	stranger := n.as(4242)
	if jobs := stranger.top().Jobs; len(jobs) != 1 || jobs[0].Usage == nil || jobs[0].Usage.Mem < 32*api.MiB {
		t.Errorf("top has the jobs %+v", jobs)
	}
	stranger.refused("permission denied", "resize", id, "--cpus", "0.1")
	stranger.refused("permission denied", "resize", id+".0", "--mem", "1M")
	n.refused("now, so it cannot book 16M", "resize", id, "--mem", "16M")
	contains(t, n.ok("resize", id, "--mem", "256M"), "it books 0.2 CPUs and 256M")
	equal(t, "the pid", n.tasks(id)[0].PID, task.PID)

	n.ok("cancel", id)
	n.try("wait", id)
	used := n.status(id).Usage
	if used == nil || used.PeakMem < 32*api.MiB || used.Next.Mem < used.PeakMem || used.Next.Mem > 64*api.MiB || used.MeanCPUs == 0 || used.Booked.Mem <= 256*api.MiB {
		t.Fatalf("the job has used %+v", used)
	}
	advice := regexp.MustCompile(`(?m)^next time: (.*)$`).FindStringSubmatch(n.ok("get", "job", id))
	if advice == nil {
		t.Fatal("get job has no advice")
	}
	contains(t, n.ok("why", id), advice[0])
	brief := n.submit("true", append(strings.Fields(advice[1]), "--hold")...)
	n.ok("resize", brief, "--cpus", "1")
	n.ok("release", brief)
	n.ok("wait", brief)
	equal(t, "advice for a short job", strings.Contains(n.ok("why", brief)+n.ok("get", "job", brief), "next time"), false)
}

func TestTopNamesTheNodesThatDoNotAnswer(t *testing.T) {
	leader, others := startPool(t).split()
	gate, away := newGate(t), others[0]
	var ids []string
	for _, n := range []*node{leader, away} {
		ids = append(ids, leader.submit(gate.wait(), "--require", "node="+n.name, "--cpus", "0.1", "--mem", "64M"))
		leader.started(ids[len(ids)-1])
	}
	equal(t, "silent nodes", len(others[1].top().Silent), 0)
	away.stop(syscall.SIGKILL)
	r := leader.try("top")
	equal(t, "exit status", r.code, 0)
	contains(t, r.stderr, "no answer from "+away.name+":")
	equal(t, "jobs", len(leader.top().Jobs), 2)
	leader.refused("has not said what job "+ids[1]+" uses", "resize", ids[1], "--mem", "32M")

	// What is asked for meanwhile waits for the node.
	leader.ok("resize", ids[1], "--cpus", "0.2")
	away.start()
	eventually(t, "the task has grown", func() bool { return leader.status(ids[1]).Resources.CPUs == api.CPU/5 })
	gate.open(t)
	leader.ok("wait", ids[0], ids[1])
}
