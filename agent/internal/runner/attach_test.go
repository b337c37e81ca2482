package runner

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/wire"
)

func (tk *task) input(call wire.InputCall) wire.Call {
	call.Process.Key = tk.Key
	return wire.Call{Input: &call}
}

func (tk *task) exec(id string, command ...string) wire.Call {
	return wire.Call{Exec: &wire.ExecCall{Process: wire.Process{Key: tk.Key, Exec: id}, Command: command}}
}

func (tk *task) followExec(id string) *stream {
	return tk.node.output(wire.OutputCall{Process: wire.Process{Key: tk.Key, Exec: id}, Follow: true, Attached: true})
}

func TestInputResumesByOffset(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.command("cat")
	tk.Attach = &wire.Attach{}
	tk.send()
	n.do(tk.input(wire.InputCall{Data: []byte("abc")}))
	n.restart()
	n.do(tk.input(wire.InputCall{Offset: 1, Data: []byte("bcde")}))
	n.do(tk.input(wire.InputCall{Data: []byte("a")}))
	n.refuses(tk.input(wire.InputCall{Offset: 9, Data: []byte("x")}), wire.Refused)
	n.do(tk.input(wire.InputCall{Offset: 5, Data: []byte("f"), EOF: true}))
	equal(t, "the output", tk.follow().toEnd().all(), "abcdef")
	tk.end()
	n.refuses(tk.input(wire.InputCall{Offset: 6, Data: []byte("g")}), wire.Over)
	n.refuses(n.command("sleep", "1000").start().input(wire.InputCall{Data: []byte("x")}), wire.Refused)
	n.refuses(n.command("true").input(wire.InputCall{Data: []byte("x")}), wire.Unknown)
}

func TestInputThatWasGivenUpCanBeSentAgain(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell("trap 'exec wc -c' USR1; dd bs=1 count=1 2>/dev/null; while :; do sleep 1000 & wait; done")
	tk.Attach = &wire.Attach{}
	s := tk.start().follow()
	call := tk.input(wire.InputCall{Data: bytes.Repeat([]byte("\n"), 1<<20)})
	blocked := n.call(call)
	s.line()
	blocked.Close()
	n.do(tk.input(wire.InputCall{Signal: int(syscall.SIGUSR1)}))
	call.Input.EOF = true
	n.do(call)
	equal(t, "bytes read", s.line(), strconv.Itoa(1<<20-1))
}

func TestTerminal(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("stty -echo; stty size >$(tty); read go; stty size </dev/tty; wc -c; exec sleep 1000")
		tk.Attach = &wire.Attach{Terminal: &wire.Terminal{Rows: 24, Cols: 80}}
		if os.Geteuid() == 0 {
			tk.User = stranger
		}
		s := tk.start().follow()
		equal(t, "the size", s.line(), "24 80")
		n.do(tk.input(wire.InputCall{Resize: &wire.Terminal{Rows: 50, Cols: 132}, Data: []byte("\nhalf"), EOF: true}))
		equal(t, "the new size", s.line(), "50 132")
		equal(t, "bytes read", s.line(), "4")
		n.do(tk.input(wire.InputCall{Signal: int(syscall.SIGTERM)}))
		equal(t, "the exit code", s.toEnd().last.End.ExitCode, 143)
	})
}

func TestExec(t *testing.T) {
	const describe = "id -u; pwd; echo $A $MUSTER_JOB_ID; echo $(cat /proc/self/cgroup)"
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.shell("%s; exec sleep 1000", describe)
		tk.Env = []string{"A=b"}
		if os.Geteuid() == 0 {
			tk.User = stranger
		}
		own := tk.start().follow()
		want := []string{own.line(), own.line(), own.line(), own.line()}
		n.restart()

		call := tk.exec("same", "sh", "-c", describe+"; cat; exit 4")
		n.do(call)
		n.do(call)
		s := tk.followExec("same")
		for _, line := range want {
			equal(t, "what the exec says of itself", s.line(), line)
		}
		n.do(tk.input(wire.InputCall{Process: wire.Process{Exec: "same"}, Data: []byte("hi"), EOF: true}))
		equal(t, "the exit code", s.toEnd().last.End.ExitCode, 4)
		equal(t, "the rest", s.all(), "hi")

		n.do(tk.exec("missing", "nonesuch"))
		equal(t, "the exit code", tk.followExec("missing").toEnd().last.End.ExitCode, 127)
		n.refuses(wire.Call{Output: &wire.OutputCall{Process: wire.Process{Key: tk.Key, Exec: "never"}}}, wire.Unknown)

		n.do(tk.exec("long", "sh", "-c", "echo $$; exec sleep 1000"))
		s = tk.followExec("long")
		pid := s.pid()
		n.do(wire.Call{Signal: &wire.SignalCall{Keys: []wire.Key{tk.Key}, Signal: int(syscall.SIGTERM)}})
		tk.endsWith(wire.Signalled, 143)
		equal(t, "whether the exec lives", alive(pid), false)
		equal(t, "its exit code", s.toEnd().last.End.ExitCode, 137)
		n.refuses(tk.exec("late", "true"), wire.Over)
	})
}

// The frozen group stands for any that holds a new process up, as one out of CPU quota or memory does.
func TestExecInAStalledGroupHoldsUpOnlyItself(t *testing.T) {
	n := confinedNode(t)
	tk := n.shell("echo up; exec sleep 1000").start()
	tk.follow().line()
	group := tk.group()
	must(t, group.Freeze())
	defer group.Thaw() //nolint:errcheck // It has been thawed, unless the test failed.
	n.do(tk.exec("stalled", "echo", "ran"))
	n.command("true").run()
	must(t, group.Thaw())
	equal(t, "the exec's output", tk.followExec("stalled").toEnd().all(), "ran\n")
}

func TestInputEndsAtTheStart(t *testing.T) {
	n := newNode(t, EnforceAuto)
	for _, terminal := range []*wire.Terminal{nil, {Rows: 24, Cols: 80}} {
		tk := n.command("wc", "-c")
		tk.Attach = &wire.Attach{Terminal: terminal, EOF: true}
		tk.send()
		equal(t, "bytes read", tk.follow().line(), "0")
		tk.end()
	}
}
