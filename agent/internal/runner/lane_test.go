package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/wire"
)

func withLaneTime(t *testing.T, d time.Duration) {
	before := laneTime
	laneTime = d
	t.Cleanup(func() { laneTime = before })
}

// lane is task 1 of an array, with 3, 5 and 7 behind it. Each notes its index in the file "ran", and then runs script.
func (n *node) lane(script string) *task {
	n.order(wire.Orders{Complete: true}) // No lane is opened before that.
	tk := n.command()
	tk.Script = fmt.Sprintf("echo $MUSTER_TASK_INDEX >>%s/ran\n%s\n", n.work, script)
	tk.Key.Index, tk.Lane, tk.Tasks, tk.Room.CPUs = 1, []int{3, 5, 7}, 4, n.config.CPUs[:1]
	return tk
}

func (tk *task) at(index int) *task {
	other := *tk
	other.Key.Index, other.Lane = index, nil
	return &other
}

func (n *node) ran() string {
	text, _ := os.ReadFile(filepath.Join(n.work, "ran"))
	return strings.Join(strings.Fields(string(text)), " ")
}

// waitAt5 makes task 5 wait for the file "go".
const waitAt5 = `[ $MUSTER_TASK_INDEX != 5 ] || until [ -e go ]; do sleep 0.01; done`

func (n *node) letGo() { must(n.t, os.WriteFile(filepath.Join(n.work, "go"), nil, 0o600)) }

// cpuIsFree waits for a task that needs the lane's CPU.
func (n *node) cpuIsFree() {
	tk := n.command("true")
	tk.Room.CPUs = n.config.CPUs[:1]
	tk.run()
}

func TestLaneRunsEachTaskAsItsOwn(t *testing.T) {
	withLaneTime(t, time.Hour)
	bothWays(t, func(t *testing.T, n *node) {
		first := n.lane(`echo $COPY; echo $0; pwd; echo $MUSTER_SCRATCH; [ $COPY != 1 ] || i=0; while [ ${i:-20000} -lt 20000 ]; do i=$((i+1)); done`)
		first.Chdir, first.EnvCopy = "@scratch", []string{"COPY=MUSTER_TASK_INDEX"}
		first.send()
		seen := map[string]bool{}
		for _, index := range []int{1, 3, 5, 7} {
			tk := first.at(index)
			end := tk.endsWith(wire.Exited, 0)
			equal(t, "whether the lane goes on", end.Lane == wire.LanePassed, index != 7)
			said := strings.Fields(tk.read().all())
			equal(t, "its index", said[0], fmt.Sprint(index))
			equal(t, "its folder", said[2], said[3])
			for _, path := range said[1:3] {
				equal(t, "whether another had "+path, seen[path], false)
				seen[path] = true
				eventually(t, path+" has gone", func() bool { return !exists(path) })
			}
			if busy := first.end().Usage.CPUTime; index != 1 && end.Usage.CPUTime >= busy {
				t.Errorf("task %d is charged %d ns, and the busy one before it %d", index, end.Usage.CPUTime, busy)
			}
		}
		equal(t, "the order", n.ran(), "1 3 5 7")
		n.cpuIsFree()
	})
}

func TestLaneStopsAtWhatTheNextMustNotMeet(t *testing.T) {
	withLaneTime(t, time.Hour)
	shared, err := os.MkdirTemp("/dev/shm", "lane-")
	must(t, err)
	defer os.RemoveAll(shared)
	for name, script := range map[string]string{
		"a failure":         "exit 1",
		"a file in scratch": "touch $MUSTER_SCRATCH/left",
		"an open scratch":   "chmod 777 $MUSTER_SCRATCH",
		"a process":         "{ sleep 1000 & }",
		"memory":            "head -c 6000000 /dev/zero >" + shared + "/left",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, EnforceAuto)
			if tree := n.enforcement.tree; name == "memory" && (tree == nil || tree.Root().Memory == "") {
				t.Skip("this needs a memory cgroup")
			}
			first := n.lane("[ $MUSTER_TASK_INDEX != 3 ] || " + script).send()
			equal(t, "the lane of the last", first.at(3).end().Lane, wire.LaneBack)
			n.cpuIsFree()
			equal(t, "those that ran", n.ran(), "1 3")
		})
	}
}

func TestLaneIsClosedUnderARunningTask(t *testing.T) {
	for name, closeIt := range map[string]func(*task){
		"by a second order": func(first *task) { first.send() },
		"by a stop":         func(first *task) { first.stop(syscall.SIGKILL) },
		"by a new link":     func(first *task) { first.node.control() },
		"by a new agent":    func(first *task) { first.node.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			withLaneTime(t, time.Hour)
			n := newNode(t, EnforceAuto)
			first := n.lane(waitAt5).send()
			eventually(t, "task 5 runs", func() bool { return n.ran() == "1 3 5" })
			closeIt(first)
			last := first.at(5)
			n.awaitReport("task 5 has started", func() bool { return n.started[last.Key] })
			n.seen.Lock()
			equal(t, "whether a start that would take the lane back is reported", n.started[first.Key], false)
			n.seen.Unlock()
			if ends := n.greeting.Report.Ended; strings.Contains(name, "new") && (len(ends) != 2 || ends[0].Key.Index != 1) {
				t.Errorf("the hello has the ends %+v, want those of 1 and 3", ends)
			}
			n.letGo()
			equal(t, "the lane of the last", last.endsWith(wire.Exited, 0).Lane, wire.LaneBack)
			n.cpuIsFree()
			equal(t, "those that ran", n.ran(), "1 3 5")
		})
	}
}

func TestLaneRunsOutOfTime(t *testing.T) {
	withLaneTime(t, time.Millisecond)
	n := newNode(t, EnforceAuto)
	first := n.lane("until [ -e go ]; do sleep 0.01; done").start()
	n.letGo()
	equal(t, "its lane", first.end().Lane, wire.LaneBack)
	n.cpuIsFree()
	equal(t, "those that ran", n.ran(), "1")
}

func TestLaneIsNotOpenedWhenDescriptorsRunShort(t *testing.T) {
	if !isolated(t, "ulimit -n 512", nil) {
		return
	}
	withLaneTime(t, time.Hour)
	n := newNode(t, EnforceNone)
	const most = 512 / 16 / 4 // the tasks that take the part up to which lanes are opened
	for range most {
		n.command("sleep", "1000").start()
	}
	n.lane("true").send().at(7).endsWith(wire.Exited, 0)
	n.command("sleep", "1000").start()
	equal(t, "the lane beside one task more", n.lane("true").send().endsWith(wire.Exited, 0).Lane, wire.LaneBack)
	n.cpuIsFree()
	equal(t, "those that ran", n.ran(), "1 3 5 7 1")
}

func TestLaneOutlivesItsKeeper(t *testing.T) {
	withLaneTime(t, time.Hour)
	for name, want := range map[string]wire.LaneEnd{"whole": wire.LaneBack, "garbled": wire.LaneUnknown} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, EnforceAuto)
			n.complains = true
			first := n.lane(waitAt5).send()
			defer n.letGo()
			eventually(t, "task 5 runs", func() bool { return n.ran() == "1 3 5" })
			if name == "garbled" {
				record, err := os.OpenFile(filepath.Join(string(n.folder), "records", attemptName(n.link.Pool, first.at(5).Key)), os.O_WRONLY|os.O_APPEND, 0)
				must(t, err)
				_, err = record.WriteString("garbage")
				must(t, err)
				must(t, record.Close())
			}
			must(t, syscall.Kill(n.keeperPID(), syscall.SIGKILL))
			equal(t, "the lane of task 3", first.at(3).endsWith(wire.Exited, 0).Lane, wire.LanePassed)
			equal(t, "the lane of task 5", first.at(5).endsWith(wire.Lost, 0).Lane, want)
			n.cpuIsFree()
			equal(t, "those that ran", n.ran(), "1 3 5")
		})
	}
}
