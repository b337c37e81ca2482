package runner

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
)

// stubborn starts a child that ignores SIGTERM and prints its pid.
const stubborn = `sh -c 'trap "" TERM; echo $$; exec sleep 1000' &`

func TestChildrenEndWithTheFirstProcess(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("sleep 1000 & echo $!")
		tk.run()
		equal(t, "whether the child lives", alive(tk.read().pid()), false)
	})
}

func TestDetachedChildIsKilledAfterARestart(t *testing.T) {
	n := confinedNode(t)
	tk := n.shell("(setsid %s); sleep 1000", stubborn).start()
	child := tk.follow().pid()
	n.restart()
	tk.Grace = int64(50 * time.Millisecond)
	end := tk.stop(syscall.SIGTERM).endsWith(wire.Signalled, 143)
	equal(t, "whether the child lives", alive(child), false)
	equal(t, "Stopped", end.Stopped, true)
}

func TestOthersGetTheRestOfTheGrace(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("%s wait", stubborn).start()
		child, first := tk.follow().pid(), tk.record().PID
		tk.stop(syscall.SIGTERM)
		eventually(t, "the first process has been reaped", func() bool { return processState(first) == "" })
		n.command("true").run()
		equal(t, "whether the child lives", alive(child), true)
		equal(t, "the end", tk.record().Ended, 0)
		tk.stop(syscall.SIGKILL).endsWith(wire.Signalled, 143)
		equal(t, "whether the child lives", alive(child), false)
	})
}

func TestStopBeforeTheStart(t *testing.T) {
	n := newNode(t, EnforceAuto)
	end := n.command("touch", "ran").stop(syscall.SIGTERM).end()
	if end.Started != 0 || !end.Stopped || exists(filepath.Join(n.work, "ran")) {
		t.Fatalf("the task ended as %+v, want it never started", end)
	}
}

func TestTimeLimitHoldsWithoutAnAgent(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("trap '' TERM; echo $$; exec sleep 1000").start()
		pid := tk.follow().pid()
		tk.TimeLimit, tk.Grace = int64(100*time.Millisecond), int64(100*time.Millisecond)
		tk.send()
		n.shutDown()
		eventually(t, "the task is dead", func() bool { return !alive(pid) })
		n.open()
		n.control()
		end := tk.endsWith(wire.TimedOut, 137)
		if took := time.Duration(end.Ended - end.Started); took < 200*time.Millisecond || end.Stopped {
			t.Fatalf("the task ended after %v as %+v", took, end)
		}
	})
}

func (tk *task) group() cgroup.Group {
	tk.node.mu.Lock()
	defer tk.node.mu.Unlock()
	return tk.node.attempts[attemptName(tk.node.link.Pool, tk.Key)].group
}

func (tk *task) pause() {
	tk.Paused = true
	pid, group := tk.send().record().PID, tk.group()
	eventually(tk.node.t, "the task is paused", func() bool {
		v2, _ := os.ReadFile(filepath.Join(group.Unified, "cgroup.events"))
		v1, _ := os.ReadFile(filepath.Join(group.Freezer, "freezer.state"))
		return processState(pid) == "T" || strings.Contains(string(v2), "frozen 1") || string(v1) == "FROZEN\n"
	})
}

func TestPausedTimeDoesNotCount(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.command("sleep", "1000")
		tk.Paused, tk.TimeLimit = true, int64(200*time.Millisecond)
		tk.start().pause()
		clock := n.command("sleep", "1000")
		clock.TimeLimit = 2 * tk.TimeLimit
		clock.send().endsWith(wire.TimedOut, 143)
		equal(t, "the end while paused", tk.record().Ended, 0)
		tk.Paused = false
		tk.send().endsWith(wire.TimedOut, 143)
	})
}

func TestStopThawsAPausedTask(t *testing.T) {
	bothWays(t, func(_ *testing.T, n *node) {
		tk := n.shell("trap 'exit 7' TERM; sh -c 'echo ready; exec sleep 1000' & wait").start()
		tk.follow().line()
		tk.pause()
		n.refuses(tk.exec("a", "true"), wire.Refused)
		tk.stop(syscall.SIGTERM).endsWith(wire.Exited, 7)
	})
}

func TestOutOfMemory(t *testing.T) {
	n := confinedNode(t)
	for _, script := range []string{"tail /dev/zero; exit 0", "tail /dev/zero; sleep 1000"} {
		tk := n.shell("%s", script)
		tk.Room.Mem, tk.Room.Limit = 1<<20, 16<<20
		if peak := tk.send().endsWith(wire.OutOfMemory, 137).Usage.PeakMem; peak < 8<<20 || peak > 20<<20 {
			t.Errorf("the peak is %d bytes, want about the limit", peak)
		}
	}
	n.shell("kill -9 $$").send().endsWith(wire.Signalled, 137)
}

func TestStopWakesAStoppedProcess(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("trap 'exit 7' TERM; kill -STOP $$; sleep 1000").start()
		pid := tk.record().PID
		eventually(t, "it has stopped itself", func() bool { return processState(pid) == "T" })
		tk.stop(syscall.SIGTERM).endsWith(wire.Exited, 7)
	})
}

func TestZombieOfAnEscapedProcessDoesNotHoldTheEnd(t *testing.T) {
	n := newNode(t, EnforceNone)
	// The parent leaves the process group, and never reaps the child that stays in it.
	tk := n.shell(`(sleep 1000 & exec setsid sh -c 'echo $$; exec sleep 1000') & wait`).start()
	defer syscall.Kill(tk.follow().pid(), syscall.SIGKILL) //nolint:errcheck // It is only tidying.
	tk.stop(syscall.SIGKILL).endsWith(wire.Signalled, 137)
}
