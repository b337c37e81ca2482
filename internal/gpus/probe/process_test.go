package probe

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/gpus"
	"github.com/muster/muster/topology"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == gpus.Command {
		os.Exit(Main(os.Args[2:]))
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

// fakeHost makes a folder that is the root of a machine with two GPUs, holds their driver's library, and steers that.
func fakeHost(t *testing.T) (root string, found []topology.GPU) {
	root = t.TempDir()
	if out, err := exec.Command("cc", "-shared", "-fPIC", "-Wl,-z,lazy", "-o", root+"/libnvidia-ml.so.1", "../testdata/nvml.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Setenv("LD_LIBRARY_PATH", root)
	t.Setenv("FAKE_NVML", root)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	write(t, root+"/proc/meminfo", "MemTotal: 1048576 kB\n")
	write(t, root+"/proc/cpuinfo", "processor: 0\n\n")
	write(t, root+"/sys/devices/system/cpu/cpu0/topology/core_id", "0")
	for _, pci := range []string{"0000:10:00.0", "0000:11:00.0"} {
		for file, id := range map[string]string{"class": "0x030200", "vendor": "0x10de", "device": "0x1db1"} {
			write(t, filepath.Join(root, "sys/bus/pci/devices", pci, file), id)
		}
	}
	machine, err := topology.Discover(root)
	must(t, err)
	return root, machine.GPUs
}

func TestThroughALibrary(t *testing.T) {
	root, found := fakeHost(t)
	driver := gpus.NewDriver()
	v100 := func(pci, device string, links ...int) gpus.GPU {
		gpu := topology.GPU{PCI: pci, Vendor: "NVIDIA", Model: "Tesla V100-SXM2-16GB", NUMA: -1, Mem: 16 << 30, Devices: []string{device}}
		return gpus.GPU{GPU: gpu, NVLinks: links}
	}
	want := []gpus.GPU{v100("0000:10:00.0", "/dev/nvidia1", 0, 2), v100("0000:11:00.0", "/dev/nvidia0", 2, 0)}
	got, err := driver.Describe(t.Context(), found)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}

	write(t, root+"/crash", "")
	got, err = driver.Describe(t.Context(), found)
	if diff := cmp.Diff(gpus.Of(found), got); !strings.Contains(fmt.Sprint(err), "nvmlThatNobodyHas") || diff != "" {
		t.Errorf("with a symbol missing: %v\n%s", err, diff)
	}

	write(t, root+"/hang", "")
	driver.Patience = 100 * time.Millisecond
	if got, err = driver.Describe(t.Context(), found); err != nil || got[1].Fault != "the nvidia driver does not answer" {
		t.Errorf("with a driver that hangs: %+v, %v", got, err)
	}

	must(t, os.Remove(root+"/hang"))
	must(t, os.Remove(root+"/crash"))
	driver.Patience = time.Minute
	got, err = driver.Describe(t.Context(), found)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("once it is well again: %v\n%s", err, diff)
	}
}

func TestWatch(t *testing.T) {
	root, found := fakeHost(t)
	must(t, syscall.Mkfifo(root+"/xid", 0o600))
	w := gpus.NewWatcher(gpus.NewDriver(), slog.New(slog.NewTextHandler(t.Output(), nil)))
	w.Root, w.Every, w.Quarantine = root, 20*time.Millisecond, 500*time.Millisecond
	first, err := w.Driver.Describe(t.Context(), found)
	must(t, err)
	changes := make(chan []gpus.GPU, 100)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() { w.Watch(t.Context(), first, func(now []gpus.GPU) { changes <- now }) })
	await := func(fault string) {
		t.Helper()
		want := first[1]
		want.Fault = fault
		for deadline, diff := time.After(time.Minute), "nothing has changed"; diff != ""; {
			select {
			case got := <-changes:
				diff = cmp.Diff(want, got[1]) + got[0].Fault
			case <-deadline:
				t.Fatal(diff)
			}
		}
	}
	write(t, root+"/xid", "79")
	await("the driver raised Xid 79")
	await("")
	write(t, root+"/lost", "")
	await("it has fallen off the bus")
	must(t, os.Remove(root+"/lost"))
	await("")
	must(t, os.Rename(root+"/sys/bus/pci/devices/0000:11:00.0", root+"/unplugged"))
	await("it is gone from the PCI bus")
}
