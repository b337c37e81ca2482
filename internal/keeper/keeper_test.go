package keeper

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/keeper/stage"
	"github.com/muster/muster/internal/wire"
)

// Most of what a keeper does is tested through the runner. Here is what needs its records or its clock.

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == Command {
		patience = 300 * time.Millisecond
		os.Exit(Main(os.Args[2:]))
	}
	if os.Args[0] == starterName {
		os.Exit(reachedMain)
	}
	// Under the race detector each keeper would linger for a second.
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one that says %q", err, part)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}

func newFolder(t *testing.T) Folder {
	f := Folder(t.TempDir())
	must(t, os.Mkdir(f.records(), 0o700))
	return f
}

func connect(t *testing.T, f Folder) *Client {
	c, err := f.Connect(t.Context())
	must(t, err)
	t.Cleanup(func() {
		c.Leave()
		for gone := error(nil); gone == nil; {
			_, gone = c.Next()
		}
		if !missing(f.path(socketName)) {
			t.Errorf("keeper %d still has a process", c.PID)
		}
	})
	return c
}

func awaitEnd(t *testing.T, c *Client) End {
	t.Helper()
	for _, status := range c.Known {
		if status.End != nil {
			return *status.End
		}
	}
	for {
		news, err := c.Next()
		must(t, err)
		if news[0].End != nil {
			return *news[0].End
		}
	}
}

func shell(f Folder, script string) Spec {
	return Spec{
		Name: "task", Output: f.path("output"), OutputLimit: 4096,
		Plan: stage.Plan{Args: []string{"/bin/sh", "-c", script}, Dir: string(f), Env: []string{"PATH=" + os.Getenv("PATH")}},
	}
}

func TestRecordedPidIsKilledOnlyIfItIsTheSameProcess(t *testing.T) {
	boot, err := BootID()
	must(t, err)
	for _, c := range []struct {
		name, boot string
		later      uint64
		diesOf     syscall.Signal
	}{
		{"the same", boot, 0, syscall.SIGKILL},
		{"another boot", "earlier", 0, syscall.SIGTERM},
		{"another start time", boot, 1, syscall.SIGTERM},
	} {
		t.Run(c.name, func(t *testing.T) {
			other := exec.Command("sleep", "1000")
			other.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			must(t, other.Start())
			defer other.Process.Kill() //nolint:errcheck // It has ended, unless the test failed.
			f, pid := newFolder(t), other.Process.Pid
			must(t, appendRecord(f.record("task"), record{Version: recordVersion, BootID: c.boot}))
			must(t, appendRecord(f.record("task"), record{PID: pid, Ticks: startTicks(pid) - c.later, Started: 1}))
			if end := awaitEnd(t, connect(t, f)); end.Cause != Lost {
				t.Errorf("the task ended as %+v, want it lost", end)
			}
			must(t, other.Process.Signal(syscall.SIGTERM))
			wantError(t, other.Wait(), c.diesOf.String())
		})
	}
}

// firstFormat is a record of boot "b" and pid 7, which exited with 3 at time 9.
const firstFormat = "\xa2\x01\x01\x03\x61\x62\xbd\xd6\xbb\x58" +
	"\xa1\x07\x07\xf6\xde\xed\x21" +
	"\xa1\x0a\xa2\x01\x09\x03\x03\xd2\x85\xb6\xa7"

func TestRecordsOutliveTheKeeper(t *testing.T) {
	f := newFolder(t)
	for name, content := range map[string]string{"whole": firstFormat, "cut": firstFormat[:len(firstFormat)-1], "empty": ""} {
		must(t, os.WriteFile(f.record(name), []byte(content), 0o600))
	}
	known := map[string]Status{}
	for _, status := range connect(t, f).Known {
		known[status.Name] = status
	}
	if len(known) != 2 || *known["whole"].End != (End{Time: 9, Code: 3}) || known["cut"].PID != 7 || known["cut"].End.Cause != Lost {
		t.Fatalf("the keeper knows %+v", known)
	}
	if r, err := readRecord(f.record("cut")); err != nil || r.End == nil || *r.End != *known["cut"].End {
		t.Fatalf("the record that was cut off now reads %+v, %v", r, err)
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	f := newFolder(t)
	must(t, appendRecord(f.record("task"), record{Version: recordVersion + 1}))
	_, err := f.Connect(t.Context())
	wantError(t, err, "has format 2")
	must(t, os.Remove(f.record("task")))

	connect(t, f)
	stream, err := f.dial(t.Context())
	must(t, err)
	defer stream.Close()
	_, err = exchange(t.Context(), wire.NewConn(stream), request{Version: protocolVersion + 1, Agent: true})
	wantError(t, err, "speaks version 1")
}

func TestOneKeeperToAFolder(t *testing.T) {
	f := newFolder(t)
	connect(t, f)
	if err := f.spawn(); !errors.Is(err, errTaken) {
		t.Fatalf("a second keeper gave %v", err)
	}
}

func TestStartingTwiceRunsOnce(t *testing.T) {
	f := newFolder(t)
	c := connect(t, f)
	spec := shell(f, "echo ran >>runs")
	c.Start(spec)
	c.Start(spec)
	awaitEnd(t, c)
	c.Start(spec)
	spec.Name, spec.Plan.Args = "count", []string{"/bin/sh", "-c", "exit $(wc -l <runs)"}
	c.Start(spec)
	if runs := awaitEnd(t, c).Code; runs != 1 {
		t.Fatalf("it ran %d times", runs)
	}
}

func TestAbsentReaderIsGivenUp(t *testing.T) {
	t.Run("pipes", func(t *testing.T) {
		f := newFolder(t)
		c := connect(t, f)
		spec := shell(f, "head -c 17000000 /dev/zero; cat")
		spec.Attach = &Attach{}
		c.Start(spec)
		end := awaitEnd(t, c)
		info, err := os.Stat(spec.Output + ".old")
		must(t, err)
		if end.Code != 0 || info.Size() > spec.OutputLimit {
			t.Fatalf("it ended as %+v, with a segment of %d bytes", end, info.Size())
		}
	})
	t.Run("terminal", func(t *testing.T) {
		f := newFolder(t)
		c := connect(t, f)
		spec := shell(f, "exec sleep 1000")
		spec.Attach = &Attach{Terminal: &Terminal{}}
		c.Start(spec)
		if end := awaitEnd(t, c); end.Code != signalCode(syscall.SIGHUP) {
			t.Fatalf("it ended as %+v, want it hung up", end)
		}
	})
}

func TestAbandonedExecIsKilledAndDiscarded(t *testing.T) {
	f := newFolder(t)
	c := connect(t, f)
	c.Start(shell(f, "exec sleep 1000"))
	_, err := c.Next()
	must(t, err)
	defer func() {
		c.Steer("task", Want{Stop: int(syscall.SIGKILL)})
		awaitEnd(t, c)
	}()
	must(t, f.Exec(t.Context(), Exec{Name: "exec", Parent: "task", Args: []string{"sh", "-c", "echo hello; exec sleep 1000"}}))
	// A reader that is not attached does not keep it alive.
	follower, progress, err := f.Follow(t.Context(), Follow{Name: "exec"})
	must(t, err)
	defer follower.Close()
	for progress.Status.End == nil {
		progress, err = follower.Await(t.Context(), progress.Written)
		must(t, err)
	}
	if code := progress.Status.End.Code; code != signalCode(syscall.SIGKILL) {
		t.Errorf("the exec ended with %d, want it killed", code)
	}
	eventually(t, "nothing is left of it", func() bool { return missing(f.ExecOutput("exec")+".out") && missing(f.record("exec")) })
}

const (
	starterName = "muster-starter"
	reachedMain = 42
)

func TestStarterIsInertWithoutASocket(t *testing.T) {
	notASocket, err := os.Open("/proc/self/exe")
	must(t, err)
	defer notASocket.Close()
	for _, files := range [][]*os.File{nil, {notASocket}} {
		cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{starterName}, Env: []string{}, ExtraFiles: files}
		wantError(t, cmd.Run(), "exit status 42")
	}
}
