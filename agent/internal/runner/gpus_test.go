package runner

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/wire"
)

// withGPUs gives the node three, whose nodes are harmless devices. The last two share one more.
func (n *node) withGPUs() {
	node := func(name string, minor uint32) string {
		path := filepath.Join(n.work, name)
		must(n.t, unix.Mknod(path, unix.S_IFCHR|0o666, int(unix.Mkdev(1, minor))))
		return path
	}
	common := node("common", 9)
	n.config.GPUDevices = [][]string{{node("gpu0", 5)}, {node("gpu1", 7), common}, {node("gpu2", 8), common}}
	n.restart()
}

const showGPUs = `for f in gpu0 gpu1 gpu2 common /dev/null; do (: <$f) 2>/dev/null && printf y || printf n; done
	echo " cuda=$CUDA_VISIBLE_DEVICES node=$MUSTER_GPUS share=$MUSTER_GPU_SHARE"`

func TestGPUsAreHidden(t *testing.T) {
	n := confinedNode(t)
	n.withGPUs()
	for _, c := range []struct {
		room wire.Room
		gang []int
		want string
	}{
		{want: "nnnny cuda= node= share="},
		{room: wire.Room{GPUs: []int{0}}, want: "ynnny cuda=0 node=0 share="},
		{room: wire.Room{GPUs: []int{1, 2}}, want: "nyyyy cuda=0,1 node=1,2 share="},
		{room: wire.Room{GPUs: []int{2}, GPUShare: 250}, want: "nnyyy cuda=0 node=2 share=0.25"},
		{room: wire.Room{GPUs: []int{2}}, gang: []int{2, 0}, want: "ynyyy cuda=1,0 node=2,0 share="},
		{room: wire.Room{GPUs: []int{1}, GPUShare: 500}, gang: []int{1, 1}, want: "nynyy cuda=0 node=1 share=0.5"},
	} {
		tk := n.command("sh", "-c", showGPUs)
		tk.Room, tk.Env = c.room, []string{"MUSTER_GPU_SHARE=inherited"}
		if c.gang != nil {
			tk.sendWith(wire.Roster{Size: 2, Local: []int{0, 1}, GPUs: c.gang}).end()
		}
		equal(t, fmt.Sprint(c.room.GPUs, c.gang), tk.run(), c.want+"\n")
	}

	tk := n.command("sleep", "1000")
	tk.Room.GPUs = []int{1}
	tk.start()
	n.restart()
	n.do(tk.exec("beside", "sh", "-c", showGPUs))
	equal(t, "what an exec finds", tk.followExec("beside").toEnd().line(), "nynyy cuda=0 node=1 share=")
}

func TestGPUsThatAreNotHiddenKeepTheirNumbers(t *testing.T) {
	needRoot(t)
	n := newNode(t, EnforceNone)
	unenforced := func() bool {
		features, _ := n.Unenforced()
		return slices.Contains(features, "devices")
	}
	equal(t, "devices is unenforced without GPUs", unenforced(), false)
	n.withGPUs()
	equal(t, "devices is unenforced", unenforced(), true)
	tk := n.command("sh", "-c", showGPUs)
	tk.Room.GPUs = []int{2}
	equal(t, "what it finds", tk.run(), "yyyyy cuda=2 node=2 share=\n")

	n.config.Enforce, n.config.GPUDevices[0] = EnforceAuto, []string{n.work}
	n.restart()
	_, why := n.Unenforced()
	equal(t, "devices is unenforced where hiding fails", unenforced(), true)
	contains(t, why, "is not a device node")
}

func TestReportGPUs(t *testing.T) {
	n := newNode(t, EnforceNone)
	gpus := []wire.GPU{{}, {Fault: "fell off the bus"}}
	n.ReportGPUs(gpus)
	n.awaitReport("the GPUs are reported", func() bool { return len(n.gpus) == 2 })
	n.control()
	equal(t, "those in the next Hello", fmt.Sprint(n.greeting.Host.GPUs), fmt.Sprint(gpus))
}
