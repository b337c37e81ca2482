package stage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runStage gives the real stage a plan, and returns what the program printed, or why it was not started.
func runStage(t *testing.T, starter *Starter, plan []byte) (stdout, failure string) {
	pipe := func() (ours, theirs *os.File) {
		ours, theirs, err := os.Pipe()
		must(t, err)
		return ours, theirs
	}
	out, theirOut := pipe()
	defer out.Close()
	status, report := pipe()
	defer status.Close()
	fd := int(theirOut.Fd())
	pid, err := starter.fork(request{plan: plan, fds: []int{fd, fd, fd, int(report.Fd())}})
	must(t, errors.Join(err, theirOut.Close(), report.Close()))
	printed, _ := io.ReadAll(out)
	message, _ := io.ReadAll(status)
	process, err := os.FindProcess(pid)
	must(t, err)
	end, err := process.Wait()
	must(t, err)
	refused := slices.Contains([]int{ExitOther, ExitCannotRun, ExitNotFound}, end.ExitCode())
	if !end.Success() && !refused || refused != (len(message) > 0) {
		t.Fatalf("the stage ended with %v, and said %q and %q", end, message, printed)
	}
	return string(printed), string(message)
}

func newStarter(t testing.TB) *Starter {
	s := &Starter{}
	t.Cleanup(s.Close)
	return s
}

func TestStarterThatHasDiedIsReplaced(t *testing.T) {
	starter := newStarter(t)
	// A plan of many times a socket's buffer.
	plan, err := Plan{Args: []string{"/bin/sh", "-c", "echo $PPID ${#LONG}"}, Env: slices.Repeat([]string{"LONG=" + strings.Repeat("x", 100_000)}, 9), Dir: "/"}.text(nil, 0)
	must(t, err)
	for range 2 {
		if out, _ := runStage(t, starter, plan); out != fmt.Sprintln(os.Getpid(), 100_000) {
			t.Fatalf("its parent and its variable's length are %q", out)
		}
		must(t, unix.Shutdown(starter.socket, unix.SHUT_RDWR))
	}
}

func TestStarterThatHasStoppedIsKilledAndReplaced(t *testing.T) {
	starter := newStarter(t)
	plan, err := Plan{Args: []string{"/bin/sh", "-c", "exit 0"}, Dir: "/"}.text(nil, 0)
	must(t, err)
	// The first waits for the answer, the second for room in the socket.
	for _, unheard := range [][]byte{plan, make([]byte, 8<<20)} {
		runStage(t, starter, plan)
		for _, option := range []int{unix.SO_RCVTIMEO, unix.SO_SNDTIMEO} {
			limit, err := unix.GetsockoptTimeval(starter.socket, unix.SOL_SOCKET, option)
			if err != nil || limit.Nano() != patience.Nanoseconds() {
				t.Fatalf("socket option %d is %v, %v, want %v", option, limit, err, patience)
			}
			must(t, unix.SetsockoptTimeval(starter.socket, unix.SOL_SOCKET, option, &unix.Timeval{Usec: 1000}))
		}
		var status unix.WaitStatus
		stopped := starter.pid
		must(t, unix.Kill(stopped, unix.SIGSTOP))
		_, err := unix.Wait4(stopped, &status, unix.WUNTRACED, nil)
		must(t, err)
		_, refusal := starter.fork(request{plan: unheard, fds: []int{0, 1, 2, 2}})
		must(t, unix.Kill(stopped, unix.SIGCONT)) // so that one which was spared ends too
		_, err = unix.Wait4(stopped, &status, 0, nil)
		must(t, err)
		if refusal == nil || !strings.Contains(refusal.Error(), "has not answered") || status.Signal() != unix.SIGKILL {
			t.Fatalf("the start gave %v, and the starter ended with status %#x, want it given up and killed", refusal, status)
		}
	}
	if _, failure := runStage(t, starter, plan); failure != "" {
		t.Fatalf("the next start failed: %s", failure)
	}
}

var (
	variable  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=[^\n]*$`)
	complaint = regexp.MustCompile(`^(envFile vars(, line \d+: (it is not KEY=VALUE|its quote|text follows)| holds a NUL| is larger)|cannot run .*too long)`)
)

func FuzzEnvFile(f *testing.F) {
	for _, seed := range []string{
		"\uFEFFA=b\r\n# c\nexport B='a #' # d\nC = \"x\\\"\\\\\" \nMUSTER_NODE=forged\nA=", "A=\"\\", "export \n", "A=#\nB= #", "=", "A\x00",
	} {
		f.Add([]byte(seed))
	}
	env, err := exec.LookPath("env")
	must(f, err)
	dir, starter := f.TempDir(), newStarter(f)
	f.Fuzz(func(t *testing.T, content []byte) {
		must(t, os.WriteFile(filepath.Join(dir, "vars"), content, 0o600))
		if bytes.Contains(content, []byte("LD_")) {
			return // These would steer the program's loader.
		}
		plan, err := Plan{Args: []string{env, "-0"}, Env: []string{"MUSTER_NODE=here"}, EnvFile: "vars", Dir: dir}.text(nil, 0)
		must(t, err)
		out, failure := runStage(t, starter, plan)
		if failure != "" {
			if !complaint.MatchString(failure) {
				t.Fatalf("it failed with %q", failure)
			}
			return
		}
		seen := map[string]bool{}
		for entry := range strings.SplitSeq(strings.TrimSuffix(out, "\x00"), "\x00") {
			name, value, _ := strings.Cut(entry, "=")
			if !variable.MatchString(entry) || seen[name] || name == "MUSTER_NODE" && value != "here" {
				t.Fatalf("the environment has %q", entry)
			}
			seen[name] = true
		}
	})
}

// FuzzPlan leaves out the entries that name a file to open, a program to run or something to wait for.
func FuzzPlan(f *testing.F) {
	const join, arg, envFile, output, hold, helper, namespaces = 1, 2, 4, 8, 14, 16, 17
	for _, seed := range []string{
		"", "\x05/\x00\x0618\x00\x070\x00\x03A=b\x00", "\x05/\x00\x060\x00\x070\x00\x0a99999999999\x00", "\x05/\x00\x060\x00\x070\x00\x0b1\x00", "\x00\xff\x05/",
	} {
		f.Add([]byte(seed))
	}
	starter := newStarter(f)
	f.Fuzz(func(t *testing.T, entries []byte) {
		kept := slices.DeleteFunc(bytes.Split(entries, []byte{0}), func(entry []byte) bool {
			return len(entry) > 0 && slices.Contains([]byte{join, arg, envFile, output, hold, helper, namespaces}, entry[0])
		})
		if _, failure := runStage(t, starter, bytes.Join(kept, []byte{0})); failure == "" {
			t.Fatal("a plan without a command did not fail")
		}
	})
}
