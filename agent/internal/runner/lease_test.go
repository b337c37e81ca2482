package runner

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

func (n *node) lastAsk() (asked int64) {
	n.awaitReport("a lease has been asked for", func() bool {
		if len(n.asked) > 0 {
			asked = n.asked[len(n.asked)-1]
		}
		return asked != 0
	})
	return asked
}

// leaseFor answers the latest request with a lease that runs out that long from now.
func (n *node) leaseFor(left time.Duration) {
	asked := n.lastAsk()
	n.order(wire.Orders{Lease: &wire.Lease{Asked: asked, For: int64(keeper.SinceBoot()+left) - asked}})
}

func (tk *task) fenced() *task {
	tk.Fenced = true
	return tk
}

func (tk *task) neverStartsForWantOfALease() {
	tk.node.t.Helper()
	end := tk.endsWith(wire.Lost, 0)
	contains(tk.node.t, end.Message, "lease ran out")
	equal(tk.node.t, "its start", end.Started, 0)
}

func TestLeaseRunsOutWithoutAnAgent(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		n.leaseFor(time.Hour)
		running, paused := n.shell("%s wait", stubborn).fenced().start(), n.command("sleep", "1000").fenced().start()
		unfenced := n.command("sleep", "1000").start()
		n.do(running.exec("beside", "sh", "-c", "echo $$; exec sleep 1000"))
		pids := []int{running.follow().pid(), running.followExec("beside").pid(), running.record().PID, paused.record().PID}
		paused.pause()
		n.leaseFor(200 * time.Millisecond)
		n.shutDown()
		for _, pid := range pids {
			eventually(t, "the process is dead", func() bool { return !alive(pid) })
		}
		n.open()
		n.control()
		for _, tk := range []*task{running, paused} {
			contains(t, tk.endsWith(wire.Lost, 0).Message, "lease ran out, because the node had not heard from the leader")
		}
		equal(t, "the end of the unfenced task", unfenced.record().Ended, 0)
	})
}

func TestLeaseIsAskedForUntilItIsAnswered(t *testing.T) {
	n := newNode(t, EnforceNone)
	equal(t, "the first request", n.lastAsk(), n.greeting.Report.AskLease)
	const length = 100 * time.Millisecond
	n.order(wire.Orders{Lease: &wire.Lease{Asked: n.lastAsk(), For: int64(length)}})
	n.awaitReport("it has asked many times", func() bool { return len(n.asked) > 7 })
	n.leaseFor(time.Hour)
	n.command("true").fenced().run()
	n.Alive()
}

func TestFencedTaskNeedsALiveLease(t *testing.T) {
	n := newNode(t, EnforceAuto)
	touch := func() *task { return n.command("touch", "ran").fenced().send() }
	touch().neverStartsForWantOfALease()

	earlier := n.lastAsk()
	n.control()
	for _, asked := range []int64{earlier, n.lastAsk() + 1} {
		n.order(wire.Orders{Lease: &wire.Lease{Asked: asked, For: int64(time.Hour)}})
		touch().neverStartsForWantOfALease()
	}

	// This one waits for its CPUs while the lease runs out and comes back.
	n.leaseFor(time.Hour)
	holder, waiting := n.command("sleep", "1000"), n.command("touch", "ran").fenced()
	holder.Room.CPUs, waiting.Room.CPUs = n.config.CPUs, n.config.CPUs
	holder.start()
	waiting.send()
	n.leaseFor(0)
	n.leaseFor(time.Hour)
	holder.stop(syscall.SIGKILL)
	waiting.neverStartsForWantOfALease()
	equal(t, "whether any ran", exists(filepath.Join(n.work, "ran")), false)
}

func TestLateRenewalRevivesNothing(t *testing.T) {
	n := newNode(t, EnforceAuto)
	n.leaseFor(time.Hour)
	tk := n.command("sleep", "1000").fenced().start()
	must(t, syscall.Kill(n.keeperPID(), syscall.SIGSTOP))
	n.leaseFor(0)
	n.leaseFor(time.Hour)
	must(t, syscall.Kill(n.keeperPID(), syscall.SIGCONT))
	tk.endsWith(wire.Lost, 0)
	n.command("true").fenced().run()
}

func TestLeaseOutlivesAgentAndKeeper(t *testing.T) {
	n := newNode(t, EnforceAuto)
	n.leaseFor(time.Hour)
	tk := n.command("sleep", "1000").fenced().start()
	n.restart()
	n.leaseFor(time.Hour)
	n.command("true").fenced().run()
	equal(t, "the end after the agent's restart", tk.record().Ended, 0)
	must(t, syscall.Kill(n.keeperPID(), syscall.SIGKILL))
	tk.end()
	n.command("true").fenced().run()
}
