//go:build vm

package vm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const qemu = "qemu-system-x86_64"

// machine is common to all guests. With thread=multi the guest's kernel
// sometimes panics, and with -cpu max it sees no hyperthreads.
const machine = `
	-accel tcg,thread=single -machine q35 -cpu Nehalem -m 1G
	-nic none -nodefaults -display none -serial stdio -no-reboot`

// twoSockets have 2 cores of 2 threads and a NUMA node each.
const twoSockets = `
	-smp 8,sockets=2,cores=2,threads=2
	-object memory-backend-ram,id=m0,size=512M -numa node,nodeid=0,cpus=0-3,memdev=m0
	-object memory-backend-ram,id=m1,size=512M -numa node,nodeid=1,cpus=4-7,memdev=m1
	-numa dist,src=0,dst=1,val=21`

// kernelArgs keep all but emergencies off the console, where the report of an
// OOM kill would cut into a test's line, and make a panic end QEMU. The kernel's
// check of its timer counts ticks in a busy loop, and so fails on a loaded host.
const kernelArgs = "console=ttyS0 loglevel=1 panic=-1 no_timer_check"

// boot runs a guest until it powers off or reboots, streams its console to the
// test's output, and says whether its suite passed.
func boot(t *testing.T, timeout time.Duration, args ...string) error {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, qemu, append(strings.Fields(machine), args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // for when go test's own timeout strikes
	console, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	verdict := judge(console, t.Output())
	if err := cmd.Wait(); ctx.Err() != nil {
		return errors.Join(fmt.Errorf("the guest was still running after %v", timeout), verdict)
	} else if err != nil {
		return fmt.Errorf("%s: %w", qemu, err)
	}
	return verdict
}

// judge copies a guest's console to log and returns what is wrong with it. A skip
// is wrong too: the guest exists so that no test lacks a kernel feature.
func judge(console io.Reader, log io.Writer) error {
	var problems []error
	var passed, closed bool
	lines := bufio.NewScanner(console)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		// The prefix keeps tools that parse go test's output from taking the
		// guest's tests for this package's.
		fmt.Fprintln(log, "|", lines.Text())
		line := strings.TrimSpace(lines.Text())
		_, status, closing := strings.Cut(line, closingLine)
		passed = passed || strings.Contains(line, "--- PASS")
		closed = closed || closing
		if strings.Contains(line, "--- FAIL") || strings.Contains(line, "--- SKIP") || line == "FAIL" || closing && status != "0" {
			problems = append(problems, errors.New(line))
		}
	}
	switch {
	case !closed:
		problems = append(problems, errors.New("the guest stopped before its closing line"))
	case !passed:
		problems = append(problems, errors.New("no test passed: check the suite's run pattern"))
	}
	return errors.Join(append(problems, lines.Err())...)
}

func TestJudge(t *testing.T) {
	const pass, end = "--- PASS: TestA (0.1s)\r\n", closingLine + "0\r\n"
	must(t, judge(strings.NewReader(pass+"PASS\r\n"+end), io.Discard))
	for console, want := range map[string]string{
		pass + "    --- FAIL: TestB/c (0.1s)\r\n" + end:  "TestB/c",
		pass + "--- SKIP: TestB (0.1s)\r\n" + end:        "SKIP",
		pass + "panic: oops\r\n" + closingLine + "2\r\n": "status 2",
		pass + "PASS\r\n": "closing line",
		"PASS\r\n" + end:  "no test passed",
	} {
		if err := judge(strings.NewReader(console), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error that says %q", console, err, want)
		}
	}
}
