package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// diagnose runs the doctor, whose exit status must say whether it has found a fault.
func (c client) diagnose(flags ...string) (findings []api.Diagnosis) {
	c.t.Helper()
	r := c.try(append([]string{"doctor", "-o", "json"}, flags...)...)
	if err := json.Unmarshal([]byte(r.stdout), &findings); err != nil {
		c.t.Fatalf("%v: %+v", err, r)
	}
	status := 0
	for _, d := range findings {
		if d.Severity == api.SeverityFault {
			status = 1
		}
		if d.Message == "" || d.Remedy == "" && d.Severity != api.SeverityOK {
			c.t.Errorf("%+v lacks a message or a remedy", d)
		}
	}
	equal(c.t, "the doctor's exit status", r.code, status)
	return findings
}

func hasFinding(findings []api.Diagnosis, check api.Check, severity api.Severity, words ...string) bool {
	return slices.ContainsFunc(findings, func(d api.Diagnosis) bool {
		return d.Check == check && d.Severity == severity && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(d.Message+"\n"+d.Remedy, w) })
	})
}

// finds waits for a finding that has some words in its message or its remedy.
func (c client) finds(check api.Check, severity api.Severity, words ...string) {
	c.t.Helper()
	var findings []api.Diagnosis
	found := false
	defer func() {
		if !found {
			c.t.Logf("the last findings: %+v", findings)
		}
	}()
	eventually(c.t, fmt.Sprintf("the doctor finds %s: %s %q", check, severity, words), func() bool {
		findings = c.diagnose()
		found = hasFinding(findings, check, severity, words...)
		return found
	})
}

func (c client) mended(check api.Check, words ...string) {
	c.t.Helper()
	c.finds(check, api.SeverityOK, words...)
}

// wellNow does not wait: a false alarm may pass.
func (c client) wellNow(check api.Check) {
	c.t.Helper()
	if findings := c.diagnose(); !hasFinding(findings, check, api.SeverityOK) {
		c.t.Errorf("%s is not ok: %+v", check, findings)
	}
}

func joining(to *node, kind ...string) []string {
	return append([]string{"--join", to.ok(append([]string{"token"}, kind...)...)}, rehearsal...)
}

func TestDoctorAsAPoolGrowsAndFails(t *testing.T) {
	t.Parallel()
	east := []string{"--label", "zone=east"}
	a := newNode(t, "a", append(east, rehearsal...)...)
	a.finds(api.CheckAgent, api.SeverityFault, "no agent answers at "+a.socket, "muster agent")
	a.start()
	a.mended(api.CheckAgent)
	shown := a.ok("doctor")
	for _, line := range []string{`ok +quorum +a is the one node, and leads`, `warning +cgroups`, ` +a: tasks are booked but not confined.*`, ` +remedy: .*--enforce none`, `0 faults, \d warnings?`} {
		hasLine(t, shown, line)
	}
	contains(t, a.ok("doctor", "-o", "yaml"), "check: failing-nodes")

	b := startNode(t, "b", append(east, joining(a)...)...)
	b.finds(api.CheckQuorum, api.SeverityWarning, "2 nodes but one voter, a", "muster token")
	b.ok("doctor")
	c := startNode(t, "c", append(east, joining(a)...)...)
	c.mended(api.CheckQuorum, "3 voters")
	contains(t, c.ok("doctor"), "a, b and c: tasks are booked but not confined")
	a.wellNow(api.CheckClock)

	w := startNode(t, "w", append([]string{"--label", "zone=west", "--advertise", "127.0.0.2"}, joining(a, "--worker")...)...)
	w.finds(api.CheckQuorum, api.SeverityWarning, "all 3 voters are in zone east")
	w.finds(api.CheckHTTP, api.SeverityOK, "on loopback", "--http :7412")
	w.stop(syscall.SIGKILL)
	a.finds(api.CheckNodes, api.SeverityFault, "w: ", "muster node drain w")
	a.ok("node", "drain", "w")
	a.finds(api.CheckNodes, api.SeverityWarning, "w: drained")
	a.ok("node", "remove", "w")
	a.mended(api.CheckNodes)
	a.mended(api.CheckHTTP, "open on 3 of 3")
	a.mended(api.CheckQuorum)

	leader, others := pool{a, b, c}.split()
	others[0].stop(syscall.SIGKILL)
	leader.finds(api.CheckQuorum, api.SeverityFault, others[0].name+": the leader cannot reach this voter", "stops if one more fails")
	leader.stop(syscall.SIGKILL)
	last := others[1]
	findings := last.diagnose()
	if !hasFinding(findings, api.CheckQuorum, api.SeverityFault, "Within reach: "+last.name+".", leader.name+" at 127.0.0.1", others[0].name+" at 127.0.0.1", "muster recover") ||
		!hasFinding(findings, api.CheckCertificates, api.SeverityOK) {
		t.Errorf("without a quorum: %+v", findings)
	}
	leader.start()
	others[0].start()
	last.mended(api.CheckQuorum, "3 voters")
	last.mended(api.CheckNodes)
}

func TestDoctorOnWork(t *testing.T) {
	t.Parallel()
	n, g := startNode(t, "n", rehearsal...), newGate(t)

	n.apply("{kind: Queue, name: lab/a, guarantee: {cpus: 3}}\n---\n{kind: Queue, name: lab/b, guarantee: {cpus: 2}}")
	n.finds(api.CheckGuarantees, api.SeverityFault, "guaranteed 5 CPUs, and the pool has 4 CPUs", "muster edit queue lab/a")
	n.apply("{kind: Queue, name: lab/b}")
	n.mended(api.CheckGuarantees)
	large := n.submit("true", "--cpus", "2")
	n.finds(api.CheckStuckQueues, api.SeverityFault, "queue default has 1 task", "guarantees of other queues")
	n.ok("node", "drain", "n")
	n.finds(api.CheckGuarantees, api.SeverityWarning, "0 CPUs of the pool's 4 CPUs")
	n.finds(api.CheckStuckQueues, api.SeverityFault, "muster node undrain n")
	n.ok("node", "undrain", "n")
	n.apply("{kind: Queue, name: lab/a}")
	n.ok("wait", large)

	// A queue that is merely busy, or at its capability, is not stuck; nor is a job that is held or waits for another.
	n.apply("{kind: Queue, name: lab/a, capability: {cpus: 2}}")
	n.started(n.submit(g.wait(), "--queue", "lab/a", "--cpus", "2"))
	capped := n.submit("true", "--queue", "lab/a", "--cpus", "2")
	n.submit(g.wait(), "--array", "1-10")
	n.submit("true", "--tasks", "4")
	n.submit("true", "--after", capped)
	held := n.submit("true", "--hold", "--queue", "lab/b")
	n.wellNow(api.CheckStuckQueues)

	n.apply("{kind: Queue, name: lab/a, capability: {cpus: 1}}")
	n.finds(api.CheckStuckQueues, api.SeverityFault, "queue lab/a", "capability", "muster why "+capped)
	n.apply("{kind: Queue, name: lab/a}")
	n.mended(api.CheckStuckQueues)
	n.submit("true", "--require", "disk=ssd", "--array", "1-3")
	n.finds(api.CheckStuckQueues, api.SeverityFault, "3 tasks", "no node matches disk=ssd")
	n.ok("node", "label", "n", "disk=ssd")
	n.mended(api.CheckStuckQueues)
	n.ok("queue", "close", "lab")
	n.finds(api.CheckStuckQueues, api.SeverityFault, "queue lab/b is closing", "muster release "+held)
	n.ok("release", held)
	n.mended(api.CheckStuckQueues)
	g.open(t)

	slow := newGate(t)
	n.apply(fmt.Sprintf("{kind: Workflow, name: slow, deadline: 1s, steps: [{name: s, script: %q}]}", "#!/bin/sh\n"+slow.wait()))
	n.apply("{kind: Workflow, name: frail, steps: [{name: s, command: ['false'], onFailure: suspend}]}")
	n.ok("workflow", "trigger", "slow")
	n.ok("workflow", "trigger", "frail")
	n.finds(api.CheckWorkflows, api.SeverityWarning, "slow@", "past its deadline")
	n.finds(api.CheckWorkflows, api.SeverityWarning, "frail@", "is suspended")
	for _, d := range n.diagnose() {
		if name, _, found := strings.Cut(d.Message, " is suspended"); found {
			n.ok("instance", "cancel", name)
		}
	}
	slow.open(t)
	n.mended(api.CheckWorkflows)
}

func TestDoctorTellsABrokenNodeFromABrokenJob(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	leader, others := p.split()
	sick, sound := others[0], others[1]
	fail := func(script string, flags ...string) {
		t.Helper()
		if r := sound.try("wait", sound.submit(script, flags...)); r.code == 0 {
			t.Fatalf("%q has succeeded", script)
		}
	}
	fail("exit 3", "--array", "1-40")
	fail("true", "--array", "1-10", "--require", "node="+sick.name, "--chdir", "/no/such/folder")
	sound.wellNow(api.CheckFailingNodes)

	// A program that the others have is missing there.
	must(t, os.WriteFile(filepath.Join(sound.dir, "tool-"+sound.name), []byte("#!/bin/sh\n"), 0o755))
	must(t, os.WriteFile(filepath.Join(sound.dir, "tool-"+leader.name), []byte("#!/bin/sh\n"), 0o755))
	for _, n := range p {
		sound.try("wait", sound.submit("./tool-$MUSTER_NODE", "--array", "1-8", "--require", "node="+n.name))
	}
	sound.finds(api.CheckFailingNodes, api.SeverityFault, sick.name+": the last ", "does well on other nodes", "exit code 127", "muster node drain "+sick.name)
	leader.stop(syscall.SIGKILL)
	leader.start()
	sound.finds(api.CheckFailingNodes, api.SeverityFault, sick.name+": the last ")
	sound.ok("node", "drain", sick.name)
	sound.finds(api.CheckFailingNodes, api.SeverityWarning, "muster node undrain "+sick.name)
	sound.ok("node", "undrain", sick.name)
	sound.mended(api.CheckFailingNodes)

	// A file in the place of the scratch directory keeps every task from starting.
	scratch := filepath.Join(sick.dataDir(), "scratch")
	eventually(t, "the scratch directory is replaced", func() bool { return os.RemoveAll(scratch) == nil && os.WriteFile(scratch, nil, 0o755) == nil })
	fail("echo", "--array", "1-5", "--require", "node="+sick.name)
	sound.finds(api.CheckFailingNodes, api.SeverityFault, sick.name+": the last 5 tasks", "could not start them")
	sound.finds(api.CheckDisk, api.SeverityFault, sick.name+": cannot write in the scratch directory")
	must(t, os.Remove(scratch))
	sound.ok("run", "--require", "node="+sick.name, "--", "true")
	sound.mended(api.CheckFailingNodes)
}
