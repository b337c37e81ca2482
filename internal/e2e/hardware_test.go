package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/muster/muster/api"
)

func hasLine(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(`(?m)^` + pattern + `$`).MatchString(text) {
		t.Errorf("no line matches %q in:\n%s", pattern, text)
	}
}

func TestWhatANodeOffers(t *testing.T) {
	t.Parallel()
	n, g := newNode(t, "n", "--config", "agent.yaml", "--resource", "ip=4,gpus=2", "--oversell", "2.5"), newGate(t)
	settings := "enforce: none\ncpus: 4\nmem: 4T\nnuma: best-effort\nresource: [ip=1, scratch=20G]"
	must(t, os.WriteFile(filepath.Join(n.dir, "agent.yaml"), []byte(settings), 0o600))
	n.start()
	n.apply("kind: Policy\nresources: {licence: 1}")
	n.started(n.submit(g.wait(), "--mem", "1G", "--gpus", "0.25", "--resource", "ip=3", "--resource", "licence=1", "--scratch", "5G"))

	status := get[api.Node](n.client, "node", "n").Status
	var sum api.NUMANode
	for _, node := range status.NUMA {
		sum.FreeCPUs, sum.Mem, sum.FreeGPUs = sum.FreeCPUs+node.FreeCPUs, sum.Mem+node.Mem, sum.FreeGPUs+node.FreeGPUs
	}
	equal(t, "free CPUs", sum.FreeCPUs, 3)
	equal(t, "free GPUs", sum.FreeGPUs, 1750)
	equal(t, "memory, in G", sum.Mem/api.GiB, 4096)
	equal(t, "counted resources that are shown as booked", len(status.Booked.Counted), 1)
	shown := n.ok("get", "node", "n")
	for _, line := range []string{`NUMA +FREE-CPUS +FREE-MEM +FREE-GPUS +FREE-CPUSET`, `[01] +- +- +\d+ +0.25 +-`, `scratch +5G/20G`, `ip +3/4`, `Oversell 2.5, NUMA policy best-effort`} {
		hasLine(t, shown, line)
	}
}

// The agent sees two NVIDIA cards on a PCI bus of the test's making, and loads a stand-in for their driver's library.
func TestGPUIsTakenOut(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n, fake := newNode(t, "n", append([]string{"--label", "gpu-vendor=green"}, rehearsal...)...), sharedDir(t)
	if out, err := exec.Command("cc", "-shared", "-fPIC", "-Wl,-z,lazy", "-o", fake+"/libnvidia-ml.so.1", "../gpus/testdata/nvml.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, pci := range []string{"0000:10:00.0", "0000:11:00.0"} {
		dir := filepath.Join(fake, "bus/pci/devices", pci)
		must(t, os.MkdirAll(dir, 0o755))
		for file, id := range map[string]string{"class": "0x030200", "vendor": "0x10de", "device": "0x1db1"} {
			must(t, os.WriteFile(filepath.Join(dir, file), []byte(id), 0o644))
		}
	}
	must(t, syscall.Mkfifo(fake+"/xid", 0o600))
	n.launchAfter("export FAKE_NVML="+fake+" LD_LIBRARY_PATH="+fake+"; mount --bind "+fake+"/bus /sys/bus; mount -t tmpfs none /proc/driver; muster topology >drawn", 0, n.agentArgs()...)
	drawn := readFile(filepath.Join(n.dir, "drawn"))
	contains(t, drawn, "GPU 1: NVIDIA Tesla V100-SXM2-16GB, 16G, at 0000:11:00.0\n└─ 2 NVLinks to GPU 0\n")

	n.ok("run", "--gpus", "2", "--require", "model in (p100,v100),gpu-vendor=green", "--", "true")
	must(t, os.WriteFile(fake+"/xid", []byte("79"), 0o600))
	eventually(t, "the GPU is out", func() bool { return n.nodes()[0].Status.Capacity.GPUs == api.GPU })
	contains(t, n.ok("get", "nodes"), "GPU 1 is out: the driver raised Xid 79")
	hasLine(t, n.ok("get", "node", "n"), `1 +Tesla V100-SXM2-16GB +16G +- +0 +the driver raised Xid 79`)
	equal(t, "the GPU that is left", n.ok("run", "--gpus", "1", "--", "printenv", "CUDA_VISIBLE_DEVICES"), "0")
}
