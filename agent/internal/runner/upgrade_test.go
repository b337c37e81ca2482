package runner

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/wire"
)

// otherBinary returns a copy of the test, which stands for another release.
func otherBinary(t *testing.T) string {
	from, err := os.Open("/proc/self/exe")
	must(t, err)
	defer from.Close()
	// A fork in the meantime would hold the copy open for writing, and so keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	to, err := os.OpenFile(filepath.Join(t.TempDir(), "muster"), os.O_WRONLY|os.O_CREATE, 0o755)
	must(t, err)
	_, err = io.Copy(to, from)
	must(t, err)
	must(t, to.Close())
	return to.Name()
}

// upgrade restarts the agent, and takes the keeper to the other binary and back.
func (n *node) upgrade(other string) {
	n.t.Helper()
	const line = "upgraded the keeper"
	pid, before := n.keeperPID(), n.logged.count(line)
	n.shutDown()
	upgraded, err := n.folder.Upgrade(n.t.Context(), other)
	must(n.t, err)
	binary, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	must(n.t, err)
	equal(n.t, "whether it runs the other binary", upgraded && binary == other, true)
	n.open()
	n.control()
	equal(n.t, "the keeper", n.keeperPID(), pid)
	equal(n.t, "upgrades logged", n.logged.count(line), before+1)
}

// traits describes what of a process must outlast an exec.
func traits(t *testing.T, pid int) (all string) {
	for _, file := range []string{"comm", "cmdline", "oom_score_adj", "limits"} {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
		must(t, err)
		all += string(content)
	}
	return all
}

func TestUpgradesUnderLoad(t *testing.T) {
	const rounds, batch = 8, 10
	other := otherBinary(t)
	bothWays(t, func(t *testing.T, n *node) {
		chatty := n.shell(`i=0; until [ -e enough ]; do i=$((i+1)); echo $i; done; echo $i >&2`)
		chatty.OutputLimit = 1 << 30
		chatty.start()
		before := traits(t, n.keeperPID())
		var short []*task
		for range rounds {
			for i := range batch {
				// They end all through the two upgrades that follow.
				short = append(short, n.shell("sleep 0.%03d; seq 5000; exit %d", i*i*2, len(short)).send())
			}
			n.awaitReport("they have started", func() bool { return n.started[short[len(short)-1].Key] })
			n.upgrade(other)
			// As a leader would: under load, a start can be cut short by more than one shutdown.
			for _, tk := range short {
				tk.send()
			}
		}
		n.write("enough", "", 0o644)
		for code, tk := range short {
			tk.endsWith(wire.Exited, code)
			equal(t, "whether a short task's output is whole", tk.read().all() == numbers(5000), true)
		}
		chatty.endsWith(wire.Exited, 0)
		s := chatty.read()
		count, err := strconv.Atoi(strings.TrimSpace(s.stderr.String()))
		must(t, err)
		equal(t, "whether the chatty task's output is whole", s.stdout.String() == numbers(count), true)

		equal(t, "the keeper's traits", traits(t, n.keeperPID()), before)
		for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
			must(t, syscall.Kill(n.keeperPID(), sig))
		}
		equal(t, "a task's descriptors", n.command("ls", "/proc/self/fd").run(), "0\n1\n2\n3\n")
		orphan := n.shell("(sleep 1000 & echo $!); exec sleep 1000").start().follow().pid()
		eventually(t, "the keeper is parent of an orphan", func() bool {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", orphan))
			return strings.Contains(string(status), fmt.Sprintf("PPid:\t%d\n", n.keeperPID()))
		})
	})
}

func TestUpgradeKeepsInputAndExecs(t *testing.T) {
	other := otherBinary(t)
	bothWays(t, func(t *testing.T, n *node) {
		piped, closed, term := n.command("cat"), n.shell("cat; exec sleep 1000"), n.shell("stty -echo; echo up; read a; stty size; wc -c")
		piped.Attach, closed.Attach, term.Attach = &wire.Attach{}, &wire.Attach{}, &wire.Attach{Terminal: &wire.Terminal{Rows: 1, Cols: 2}}
		n.do(piped.start().input(wire.InputCall{Data: []byte("abc")}))
		n.do(closed.start().input(wire.InputCall{EOF: true}))
		term.start().follow().line()
		n.do(closed.exec("over", "sh", "-c", "echo over; exit 3"))
		closed.followExec("over").toEnd()
		n.do(closed.exec("cat", "cat"))
		n.do(closed.exec("long", "sleep", "1000"))
		hung := n.command("true")
		hung.EnvFile = filepath.Join(n.work, "fifo")
		must(t, syscall.Mkfifo(hung.EnvFile, 0o600))
		hung.start()
		n.upgrade(other)

		n.do(piped.input(wire.InputCall{Offset: 1, Data: []byte("bcde"), EOF: true}))
		equal(t, "the output", piped.follow().toEnd().all(), "abcde")
		n.refuses(closed.input(wire.InputCall{Data: []byte("x")}), wire.Over)
		n.do(term.input(wire.InputCall{Resize: &wire.Terminal{Rows: 5, Cols: 6}, Data: []byte("\nhalf"), EOF: true}))
		equal(t, "the terminal's output", term.follow().toEnd().all(), "up\r\n5 6\r\n4\r\n")
		n.write("fifo", "nonsense", 0o600)
		contains(t, hung.endsWith(wire.StartFailed, 125).Message, "not KEY=VALUE")

		over := closed.followExec("over").toEnd()
		equal(t, "the exec that had ended", fmt.Sprint(over.all(), over.last.End.ExitCode), "over\n3")
		n.do(closed.input(wire.InputCall{Process: wire.Process{Exec: "cat"}, Data: []byte("hi"), EOF: true}))
		equal(t, "the exec's output", closed.followExec("cat").toEnd().all(), "hi")
		n.do(closed.exec("new", "echo", "new"))
		equal(t, "a new exec's output", closed.followExec("new").toEnd().all(), "new\n")
		closed.stop(syscall.SIGKILL).end()
		equal(t, "the end of an exec with its task", closed.followExec("long").toEnd().last.End.ExitCode, 137)
	})
}

func TestUpgradeKeepsAReadersPlace(t *testing.T) {
	const count = 3_000_000
	n := newNode(t, EnforceAuto)
	tk := n.command("seq", fmt.Sprint(count))
	tk.OutputLimit, tk.Attach = 1000, &wire.Attach{}
	base := n.store(n.link.Pool).Output(tk.start().Key)
	eventually(t, "the task waits for its reader", func() bool {
		info, err := os.Stat(base + ".out")
		return exists(base+".old") && err == nil && info.Size() >= 8<<20
	})
	n.upgrade(otherBinary(t))
	equal(t, "whether all arrived", tk.follow().toEnd().all() == numbers(count), true)
}

func TestUpgradeKeepsDeadlines(t *testing.T) {
	other := otherBinary(t)
	bothWays(t, func(t *testing.T, n *node) {
		n.leaseFor(time.Hour)
		fenced, paused := n.command("sleep", "1000").fenced().start(), n.command("sleep", "1000")
		paused.Paused, paused.TimeLimit = true, int64(200*time.Millisecond)
		paused.start().pause()
		// Its first process has been reaped, and the other is in its grace.
		stopping := n.shell("%s wait", stubborn).start()
		child, first := stopping.follow().pid(), stopping.record().PID
		stopping.stop(syscall.SIGTERM)
		eventually(t, "the first process has been reaped", func() bool { return processState(first) == "" })
		signalled := n.shell("trap 'echo term' TERM; echo up; while :; do sleep 1000 & wait; done").start()
		s := signalled.follow()
		s.line()
		signalled.stop(syscall.SIGTERM)
		s.line()
		limited := n.shell("trap '' TERM; echo up; exec sleep 1000").start()
		limited.follow().line()
		limited.TimeLimit, limited.Grace = 2*paused.TimeLimit, paused.TimeLimit
		limited.send()
		n.upgrade(other)

		limited.endsWith(wire.TimedOut, 137)
		equal(t, "the ends that are not due", paused.record().Ended+fenced.record().Ended+stopping.record().Ended, 0)
		paused.Paused = false
		paused.send().endsWith(wire.TimedOut, 143)
		equal(t, "whether the child lives", alive(child), true)
		stopping.stop(syscall.SIGKILL).endsWith(wire.Signalled, 143)
		signalled.stop(syscall.SIGKILL).end()
		equal(t, "how often the stop signal came", strings.Count(signalled.read().all(), "term"), 1)

		n.command("sleep", "1000").start() // Without a task the keeper would leave.
		n.leaseFor(300 * time.Millisecond)
		n.upgrade(other)
		fenced.endsWith(wire.Lost, 0)
	})
}
