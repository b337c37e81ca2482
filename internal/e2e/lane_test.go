package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// Most of these tasks run in lanes, unless the host is so busy that none of them is brief.
func TestBriefTasksRunOnceWhateverHappens(t *testing.T) {
	t.Parallel()
	const tasks = 900
	n := startNode(t, "n")
	file := filepath.Join(sharedDir(t), "ran")
	ran := func() []string { return strings.Fields(readFile(file)) }
	goesOn := func(step string) {
		from := len(ran())
		eventually(t, "tasks run before "+step, func() bool { return len(ran()) >= from+80 || n.status("1").State.Ended() })
	}
	id := n.submit("echo $MUSTER_TASK_INDEX >>"+file, "--array", fmt.Sprintf("1-%d%%2", tasks))

	goesOn("the hold")
	if n.try("hold", id).code == 0 {
		eventually(t, "nothing runs", func() bool { return n.status(id).Counts.Running == 0 })
		equal(t, "the tasks that the pool knows to have run", n.status(id).Counts.Succeeded, len(ran()))
		n.ok("release", id)
	}
	goesOn("the agent's death")
	n.stop(syscall.SIGKILL)
	n.start()
	goesOn("the keeper's death")
	must(t, syscall.Kill(n.keeper(), syscall.SIGKILL))
	goesOn("the cancellation")
	n.try("cancel", fmt.Sprintf("%s.1-%d", id, len(ran())+100))
	n.try("wait", id)

	runs := map[int]int{}
	for _, index := range ran() {
		runs[atoi(t, index)]++
	}
	listed := n.tasks(id)
	equal(t, "tasks", len(listed), tasks)
	for _, task := range listed {
		if runs[task.Index] > 1 || task.State == api.Succeeded && (runs[task.Index] == 0 || task.PID == 0) || task.State == api.Failed && task.Reason != api.ReasonLost {
			t.Errorf("it ran %d times: %+v", runs[task.Index], task)
		}
	}
	if failed := n.status(id).Counts.Failed; failed > 2 {
		t.Errorf("the keeper's death cost %d tasks, and only 2 ran at once", failed)
	}
}
