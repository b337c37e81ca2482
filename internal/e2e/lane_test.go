package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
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

// The node gives its first lane back, stops halfway through the second, and runs the others whole.
func TestBriefTasksGetLanesAndRunOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t, "leader", "--submit-only")
	var mu sync.Mutex
	var leads []int // the indexes that have had a lane
	runs, s := map[int]int{}, newStandIns(n.client)
	s.answer = func(orders wire.Orders) []wire.Report {
		mu.Lock()
		defer mu.Unlock()
		var starts, ends wire.Report
		for _, task := range orders.Run {
			if slices.Contains(leads, task.Key.Index) { // the order that closes a lane
				continue
			}
			followers := task.Lane
			if len(followers) > 0 {
				switch leads = append(leads, task.Key.Index); len(leads) {
				case 1:
					starts.Started, followers = append(starts.Started, task.Key), nil
				case 2:
					followers = followers[:len(followers)/2]
				}
			}
			for i, index := range append([]int{task.Key.Index}, followers...) {
				end := endOf(task)
				if end.Key.Index, end.Brief = index, true; i < len(followers) {
					end.Lane = wire.LanePassed
				}
				ends.Ended = append(ends.Ended, end)
				runs[index]++
			}
		}
		return []wire.Report{starts, ends}
	}
	s.growTo(1)
	const tasks = 300
	n.ok("wait", n.submit("true", "--array", "1-300", "--cpus", "64"))
	equal(t, "succeeded", n.status("1").Counts.Succeeded, tasks)
	mu.Lock()
	defer mu.Unlock()
	for index := 1; index <= tasks; index++ {
		equal(t, "runs of a task", runs[index], 1)
	}
	equal(t, "a lane was run whole", len(leads) > 2, true)
}

func TestTaskInALaneFindsItself(t *testing.T) {
	t.Parallel()
	n := startNode(t, "n", rehearsal...)
	const self = "$MUSTER_JOB_ID.$MUSTER_TASK_INDEX"
	n.ok("wait", n.submit(`case $MUSTER_TASK_INDEX in
		45) muster exec `+self+` -- true ;;
		90) muster signal CONT `+self+` ;;
		135) muster get tasks `+self+` | grep running ;;
	esac`, "--array", "1-160%1"))
}
