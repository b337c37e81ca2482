package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

func fetch(t testing.TB, url string) (status int, body string) {
	t.Helper()
	resp, err := (&http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	must(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(data)
}

// A monitored node has its HTTP port remembered, since nobody can be asked for it without a leader.
type monitored struct {
	*node
	address string
}

func monitor(n *node) monitored {
	return monitored{n, get[api.Node](n.client, "node", n.name).Status.HTTP}
}

func (m monitored) fetch(path string) (status int, body string) {
	m.t.Helper()
	return fetch(m.t, "http://"+m.address+path)
}

// scrape gives each series as it is written, less its prefix.
func (m monitored) scrape() map[string]float64 {
	m.t.Helper()
	status, body := m.fetch("/metrics")
	equal(m.t, "status", status, http.StatusOK)
	series := map[string]float64{}
	for line := range strings.Lines(body) {
		if name, ok := strings.CutPrefix(line, "muster_"); ok {
			name, text, _ := strings.Cut(strings.TrimSpace(name), " ")
			value, err := strconv.ParseFloat(text, 64)
			must(m.t, err)
			series[name] = value
		}
	}
	return series
}

// shows waits until some series all have these values, and returns that scrape.
func (m monitored) shows(want map[string]float64) (got map[string]float64) {
	m.t.Helper()
	var wrong []string
	defer func() {
		if len(wrong) > 0 {
			m.t.Log(strings.Join(wrong, "\n"))
		}
	}()
	eventually(m.t, "node "+m.name+" shows what is expected", func() bool {
		got, wrong = m.scrape(), nil
		for name, value := range want {
			if is, found := got[name]; !found || is != value {
				wrong = append(wrong, fmt.Sprintf("%s is %v (found: %t), want %v", name, is, found, value))
			}
		}
		return len(wrong) == 0
	})
	return got
}

func (m monitored) lacks(words ...string) {
	m.t.Helper()
	for name := range m.scrape() {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) }) {
			m.t.Errorf("node %s gives %s", m.name, name)
		}
	}
}

func (m monitored) awaitHealth(status int, text string) {
	m.t.Helper()
	eventually(m.t, fmt.Sprintf("node %s answers %d %s", m.name, status, text), func() bool {
		got, body := m.fetch("/healthz")
		return got == status && strings.Contains(body, text)
	})
}

// targets gives the nodes that /targets lists, as NAME=ADDRESS.
func (m monitored) targets() (list []string) {
	m.t.Helper()
	var groups []struct {
		Targets []string
		Labels  map[string]string
	}
	_, body := m.fetch("/targets")
	must(m.t, json.Unmarshal([]byte(body), &groups))
	for _, g := range groups {
		equal(m.t, "a label", g.Labels["__meta_muster_label_rack_row"], "7")
		list = append(list, g.Labels["node"]+"="+strings.Join(g.Targets, ","))
	}
	return list
}

// A watchedPool has work of every kind on its leader and on busy, and a node on which every task fails.
type watchedPool struct {
	leader, busy, broken monitored
}

func startWatchedPool(t *testing.T) watchedPool {
	leader, others := startPool(t, slices.Concat(rehearsal, []string{"--resource", "gpus=1", "--label", "rack.row=7"})...).split()
	leader.apply(`{kind: Policy, preempt: true, lostAfter: 10s}
---
{kind: Queue, name: team/q, guarantee: {cpus: 1}, capability: {cpus: 11}}`)
	return watchedPool{monitor(leader), monitor(others[0]), monitor(others[1])}
}

func (p watchedPool) work() {
	c, forever := p.busy, newGate(p.busy.t).wait()
	on := func(m monitored, flags ...string) []string {
		return append(flags, "--queue", "team/q", "--require", "node="+m.name)
	}
	flow := func(name, script string) string {
		return fmt.Sprintf("---\n{kind: Workflow, name: %s, deadline: 1s, steps: [{name: s, script: %q, require: node=%s, resources: {cpus: 0.1}}]}\n", name, script, c.name)
	}
	c.apply(fmt.Sprintf("{kind: Service, name: web, replicas: 2, script: %q, require: node=%s, resources: {cpus: 0.25}}\n", forever, c.name) +
		flow("good", "true") + flow("bad", "false") + flow("slow", forever))
	for _, name := range []string{"good", "bad", "slow"} {
		c.ok("workflow", "trigger", name)
	}
	picky := "[ $MUSTER_NODE != " + p.broken.name + " ]"
	c.ok("wait", c.submit(picky, on(p.leader, "--array", "1-8")...))
	c.try("wait", c.submit(picky, on(p.broken, "--array", "1-6")...))

	c.started(c.submit(forever, on(p.leader, "--cpus", "4")...))
	c.ok("wait", c.submit("true", on(p.leader, "--cpus", "4", "--priority", "9")...))
	resized := c.submit(forever, on(c, "--cpus", "0.5", "--mem", "64M", "--gpus", "0.5")...)
	c.started(resized)
	c.ok("resize", resized, "--cpus", "0.75")
	c.submit("true", on(c, "--cpus", "4", "--array", "1-3")...)
	c.submit("true", on(c, "--hold")...)
}

// isFrozen reports whether SIGSTOP has reached all of the agent's threads.
func (n *node) isFrozen() bool {
	threads, err := procfs.AllThreads(n.agent.Process.Pid)
	return err == nil && !slices.ContainsFunc(threads, func(p procfs.Proc) bool {
		stat, _ := p.Stat()
		return stat.State != "T"
	})
}

var poolWide = []string{"pool_", "queue_", "workflow_", "service_", "raft_voters", "scheduler_"}

func TestMetrics(t *testing.T) {
	t.Parallel()
	p := startWatchedPool(t)
	const q = `queue="team/q"`
	p.leader.shows(map[string]float64{
		"raft_leader": 1, "raft_voters": 3, "raft_healthy_voters": 3, `pool_nodes{state="ready"}`: 3, `pool_capacity{resource="cpus"}`: 12,
		`queue_evictions_total{cause="memory",` + q + `}`: 0, `queue_attempts_total{outcome="oom",` + q + `}`: 0, `queue_wait_seconds_count{` + q + `}`: 0,
	})
	p.work()
	got := p.leader.shows(map[string]float64{
		`queue_attempts_total{outcome="succeeded",` + q + `}`: 9, `queue_attempts_total{outcome="exit",` + q + `}`: 6,
		`queue_attempts_total{outcome="evicted",` + q + `}`: 1, `queue_evictions_total{cause="preempt",` + q + `}`: 1,
		`queue_resizes_total{direction="up",` + q + `,resource="cpus"}`: 1, `queue_wait_seconds_count{` + q + `}`: 18,
		`queue_tasks{` + q + `,state="running"}`: 2, `queue_tasks{` + q + `,state="waiting"}`: 3, `queue_tasks{` + q + `,state="blocked"}`: 1,
		`queue_jobs{` + q + `,state="running"}`: 2, `queue_jobs{` + q + `,state="pending"}`: 2,
		`queue_booked{queue="team",resource="cpus"}`: 4.75, `queue_demand{` + q + `,resource="cpus"}`: 16.75, `queue_deserved{` + q + `,resource="cpus"}`: 11,
		`pool_node_failures{name="` + p.broken.name + `"}`: 6, `service_ready_replicas{service="web"}`: 2,
		`workflow_failed{workflow="bad"}`: 1, `workflow_failed{workflow="good"}`: 0, `workflow_last_success_timestamp_seconds{workflow="bad"}`: 0,
	})
	for _, name := range []string{`queue_longest_wait_seconds{` + q + `}`, "raft_commit_duration_seconds_sum", "scheduler_pass_duration_seconds_sum", "node_disk_free_bytes"} {
		equal(t, name+" is above 0", got[name] > 0, true)
	}
	booked := map[string]float64{
		"raft_leader": 0, "node_healthy": 1, `node_booked{resource="gpus"}`: 0.5, `tasks_running{` + q + `}`: 1,
		`tasks_booked{` + q + `,resource="cpus"}`: 0.75, `tasks_booked{` + q + `,resource="mem"}`: float64(64 * api.MiB),
	}
	p.busy.shows(booked)
	eventually(t, "use and lateness show", func() bool {
		pool, use := p.leader.scrape(), p.busy.scrape()
		return pool[`workflow_lateness_seconds{workflow="slow"}`] > 0 && pool[`workflow_last_success_timestamp_seconds{workflow="good"}`] > 0 &&
			use[`tasks_used{`+q+`,resource="mem"}`] > 0 && use[`tasks_demand{`+q+`,resource="cpus"}`] > 0
	})
	p.busy.lacks(poolWide...)
	p.leader.lacks(`queue_tasks{queue="team",`)

	// What is deleted goes, and a queue that is made again counts from 0.
	p.busy.apply("{kind: Queue, name: brief}")
	p.busy.ok("run", "--queue", "brief", "--require", "node="+p.busy.name, "--", "true")
	p.leader.shows(map[string]float64{`queue_attempts_total{outcome="succeeded",queue="brief"}`: 1})
	p.busy.ok("delete", "queue", "brief")
	p.busy.ok("delete", "workflow", "bad")
	p.busy.ok("delete", "service", "web")
	p.leader.lacks(`"brief"`, `"bad"`, `"web"`)
	p.busy.lacks(`"brief"`)
	p.busy.apply("{kind: Queue, name: brief}")
	p.leader.shows(map[string]float64{`queue_attempts_total{outcome="succeeded",queue="brief"}`: 0})

	all := slices.Sorted(slices.Values([]string{p.leader.name + "=" + p.leader.address, p.busy.name + "=" + p.busy.address, p.broken.name + "=" + p.broken.address}))
	equal(t, "the leader's targets", fmt.Sprint(p.leader.targets()), fmt.Sprint(all))
	p.leader.stop(syscall.SIGKILL)
	p.busy.awaitHealth(http.StatusOK, "ok")
	next, follower := p.busy, p.broken
	eventually(t, "another leads", func() bool {
		next, follower = follower, next
		return next.scrape()["raft_leader"] == 1
	})
	next.shows(map[string]float64{
		`pool_node_unready{name="` + p.leader.name + `",state="unreachable"}`: 1, "raft_healthy_voters": 2,
		`queue_attempts_total{outcome="lost",` + q + `}`: 1, `queue_attempts_total{outcome="succeeded",` + q + `}`: 0,
	})
	equal(t, "the wait goes on", next.scrape()[`queue_longest_wait_seconds{`+q+`}`] > limit.Silence.Seconds(), true)
	equal(t, "a follower's targets", fmt.Sprint(follower.targets()), fmt.Sprint(all))

	// The leader does not know yet that it is cut off.
	thaw := follower.freeze()
	eventually(t, "the follower has stopped", follower.isFrozen)
	next.lacks(poolWide...)
	next.awaitHealth(http.StatusServiceUnavailable, "cannot reach a leader")
	next.shows(map[string]float64{"raft_leader": 0, "node_healthy": 0, `node_capacity{resource="cpus"}`: 4})
	thaw()
	next.awaitHealth(http.StatusOK, "ok")
	next.ok("node", "remove", p.leader.name)
	eventually(t, "the node's series have gone", func() bool {
		next, follower = follower, next
		series := next.scrape()
		_, listed := series[`pool_node_unready{name="`+p.leader.name+`",state="unreachable"}`]
		return series["raft_leader"] == 1 && !listed
	})
}

func TestHealthNamesItsCause(t *testing.T) {
	needRoot(t)
	t.Parallel()
	leader := startNode(t, "a", rehearsal...)
	n := newNode(t, "w", append([]string{"--join", leader.ok("token", "--worker")}, rehearsal...)...)
	n.launchAfter("mkdir data; mount -t tmpfs -o size=4M tmpfs data", 0, n.agentArgs()...)
	m, data := monitor(n), fmt.Sprintf("/proc/%d/root%s", n.agent.Process.Pid, n.dataDir())
	m.awaitHealth(http.StatusOK, "ok")

	if os.WriteFile(data+"/filler", make([]byte, 4*api.MiB), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	m.awaitHealth(http.StatusServiceUnavailable, "is full")
	m.shows(map[string]float64{"node_healthy": 0, "node_disk_free_bytes": 0, "node_disk_size_bytes": float64(4 * api.MiB)})
	must(t, os.Remove(data+"/filler"))

	// No keeper can start while its log is a folder.
	must(t, os.Remove(data+"/keeper/log"))
	must(t, os.Mkdir(data+"/keeper/log", 0o700))
	must(t, syscall.Kill(n.keeper(), syscall.SIGKILL))
	m.awaitHealth(http.StatusServiceUnavailable, "keeper is gone")
	must(t, os.Remove(data+"/keeper/log"))
	m.awaitHealth(http.StatusOK, "ok")
}
