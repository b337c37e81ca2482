package e2e

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

func TestSubmitOnly(t *testing.T) {
	t.Parallel()
	login := startNode(t, "login", "--submit-only")
	id := login.submit("echo $MUSTER_NODE", "--cpus", "0.1")
	contains(t, login.ok("why", id), "every node is submit-only")
	startNode(t, "n", append([]string{"--join", login.ok("token")}, rehearsal...)...)
	equal(t, "node", login.ok("logs", "-f", id), "n")
	status := get[api.Node](login.client, "node", "login").Status
	equal(t, "submitOnly", status.SubmitOnly, true)
	equal(t, "capacity", status.Capacity.IsZero(), true)
	login.refused("offers nothing", "agent", "--check", "--submit-only", "--cpus", "1")
}

// The test stands in for systemd: it takes the agent's notices, and sends it SIGHUP.
func TestReload(t *testing.T) {
	t.Parallel()
	n, g := newNode(t, "n", "--config", "agent.yaml"), newGate(t)
	configure := func(text string) {
		must(t, os.WriteFile(filepath.Join(n.dir, "agent.yaml"), []byte("enforce: none\n"+text), 0o600))
	}
	notices, err := net.ListenPacket("unixgram", filepath.Join(n.dir, "notify"))
	must(t, err)
	defer notices.Close()
	await := func(notice string) {
		must(t, notices.SetDeadline(time.Now().Add(patience)))
		for buffer, size := make([]byte, 1000), 0; string(buffer[:size]) != notice; {
			size, _, err = notices.ReadFrom(buffer)
			must(t, err)
		}
	}
	configure("labels: {rack: one}")
	agent := n.command(context.Background(), n.agentArgs()...)
	agent.Env = append(agent.Env, "NOTIFY_SOCKET="+notices.LocalAddr().String(), "WATCHDOG_USEC=8000000")
	n.launch(agent)
	await("READY=1")
	await("WATCHDOG=1")
	id := n.submit(g.wait())
	pid := n.started(id).PID

	configure("lables: {rack: two}")
	n.refused("labels", "agent", "--check", "--config", "agent.yaml")
	must(t, agent.Process.Signal(syscall.SIGHUP))
	eventually(t, "the agent complains", func() bool { return strings.Contains(n.log(), "the old settings stay") })

	// This one is well written, and fails only when it is tried.
	configure("join: " + startNode(t, "other", rehearsal...).ok("token"))
	must(t, agent.Process.Signal(syscall.SIGHUP))
	await("RELOADING=1")
	await("READY=1")
	contains(t, n.log(), "cannot run with the new settings")

	configure("submitOnly: true\nlabels: {rack: two}")
	must(t, agent.Process.Signal(syscall.SIGHUP))
	await("RELOADING=1")
	n.ok("get", "nodes") // it waits at the socket
	await("READY=1")
	eventually(t, "the label has changed", func() bool { return n.nodes()[0].Labels["rack"] == "two" })
	equal(t, "pid", n.started(id).PID, pid)
	g.open(t)
	n.ok("wait", id)
	must(t, agent.Process.Signal(syscall.SIGTERM))
	await("STOPPING=1")
	notices.Close()
	eventually(t, "the agent exits", n.hasExited)
	equal(t, "exit status", agent.ProcessState.ExitCode(), 0)
}
