package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/api"
)

// A node is an agent with a folder of its own, and a client of its socket.
type node struct {
	client
	name   string
	flags  []string
	agent  *exec.Cmd
	exited chan struct{}
}

// rehearsal makes a node that needs neither root nor CPUs of its own.
var rehearsal = []string{"--enforce", "none", "--cpus", "4"}

func newNode(t testing.TB, name string, flags ...string) *node {
	dir := sharedDir(t)
	n := &node{client: client{t: t, dir: dir, socket: filepath.Join(dir, "socket")}, name: name, flags: flags}
	t.Cleanup(n.cleanUp)
	return n
}

func startNode(t testing.TB, name string, flags ...string) *node {
	t.Helper()
	n := newNode(t, name, flags...)
	n.start()
	return n
}

func (n *node) dataDir() string { return filepath.Join(n.dir, "data") }
func (n *node) log() string     { return readFile(filepath.Join(n.dir, "agent.log")) }

func (n *node) agentArgs() []string {
	return append([]string{"agent", "--name", n.name, "--data-dir", n.dataDir(), "--socket", n.socket, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, n.flags...)
}

func (n *node) start() {
	n.t.Helper()
	n.launch(n.command(context.Background(), n.agentArgs()...))
	n.awaitReady()
}

func (n *node) launch(agent *exec.Cmd) {
	n.t.Helper()
	log, err := os.OpenFile(filepath.Join(n.dir, "agent.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	must(n.t, err)
	defer log.Close()
	agent.Stderr = log
	must(n.t, agent.Start())
	exited := make(chan struct{})
	n.agent, n.exited = agent, exited
	go func() {
		defer close(exited)
		_ = agent.Wait() // tests kill it
	}()
}

// launchAfter runs a line of shell and then the agent, with mounts of their own and any further namespaces.
func (n *node) launchAfter(setUp string, namespaces uintptr, args ...string) {
	n.t.Helper()
	agent := n.command(context.Background(), args...)
	agent.Path, agent.Args = "/bin/sh", append([]string{"sh", "-c", "set -e; " + setUp + `; exec "$@"`, "sh"}, agent.Args...)
	agent.SysProcAttr.Cloneflags, agent.SysProcAttr.Unshareflags = namespaces, syscall.CLONE_NEWNS
	n.launch(agent)
	n.awaitReady()
}

func (n *node) awaitReady() {
	n.t.Helper()
	eventually(n.t, "node "+n.name+" answers", func() bool {
		if n.hasExited() {
			n.t.Fatalf("the agent of %s has exited", n.name)
		}
		return n.try("get", "node", n.name).code == 0
	})
}

func (n *node) hasExited() bool {
	select {
	case <-n.exited:
		return true
	default:
		return false
	}
}

func (n *node) stop(signal syscall.Signal) {
	n.t.Helper()
	_ = n.agent.Process.Signal(signal) // it may have exited already
	eventually(n.t, "the agent of "+n.name+" exits", n.hasExited)
}

// keeper is the pid of the node's keeper, whose command line names the node's own folder, or 0.
func (n *node) keeper() int {
	procs, err := procfs.AllProcs()
	must(n.t, err)
	for _, p := range procs {
		args, _ := p.CmdLine()
		if len(args) > 2 && args[1] == "keeper" && strings.HasPrefix(args[len(args)-1], n.dataDir()+"/") {
			return p.PID
		}
	}
	return 0
}

// cleanUp ends the agent and its tasks. The keeper then leaves by itself, and takes the cgroups along.
func (n *node) cleanUp() {
	if n.agent != nil {
		n.stop(syscall.SIGTERM)
	}
	eventually(n.t, "the keeper of "+n.name+" exits", func() bool {
		keeper := n.keeper()
		procs, _ := procfs.AllProcs()
		for _, p := range procs {
			if stat, err := p.Stat(); err == nil && keeper != 0 && stat.PPID == keeper {
				_ = syscall.Kill(p.PID, syscall.SIGKILL) // it may have exited already
			}
		}
		return keeper == 0
	})
	// With a binary built with -race as MUSTER_BINARY, this is where a race shows.
	if logs := n.log() + readFile(filepath.Join(n.dataDir(), "keeper", "log")); strings.Contains(logs, "DATA RACE") || strings.Contains(logs, "panic") {
		n.t.Errorf("node %s met a fault:\n%s", n.name, logs)
	} else if n.t.Failed() {
		n.t.Logf("log of %s:\n%s", n.name, n.log())
	}
}

type pool []*node

// startPool starts three full members, and waits until all of them vote.
func startPool(t testing.TB, flags ...string) pool {
	t.Helper()
	p := pool{startNode(t, "a", flags...)}
	token := p[0].ok("token")
	p = append(p, startNode(t, "b", append([]string{"--join", token}, flags...)...), startNode(t, "c", flags...))
	p[2].ok("join", token)
	eventually(t, "all three vote", func() bool {
		nodes := p[0].nodes()
		return len(nodes) == 3 && !slices.ContainsFunc(nodes, func(n api.Node) bool { return n.Status.Role == api.RoleMember })
	})
	return p
}

// split asks a live node who leads.
func (p pool) split() (leader *node, others []*node) {
	live := p[slices.IndexFunc(p, func(n *node) bool { return !n.hasExited() })]
	for _, n := range p {
		if get[api.Node](live.client, "node", n.name).Status.Role == api.RoleLeader {
			leader = n
		} else {
			others = append(others, n)
		}
	}
	return leader, others
}

// whileRunning returns a context that ends when the agent does.
func (n *node) whileRunning() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(n.t.Context())
	go func(exited <-chan struct{}) {
		select {
		case <-exited:
			cancel()
		case <-ctx.Done():
		}
	}(n.exited)
	return ctx, cancel
}

func (p pool) awaitEqualReplicas() {
	p[0].t.Helper()
	eventually(p[0].t, "the voters hold the same state", func() bool {
		answers := map[string]bool{}
		for _, n := range p {
			status, answer := n.request("GET", "/v1/agent/replica", "", "")
			equal(n.t, "status", status, 200)
			answers[answer] = true
		}
		return len(answers) == 1
	})
}
