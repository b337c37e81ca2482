package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

// inMounts runs a line of shell among the agent's mounts.
func (n *node) inMounts(script string) {
	n.t.Helper()
	if out, err := exec.Command("nsenter", "--mount", "--target", fmt.Sprint(n.agent.Process.Pid), "sh", "-ec", script).CombinedOutput(); err != nil {
		n.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestDoctorOnTheKernel(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n := newNode(t, "n", "--cpus", "1")
	restart := func(setUp string) {
		n.stop(syscall.SIGTERM)
		eventually(t, "the keeper, which has the old mounts, exits", func() bool { return n.keeper() == 0 })
		n.launchAfter(setUp, 0, n.agentArgs()...)
	}
	const hideCgroups = "mount -t tmpfs none /sys/fs/cgroup"
	n.launchAfter(hideCgroups, 0, n.agentArgs()...)
	n.finds(api.CheckCgroups, api.SeverityFault, "not held to cpuset, cpu, memory", "no cgroup file system is mounted")
	n.finds(api.CheckBTF, api.SeverityWarning, "procfs", "v2 tree")

	restart(`for d in $(awk '$3 ~ /^cgroup/ {print $2}' /proc/self/mounts); do mount -o remount,bind,ro $d; done`)
	n.finds(api.CheckCgroups, api.SeverityWarning, "not held to cpuset, cpu, memory", "as in a container")
	n.ok("doctor")

	restart("mount -t tmpfs none /sys/kernel/btf")
	n.mended(api.CheckCgroups)
	n.finds(api.CheckBTF, api.SeverityWarning, "no BTF", "CONFIG_DEBUG_INFO_BTF")
	n.ok("doctor")

	restart("true")
	n.mended(api.CheckBTF, "eBPF can measure tasks on 1 node")
	n.as(4242).ok("doctor")
	n.inMounts(hideCgroups)
	n.finds(api.CheckCgroups, api.SeverityFault, "has lost its cgroups")
	n.inMounts("umount /sys/fs/cgroup")
	n.mended(api.CheckCgroups)
	n.ok("run", "--", "true")
}

func TestDoctorOnAPlainUsersPool(t *testing.T) {
	t.Parallel()
	n := newNode(t, "n")
	if os.Geteuid() == 0 {
		n.client = n.as(4242)
	}
	n.start()
	n.finds(api.CheckCgroups, api.SeverityWarning, "not root, so it runs only the jobs of")
	n.finds(api.CheckBTF, api.SeverityWarning, "procfs")
	n.ok("doctor")
}

func TestDoctorWithoutAnAgent(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n := newNode(t, "n")
	doctor := n.command(t.Context(), "doctor", "--data-dir", "data")
	const setUp = "mount -t tmpfs none /sys/fs/cgroup; mount -t tmpfs none /sys/kernel/btf; mkdir data; mount -t tmpfs -o size=1M none data; cat /dev/zero >data/filler"
	doctor.Path, doctor.Args = "/bin/sh", append([]string{"sh", "-c", setUp + `; exec "$@"`, "sh"}, doctor.Args...)
	doctor.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	out, _ := doctor.Output() // its exit status is checked next
	equal(t, "exit status", doctor.ProcessState.ExitCode(), 1)
	for _, line := range []string{`fault +agent`, `fault +cgroups`, `warning +btf`, `fault +disk`, `.*/data, has 0 free of 1M.*`} {
		hasLine(t, string(out), line)
	}
	equal(t, "findings on the host as it is", hasFinding(n.diagnose("--data-dir", "data"), api.CheckCgroups, api.SeverityOK), true)
}

// The worker's disks are broken, and the doctor is asked on another node.
func TestDoctorOnDisks(t *testing.T) {
	needRoot(t)
	t.Parallel()
	a := startNode(t, "a", rehearsal...)
	w := newNode(t, "w", append([]string{"--scratch-dir", "scratch"}, joining(a, "--worker")...)...)
	w.launchAfter("mkdir data scratch; mount -t tmpfs -o size=10M none data; mount -t tmpfs -o size=10M,nr_inodes=100 none scratch", 0, w.agentArgs()...)
	filler, scratch := w.dataDir()+"/filler", w.dir+"/scratch"
	// The machine's own disk may be short too.
	mended := func() {
		t.Helper()
		eventually(t, "w's disks are well", func() bool {
			return !slices.ContainsFunc(a.diagnose(), func(d api.Diagnosis) bool { return d.Check == api.CheckDisk && slices.Contains(d.Nodes, "w") })
		})
	}
	mended()
	w.inMounts("head -c 9300K /dev/zero >" + filler)
	a.finds(api.CheckDisk, api.SeverityWarning, "w: the data directory", "free of 10M")
	w.inMounts("cat /dev/zero >>" + filler + " || true")
	a.finds(api.CheckDisk, api.SeverityFault, "w: the data directory, "+w.dataDir()+", has 0 free of 10M")
	w.inMounts("rm " + filler + "; cd " + scratch + "; touch $(seq 100) || true")
	a.finds(api.CheckDisk, api.SeverityFault, "w: the scratch directory", "0 inodes free of 100")
	w.inMounts("cd " + scratch + "; rm [0-9]*; mount -o remount,ro " + scratch)
	a.finds(api.CheckDisk, api.SeverityFault, "w: cannot write in the scratch directory", "read-only")
	w.inMounts("mount -o remount,rw " + scratch)
	mended()
	a.stop(syscall.SIGTERM)
	w.mended(api.CheckDisk)
}

// The agent sees a card on a PCI bus of the test's making, and loads a stand-in for its driver's library.
func TestDoctorOnGPUs(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n, fake := newNode(t, "n", rehearsal...), sharedDir(t)
	const card = "bus/pci/devices/0000:11:00.0"
	build := exec.Command("sh", "-ec", `cc -shared -fPIC -Wl,-z,lazy -o $0/libnvidia-ml.so.1 ../gpus/testdata/nvml.c; cd $0; mkfifo xid
		mkdir -p $1; cd $1; echo 0x030200 >class; echo 0x10de >vendor; echo 0x1db1 >device`, fake, card)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	setUp := fmt.Sprintf("export FAKE_NVML=%s LD_LIBRARY_PATH=%[1]s; mount --bind %[1]s/bus /sys/bus; mount -t tmpfs none /proc/driver", fake)
	n.launchAfter(setUp, 0, n.agentArgs()...)
	n.wellNow(api.CheckGPUs)
	must(t, os.WriteFile(fake+"/xid", []byte("79"), 0o600))
	n.finds(api.CheckGPUs, api.SeverityWarning, "1 of 1 GPU taken out", "Xid 79")
	n.stop(syscall.SIGTERM)
	n.launchAfter(setUp, 0, n.agentArgs()...)
	n.mended(api.CheckGPUs, "1 GPU")
}

// A process in a frozen cgroup of v1 takes no signal.
func TestDoctorOnAStuckTask(t *testing.T) {
	needRoot(t)
	t.Parallel()
	_, own, found := strings.Cut(readFile("/proc/self/cgroup"), ":freezer:")
	if !found {
		t.Skip("only the freezer of cgroup v1 holds off SIGKILL")
	}
	n := startNode(t, "n", rehearsal...)
	id := n.submit("exec sleep 1000")
	pid := fmt.Sprint(n.started(id).PID)
	freezer := filepath.Join("/sys/fs/cgroup/freezer", strings.Fields(own)[0], "muster-test-doctor-"+pid)
	state := filepath.Join(freezer, "freezer.state")
	must(t, os.Mkdir(freezer, 0o755))
	t.Cleanup(func() {
		eventually(t, "the freezer is gone", func() bool { return os.WriteFile(state, []byte("THAWED"), 0) == nil && os.Remove(freezer) == nil })
	})
	must(t, os.WriteFile(filepath.Join(freezer, "cgroup.procs"), []byte(pid), 0))
	eventually(t, "it is frozen", func() bool { return os.WriteFile(state, []byte("FROZEN"), 0) == nil && readFile(state) == "FROZEN\n" })
	n.ok("cancel", "--now", id)
	n.finds(api.CheckStuckTasks, api.SeverityFault, "task "+id+".0 has outlived SIGKILL", "pid "+pid)
	must(t, os.WriteFile(state, []byte("THAWED"), 0))
	n.mended(api.CheckStuckTasks)
}

// Two agents have a network of their own, in which both want the default port.
func TestDoctorOnAPortThatFellBack(t *testing.T) {
	needRoot(t)
	t.Parallel()
	first, second := newNode(t, "first", rehearsal...), newNode(t, "second", rehearsal...)
	args := func(n *node) []string {
		all := n.agentArgs()
		at := slices.Index(all, "--http")
		return slices.Delete(all, at, at+2)
	}
	first.launchAfter("true", syscall.CLONE_NEWNET, args(first)...)
	first.mended(api.CheckHTTP, "are at 127.0.0.1:7412")
	agent := second.command(context.Background(), args(second)...)
	agent.Path, agent.Args = "/usr/bin/nsenter", append([]string{"nsenter", "--net", "--target", fmt.Sprint(first.agent.Process.Pid)}, agent.Args...)
	second.launch(agent)
	second.awaitReady()
	second.finds(api.CheckHTTP, api.SeverityOK, "port 7412 was taken", "--http")
}
