package runner

import (
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/wire"
)

// restore plays a pool that has been restored, and lists the given attempts as placed before.
func (n *node) restore(inherited ...*task) {
	n.link.Epoch++
	n.control()
	n.leaseFor(time.Hour)
	for _, tk := range inherited {
		tk.Inherited = true
		tk.send()
		tk.Inherited = false
	}
	n.order(wire.Orders{Complete: true})
}

func TestInheritedAttemptIsNeverStarted(t *testing.T) {
	n := newNode(t, EnforceAuto)
	past, running, unknown := n.shell("echo once; exit 3"), n.command("sleep", "1000").start(), n.shell("echo ran")
	end := past.send().end()
	past.acknowledge()
	n.restore(past, running, unknown)
	equal(t, "the time of the end", past.endsWith(wire.Exited, 3).Ended, end.Ended)
	contains(t, unknown.endsWith(wire.Lost, 0).Message, "no record of it")
	past.acknowledge()
	equal(t, "the output", past.read().all()+unknown.read().all(), "once\n")
	equal(t, "the end of the one that runs", running.record().Ended, 0)

	// It is the pool's own now, also for the next agent.
	n.restart()
	n.order(wire.Orders{Complete: true})
	running.endsWith(wire.Signalled, 137)
}

func TestAttemptsThatARestoredPoolDoesNotKnow(t *testing.T) {
	n := newNode(t, EnforceAuto)
	n.leaseFor(time.Hour)
	fenced, kept, holder := n.command("sleep", "1000").fenced().start(), n.command("sleep", "1000").fenced().start(), n.command("sleep", "1000")
	holder.Room.CPUs = n.config.CPUs[:1]
	pid := holder.start().record().PID
	n.restart()
	n.restore(kept)
	contains(t, fenced.endsWith(wire.Lost, 0).Message, "restored pool has no lease")

	next := n.command("true")
	next.Room = holder.Room
	next.send()
	equal(t, "the start on CPUs that are held", next.record().Started, 0)
	must(t, syscall.Kill(pid, syscall.SIGTERM))
	if freed := holder.endsWith(wire.Signalled, 143).Ended; next.endsWith(wire.Exited, 0).Started < freed {
		t.Error("the task started before its CPUs were free")
	}
	holder.acknowledge()
	n.control()
	for _, end := range n.greeting.Report.Ended {
		equal(t, "whether the acknowledged end is reported", end.Key == holder.Key, false)
	}
	equal(t, "the end of the fenced task that the pool lists", kept.record().Ended, 0)
}

func TestRestoreKillsOnlyUnknownReplicas(t *testing.T) {
	n := newNode(t, EnforceAuto)
	unknown, known, job := n.command("sleep", "1000"), n.command("sleep", "1000"), n.command("sleep", "1000").start()
	unknown.Service, known.Service = "web", "web"
	unknown.start()
	known.start()
	n.restart()
	n.restore(known)
	contains(t, unknown.endsWith(wire.Lost, 0).Message, "a replica that the restored pool does not know")
	for _, tk := range []*task{known, job} {
		must(t, syscall.Kill(tk.record().PID, syscall.SIGTERM))
		tk.endsWith(wire.Signalled, 143)
	}
}

func TestRunningAttemptIsAdopted(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell("echo $$; exec sleep 1000").start()
	pid := tk.follow().pid()
	n.restore()
	n.awaitReport("the greeting has been read", func() bool { return n.started[tk.Key] })
	n.seen.Lock()
	clear(n.started)
	n.seen.Unlock()
	equal(t, "the pid", tk.start().stop(syscall.SIGTERM).endsWith(wire.Signalled, 143).PID, pid)
}

func TestKeyThatIsUsedAgainShowsTheNewRun(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell("echo old; exit 1")
	for _, tk.Key.Attempt = range []int{1, 2} {
		tk.send().end()
		tk.acknowledge()
	}
	n.restore()
	tk.Key.Attempt, tk.Command = 1, []string{"echo", "new"}
	equal(t, "the output", tk.run(), "new\n")
	equal(t, "the last attempt", tk.record().Key, tk.Key)
	tk.acknowledge()
	equal(t, "the last attempt in the history", tk.record().ExitCode, 0)

	n.restore()
	n.leaseFor(0)
	tk.fenced().send().neverStartsForWantOfALease()
	tk.acknowledge()
	equal(t, "the cause in the history", tk.record().Cause, wire.Lost)
	equal(t, "the output of a run that never began", tk.read().all(), "")
}
