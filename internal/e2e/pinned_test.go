package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"k8s.io/utils/cpuset"
)

// claimCPU has a task note, as it starts, any live task that may run on its CPU. Its own entry comes first, so of two that clash one sees the other.
const claimCPU = `cpus() { sed -n 's/^Cpus_allowed_list:.//p' /proc/$1/status 2>/dev/null; }
	echo $$ > pid.$MUSTER_JOB_ID
	for pid in $(cat pid.*); do
		if [ $pid != $$ ] && [ -e /proc/$pid/cwd ]; then
			case $(cpus $pid) in $(cpus $$) | *[,-]*) echo "job $MUSTER_JOB_ID shares CPU $(cpus $$) with process $pid" >> clashes;; esac
		fi
	done
	: > checked.$MUSTER_JOB_ID; exec sleep 1000`

// On two CPUs one task stays, pinned or shared, while others pass the second CPU from hand
// to hand. The agent is killed at each step of that: cpusets stay disjoint, and every CPU comes back.
func TestPinnedTasksWhileTheAgentIsKilled(t *testing.T) {
	needRoot(t)
	if runtime.NumCPU() < 2 {
		t.Skip("sharing out CPUs takes at least two")
	}
	for _, cpus := range []string{"1", "0.5"} {
		t.Run("beside "+cpus, func(t *testing.T) {
			n := startNode(t, "n", "--enforce", "required", "--cpus", "2")
			pidOf := func(id string) int { return atoi(t, awaitLine(t, filepath.Join(n.dir, "pid."+id))) }
			// The steps are milliseconds apart, so they are watched for closely.
			watch := func(what string, holds func() bool) {
				for deadline := time.Now().Add(patience); !holds(); runtime.Gosched() {
					if time.Now().After(deadline) {
						t.Fatalf("gave up waiting until %s", what)
					}
				}
			}
			checked := func(id string) func() bool {
				return func() bool { _, err := os.Stat(filepath.Join(n.dir, "checked."+id)); return err == nil }
			}
			stays := n.submit(claimCPU, "--cpus", cpus)
			staysPID := pidOf(stays)
			eventually(t, "the task that stays runs", checked(stays))
			before := allowedCPUs(t, staysPID)
			hasGroup := func(id string) bool {
				for _, group := range siblingCgroups(staysPID) {
					if ok, _ := filepath.Match(id+".*", filepath.Base(group)); ok {
						return true
					}
				}
				return false
			}

			holder := n.submit(claimCPU)
			const steps = 7
			for killAt := range steps {
				eventually(t, "the holder runs", checked(holder))
				holderPID, next := pidOf(holder), ""
				for i, step := range [steps]func(){
					func() { next = n.submit(claimCPU) },
					func() { n.ok("cancel", holder) },
					func() { watch("the holder is dead", func() bool { return !alive(holderPID) }) },
					func() { watch("its cgroup is gone", func() bool { return !hasGroup(holder) }) },
					func() { watch("the next has a cgroup", func() bool { return hasGroup(next) }) },
					func() { watch("the next runs", checked(next)) },
					func() { n.ok("cancel", n.submit(claimCPU)) },
				} {
					if step(); i == killAt {
						n.stop(syscall.SIGKILL)
						n.start()
					}
				}
				own, other := allowedCPUs(t, pidOf(next)), allowedCPUs(t, staysPID)
				equal(t, fmt.Sprint("the CPUs of both after a kill at step ", killAt), fmt.Sprint(own.Size(), other.Size(), own.Union(other).Size()), "1 1 2")
				equal(t, "attempts", len(n.tasks(next)), 1)
				holder = next
			}
			equal(t, "clashes", readFile(filepath.Join(n.dir, "clashes")), "")

			n.ok("cancel", holder)
			n.stop(syscall.SIGKILL)
			n.start()
			eventually(t, "the task that stays has its first CPUs again", func() bool { return allowedCPUs(t, staysPID).Equals(before) })
			n.ok("cancel", stays)
			all, err := cpuset.Parse(n.ok("run", "--cpus", "2", "--", "sed", "-n", "s/^Cpus_allowed_list:.//p", "/proc/self/status"))
			must(t, err)
			equal(t, "the CPUs of a task that takes all", all.Size(), 2)
			eventually(t, "nothing is booked", func() bool { return n.nodes()[0].Status.Booked.IsZero() })
		})
	}
}
