package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

func (c client) backup() string {
	c.t.Helper()
	path := filepath.Join(sharedDir(c.t), "backup")
	c.ok("backup", path)
	return path
}

func (c client) awaitReadyNodes(count int) {
	c.t.Helper()
	eventually(c.t, "every node is connected", func() bool {
		nodes := c.nodes()
		return len(nodes) == count && !slices.ContainsFunc(nodes, func(n api.Node) bool { return n.Status.Message != "" })
	})
}

// The pool goes on after the backup. Nothing that it did then is done again, and nothing that runs is killed.
func TestRestoreOfALivePool(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	early, late, runs := newGate(t), newGate(t), filepath.Join(sharedDir(t), "runs")
	job := func(name, script string, flags ...string) string {
		return p[0].submit("echo "+name+" >> "+runs+"; "+script, append(flags, "--require", "node=b")...)
	}
	ends, goesOn := job("ends", early.wait()+"; exit 5"), job("goesOn", late.wait())
	waits := job("waits", "true", "--after", ends+":any")
	held := job("held", late.wait(), "--hold")
	p[0].started(ends)
	pid := p[0].started(goesOn).PID
	backup := p[1].backup()
	early.open(t)
	p[0].ok("wait", waits)
	unknown := job("unknown", late.wait())
	unknownPID := p[0].started(unknown).PID

	p[0].ok("release", held)
	p[0].started(held)

	p[2].refused("--force", "restore", backup)
	// A rehearsal on a spare host would take the pool along.
	startNode(t, "spare", rehearsal...).refused("pool works", "restore", backup)
	p[2].refused("pool works", "restore", "--data-dir", sharedDir(t), backup)
	contains(t, p[2].ok("restore", "--force", backup), "unfinished jobs: 4")
	p[2].awaitReadyNodes(3) // until then the other two are the old pool
	equal(t, "the exit status that only the node remembered", p[0].try("wait", ends).code, 5)
	equal(t, "pid", p[1].started(goesOn).PID, pid)
	contains(t, p[0].ok("why", waits), "it has: task "+waits+".0 succeeded on b")
	contains(t, p[0].ok("why", held), "still runs on b")
	p[0].refused("would run twice", "release", held)
	p[0].refused("restored", "get", "job", unknown)
	contains(t, p[0].ok("get", "node", "b"), "does not know: "+held+".0,"+unknown+".0")
	equal(t, "the unknown task lives", alive(unknownPID), true)
	equal(t, "ids skip ahead", atoi(t, p[0].submit("true")) > 1_000_000, true)

	late.open(t)
	p[0].ok("wait", goesOn)
	eventually(t, "the unknown task is gone", func() bool { return get[api.Node](p[0].client, "node", "b").Status.UnknownTasks == nil })
	ran := strings.Fields(readFile(runs))
	slices.Sort(ran)
	equal(t, "runs", strings.Join(ran, " "), "ends goesOn held unknown waits")
	eventually(t, "all three vote again", func() bool { return len(p[0].voters()) == 3 })
	p.awaitEqualReplicas()
}

// The only voter's host is gone. A new one takes its name and its place, at another address.
func TestRestoreOnANewHost(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"running", "stopped"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			old := startNode(t, "a", rehearsal...)
			worker := startNode(t, "w", append([]string{"--join", old.ok("token", "--worker")}, rehearsal...)...)
			g := newGate(t)
			id := old.submit("echo $SECRET; "+g.wait(), "--require", "node=w", "--env", "SECRET=kept")
			pid := old.started(id).PID
			old.apply("{kind: Policy, grace: 7s}")
			backup := old.backup()
			old.stop(syscall.SIGKILL)

			fresh := newNode(t, "a", rehearsal...)
			if how == "running" {
				fresh.start()
				fresh.ok("restore", backup)
			} else {
				fresh.refused("--data-dir", "restore", backup)
				fresh.ok("restore", "--data-dir", fresh.dataDir(), "--name", "a", backup)
				fresh.start()
			}
			contains(t, fresh.ok("get", "policy", "-o", "yaml"), "grace: 7s")
			// A worker has no port on which it could be told.
			worker.ok("join", fresh.ok("token", "--worker"))
			equal(t, "pid", fresh.started(id).PID, pid)
			g.open(t)
			equal(t, "output", fresh.ok("logs", "-f", id), "kept")
			fresh.awaitReadyNodes(2)
		})
	}
}

func TestBadBackupsChangeNothing(t *testing.T) {
	t.Parallel()
	n, other := startNode(t, "n", rehearsal...), startNode(t, "other", rehearsal...)
	id := n.submit("true", "--hold")
	backup := n.backup()
	info, err := os.Stat(backup)
	must(t, err)
	equal(t, "mode", info.Mode(), 0o600)
	n.refused("exists", "backup", backup)
	n.ok("backup", "--force", backup)
	contains(t, n.ok("restore", "--dry-run", backup), "unfinished jobs: 1")
	equal(t, "exit status of a dry run with --force", n.try("restore", "--dry-run", "--force", backup).code, 2)
	equal(t, "exit status of --force without a file", n.try("backup", "--force").code, 2)
	later := n.submit("true", "--hold")

	whole := readFile(backup)
	for _, bad := range []struct{ content, message string }{
		{"", "not a backup"},
		{strings.Repeat("kind: Job\n", 2_000_000), "not a backup"},
		{whole[:len(whole)-1], "cut"},
		{whole[:len(whole)/2] + string([]byte{whole[len(whole)/2] ^ 1}) + whole[len(whole)/2+1:], "damaged"},
	} {
		must(t, os.WriteFile(backup, []byte(bad.content), 0o600))
		n.refused(bad.message, "restore", "--force", backup)
		n.refused(bad.message, "restore", "--dry-run", backup)
	}
	n.refused("unfinished jobs", "restore", "--force", other.backup())
	n.refused("another agent is using it", "restore", "--data-dir", n.dataDir(), other.backup())
	foreign := other.backup()
	other.stop(syscall.SIGTERM)
	n.ok("release", id, later)
	n.stop(syscall.SIGTERM)
	n.refused("--force", "restore", "--data-dir", n.dataDir(), foreign)
	equal(t, "starts of the agent", strings.Count(n.log(), "agent is running"), 1)
}

func TestRecoverFromALostQuorum(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	leader, others := p.split()
	survivor, g := others[0], newGate(t)
	var running []string
	for _, n := range p {
		running = append(running, survivor.submit(g.wait(), "--require", "node="+n.name))
		survivor.started(running[len(running)-1])
	}
	waits := survivor.submit("true", "--after", running[0])
	p.awaitEqualReplicas()
	survivor.refused("nothing to recover", "recover")

	leader.stop(syscall.SIGKILL)
	others[1].stop(syscall.SIGKILL)
	contains(t, survivor.ok("recover"), "unfinished jobs: 4")
	survivor.ok("run", "--", "true")
	equal(t, "reason", survivor.status(waits).Reason, api.ReasonHeld)

	// The lost two come back together, a majority of the old pool.
	leader.launch(leader.command(context.Background(), leader.agentArgs()...))
	others[1].start()
	eventually(t, "all three vote again", func() bool { return len(survivor.voters()) == 3 })
	g.open(t)
	leader.ok("release", waits)
	others[1].ok(append([]string{"wait", waits}, running...)...)
	p.awaitEqualReplicas()
}
