package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/utils/cpuset"
)

// cgroupOf returns the folder of a process's cgroup that has a controller's files, and whether that is of v2.
func cgroupOf(pid int, controller string) (dir string, v2 bool) {
	own := readFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if v1 := regexp.MustCompile(`(?m)^\d+:(?:\w+,)*` + controller + `(?:,\w+)*:(.*)$`).FindStringSubmatch(own); v1 != nil {
		return filepath.Join("/sys/fs/cgroup", controller, v1[1]), false
	}
	return filepath.Join("/sys/fs/cgroup", regexp.MustCompile(`(?m)^0::(.*)$`).FindStringSubmatch(own)[1]), true
}

func setting(dir, file string) string { return strings.TrimSpace(readFile(filepath.Join(dir, file))) }

// Each task fills a NUMA node, so that all of them are tried.
func TestEnforceSingleNUMANode(t *testing.T) {
	n, g := startEnforcing(t), newGate(t)
	lists, err := filepath.Glob("/sys/devices/system/node/node*/cpulist")
	must(t, err)
	nodeOf, size := map[string]string{}, 0
	for _, list := range lists {
		cpus, err := cpuset.Parse(strings.TrimSpace(readFile(list)))
		must(t, err)
		if cpus = cpus.Intersection(allowedCPUs(t, os.Getpid())); !cpus.IsEmpty() {
			nodeOf[cpus.String()], size = strings.TrimPrefix(filepath.Base(filepath.Dir(list)), "node"), cpus.Size()
		}
	}
	if os.Getenv("MUSTER_GUEST") != "" {
		equal(t, "the guest's NUMA nodes", len(nodeOf), 2)
	}
	const hold = `x=$(head -c 4000000 /dev/zero | tr '\0' x); `
	id := n.submit(hold+reportPID("pid.$MUSTER_TASK_INDEX")+g.wait(),
		"--array", fmt.Sprint("1-", len(nodeOf)), "--cpus", strconv.Itoa(size), "--mem", "64M", "--numa", "single-numa-node")
	for index := 1; index <= len(nodeOf); index++ {
		pid := atoi(t, awaitLine(t, filepath.Join(n.dir, fmt.Sprint("pid.", index))))
		cpus := allowedCPUs(t, pid).String()
		node, ok := nodeOf[cpus]
		if !ok {
			t.Fatalf("CPUs %s are not those of one NUMA node: %v", cpus, nodeOf)
		}
		contains(t, readFile(fmt.Sprintf("/proc/%d/status", pid)), "Mems_allowed_list:\t"+node+"\n")
		pages := map[string]int{}
		for line := range strings.Lines(readFile(fmt.Sprintf("/proc/%d/numa_maps", pid))) {
			if strings.Contains(line, " anon=") && !strings.Contains(line, " file=") {
				for _, count := range regexp.MustCompile(` N(\d+)=(\d+)`).FindAllStringSubmatch(line, -1) {
					pages[count[1]] += atoi(t, count[2])
				}
			}
		}
		t.Logf("CPUs %s are on node %s, and the pages by node are %v", cpus, node, pages)
		if len(pages) != 1 || pages[node]*os.Getpagesize() < 4_000_000 {
			t.Errorf("its pages are not all on node %s", node)
		}
	}
	g.open(t)
	n.ok("wait", id)
}

func TestEnforceClasses(t *testing.T) {
	n := startEnforcing(t)
	start := func(name string, flags ...string) (id string, pid int) {
		id = n.submit(reportPID(name)+"exec sleep 1000", flags...)
		return id, atoi(t, awaitLine(t, filepath.Join(n.dir, name)))
	}
	_, owner := start("owner", "--mem", "16M")
	service, latency := start("latency", "--class", "latency", "--cpus", "0.5", "--mem", "64M")
	scavenging, scavenger := start("scavenger", "--class", "scavenger", "--cpus", "1", "--mem", "32M")
	n.stop(syscall.SIGKILL)
	n.start()

	equal(t, "the scavenger's CPUs", allowedCPUs(t, scavenger).String(), allowedCPUs(t, owner).Union(allowedCPUs(t, latency)).String())
	equal(t, "the scavenger's OOM score", setting(fmt.Sprint("/proc/", scavenger), "oom_score_adj"), "1000")
	if score := atoi(t, setting(fmt.Sprint("/proc/", latency), "oom_score_adj")); score > atoi(t, setting(fmt.Sprint("/proc/", owner), "oom_score_adj")) {
		t.Errorf("the latency task's OOM score is %d, above a batch task's", score)
	}
	idleCPU, v2 := cgroupOf(scavenger, "cpu")
	idleMemory, _ := cgroupOf(scavenger, "memory")
	highCPU, _ := cgroupOf(latency, "cpu")
	highMemory, _ := cgroupOf(latency, "memory")
	want := [][3]string{
		{idleCPU, "cpu.idle", "1"}, {idleCPU, "cpu.cfs_quota_us", "100000"},
		{idleMemory, "memory.limit_in_bytes", "33554432"},
		{highCPU, "cpu.shares", "51200"}, {highMemory, "memory.swappiness", "0"},
	}
	if v2 {
		want = [][3]string{
			{idleCPU, "cpu.idle", "1"}, {idleCPU, "cpu.max", "100000 100000"}, {idleMemory, "memory.max", "33554432"},
			{highCPU, "cpu.weight", "5000"}, {highMemory, "memory.min", "67108864"}, {filepath.Dir(highMemory), "memory.min", "67108864"},
		}
	}
	for _, w := range want {
		equal(t, filepath.Join(w[0], w[1]), setting(w[0], w[1]), w[2])
	}

	n.ok("cancel", service, scavenging)
	equal(t, "the scavenger's exit status", n.try("wait", scavenging).code, 128+int(syscall.SIGTERM))
	eventually(t, "its cgroup is gone", func() bool { return setting(idleCPU, "cpu.idle") == "" })
	if v2 {
		eventually(t, "nothing is protected", func() bool { return setting(filepath.Dir(highMemory), "memory.min") == "0" })
	}
}

func TestEnforceScratch(t *testing.T) {
	n := startEnforcing(t)
	out := n.as(65534).ok("run", "--scratch", "1M", "--chdir", "@scratch", "--", "sh", "-c", `touch file; stat -c '%u %a' "$MUSTER_SCRATCH"; pwd`)
	mode, dir, _ := strings.Cut(out, "\n")
	equal(t, "its owner and mode", mode, "65534 700")
	n.ok("wait", "1")
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		t.Errorf("%s is left: %v", dir, err)
	}
}
