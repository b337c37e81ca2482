package runner

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"

	"github.com/muster/muster/internal/wire"
)

const sleeper = "echo $$; exec sleep 1000"

func TestScavengersOwnNothing(t *testing.T) {
	n := confinedNode(t)
	all := cpuset.New(n.config.CPUs...).String()
	scavenge := func() int {
		tk := n.shell(sleeper)
		tk.Room.Class = "scavenger"
		return tk.start().follow().pid()
	}
	before := scavenge()
	owner := n.shell(sleeper)
	owner.Room.CPUs = n.config.CPUs
	owner.start()
	after := scavenge()
	n.restart()
	n.repairDrift()
	equal(t, "their CPUs", affinity(t, before)+" "+affinity(t, after), all+" "+all)
	equal(t, "repairs", n.logged.count("repaired"), 0)

	attr, err := unix.SchedGetAttr(after, 0)
	must(t, err)
	equal(t, "its policy", attr.Policy, unix.SCHED_IDLE)
	io, _, _ := unix.Syscall(unix.SYS_IOPRIO_GET, 1, uintptr(after), 0)
	equal(t, "its I/O class", io>>13, 3)
	score, err := os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", after))
	must(t, err)
	equal(t, "its OOM score", string(score), "1000\n")
}

func TestOrderOfTheOOMKiller(t *testing.T) {
	var scores []int
	r := Runner{hostMem: 1000 << 20}
	held, growing := wire.Room{Mem: 100 << 20, Limit: 100 << 20}, wire.Room{Mem: 100 << 20, Limit: 900 << 20, Limited: true}
	as := func(class string, room wire.Room) *attempt {
		room.Class = class
		return &attempt{record: wire.Attempt{Room: room}}
	}
	protected := as("", growing)
	protected.terms.Protected = true
	for _, a := range []*attempt{
		as("latency", held), as("", held), protected, as("latency", wire.Room{}),
		as("", wire.Room{Mem: 900 << 20}), as("", growing), as("", wire.Room{Mem: 1 << 20}), as("scavenger", held),
	} {
		scores = append(scores, r.oomScore(a))
	}
	if !slices.IsSorted(scores) || len(slices.Compact(slices.Clone(scores))) != len(scores) {
		t.Errorf("the scores are %v, and should rise", scores)
	}
}

func TestOversoldFractions(t *testing.T) {
	n := confinedNode(t)
	cpus := n.config.CPUs
	if len(cpus) < 2 {
		t.Skip("this needs two CPUs")
	}
	var pids []int
	for range 4 {
		tk := n.shell(sleeper)
		tk.Room.MilliCPUs = 1500
		pids = append(pids, tk.start().follow().pid())
	}
	owner := n.shell(sleeper)
	owner.Room.CPUs = cpus[1:]
	owner.start()
	for _, pid := range pids {
		equal(t, "the CPUs of a fraction", affinity(t, pid), fmt.Sprint(cpus[0]))
	}
	owner.stop(syscall.SIGKILL).end()
	eventually(t, "every CPU is back", func() bool { return affinity(t, pids[3]) == cpuset.New(cpus...).String() })
}

func TestRoomOutlastsTheAgent(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell(sleeper)
	tk.Room = wire.Room{MilliCPUs: 500, Mem: 32 << 20, GPUs: []int{0}, GPUShare: 250, Mems: []int{0}, Class: "latency", Scratch: 1 << 20, Limit: 64 << 20}
	tk.start()
	n.restart()
	equal(t, "the room of its end", fmt.Sprint(tk.stop(syscall.SIGKILL).end().Room), fmt.Sprint(tk.Room))
	tk.acknowledge()
	equal(t, "the room in the history", fmt.Sprint(tk.record().Room), fmt.Sprint(tk.Room))
}

func TestReplicasKeepTheirLastAttempts(t *testing.T) {
	n := newNode(t, EnforceNone)
	replica, other := n.shell("echo $MUSTER_SERVICE"), n.shell("echo $MUSTER_SERVICE")
	replica.Service, other.Env = "web", []string{"MUSTER_SERVICE=inherited"}
	kept := func(tk *task) []wire.Attempt {
		return n.ask(wire.Call{Attempts: &wire.AttemptsCall{Job: tk.Job, To: math.MaxInt}}).Attempts
	}
	for attempt := 1; attempt <= 12; attempt++ {
		for _, tk := range []*task{replica, other} {
			tk.Key.Attempt = attempt
			equal(t, "its service", tk.run(), tk.Service+"\n")
			if attempt == 12 {
				n.restart()
			}
			tk.acknowledge()
		}
	}
	eventually(t, "the oldest are gone", func() bool { return len(kept(replica)) == 10 })
	equal(t, "the first that is kept", kept(replica)[0].Key.Attempt, 3)
	files, err := filepath.Glob(strings.TrimSuffix(n.store(n.link.Pool).Output(replica.Key), "12") + "*")
	must(t, err)
	equal(t, "files of output", len(files), 10)
	equal(t, "the attempts of a job", len(kept(other)), 12)
}

func TestMeterRisesAtOnceAndFallsSlowly(t *testing.T) {
	m := meter{nodeMem: 1000}
	var told []string
	for _, now := range []wire.Used{
		{MilliCPUs: 40, Mem: 9}, {MilliCPUs: 800, Mem: 9}, {MilliCPUs: 840, Mem: 18}, {MilliCPUs: 800, Mem: 19}, {}, {}, {}, {}, {}, {}, {}, {},
	} {
		if m.note(now) {
			told = append(told, fmt.Sprint(m.used))
		}
	}
	equal(t, "what is told", strings.Join(told, ""), "{800 9}{800 19}{400 0}{200 0}{100 0}{50 0}{0 0}")
}

func TestUseIsMeasured(t *testing.T) {
	sampleEvery(t, 25*time.Millisecond)
	if used := newNode(t, EnforceNone).greeting.Report.Used; used != nil {
		t.Errorf("a node without cgroups has measured %+v", *used)
	}
	n := confinedNode(t)
	equal(t, "the use of an empty node", *n.greeting.Report.Used, wire.Used{})
	awaitUse := func(what string, holds func(wire.Used) bool) {
		n.awaitReport(what, func() bool { return len(n.used) > 0 && holds(n.used[len(n.used)-1]) })
	}
	idle := func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return n.sampling.timer == nil
	}
	const hog = `x=$(head -c 8000000 /dev/zero | tr '\0' x); echo ready; while :; do :; done`
	scavenger, owner := n.command("sh", "-c", hog), n.command("sh", "-c", hog)
	scavenger.Room = wire.Room{MilliCPUs: 500, Class: "scavenger"}
	scavenger.start()
	eventually(t, "the scavenger is sampled", func() bool { return scavenger.samples() > 2*meterEvery })
	n.control()
	equal(t, "the use of a node with only a scavenger", *n.greeting.Report.Used, wire.Used{})

	owner.start().follow().line()
	awaitUse("it is measured", func(u wire.Used) bool { return u.MilliCPUs >= cpuStep && u.Mem >= 7_000_000 })
	n.restart()
	if used := *n.greeting.Report.Used; used.MilliCPUs == 0 || used.Mem < 7_000_000 {
		t.Errorf("the next agent begins with %+v", used)
	}
	owner.stop(syscall.SIGKILL).end()
	awaitUse("nothing is used", func(u wire.Used) bool { return u == wire.Used{} })
	scavenger.stop(syscall.SIGKILL).end()
	eventually(t, "no timer is left", idle)
}

func TestShortTasksCount(t *testing.T) {
	sampleEvery(t, time.Hour/meterEvery)
	n := confinedNode(t)
	used := n.command("true").send().end().Usage.CPUTime
	n.mu.Lock()
	defer n.mu.Unlock()
	equal(t, "what the next measurement starts with", n.meter.ended, 1000*float64(used)/float64(time.Hour))
}
