//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A namespace is a network namespace, held by a descriptor.
type namespace struct{ *os.File }

// aside runs f on a thread that it may move to another namespace.
func aside(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so no other goroutine gets the thread
		result <- f()
	}()
	return <-result
}

func newNamespace(t *testing.T) (ns namespace) {
	must(t, aside(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			ns.File, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	}))
	t.Cleanup(func() { ns.Close() })
	return ns
}

// within runs f so that the sockets and processes that it makes are in the namespace.
func (ns namespace) within(f func() error) error {
	return aside(func() error {
		if err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return f()
	})
}

// ip runs lines of ip(8), which finds the files from descriptor 3 on.
func (ns namespace) ip(lines []string, files ...*os.File) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin, cmd.ExtraFiles = strings.NewReader(strings.Join(lines, "\n")+"\n"), files
	return ns.within(func() error { return run(cmd) })
}

// A network is hosts on one bridge, each in a namespace of its own, as is the bridge.
//
// A host is cut off from another by giving it a false hardware address for that one. Its packets then leave
// as usual and nobody takes them, in that direction alone. That needs no packet filter in the kernel.
type network struct {
	hosts [poolSize]namespace

	mu   sync.Mutex
	cuts map[route]int // by how many faults
}

type route struct{ from, to int }

func address(host int) string  { return fmt.Sprint("192.0.2.", host+1) }
func hardware(host int) string { return fmt.Sprintf("02:00:00:00:00:%02x", host+1) }

func neighbour(host int, cut bool) string {
	at := hardware(host)
	if cut {
		at = hardware(poolSize)
	}
	return fmt.Sprintf("neighbour replace %s lladdr %s dev eth0 nud permanent", address(host), at)
}

func newNetwork(t *testing.T) *network {
	w, hub := &network{cuts: map[route]int{}}, newNamespace(t)
	must(t, hub.ip([]string{"link add hub up type bridge"}))
	for i := range w.hosts {
		w.hosts[i] = newNamespace(t)
		must(t, hub.ip([]string{
			fmt.Sprintf("link add port%d up master hub type veth peer name eth0 address %s netns /proc/self/fd/3", i, hardware(i)),
		}, w.hosts[i].File))
		lines := []string{"link set lo up", "link set eth0 up", "address add " + address(i) + "/24 dev eth0"}
		for other := range poolSize {
			if other != i {
				lines = append(lines, neighbour(other, false))
			}
		}
		must(t, w.hosts[i].ip(lines))
	}
	return w
}

func (w *network) cut(routes []route) error  { return w.change(routes, +1) }
func (w *network) mend(routes []route) error { return w.change(routes, -1) }

func (w *network) change(routes []route, by int) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lines := map[int][]string{}
	for _, r := range routes {
		w.cuts[r] += by
		lines[r.from] = append(lines[r.from], neighbour(r.to, w.cuts[r] > 0))
	}
	for host := range lines {
		err = errors.Join(err, w.hosts[host].ip(lines[host]))
	}
	return err
}

func (w *network) connects(a, b int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cuts[route{a, b}] == 0 && w.cuts[route{b, a}] == 0
}

func TestCutsAreSilentAndOneWay(t *testing.T) {
	w := newNetwork(t)
	var ends [2]net.PacketConn
	for i := range ends {
		must(t, w.hosts[i].within(func() (err error) {
			ends[i], err = net.ListenPacket("udp", address(i)+":0")
			return err
		}))
		defer ends[i].Close()
		must(t, ends[i].SetDeadline(time.Now().Add(patience)))
	}
	send := func(from int, text string) {
		_, err := ends[from].WriteTo([]byte(text), ends[1-from].LocalAddr())
		must(t, err)
	}
	expect := func(at int, want string) {
		got := make([]byte, 100)
		n, _, err := ends[at].ReadFrom(got)
		if must(t, err); string(got[:n]) != want {
			t.Fatalf("host %d got %q, want %q", at, got[:n], want)
		}
	}
	forth := []route{{0, 1}}
	must(t, errors.Join(w.cut(forth), w.cut(forth), w.mend(forth)))
	send(0, "while one of two cuts holds")
	send(1, "back")
	expect(0, "back")
	must(t, w.mend(forth))
	send(0, "mended")
	expect(1, "mended")
}
