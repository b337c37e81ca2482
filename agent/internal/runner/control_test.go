package runner

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
)

func TestRestartUnderRunningTasks(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		done := n.shell("echo done")
		done.run()
		done.acknowledge()
		running, ending := n.shell("echo once; exec sleep 1000").start(), n.command("sleep", "1000").start()
		running.follow().line()
		pid, keeperPID := ending.record().PID, n.keeperPID()
		n.shutDown()
		must(t, syscall.Kill(pid, syscall.SIGTERM))
		n.open()
		equal(t, "the keeper", n.keeperPID(), keeperPID)
		equal(t, "output before a leader has spoken", done.read().all(), "done\n")
		equal(t, "whether there is live usage", running.record().Usage != nil, true)

		n.control()
		equal(t, "whether the task is reported", slices.Contains(n.greeting.Report.Started, running.Key), true)
		equal(t, "whether the jobs are listed", slices.Equal(n.greeting.Jobs, []uint64{1, 2, 3}), true)
		ending.endsWith(wire.Signalled, 143)
		running.send().stop(syscall.SIGKILL).end()
		equal(t, "the output", running.read().all(), "once\n")
	})
}

func TestEndIsKeptUntilAcknowledged(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell("echo out; exit 5")
	end := tk.send().end()
	n.restart()
	equal(t, "ends in the greeting", len(n.greeting.Report.Ended), 1)
	equal(t, "the time of the end", tk.send().endsWith(wire.Exited, 5).Ended, end.Ended)
	tk.acknowledge()
	n.restart()
	equal(t, "ends in the greeting", len(n.greeting.Report.Ended), 0)
	equal(t, "the end in the history", tk.record().Ended, end.Ended)
	equal(t, "the end in the stream", tk.follow().toEnd().last.End.ExitCode, 5)

	n.order(wire.Orders{Forget: []uint64{tk.Job}})
	eventually(t, "the job is forgotten", func() bool { return !exists(filepath.Dir(n.store(n.link.Pool).Output(tk.Key))) })
	n.refuses(wire.Call{Output: &wire.OutputCall{Process: tk.process()}}, wire.Unknown)
}

func TestForgottenJobRunsToItsEnd(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell("echo first; cat; seq 2000000")
	tk.Attach = &wire.Attach{}
	s := tk.start().follow()
	s.line()
	n.order(wire.Orders{Forget: []uint64{tk.Job}})
	n.do(tk.input(wire.InputCall{EOF: true}))
	equal(t, "bytes dropped", s.toEnd().dropped, 0)
	tk.endsWith(wire.Exited, 0)
	tk.acknowledge()
	eventually(t, "the job is forgotten", func() bool { return !exists(filepath.Dir(n.store(n.link.Pool).Output(tk.Key))) })
}

func TestDeadKeeper(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.command()
		tk.Script = "echo $0; sleep 1000 & echo $!; wait"
		s := tk.start().follow()
		script, child := s.line(), s.pid()
		must(t, syscall.Kill(n.keeperPID(), syscall.SIGKILL))
		next := n.command("true").send()
		end := tk.endsWith(wire.Lost, 0)
		equal(t, "whether anything is left", alive(child) || alive(end.PID) || exists(script), false)
		equal(t, "the cause in the stream", s.toEnd().last.End.Cause, wire.Lost)
		next.endsWith(wire.Exited, 0)
	})
}

func TestUnlistedAttemptsAreKilled(t *testing.T) {
	n := newNode(t, EnforceAuto)
	earlier := n.command("sleep", "1000").start()
	n.link.Epoch++
	n.control()
	kept, replaced := n.command("sleep", "1000").start(), n.command("sleep", "1000").start()
	n.restart()
	kept.send()
	n.order(wire.Orders{Complete: true})
	replaced.endsWith(wire.Signalled, 137)
	n.command("true").run()
	equal(t, "the end of the listed attempt", kept.record().Ended, 0)
	equal(t, "the end of the earlier epoch's", earlier.record().Ended, 0)
}

func TestStaleOrdersAreRefused(t *testing.T) {
	n := newNode(t, EnforceNone)
	n.link = wire.Stamp{Pool: "pool", Epoch: 2, Term: 5}
	for _, stamp := range []wire.Stamp{{Pool: "pool", Epoch: 2, Term: 4}, {Pool: "pool", Epoch: 1, Term: 9}, {Pool: "other", Epoch: 3}} {
		n.control()
		tk := n.command("true")
		must(t, wire.Send(n.conn, wire.Orders{Stamp: stamp, Run: []wire.Assignment{tk.Assignment}, Programs: []wire.Program{tk.Program}}))
		contains(t, (<-n.controlled).Error(), "refused")
		n.refuses(wire.Call{Output: &wire.OutputCall{Process: tk.process()}}, wire.Unknown)
	}
}

func TestAnotherPoolsTasksAreDiscarded(t *testing.T) {
	n := newNode(t, EnforceAuto)
	old := n.shell("echo $$; exec sleep 1000")
	old.Room.CPUs = n.config.CPUs[:1]
	pid, store := old.start().follow().pid(), n.store(n.link.Pool)
	n.link, n.jobs = wire.Stamp{Pool: "other/pool"}, 0
	n.control()
	equal(t, "what the greeting lists", len(n.greeting.Jobs)+len(n.greeting.Report.Started), 0)
	tk := n.shell("echo new")
	tk.Room = old.Room
	equal(t, "the output under the same key", tk.run(), "new\n")
	equal(t, "whether the old task lives", alive(pid), false)
	equal(t, "whether the old output is kept", exists(string(store)), true)
}

func TestStaleCgroupsAreRemoved(t *testing.T) {
	n := confinedNode(t)
	n.command("sleep", "1000").start()
	stale, err := n.enforcement.tree.Create("stale", cgroup.Limits{})
	must(t, err)
	n.restart()
	equal(t, "whether the stale group is left", exists(stale.Memory), false)
}

func TestEnforcement(t *testing.T) {
	missing, why := newNode(t, EnforceNone).Unenforced()
	equal(t, "features without enforcement", len(missing), len(allFeatures))
	contains(t, why, "none")
	_, err := Open(Config{Dir: t.TempDir(), Enforce: "strict"})
	contains(t, err.Error(), "use auto, required or none")

	missing, _ = newNode(t, EnforceAuto).Unenforced()
	if len(missing) == 0 {
		return
	}
	dir := t.TempDir()
	_, err = Open(Config{Dir: dir, Enforce: EnforceRequired})
	contains(t, err.Error(), "cannot enforce "+missing[0])
	equal(t, "whether a keeper is left", exists(filepath.Join(dir, "keeper", "socket")), false)
}

func TestNewerDataIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "tasks"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "tasks", "pool.json"), []byte(`{"version":2}`), 0o600))
	_, err := Open(Config{Dir: dir, Enforce: EnforceNone})
	contains(t, err.Error(), "has format 2")
}
