package runner

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/wire"
)

// stranger is a uid without an account.
var stranger = wire.User{Name: "54321", UID: 54321, Groups: []uint32{600, 601}}

func (n *node) write(name, content string, mode os.FileMode) string {
	path := filepath.Join(n.work, name)
	must(n.t, os.WriteFile(path, []byte(content), mode))
	return path
}

func hasLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !slices.Contains(strings.Split(text, "\n"), line) {
			t.Errorf("there is no line %q in:\n%s", line, text)
		}
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("AGENT_SECRET", "x")
	n := newNode(t, EnforceAuto)
	tk := n.command("env")
	tk.Env = []string{"HOME=/elsewhere", "MUSTER_NODE=forged", "PWD=/old", "A=b=c", "RAW=\xff"}
	tk.Key.Index, tk.Key.Attempt, tk.Tasks, tk.Room.MilliCPUs, tk.Program.Queue = 4, 2, 7, 500, "eng/dev"
	got := tk.run()
	want := []string{
		"A=b=c", "HOME=/elsewhere", "LOGNAME=" + ownUser().Name, "MUSTER_ATTEMPT=2", "MUSTER_CPUS=0.5", "MUSTER_JOB_ID=1",
		"MUSTER_NODE=here", "MUSTER_QUEUE=eng/dev", "MUSTER_SCRATCH=" + tk.scratchPath(), "MUSTER_SOCKET=/run/test.sock", "MUSTER_TASK_COUNT=7", "MUSTER_TASK_INDEX=4",
		"PATH=" + defaultPath, "PWD=" + n.work, "RAW=\xff", "USER=" + ownUser().Name, "",
	}
	equal(t, "the environment", got, strings.Join(want, "\n"))
}

func TestNothingOfTheKeeperIsInherited(t *testing.T) {
	leak, err := syscall.Open(os.DevNull, syscall.O_RDONLY, 0)
	must(t, err)
	defer syscall.Close(leak)
	n := newNode(t, EnforceAuto)
	// The fourth is the one with which ls reads the folder.
	equal(t, "descriptors", n.command("ls", "/proc/self/fd").run(), "0\n1\n2\n3\n")
	hasLines(t, n.command("cat", "/proc/self/status").run(), "SigBlk:\t0000000000000000", "SigIgn:\t0000000000000000")
	equal(t, "the OOM score", n.command("cat", "/proc/self/oom_score_adj").run(), "800\n")
}

func TestEnvFile(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.command("env")
	tk.Env, tk.EnvFile = []string{"A=old", "AB=kept"}, "vars"
	n.write("vars", "\uFEFFA=new\r\n\r\n  # comment\nexport B='a \"b\" #c' # note\nC=\"x \\\"y\\\" \\n $A\"\n"+
		"D = two words  # note\nE=\nF=a#b\nG=#fff\nH= # note\nMUSTER_NODE=forged\nexport=1\nZ=1\nZ=last", 0o600)
	hasLines(t, tk.run(), "A=new", "AB=kept", `B=a "b" #c`, `C=x "y" \n $A`, "D=two words", "E=", "F=a#b", "G=#fff", "H=",
		"MUSTER_NODE=here", "export=1", "Z=last")

	for content, want := range map[string]string{
		"A=1\n\nsecret\n":            "line 3: it is not KEY=VALUE",
		"1A=secret":                  "line 1: it is not KEY=VALUE",
		"=secret":                    "line 1: it is not KEY=VALUE",
		"A='secret\nmore'":           "line 1: its quote is not closed",
		"A=\"secret\\":               "line 1: its quote is not closed",
		"A='a'secret":                "line 1: text follows",
		"A\x00=secret":               "NUL byte",
		strings.Repeat("#\n", 1<<20): "larger than 1 MiB",
	} {
		tk := n.command("true")
		tk.EnvFile = n.write("bad", content, 0o600)
		message := tk.send().endsWith(wire.StartFailed, 125).Message
		if !strings.Contains(message, want) || strings.Contains(message, "secret") {
			t.Errorf("for %.20q got %q, want %q and nothing of the file", content, message, want)
		}
	}
}

func TestProgramIsFoundOnTheTasksPath(t *testing.T) {
	n := newNode(t, EnforceAuto)
	n.write("tool", "echo no interpreter line", 0o755)
	tk := n.command("tool")
	tk.EnvFile = n.write("vars", "PATH=/nowhere:"+n.work, 0o600)
	equal(t, "the output", tk.run(), "no interpreter line\n")
}

func TestFailuresToStart(t *testing.T) {
	n := newNode(t, EnforceAuto)
	for _, c := range []struct {
		want   string
		code   int
		change func(*task)
	}{
		{`"nonesuch" not found`, 127, func(tk *task) { tk.Command = []string{"nonesuch"} }},
		{`"./nonesuch" not found`, 127, func(tk *task) { tk.Command = []string{"./nonesuch"} }},
		{`"/no/shell" not found`, 127, func(tk *task) { tk.Script = "#!/no/shell\n" }},
		{"Permission denied", 126, func(tk *task) { tk.Command = []string{n.write("plain", "", 0o644)} }},
		{"interpreter is missing", 126, func(tk *task) { tk.Command = []string{n.write("odd", "#!/no/shell\n", 0o755)} }},
		{"cannot enter folder /nonesuch", 125, func(tk *task) { tk.Chdir = "/nonesuch" }},
		{"cannot open envFile nonesuch", 125, func(tk *task) { tk.EnvFile = "nonesuch" }},
		{"cannot open output file /dev/null/x", 125, func(tk *task) { tk.Output = "/dev/null/x" }},
		// That is where the stage reports to the keeper, which a task could flood or hold open.
		{"cannot open output file /proc/self/fd/3", 125, func(tk *task) { tk.Output = "/proc/self/fd/3" }},
		{"NUL byte", 125, func(tk *task) { tk.Env = []string{"A=\x00"} }},
		{"no command", 125, func(tk *task) { tk.Command = nil }},
		{"has no account on this node", 125, func(tk *task) { tk.User.Name = "nonesuch" }},
		{"uid 54321", 125, func(tk *task) { tk.User.UID = 54321 }},
	} {
		tk := n.command("true")
		c.change(tk)
		contains(t, tk.send().endsWith(wire.StartFailed, c.code).Message, c.want)
		contains(t, tk.follow().toEnd().last.End.Message, c.want)
	}
	n.shell("exit 127").send().endsWith(wire.Exited, 127)
}

func TestHungPathHoldsUpOnlyItsTask(t *testing.T) {
	bothWays(t, func(t *testing.T, n *node) {
		hung := n.command("true")
		hung.EnvFile = filepath.Join(n.work, "fifo")
		must(t, syscall.Mkfifo(hung.EnvFile, 0o600))
		hung.start()
		n.command("true").run()
		hung.stop(syscall.SIGTERM).endsWith(wire.Signalled, 143)
	})
}

func TestScript(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.command("one", "two")
	tk.Script = "#! /bin/sh  -e \r\necho $0; stat -c '%a %u' $0; echo $2; false; echo unreached"
	if os.Geteuid() == 0 {
		tk.User = stranger
	}
	tk.send().endsWith(wire.Exited, 1)
	s := tk.read()
	equal(t, "whether the script is left", exists(s.line()), false)
	equal(t, "the rest", s.all(), fmt.Sprintf("700 %d\ntwo\n", tk.User.UID))

	tk = n.command()
	tk.Script = "echo plain"
	equal(t, "without #!", tk.run(), "plain\n")
}

func TestTaskHasItsUsersRights(t *testing.T) {
	n := confinedNode(t)
	tk := n.shell("id -u; id -G; umask; echo again >/dev/stdout; echo err >/dev/stderr")
	tk.User, tk.Umask = stranger, 0o27
	equal(t, "the output", tk.run(), "54321\n600 601\n0027\nagain\nerr\n")

	private := filepath.Join(n.work, "private")
	must(t, os.Mkdir(private, 0o700))
	for _, change := range []func(*task){
		func(tk *task) { tk.Chdir = private },
		func(tk *task) { tk.Output = private + "/out" },
		func(tk *task) { tk.EnvFile = n.write("secret", "A=b", 0o600) },
	} {
		tk := n.command("true")
		tk.User = stranger
		change(tk)
		contains(t, tk.send().endsWith(wire.StartFailed, 125).Message, "Permission denied")
	}

	tk = n.command("nonesuch")
	tk.User, tk.Env = stranger, []string{"PATH=" + private}
	tk.send().endsWith(wire.StartFailed, 127)

	tk = n.command("id", "-G")
	tk.User = wire.User{Name: stranger.Name, UID: stranger.UID}
	equal(t, "the groups of a bare uid", tk.run(), "65534\n")

	tk = n.command("true")
	tk.User.Name = "0"
	contains(t, tk.send().endsWith(wire.StartFailed, 125).Message, "is root on this node")
}

func TestOutputPatternStaysInItsFolder(t *testing.T) {
	for name, want := range map[string]string{"": "_/out", "..": "__/out", "../x": ".._x/out", "%a": "%a/out"} {
		path, perTask := expandOutput(&wire.Program{Name: name, Output: "%x/out"}, wire.Key{}, "")
		equal(t, "the path for job "+name, path, want)
		equal(t, "whether each task has its own", perTask, false)
	}
}

func FuzzOutputPattern(f *testing.F) {
	f.Add("out/%x/%u-%N.%j.%a.%t", "../x", "..", "")
	f.Add("%%a%%%a%", "%a", "/", ".")
	f.Fuzz(func(t *testing.T, pattern, name, user, node string) {
		program := &wire.Program{Output: pattern, Name: name, User: wire.User{Name: user}}
		path, perTask := expandOutput(program, wire.Key{}, node)
		other, _ := expandOutput(program, wire.Key{Index: 1}, node)
		equal(t, "whether each task has its own file", perTask, path != other)
		written, expanded := strings.Split(pattern, "/"), strings.Split(path, "/")
		equal(t, "the number of folders", len(expanded), len(written))
		for i, element := range expanded {
			if element == "" || element == "." || element == ".." {
				equal(t, "a path element that names no file", element, written[i])
			}
		}
	})
}

func TestTaskDoesNotGetRootsKeys(t *testing.T) {
	needRoot(t)
	// A session keyring is a thread's. This one ends with the test, and starts the keeper.
	runtime.LockOSThread()
	_, err := unix.KeyctlJoinSessionKeyring(rand.Text())
	if err != nil {
		t.Logf("this host allows no keyrings, so there are none to inherit: %v", err)
		return
	}
	name := rand.Text()
	_, err = unix.AddKey("user", name, []byte("secret"), unix.KEY_SPEC_SESSION_KEYRING)
	must(t, err)
	tk := newNode(t, EnforceAuto).command("cat", "/proc/keys")
	tk.User = stranger
	equal(t, "whether the task holds root's key", strings.Contains(tk.run(), name), false)
}
