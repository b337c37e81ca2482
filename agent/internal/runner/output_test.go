package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/wire"
)

func TestStreamsAreKeptApart(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("cat; echo out; echo err >&2; exit 3").send()
		s := tk.follow().toEnd()
		equal(t, "stdout", s.stdout.String(), "out\n")
		equal(t, "stderr", s.stderr.String(), "err\n")
		equal(t, "the exit code in the stream", s.last.End.ExitCode, 3)
		equal(t, "the last offset", s.last.Offset, 8)
		end := tk.endsWith(wire.Exited, 3)
		equal(t, "whether there is usage", end.Usage != nil, true)
	})
}

func TestFollowerHearsOfOutputAsItComes(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell("trap 'echo second' USR1; echo first; while :; do sleep 1000 & wait; done").send()
	s := tk.follow()
	equal(t, "the first line", s.line(), "first")
	if now := tk.read(); now.all() != "first\n" || now.last.End != nil {
		t.Fatalf("without following, got %q and end %+v", now.all(), now.last.End)
	}
	n.do(wire.Call{Signal: &wire.SignalCall{Keys: []wire.Key{tk.Key, {Job: 99}}, Signal: int(syscall.SIGUSR1)}})
	equal(t, "the second line", s.line(), "second")
	equal(t, "the rest", n.output(wire.OutputCall{Process: tk.process(), Offset: 3}).toEnd().all(), "st\nsecond\n")
	n.do(wire.Call{Signal: &wire.SignalCall{Keys: []wire.Key{tk.Key}, Signal: int(syscall.SIGTERM), AllProcesses: true}})
	equal(t, "the exit code", s.toEnd().last.End.ExitCode, 143)
}

func numbers(count int) string {
	var text []byte
	for i := range count {
		text = fmt.Appendln(text, i+1)
	}
	return string(text)
}

func TestNewestOutputIsKept(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.command("seq", "100000")
	tk.OutputLimit = 10000
	tk.send().endsWith(wire.Exited, 0)
	s, want := tk.read(), numbers(100000)
	if kept := s.stdout.Len(); kept < 5000 || kept > 10000 {
		t.Errorf("%d bytes are kept, want between half the limit and all of it", kept)
	}
	equal(t, "what is kept", s.all(), want[s.dropped:])
}

func TestAttachedReaderLosesNothing(t *testing.T) {
	const count = 4_000_000 // 30 MB: several times what is kept
	n := newNode(t, EnforceAuto)
	tk := n.command("seq", fmt.Sprint(count))
	tk.OutputLimit, tk.Attach = 1000, &wire.Attach{}
	tk.start()
	base := n.store(n.link.Pool).Output(tk.Key)
	eventually(t, "both segments are full", func() bool {
		info, err := os.Stat(base + ".out")
		return exists(base+".old") && err == nil && info.Size() >= 8<<20
	})
	first := tk.follow()
	for first.stdout.Len() < 12<<20 {
		first.next()
	}
	equal(t, "the end while the reader lags", tk.record().Ended, 0)

	// The last megabytes were still on their way to the user.
	n.restart()
	resume := first.stdout.Len() - 4<<20
	second := n.output(wire.OutputCall{Process: tk.process(), Offset: int64(resume), Follow: true, Attached: true}).toEnd()
	equal(t, "bytes dropped", first.dropped+second.dropped, 0)
	equal(t, "whether all arrived", first.all()[:resume]+second.all() == numbers(count), true)
}

func TestWaitingForAReaderDoesNotDelayAStop(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.command("yes")
	tk.Attach = &wire.Attach{}
	pid := tk.start().record().PID
	base := n.store(n.link.Pool).Output(tk.Key)
	eventually(t, "the task blocks", func() bool {
		info, err := os.Stat(base + ".out")
		return exists(base+".old") && err == nil && info.Size() >= 8<<20 && processState(pid) == "S"
	})
	tk.stop(syscall.SIGTERM).endsWith(wire.Signalled, 143)
	equal(t, "bytes dropped", tk.read().dropped, 0)
}

func TestOutputThatCannotBeKeptIsDropped(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell("read go; echo hello")
	tk.Attach = &wire.Attach{}
	tk.start()
	must(t, os.MkdirAll(n.store(n.link.Pool).Output(tk.Key)+".out", 0o700))
	n.do(wire.Call{Input: &wire.InputCall{Process: tk.process(), EOF: true}})
	contains(t, tk.endsWith(wire.Exited, 0).Message, "6 bytes of its output were dropped")
}

func TestOutputFile(t *testing.T) {
	n := newNode(t, EnforceAuto)
	write := func(pattern string, tasks, attempt int, file string) string {
		t.Helper()
		tk := n.shell("echo $MUSTER_JOB_ID; echo e >&2")
		tk.Name, tk.Output, tk.Tasks, tk.Key.Attempt = "a/b", pattern, tasks, attempt
		equal(t, "output on the node", tk.run(), "")
		data, err := os.ReadFile(filepath.Join(n.work, file))
		must(t, err)
		return strings.Join(strings.Fields(string(data)), "")
	}
	equal(t, "a new file", write("x/%N/%x-%j-%a-%t-%%a", 1, 1, "x/here/a_b-1-0-1-%a"), "1e")
	write("0", 1, 1, "0")
	equal(t, "a single task's file", write("0", 1, 1, "0"), "3e")
	equal(t, "a retry's file", write("0", 1, 2, "0"), "3e4e")
	equal(t, "a shared file", write("0", 2, 1, "0"), "3e4e5e")
	equal(t, "a file for each task", write("%a", 2, 1, "0"), "6e")
}

func TestNewestPassesOverTheRest(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk, all := n.command("seq", "100000"), numbers(100000)
	tk.send().endsWith(wire.Exited, 0)
	s := n.output(wire.OutputCall{Process: tk.process(), Offset: 5, Newest: 13}).toEnd()
	equal(t, "what is sent", s.all(), "99999\n100000\n")
	equal(t, "what is passed over", int(s.dropped), len(all)-5-13)
}
