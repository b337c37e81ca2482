package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// boot starts the agent on what looks like a host that has just booted: pids
// start over, and the boot id is new. Killing the agent then cuts the power, since it is process 1.
func (n *node) boot(number int, before string) {
	bootID := filepath.Join(n.dir, fmt.Sprint("boot_id.", number))
	must(n.t, os.WriteFile(bootID, fmt.Appendf(nil, "00000000-0000-4000-8000-%012d\n", number), 0o644))
	n.launchAfter("mount -t proc proc /proc; mount -o bind "+bootID+" /proc/sys/kernel/random/boot_id; "+before, syscall.CLONE_NEWPID, n.agentArgs()...)
}

// After a reboot, a task's saved pid belongs to another process: that process lives, and the task is lost.
func TestEnforceRebootSparesReusedPid(t *testing.T) {
	needRoot(t)
	for _, enforce := range []string{"required", "none"} {
		t.Run(enforce, func(t *testing.T) {
			n := newNode(t, "n", "--enforce", enforce)
			n.boot(1, ":")
			id := n.submit("echo ran >> runs; " + reportPID("pid") + "exec sleep 1000")
			pid := awaitLine(t, filepath.Join(n.dir, "pid"))
			n.stop(syscall.SIGKILL)

			// The stranger leads a process group, as the task did.
			n.boot(2, "while :; do setsid sleep 2000 & [ $! -lt "+pid+" ] || break; kill -9 $!; done")
			equal(t, "exit status", n.try("wait", id).code, 1)
			task := n.tasks(id)[0]
			equal(t, "reason", task.Reason, api.ReasonLost)
			equal(t, "exit code", task.ExitCode, nil)
			equal(t, "runs", readFile(filepath.Join(n.dir, "runs")), "ran\n")
			equal(t, "the process with the old pid", n.ok("run", "--", "cat", "/proc/"+pid+"/cmdline"), "sleep\x002000\x00")
		})
	}
}
