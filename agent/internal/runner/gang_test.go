package runner

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/wire"
)

func (tk *task) sendWith(roster wire.Roster) *task {
	tk.node.t.Helper()
	tk.Roster = 1
	tk.node.order(wire.Orders{Run: []wire.Assignment{tk.Assignment}, Programs: []wire.Program{tk.Program}, Rosters: []wire.Roster{roster}})
	return tk
}

func TestHolderAndHostfileOutlastAnUpgrade(t *testing.T) {
	other := otherBinary(t)
	bothWays(t, func(t *testing.T, n *node) {
		tk := n.command()
		tk.Script, tk.FirstOnly, tk.Key.Index, tk.Room.GPUs = "exit 1", true, 1, []int{3}
		if os.Geteuid() == 0 {
			tk.User = stranger
		}
		tk.sendWith(wire.Roster{Size: 2, Hostfile: "h slots=2\n", Local: []int{0, 1}, GPUs: []int{5, 3}})
		n.do(tk.exec("before", "printenv", "MUSTER_HOSTFILE"))
		path, pid := tk.followExec("before").toEnd().line(), tk.record().PID
		eventually(t, "it holds", func() bool {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
			return string(name) == "muster-holder\n"
		})
		must(t, syscall.Kill(pid, syscall.SIGHUP))

		n.upgrade(other)
		n.do(tk.exec("after", "sh", "-c", "echo $LOCAL_RANK $CUDA_VISIBLE_DEVICES; cat $MUSTER_HOSTFILE"))
		equal(t, "what an exec finds", tk.followExec("after").toEnd().all(), "1 5,3\nh slots=2\n")
		end := tk.stop(syscall.SIGTERM).endsWith(wire.Signalled, 143)
		equal(t, "the GPUs on record", fmt.Sprint(end.Room.GPUs), "[3]")
		equal(t, "whether the hostfile is left", exists(path), false)
	})
}

func TestListOfNodesAtTheKernelsLimit(t *testing.T) {
	n := newNode(t, EnforceNone)
	longest := limit.Argument - len("MUSTER_NODES=")
	for length, want := range map[int]int{longest: longest, longest + 1: 0} {
		tk := n.shell("echo ${#MUSTER_NODES}")
		tk.Env = []string{"MUSTER_NODES=inherited"}
		tk.sendWith(wire.Roster{Size: 1, Nodes: strings.Repeat("n", length), Local: []int{0}}).endsWith(wire.Exited, 0)
		equal(t, "its length", tk.read().line(), fmt.Sprint(want))
	}
}

func TestInheritedVariables(t *testing.T) {
	n := newNode(t, EnforceNone)
	for marks, want := range map[string]string{
		"":                                   "rank 1 gpus 2\n",
		"MUSTER_JOB_ID=9":                    "rank 1 gpus\n",
		"MUSTER_JOB_ID=9 MUSTER_HOSTFILE=/h": "rank gpus\n",
	} {
		tk := n.shell("echo rank $RANK gpus $CUDA_VISIBLE_DEVICES $MUSTER_ROLE $MUSTER_HOSTFILE")
		tk.Env = strings.Fields("RANK=1 CUDA_VISIBLE_DEVICES=2 MUSTER_ROLE=chief " + marks)
		equal(t, "beside "+marks, tk.run(), want)
	}
}
