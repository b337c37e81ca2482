//go:build vm

package vm

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A suite is one test binary, run in a guest of its own.
type suite struct {
	name    string
	pkg     string   // from the repository's root
	run     string   // the value of -test.run
	cgroup  string   // a cgroup to make and start in; "" is the root
	muster  bool     // whether to provide cmd/muster, at $MUSTER_BINARY
	tools   []string // of the host, to provide beside busybox
	timeout time.Duration
}

var suites = []suite{
	{name: "cgroup", pkg: "./cgroup", timeout: 4 * time.Minute},
	// Outside the root, the caller has to move itself to a leaf.
	{name: "cgroup-leaf", pkg: "./cgroup", cgroup: "service", timeout: 4 * time.Minute},
	{name: "ebpf", pkg: "./ebpf", run: "^Test(FourBusy|Throttling|Unfinished|ShortLived|Restart)", timeout: 8 * time.Minute},
	{name: "topology", pkg: "./topology", run: "^TestThisHost$", timeout: 2 * time.Minute},
	{name: "lanes", pkg: "./agent/internal/runner", run: "^TestLane(Stops|RunsEach)", timeout: 4 * time.Minute},
	{name: "enforce", pkg: "./internal/e2e", run: "^TestEnforce", muster: true, tools: []string{"stress"}, timeout: 12 * time.Minute},
}

func TestGuest(t *testing.T) {
	needTools(t, "qemu-system-x86, busybox-static, cpio and stress", qemu, "busybox", "cpio", "stress")
	repo := filepath.Dir(output(t, "", "go", "env", "GOMOD"))
	kernel := findKernel(t, filepath.Join(repo, ".cache"))
	for _, s := range suites {
		t.Run(s.name, func(t *testing.T) {
			args := append(strings.Fields(twoSockets), "-kernel", kernel, "-initrd", buildInitramfs(t, repo, s), "-append", kernelArgs)
			must(t, boot(t, s.timeout, args...))
		})
	}
}

func needTools(t *testing.T, packages string, tools ...string) {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			t.Fatalf("%v: install %s", err, packages)
		}
	}
}

// output runs a command in dir and returns what it printed, trimmed.
func output(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
