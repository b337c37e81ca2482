package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// meetCommand is the argument with which the test binary is a member of a gang.
const meetCommand = "meet"

// meet has the first member print what each was told, as they say it over the network.
func meet() error {
	hostfile, err := os.ReadFile(os.Getenv("MUSTER_HOSTFILE"))
	if err != nil {
		return err
	}
	told := os.ExpandEnv("$RANK on $MUSTER_NODE=$MUSTER_NODE_RANK is $LOCAL_RANK/$LOCAL_WORLD_SIZE of $WORLD_SIZE on $MUSTER_NODES ") + strconv.Quote(string(hostfile)) + "\n"
	address := net.JoinHostPort(os.Getenv("MASTER_ADDR"), os.Getenv("MASTER_PORT"))
	if os.Getenv("RANK") != "0" {
		for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
			if conn, err := net.Dial("tcp", address); err == nil {
				_, err = io.WriteString(conn, told)
				return err
			} else if time.Now().After(deadline) {
				return err
			}
		}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	all := []string{told}
	for strconv.Itoa(len(all)) != os.Getenv("WORLD_SIZE") {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		line, _ := bufio.NewReader(conn).ReadString('\n') // the test reads it
		all = append(all, line)
	}
	slices.Sort(all)
	fmt.Print("met at ", os.Getenv("MASTER_ADDR"), "\n", strings.Join(all, ""))
	return nil
}

func (c client) awaitRunning(id string, n int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint(n, " tasks of job ", id, " have processes"), func() bool {
		return len(slices.DeleteFunc(c.tasks(id), func(t api.Task) bool { return t.State != api.Running || t.PID == 0 })) == n
	})
}

func (c client) output(id string, index int) string { return c.ok("logs", fmt.Sprint(id, ".", index)) }

func TestGangMeets(t *testing.T) {
	t.Parallel()
	// The pool chooses the port, so the addresses are this process's own.
	host := func(name string) string {
		return fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()>>8%250, os.Getpid()%256, name[0])
	}
	start := func(name string, flags ...string) *node {
		return startNode(t, name, slices.Concat(rehearsal, []string{"--listen", host(name) + ":0"}, flags)...)
	}
	a := start("a")
	start("b", "--join", a.ok("token"))
	start("c", "--join", a.ok("token", "--worker"))
	self, err := os.Executable()
	must(t, err)

	id := a.ok("submit", "--tasks", "5", "--nodes", "3", "--", self, meetCommand)
	a.ok("wait", id)
	tasks := a.tasks(id)
	x, y, z := tasks[0].Node, tasks[2].Node, tasks[4].Node
	shared := fmt.Sprintf("of 5 on %s,%s,%s %q", x, y, z, host(x)+" slots=2\n"+host(y)+" slots=2\n"+host(z)+" slots=1\n")
	equal(t, "what they were told", a.output(id, 0), strings.Join([]string{
		"met at " + host(x),
		"0 on " + x + "=0 is 0/2 " + shared, "1 on " + x + "=0 is 1/2 " + shared,
		"2 on " + y + "=1 is 0/2 " + shared, "3 on " + y + "=1 is 1/2 " + shared,
		"4 on " + z + "=2 is 0/1 " + shared,
	}, "\n"))
	contains(t, a.ok("run", "--tasks", "2", "--require", "node=c", "--", self, meetCommand), "met at "+host("c")+"\n")
}

// One node hears of the gang only from the next leader, when the other members have ended.
func TestLateOrdersSayTheSame(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	leader, others := p.split()
	id := leader.submit("echo $WORLD_SIZE $MUSTER_NODES $MASTER_ADDR:$MASTER_PORT; cat $MUSTER_HOSTFILE", "--nodes", "3", "--hold")
	must(t, others[0].agent.Process.Signal(syscall.SIGSTOP))
	leader.ok("release", id)
	eventually(t, "two members have ended", func() bool { return leader.status(id).Counts.Succeeded == 2 })
	others[0].stop(syscall.SIGKILL)
	leader.stop(syscall.SIGKILL)
	others[0].start()
	leader.start()
	leader.ok("wait", id)
	contains(t, leader.output(id, 0), "3 ")
	for index := range 3 {
		equal(t, "what a member was told", leader.output(id, index), leader.output(id, 0))
	}
}

func TestFailedMemberRestartsTheGang(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	g := newGate(t)
	script := `[ $MUSTER_ATTEMPT = 2 ] && exit; [ $RANK = 1 ] || exec sleep 1000; ` + g.wait() + "; exit 3"
	retried := p[0].submit(script, "--nodes", "3", "--retries", "1", "--retry-delay", "0s")
	once := p[0].submit(script, "--nodes", "3")
	p[0].awaitRunning(retried, 3)
	p[0].awaitRunning(once, 3)
	first := append(p[0].tasks(retried), p[0].tasks(once)...)
	g.open(t)

	p[1].ok("wait", retried)
	for _, task := range p[1].tasks(retried) {
		equal(t, "attempt", task.Attempt, 2)
	}
	equal(t, "exit status without a retry", p[1].try("wait", once).code, 3)
	for index, reason := range []api.Reason{api.ReasonGang, api.ReasonExit, api.ReasonGang} {
		equal(t, "reason", p[1].tasks(once)[index].Reason, reason)
	}
	equal(t, "a first attempt is alive", slices.ContainsFunc(first, func(t api.Task) bool { return alive(t.PID) }), false)
}

func TestLaunchFirst(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	g, output := newGate(t), filepath.Join(sharedDir(t), "output")
	must(t, os.WriteFile(output, []byte("stale\n"), 0o644))
	script := "trap 'echo signalled' USR1; PATH=/usr/bin:/bin; echo ran as $RANK; " + g.wait()
	id := p[0].ok("submit", "--nodes", "3", "--launch", "first", "--output", output, "--env", "PATH=/nowhere", "--", "/bin/sh", "-c", script)
	p[0].awaitRunning(id, 3)
	eventually(t, "the program has begun", func() bool { return readFile(output) == "ran as 0\n" })
	for _, task := range p[0].tasks(id)[1:] {
		eventually(t, "the others hold", func() bool { return readFile(fmt.Sprintf("/proc/%d/comm", task.PID)) == "muster-holder\n" })
	}
	p[0].ok("signal", "USR1", id)
	eventually(t, "the program has the signal", func() bool { return strings.Contains(readFile(output), "signalled") })

	holder := p[0].tasks(id)[2]
	inside := strings.Fields(p[1].ok("exec", id+".2", "--", "/bin/sh", "-c", "echo $RANK $MUSTER_NODE $MUSTER_HOSTFILE"))
	equal(t, "where exec runs", inside[0]+" "+inside[1], "2 "+holder.Node)
	equal(t, "the hostfile", readFile(inside[2]), strings.Repeat("127.0.0.1 slots=1\n", 3))
	g.open(t)
	p[2].ok("wait", id)
	equal(t, "the holder is alive", alive(holder.PID), false)
	equal(t, "the hostfile afterwards", readFile(inside[2]), "")
	equal(t, "runs of the program", strings.Count(readFile(output), "ran as"), 1)
}

func TestElasticGangGrows(t *testing.T) {
	t.Parallel()
	p := startPool(t, rehearsal...)
	gates := map[string]gate{"b": newGate(t), "c": newGate(t)}
	for name, g := range gates {
		p[0].started(p[0].submit(g.wait(), "--cpus", "4", "--require", "node="+name))
	}
	end := newGate(t)
	id := p[0].submit("echo $RANK of $WORLD_SIZE on $MUSTER_NODES; "+end.wait(), "--tasks", "3", "--min-tasks", "1", "--cpus", "4")
	p[0].awaitRunning(id, 1)
	gates["c"].open(t)
	p[0].awaitRunning(id, 2)
	gates["b"].open(t)
	p[0].awaitRunning(id, 3)
	end.open(t)
	p[0].ok("wait", id)
	for index, want := range []string{"0 of 1 on a", "1 of 2 on a,c", "2 of 3 on a,c,b"} {
		equal(t, "output", p[0].output(id, index), want)
	}
}

func TestRolesAndNestedJobs(t *testing.T) {
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	a.apply(fmt.Sprintf(`
kind: Job
script: echo $MUSTER_ROLE $RANK $1
args: [by script]
roles:
  - {name: worker, tasks: 2}
  - {name: chief, command: [%s, run, --, sh, -c, 'echo job $MUSTER_JOB_ID:$RANK$WORLD_SIZE$MASTER_ADDR$MUSTER_NODES$MUSTER_ROLE']}
`, binary))
	a.ok("wait", "1")
	for index, want := range []string{"worker 0 by script", "worker 1 by script", "job 2:"} {
		equal(t, "output", a.output("1", index), want)
	}
	equal(t, "a user's own RANK", a.ok("run", "--env", "RANK=7", "--", "printenv", "RANK"), "7")
}

// The cards exist only in a sysfs that is bound over the agent's own.
func TestGPUsAreHandedOut(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n := newNode(t, "a", rehearsal...)
	for bus, vendor := range []string{"0x10de", "0x10de", "0x1a03", "0x10de", "0x10de"} { // the third drives a console
		dir := filepath.Join(n.dir, fmt.Sprintf("bus/pci/devices/0000:0%d:00.0", bus+1))
		must(t, os.MkdirAll(dir, 0o755))
		for name, value := range map[string]string{"class": "0x030000", "vendor": vendor, "device": "0x2330"} {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(value+"\n"), 0o644))
		}
	}
	n.launchAfter("mount -o bind bus /sys/bus", 0, n.agentArgs()...)
	equal(t, "GPUs", n.nodes()[0].Status.Capacity.GPUs, 4*api.GPU)

	const show = `echo "[${CUDA_VISIBLE_DEVICES-unset}]" $CUDA_DEVICE_ORDER`
	g := newGate(t)
	first := n.submit(show+"; "+g.wait(), "--gpus", "1")
	n.started(first)
	equal(t, "without GPUs", n.ok("run", "--env", "CUDA_VISIBLE_DEVICES=0", "--", "sh", "-c", show), "[] PCI_BUS_ID")
	gang := n.submit(show, "--gpus", "1", "--tasks", "2")
	n.ok("wait", gang)
	for index := range 2 {
		equal(t, "in a gang", n.output(gang, index), "[1,2] PCI_BUS_ID")
		equal(t, "a member's own", fmt.Sprint(n.tasks(gang)[index].GPUs), fmt.Sprint([]int{index + 1}))
	}
	// Only the node remembers an array's successes.
	array := n.submit(show, "--gpus", "3", "--array", "0-1")
	n.ok("wait", array)
	equal(t, "in an array", n.output(array, 1), "[1,2,3] PCI_BUS_ID")
	equal(t, "of an ended task", fmt.Sprint(n.tasks(array)[1].GPUs, n.tasks(array)[1].Resources.GPUs), "[1 2 3] 3")
	g.open(t)
	n.ok("wait", first)
	equal(t, "alone", n.ok("logs", first), "[0] PCI_BUS_ID")
}
