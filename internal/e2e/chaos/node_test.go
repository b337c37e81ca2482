//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/api"
)

// A node is one host of the pool: a folder, a network namespace and a cgroup.
type node struct {
	*api.Client
	number int
	name   string
	dir    string
	net    namespace
	cgroup cgroup
	flags  []string
	// crashed is told what the node's processes did wrong by themselves.
	crashed complain

	// busy is held by the one fault that may act on the node's processes, and guards what follows.
	busy     sync.Mutex
	binaries [2]string // the first is in use
	boots    int
	agent    *agent
}

type agent struct {
	*exec.Cmd
	ending atomic.Bool // the test has told it to
	exited chan struct{}
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

// enterHost gives the agent its node's cgroup and boot id.
const enterHost = `set -e
for dir in $CGROUPS; do echo $$ >"$dir/cgroup.procs"; done
mount -o bind boot_id /proc/sys/kernel/random/boot_id
exec "$@"`

// boot gives the node a new boot id and new cgroups. It must have no process.
func (n *node) boot() error {
	n.boots++
	id := fmt.Appendf(nil, "00000000-0000-4000-8000-%06d%06d\n", n.number, n.boots)
	var err error
	eventually(func() bool { err = n.cgroup.remove(); return err == nil }) // It is busy until the dead have been reaped.
	return errors.Join(err, n.cgroup.create(), os.WriteFile(n.path("boot_id"), id, 0o644))
}

func (n *node) start() error {
	log, err := os.OpenFile(n.path("agent.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	a := &agent{exited: make(chan struct{}), Cmd: exec.Command("sh", append([]string{
		"-c", enterHost, "sh", n.binaries[0], "agent", "--name", n.name, "--data-dir", n.path("data"), "--socket", n.path("socket"),
		"--listen", address(n.number) + ":7411",
	}, n.flags...)...)}
	a.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "CGROUPS=" + strings.Join(n.cgroup, " ")}
	a.Dir, a.Stderr, a.SysProcAttr = n.dir, log, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if err := n.net.within(a.Start); err != nil {
		return err
	}
	n.agent = a
	go func() {
		defer close(a.exited)
		// An agent that has only just started may die of SIGTERM.
		if err := a.Wait(); !a.ending.Load() || a.ProcessState.ExitCode() > 0 {
			n.crashed("the agent of %s exited at %.3f: %v", n.name, now().Seconds(), err)
		}
	}()
	return nil
}

func (a *agent) signal(signal syscall.Signal) {
	_ = a.Process.Signal(signal) // If it has exited, that has been reported.
}

func (a *agent) gone() bool {
	select {
	case <-a.exited:
		return true
	default:
		return false
	}
}

// end returns once the agent has exited.
func (n *node) end(signal syscall.Signal) {
	n.agent.ending.Store(true)
	if n.agent.signal(signal); !eventually(n.agent.gone) {
		n.crashed("the agent of %s hung on signal %d until %.3f; its log has its stacks", n.name, signal, now().Seconds())
		n.agent.signal(syscall.SIGQUIT)
		<-n.agent.exited
	}
}

// keeper returns the pid of the node's keeper, or 0. Of those that look like it, the younger
// are its children before their exec, or rivals that will find the folder taken.
func (n *node) keeper() (pid int) {
	var born uint64
	for _, candidate := range n.cgroup.pids() {
		p, err := procfs.NewProc(candidate)
		if err != nil {
			continue
		}
		if args, _ := p.CmdLine(); len(args) != 3 || args[1] != "keeper" || args[2] != n.path("data/keeper") {
			continue
		}
		if stat, err := p.Stat(); err == nil && (pid == 0 || stat.Starttime < born) {
			pid, born = candidate, stat.Starttime
		}
	}
	return pid
}

// kill returns once a process of the node is gone.
func (n *node) kill(pid int) {
	_ = syscall.Kill(pid, syscall.SIGKILL) // It may have exited already.
	eventually(func() bool { return !slices.Contains(n.cgroup.pids(), pid) })
}

// killKeeper returns once the agent has started the next one. Until then the agent must be left
// alone: with neither of them running, nobody could kill a fenced task.
func (n *node) killKeeper() {
	var old int
	if eventually(func() bool { old = n.keeper(); return old != 0 || n.agent.gone() }); old != 0 {
		n.kill(old)
	}
	if !eventually(func() bool { return n.keeper() != 0 || n.agent.gone() }) {
		n.crashed("the agent of %s had started no keeper by %.3f", n.name, now().Seconds())
	}
}

// killAll kills parents first, so that none records the death of a child.
func (n *node) killAll() error {
	if n.agent != nil {
		n.end(syscall.SIGKILL)
	}
	if !eventually(func() bool {
		if keeper := n.keeper(); keeper != 0 {
			n.kill(keeper)
		}
		pids := n.cgroup.pids()
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have exited already.
		}
		return len(pids) == 0
	}) {
		return fmt.Errorf("the processes %v of %s outlive SIGKILL", n.cgroup.pids(), n.name)
	}
	return nil
}

// leftovers describes what the node has beyond a running agent, its keeper, that one's starter and the root of its cgroups.
func (n *node) leftovers() (found []string) {
	running, starterSeen := !n.agent.gone(), false
	for _, pid := range n.cgroup.pids() {
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if running && !starterSeen && string(args) == "muster-starter\x00" {
			starterSeen = true
		} else if !running || pid != n.agent.Process.Pid && pid != n.keeper() {
			found = append(found, fmt.Sprintf("process %d on %s: %s", pid, n.name, strings.ReplaceAll(string(args), "\x00", " ")))
		}
	}
	for _, path := range n.cgroup.descendants() {
		// On cgroup v2 the agent moves itself to the leaf, and so cannot remove that.
		if path != "muster.leaf" && (!running || strings.Contains(path, "/")) {
			found = append(found, fmt.Sprintf("cgroup %s on %s", path, n.name))
		}
	}
	return found
}
