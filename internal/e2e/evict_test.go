package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// A contest is a node that two victims fill, and a taker that needs all of it.
// The quick victim dies at SIGTERM, and the slow one uses its grace until the gate opens.
type contest struct {
	client
	quick, slow, taker string
	journal            string
	gate               gate
}

// startContest returns once the quick victim has gone, and the slow one has had its signal.
func startContest(c client, node string, victim, taker []string) *contest {
	c.t.Helper()
	k := &contest{client: c, journal: filepath.Join(sharedDir(c.t), "journal"), gate: newGate(c.t)}
	note := func(what string) string { return "echo " + what + " >>" + k.journal }
	submit := func(onTerm string) string {
		script := fmt.Sprintf("[ $MUSTER_ATTEMPT = 2 ] && { %s; exit; }; trap '%s; exit 1' TERM; %s; %s", note("again"), onTerm, note("began"), newGate(c.t).wait())
		return c.submit(script, append([]string{"--cpus", "2", "--require", "node=" + node}, victim...)...)
	}
	k.quick, k.slow = submit(":"), submit(note("signalled")+"; "+k.gate.wait()+"; "+note("saved"))
	eventually(c.t, "the victims run", func() bool { return readFile(k.journal) == "began\nbegan\n" })
	k.taker = c.submit(note("taker"), append([]string{"--cpus", "4", "--require", "node=" + node}, taker...)...)
	eventually(c.t, "the victims are evicted", func() bool {
		return c.status(k.quick).State == api.Pending && strings.HasSuffix(readFile(k.journal), "signalled\n")
	})
	return k
}

// finish checks that the freed room is held, and that the victims, which have no retries, run again after the taker.
func (k *contest) finish() {
	k.t.Helper()
	equal(k.t, "the taker's reason", k.status(k.taker).Reason, api.ReasonEvicting)
	equal(k.t, "the quick victim, which would fit", k.status(k.quick).State, api.Pending)
	equal(k.t, "its first attempt", k.tasks(k.quick)[0].Attempt, 1)
	k.gate.open(k.t)
	k.ok("wait", k.taker, k.quick, k.slow)
	equal(k.t, "events", strings.Join(strings.Fields(readFile(k.journal)), " "), "began began signalled saved taker again again")
}

func TestReclaim(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	p[0].apply("{kind: Policy, reclaim: true, grace: 1h}\n---\n{kind: Queue, name: greedy}\n---\n{kind: Queue, name: owed}")
	g := newGate(t)
	others := p[0].submit(g.wait(), "--queue", "greedy", "--array", "0-1", "--cpus", "4", "--require", "node in (a,c)")
	p[0].awaitRunning(others, 2)
	startContest(p[0].client, "b", []string{"--queue", "greedy"}, []string{"--queue", "owed"}).finish()

	var stderr bytes.Buffer
	run := p[2].command(t.Context(), "run", "--queue", "greedy", "--cpus", "4", "--", "sh", "-c", "echo $MUSTER_JOB_ID >id; "+g.wait())
	run.Stderr = &stderr
	must(t, run.Start())
	id := awaitLine(t, filepath.Join(p[2].dir, "id"))
	p[0].ok("run", "--queue", "owed", "--require", "node=b", "--", "true")
	_ = run.Wait() // its exit status is checked next
	equal(t, "the exit status of run", run.ProcessState.ExitCode(), 128+int(syscall.SIGTERM))
	contains(t, stderr.String(), "owed")
	equal(t, "its job", fmt.Sprint(p[0].status(id).State, " ", p[0].status(id).Reason), "failed evicted")
	for _, task := range p[0].tasks(others) {
		equal(t, "a task that was not in the way", fmt.Sprint(task.State, " ", task.Attempt), "running 1")
	}
}

func TestPreemption(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	p[0].apply("{kind: Policy, preempt: true, grace: 1h}")
	startContest(p[0].client, "b", nil, []string{"--priority", "1"}).finish()
}

func TestEvictionOutlastsTheLeader(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	p[0].apply("{kind: Policy, preempt: true, grace: 1h}")
	leader, others := p.split()
	k := startContest(others[0].client, others[1].name, nil, []string{"--priority", "1"})
	leader.stop(syscall.SIGKILL)
	// Once it has reached the node and placed a job elsewhere, the new leader has had its chance to give the room away.
	eventually(t, "the node is linked again", func() bool { return k.try("exec", k.slow, "--", "true").code == 0 })
	k.ok("run", "--require", "node="+others[0].name, "--", "true")
	k.finish()
}

func TestBooking(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	a, g := p[0], newGate(t)
	book := func(in time.Duration) time.Time {
		start := time.Now().Add(in).Truncate(time.Second)
		a.apply("{kind: Reservation, name: launch, nodes: node=b, duration: 1h, start: " + start.Format(time.RFC3339) + "}")
		return start
	}
	book(time.Hour)
	evictable := a.submit(g.wait(), "--require", "node=b")
	pid := a.started(evictable).PID
	protected := a.submit("true", "--require", "node=b", "--preemptible=false")
	own := a.submit("echo $MUSTER_NODE", "--reservation", "launch", "--cpus", "4")
	a.ok("run", "--require", "node=b", "--preemptible=false", "--time", "5m", "--", "true") // it will have ended
	equal(t, "what may not be evicted", a.status(protected).Reason, api.ReasonReservation)
	equal(t, "the reservation's job", a.status(own).Reason, api.ReasonReservation)

	// With such a grace, to be gone by the start it must be told now.
	a.apply("{kind: Policy, grace: 1h}")
	eventually(t, "the room is cleared", func() bool { return a.status(evictable).State == api.Pending })
	equal(t, "the evicted process is alive", alive(pid), false)

	start := book(3 * time.Second)
	a.ok("wait", own)
	equal(t, "its node", a.ok("logs", own), "b")
	equal(t, "it started early", a.status(own).Started.Before(start), false)
	equal(t, "the others", fmt.Sprint(a.status(evictable).State, " ", a.status(protected).State), "pending pending")
	g.open(t)
	a.ok("delete", "reservation", "launch")
	a.ok("wait", evictable, protected)
}

func TestUsage(t *testing.T) {
	needRoot(t)
	t.Parallel()
	p := startPool(t)
	p[0].apply("{kind: Queue, name: busy}\n---\n{kind: Queue, name: idle}")
	ids := map[string]string{
		"busy": p[0].submit("head -c 50M /dev/zero | sha256sum", "--queue", "busy", "--cpus", "0.5", "--mem", "1G", "--nodes", "3"),
		"idle": p[0].submit("sleep 1", "--queue", "idle", "--cpus", "0.5", "--mem", "1G"),
	}
	p[0].ok("wait", ids["busy"], ids["idle"])
	var rows []api.UsageRow
	must(t, json.Unmarshal([]byte(p[1].ok("usage", "--by", "queue", "-o", "json")), &rows))
	for queue, id := range ids {
		i := slices.IndexFunc(rows, func(r api.UsageRow) bool { return r.Queue == queue })
		if i < 0 {
			t.Fatalf("no row for %s in %+v", queue, rows)
		}
		var counted float64
		for _, task := range p[0].tasks(id) {
			counted += task.Usage.CPUSeconds
		}
		// The ledger keeps thousandths of a CPU.
		row := rows[i]
		if booked := row.Booked.CPUs * 3600; math.Abs(row.Used.CPUs*3600-counted) > booked/100 || booked < counted/2 {
			t.Errorf("queue %s has %+v, and its cgroups counted %g s", queue, row, counted)
		}
		equal(t, "measured", row.Measured.CPUs, row.Booked.CPUs)
		equal(t, "memory used is less than booked", row.Used.Mem < row.Booked.Mem, true)
	}
}
