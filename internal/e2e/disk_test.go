package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// stored reads every file that the node holds for the pool.
func (n *node) stored() map[string]string {
	files := map[string]string{}
	must(n.t, filepath.WalkDir(filepath.Join(n.dataDir(), "pool"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path] = readFile(path)
		}
		return err
	}))
	return files
}

// refusesToStart expects the agent to stop at once with a message, and with its files as they were.
func (n *node) refusesToStart(message string) {
	n.t.Helper()
	before := n.stored()
	n.refused(message, n.agentArgs()...)
	equal(n.t, "the files are as they were", maps.Equal(n.stored(), before), true)
}

func (n *node) raftLog() string {
	paths, err := filepath.Glob(filepath.Join(n.dataDir(), "pool", "node-*", "raft.db"))
	must(n.t, err)
	equal(n.t, "logs", len(paths), 1)
	return paths[0]
}

// A pipeline has used one retry when the agent is killed. It goes on from there; and with a damaged log, from a backup.
func TestRestartInMidPipeline(t *testing.T) {
	t.Parallel()
	n, g := startNode(t, "n", rehearsal...), newGate(t)
	first := n.submit("echo first >> runs")
	middle := n.submit("echo middle $MUSTER_ATTEMPT >> runs; [ $MUSTER_ATTEMPT = 1 ] || { "+g.wait()+"; }; exit 1",
		"--after", first, "--retries", "2", "--retry-delay", "0s")
	last := n.submit("echo last >> runs", "--after", middle+":failure", "--name", "last-of-the-pipeline")
	eventually(t, "the retry runs", func() bool { return strings.Contains(readFile(filepath.Join(n.dir, "runs")), "middle 2") })
	pid := n.started(middle).PID
	before := n.ok("get", "jobs", "--all", "-o", "json")
	n.stop(syscall.SIGKILL)
	n.start()
	equal(t, "jobs after a restart", n.ok("get", "jobs", "--all", "-o", "json"), before)

	backup := n.backup()
	n.stop(syscall.SIGKILL)
	whole := readFile(n.raftLog())
	for _, damaged := range []string{"", whole[:100], whole[:1000], strings.ReplaceAll(whole, "last-of-the", "lost-of-the")} {
		must(t, os.WriteFile(n.raftLog(), []byte(damaged), 0o600))
		n.refusesToStart("raft.db")
	}
	contains(t, n.try(n.agentArgs()...).stderr, "muster restore")

	must(t, os.Rename(filepath.Join(n.dataDir(), "pool"), filepath.Join(n.dir, "pool")))
	n.refused("would end the tasks", n.agentArgs()...)
	must(t, os.Rename(filepath.Join(n.dir, "pool"), filepath.Join(n.dataDir(), "pool")))

	n.ok("restore", "--data-dir", n.dataDir(), "--name", "n", backup)
	n.start()
	equal(t, "pid", n.started(middle).PID, pid)
	n.ok("release", middle, last)
	g.open(t)
	n.ok("wait", last)
	equal(t, "runs", readFile(filepath.Join(n.dir, "runs")), "first\nmiddle 1\nmiddle 2\nmiddle 3\nlast\n")
}

func TestFullDisk(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n, g := newNode(t, "n", rehearsal...), newGate(t)
	// The mount is in the agents' namespace, which the keeper holds for as long as a task runs.
	n.launchAfter("mkdir data; mount -t tmpfs -o size=4M tmpfs data", 0, n.agentArgs()...)
	running := n.submit(g.wait() + "; exit 7")
	pid, keeper := n.started(running).PID, n.keeper()
	filler := fmt.Sprintf("/proc/%d/root%s/filler", keeper, n.dataDir())
	if err := os.WriteFile(filler, make([]byte, 4*api.MiB), 0o600); err == nil {
		t.Fatal("the disk is not full")
	}

	c := api.NewClient(n.socket)
	defer c.Close()
	ctx, cancel := n.whileRunning()
	defer cancel()
	acknowledged := 1
	for ; ; acknowledged++ {
		if _, err := c.Submit(ctx, &api.Job{Script: strings.Repeat("#", 4000), Hold: true}); err != nil {
			break
		}
	}
	eventually(t, "the agent stops", n.hasExited)
	equal(t, "exit status", n.agent.ProcessState.ExitCode(), 1)
	contains(t, n.log(), "no space left")
	equal(t, "the task lives", alive(pid), true)

	must(t, os.Remove(filler))
	again := n.command(context.Background(), n.agentArgs()...)
	again.Path, again.Args = "/usr/bin/nsenter", append([]string{"nsenter", "--mount", "--target", fmt.Sprint(keeper)}, again.Args...)
	n.launch(again)
	n.awaitReady()
	equal(t, "jobs", len(get[[]api.Job](n.client, "jobs")), acknowledged)
	g.open(t)
	equal(t, "exit status", n.try("wait", running).code, 7)
}

func TestFewDescriptors(t *testing.T) {
	t.Parallel()
	n, g := newNode(t, "n", "--enforce", "none", "--cpus", "5000", "--mem", "100G"), newGate(t)
	agent := n.command(context.Background(), n.agentArgs()...)
	agent.Path, agent.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n 512; exec "$@"`, "sh"}, agent.Args...)
	n.launch(agent)
	n.awaitReady()
	lock, err := os.Create(string(g))
	must(t, err)
	defer lock.Close()
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	id := n.ok("submit", "--array", "1-5000", "--mem", "2M", "--", "flock", "-s", string(g), "true")
	eventually(t, "most have failed", func() bool { return n.status(id).Counts.Failed > 4500 })
	lock.Close()
	equal(t, "exit status", n.try("wait", id).code, api.ExitNeverRan)
	for _, task := range get[[]api.Task](n.client, "tasks", id, "--state", "failed") {
		if !strings.Contains(task.Message, "open files") {
			t.Fatalf("task %d failed with %q", task.Index, task.Message)
		}
	}
	equal(t, "some succeeded", n.status(id).Counts.Succeeded > 0, true)
	n.ok("run", "--", "true")
	equal(t, "the agent has exited", n.hasExited(), false)
}
