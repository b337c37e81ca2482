package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

func (tk *task) scratchPath() string {
	tk.node.mu.Lock()
	defer tk.node.mu.Unlock()
	return tk.node.attempts[attemptName(tk.node.link.Pool, tk.Key)].scratch
}

func TestScratch(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	n := newNode(t, EnforceNone)
	precious := n.write("precious", "", 0o666)
	tk := n.shell(`test "$PWD" = "$MUSTER_SCRATCH" && stat -c '%%u %%a' . && mkdir -p a/b && ln -s %s a/dir && ln -s %s file && chmod 0 a/b a`, n.work, precious)
	tk.Chdir, tk.Room.Scratch = api.ScratchDir, 1
	if os.Geteuid() == 0 {
		tk.User = stranger
	}
	equal(t, "its owner and mode", tk.run(), fmt.Sprintln(tk.User.UID, 700))
	equal(t, "the folder is left", exists(tk.scratchPath()), false)
	equal(t, "what a link led to is left", exists(precious), true)

	unbooked := n.shell("touch $MUSTER_SCRATCH/file")
	unbooked.run()
	eventually(t, "a folder that was not booked is gone too", func() bool { return !exists(unbooked.scratchPath()) })
	n.shutDown()
	equal(t, "the agent's own folder is left", exists(string(n.scratch)), false)
}

func TestEndWaitsForBookedScratch(t *testing.T) {
	n := newNode(t, EnforceNone)
	for range parallelism { // as if other removals took for ever
		n.clearing <- struct{}{}
	}
	booked, unbooked := n.shell("touch $MUSTER_SCRATCH/file"), n.shell("touch $MUSTER_SCRATCH/file")
	booked.Room.Scratch = 1
	booked.send().follow().toEnd()
	unbooked.run()
	n.control()
	report := n.greeting.Report
	equal(t, "those that still hold room", fmt.Sprint(report.Started), fmt.Sprint([]wire.Key{booked.Key}))
	equal(t, "ends", len(report.Ended), 1)

	unbooked.acknowledge()
	path := booked.scratchPath()
	n.restart()
	booked.endsWith(wire.Exited, 0)
	equal(t, "the folder is left", exists(path), false)
	eventually(t, "the one without a record is swept", func() bool {
		left, _ := os.ReadDir(string(n.scratch))
		return len(left) == 0
	})
	n.restart()
	equal(t, "ends in a Hello once the folder is gone", len(n.greeting.Report.Ended), 1)
}

func TestScratchOfARunningTaskOutlastsTheAgent(t *testing.T) {
	n := newNode(t, EnforceAuto)
	tk := n.shell("touch $MUSTER_SCRATCH/file; " + sleeper)
	tk.Room.Scratch = 1
	tk.start().follow().pid()
	path, stale := tk.scratchPath(), filepath.Join(string(n.scratch), "stale")
	must(t, os.MkdirAll(filepath.Join(stale, "deep"), 0o700))
	n.restart()
	eventually(t, "the stale one is swept", func() bool { return !exists(stale) })
	n.config.ScratchDir = filepath.Join(n.work, "elsewhere")
	n.restart()
	equal(t, "its file is there", exists(filepath.Join(path, "file")), true)
	tk.stop(syscall.SIGKILL).end()
	equal(t, "the folder is left", exists(path), false)
}

func TestScratchFolderMustBeTheAgents(t *testing.T) {
	n := newNode(t, EnforceNone)
	must(t, os.Mkdir(n.config.ScratchDir, 0o755))
	must(t, os.Symlink(n.work, string(n.scratch)))
	contains(t, n.command("true").send().endsWith(wire.StartFailed, 125).Message, "cannot make the scratch folder")
}

func TestScratchRemovalStopsAtMounts(t *testing.T) {
	needRoot(t)
	if !isolated(t, ":", &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}) {
		return
	}
	n := newNode(t, EnforceNone)
	must(t, os.Mkdir(filepath.Join(n.work, "data"), 0o777))
	precious := n.write("data/precious", "", 0o666)
	tk := n.shell("mkdir -p a/mount z; touch a/file z/file; mount -o bind %s a/mount", filepath.Dir(precious))
	tk.Chdir, tk.Room.Scratch = api.ScratchDir, 1
	tk.run()
	path := tk.scratchPath()
	must(t, unix.Unmount(filepath.Join(path, "a", "mount"), 0))
	equal(t, "the mounted file is left", exists(precious), true)
	equal(t, "the others are left", exists(filepath.Join(path, "a", "file")) || exists(filepath.Join(path, "z")), false)
	equal(t, "warnings", n.logged.count("something is mounted there"), 1)
}

func TestRemoveTreeWithoutRoot(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o777))
	parent, err := os.Open(dir)
	must(t, err)
	defer parent.Close()
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	runtime.LockOSThread() // The thread ends with the test.
	_ = unix.Setfsuid(int(stranger.UID))
	defer unix.Setfsuid(os.Geteuid()) //nolint:errcheck // it never reports any

	path := "top" + strings.Repeat("/d", 3*deepest)
	must(t, root.MkdirAll(path, 0o700))
	must(t, root.WriteFile(path+"/file", nil, 0))
	for mode := os.FileMode(0); path != "."; path, mode = filepath.Dir(path), mode^0o500 {
		must(t, root.Chmod(path, mode))
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "the error of one that is called off", removeTree(cancelled, parent, "top"), context.Canceled)
	must(t, removeTree(t.Context(), parent, "top"))
	left, err := parent.Readdirnames(0)
	must(t, err)
	equal(t, "what is left", len(left), 0)
}
