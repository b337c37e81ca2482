package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"

	"github.com/muster/muster/internal/wire"
)

// wedge puts a process where not even SIGKILL ends it, and returns how to let it go.
// Only a v1 freezer does that, and only one that the runner does not use itself.
func wedge(t *testing.T, pid int) (release func()) {
	own, err := cgroups.GetOwnCgroup("freezer")
	must(t, err)
	root, err := cgroups.FindCgroupMountpoint("", "freezer")
	must(t, err)
	dir := filepath.Join(root, own, fmt.Sprintf("muster-test-wedge-%d", pid))
	must(t, os.Mkdir(dir, 0o755))
	release = func() { must(t, cgroups.WriteFile(dir, "freezer.state", "THAWED")) }
	t.Cleanup(func() {
		release()
		eventually(t, "the freezer is removed", func() bool {
			_ = cgroups.WriteFile(filepath.Dir(dir), "cgroup.procs", strconv.Itoa(pid)) // It is dead, unless the test failed.
			return syscall.Rmdir(dir) == nil
		})
	})
	must(t, cgroups.WriteFile(dir, "cgroup.procs", strconv.Itoa(pid)))
	eventually(t, "the process is frozen", func() bool {
		must(t, cgroups.WriteFile(dir, "freezer.state", "FROZEN"))
		state, _ := cgroups.ReadFile(dir, "freezer.state")
		return state == "FROZEN\n"
	})
	return release
}

func (tk *task) stuck() string {
	tk.node.t.Helper()
	var messages []string
	tk.node.awaitReport("the task is stuck", func() bool {
		messages = tk.node.stuck[tk.Key]
		return len(messages) > 0
	})
	equal(tk.node.t, "reports on this stream", len(messages), 1)
	equal(tk.node.t, "its end", tk.record().Ended, 0)
	return messages[0]
}

func TestTaskThatOutlivesSIGKILL(t *testing.T) {
	needRoot(t)
	if !cgroups.IsCgroup2HybridMode() {
		t.Skip("only a hybrid host has a way to keep a process from dying")
	}
	other := otherBinary(t)
	for _, enforce := range []Enforce{EnforceAuto, EnforceNone} {
		t.Run(string(enforce), func(t *testing.T) {
			t.Parallel()
			outliveSIGKILL(t, newNode(t, enforce), other)
		})
	}
}

func outliveSIGKILL(t *testing.T, n *node, other string) {
	n.leaseFor(time.Hour)
	const first = "echo $$; exec sleep 1000"
	stopped, limited, fenced := n.shell(first), n.shell(first), n.shell(first).fenced()
	leftover, orphan := n.shell("sleep 1000 & echo $!; read go"), n.shell(first)
	leftover.Attach = &wire.Attach{}
	pids, releases := map[*task]int{}, map[*task]func(){}
	for _, tk := range []*task{stopped, limited, fenced, leftover, orphan} {
		pids[tk] = tk.start().follow().pid()
		eventually(t, "it sleeps", func() bool {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pids[tk]))
			return string(name) == "sleep\n"
		})
		releases[tk] = wedge(t, pids[tk])
	}
	stopped.stop(syscall.SIGKILL)
	limited.TimeLimit, limited.Grace = 1, 0
	limited.send()
	n.leaseFor(0)
	n.do(leftover.input(wire.InputCall{Data: []byte("\n")}))
	check := func(tasks ...*task) {
		t.Helper()
		for _, tk := range tasks {
			message := tk.stuck()
			if !strings.HasPrefix(message, "1 process has not died since SIGKILL at ") {
				t.Errorf("the message is %q", message)
			}
			contains(t, message, fmt.Sprintf("Z; pid %d (sleep) waits in the kernel (state D", pids[tk]))
		}
		n.command("true").run()
	}
	check(stopped, limited, fenced, leftover)
	n.upgrade(other)
	check(stopped, limited, fenced, leftover)
	for _, tk := range []*task{stopped, limited, fenced, leftover} {
		releases[tk]()
	}
	stopped.endsWith(wire.Signalled, 137)
	if end := limited.end(); end.Cause != wire.TimedOut {
		t.Errorf("the task past its limit ended as %+v", end)
	}
	fenced.endsWith(wire.Lost, 0)
	leftover.endsWith(wire.Exited, 0)

	must(t, syscall.Kill(n.keeperPID(), syscall.SIGKILL))
	check(orphan)
	n.upgrade(other)
	check(orphan)
	releases[orphan]()
	orphan.endsWith(wire.Lost, 0)
}
