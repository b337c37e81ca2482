package consensus

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"
)

const childVariable = "CONSENSUS_TEST_CHILD"

// child runs the current test again in a process of its own, in which childVariable is value.
func child(t *testing.T, value string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"="+value)
	return cmd
}

// inMountNamespace reports whether the test may mount. If not, it has run the test in a process that may.
func inMountNamespace(t *testing.T) bool {
	if os.Getenv(childVariable) != "" {
		return true
	}
	if os.Geteuid() != 0 {
		t.Skip("mounting needs root")
	}
	t.Parallel()
	cmd := child(t, "mounts")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
	return false
}

// smallDisk holds one host's directory.
type smallDisk struct {
	*host
	ballast string
}

func newSmallDisk(t *testing.T, name string) smallDisk {
	root := t.TempDir()
	check(t, unix.Mount("tmpfs", root, "tmpfs", 0, "size=4m"))
	t.Cleanup(func() { check(t, unix.Unmount(root, unix.MNT_DETACH)) })
	d := smallDisk{newHost(t, name), filepath.Join(root, "ballast")}
	d.cfg.Dir = filepath.Join(root, "pool")
	return d
}

// fill leaves about room bytes free.
func (d smallDisk) fill(room int64) {
	d.t.Helper()
	wantIs(d.t, os.WriteFile(d.ballast, make([]byte, 4<<20), 0o600), syscall.ENOSPC)
	check(d.t, os.Truncate(d.ballast, must(os.Stat(d.ballast)).Size()-room))
}

func (d smallDisk) free() { check(d.t, os.Remove(d.ballast)) }

func (d smallDisk) awaitStop(file string) {
	d.t.Helper()
	awaitClosed(d.t, d.cfg.Name, d.Done())
	wantError(d.t, d.Err(), d.cfg.Dir, file, "no space left", "make room")
	d.kill()
}

func TestFullDiskLosesNoEntry(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	leader, follower := newSmallDisk(t, "n0"), newSmallDisk(t, "n1")
	leader.start()
	var acknowledged []string
	commitUntilStopped := func(d smallDisk) {
		l := leader.leadership()
		for d.fill(32 << 10); d.Err() == nil; {
			data := randomBytes(3000)
			if l.Commit(data) == nil {
				acknowledged = append(acknowledged, summary(data))
			}
		}
		d.awaitStop(logFile)
	}
	commitUntilStopped(leader)
	if leader.tryOpen() == nil { // the start may fit into the room that is left
		leader.kill()
	}
	leader.free()
	leader.start().awaitJournal(acknowledged...)

	p := pool{leader.host, follower.join(leader.token(TokenOptions{})).start()}.grow("")
	p.awaitVoters(3)
	commitUntilStopped(follower)
	leader.commit("goes on")
	follower.free()
	follower.start().awaitJournal(append(acknowledged, "goes on")...)
}

func TestFullDiskFailsASnapshot(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	for _, room := range []int64{0, 8 << 10} {
		d := newSmallDisk(t, "n0")
		d.open().commit("a")
		d.compact()
		want := []string{"a"}
		for i := range 200 {
			want = append(want, fmt.Sprintf("%060d", i))
		}
		d.commit(want[1:]...)
		d.fill(room)
		wantError(t, d.replica.raft.Snapshot().Error(), "no space left")
		d.awaitStop(snapshotsDir)
		if left := must(os.ReadDir(filepath.Join(d.id.folder(d.cfg.Dir), snapshotsDir))); len(left) != 1 {
			t.Errorf("snapshots are %v, want only the old one", left)
		}
		d.free()
		d.open().awaitJournal(want...)
	}
}

func TestFullDiskFailsToDropTheOldestEntries(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	d := newSmallDisk(t, "n0")
	check(t, os.Mkdir(d.cfg.Dir, 0o700))
	store := filledLog(t, d.cfg.Dir, 10, 20<<10)
	d.fill(40 << 10)
	wantError(t, store.DeleteRange(1, 2), store.path, "no space left")
	wantError(t, store.StoreLog(&raft.Log{Index: 11}), "no space left")
	check(t, store.Close())
	if left := must(os.ReadDir(d.cfg.Dir)); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
	wantBounds(t, d.cfg.Dir, 1, 10)
}

func TestFullDiskFailsSmallFilesAndRestore(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	leader := newHost(t, "n0").open()
	worker := newSmallDisk(t, "w")
	worker.join(leader.token(TokenOptions{Worker: true})).open()
	worker.fill(0)
	before := files(t, worker.cfg.Dir)
	wantError(t, worker.renew(never), identityFile, "no space left")
	leader.kill()
	leader.open().commit("a") // a new term, which the worker must store
	_, err := worker.Connect(deadline(t))
	wantIs(t, err, syscall.ENOSPC)
	worker.awaitStop(peersFile)
	wantIs(t, worker.tryJoin(newHost(t, "other").open().token(TokenOptions{})), syscall.ENOSPC)
	wantUnchanged(t, worker.cfg.Dir, before)

	// Each try gets a step further.
	backup := leader.backup()
	for room := int64(0); ; room += 4 << 10 {
		worker.fill(room)
		if _, err := Restore(worker.offline(), bytes.NewReader(backup)); err == nil {
			break
		} else if !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		wantUnchanged(t, worker.cfg.Dir, before)
	}
	worker.free()
	leader.kill()
	worker.open().awaitJournal("a")
}

// failWrites makes every further write to the node's log fail as on a full disk. A real one seldom fails the write of a
// term, which takes no new room.
func (h *host) failWrites() (path string) {
	path = filepath.Join(h.id.folder(h.cfg.Dir), logFile)
	fds := must(filepath.Glob("/proc/self/fd/*"))
	i := slices.IndexFunc(fds, func(fd string) bool {
		target, _ := os.Readlink(fd)
		return target == path
	})
	fd, full := must(strconv.Atoi(filepath.Base(fds[i]))), must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer full.Close()
	check(h.t, unix.Dup3(int(full.Fd()), fd, unix.O_CLOEXEC))
	return path
}

func TestFailedWriteOfATermOrVote(t *testing.T) {
	t.Parallel()
	p := newPool(t, 3)
	leader := p.leader()
	l, candidate, asked := leader.leadership(), p.without(leader)[0], p.without(leader)[1]
	leader.commit("a")
	wantStop := func(h *host) {
		t.Helper()
		h.awaitJournal("a")
		path := h.failWrites()
		_ = candidate.stand() // it may stop before it answers
		awaitClosed(t, h.cfg.Name, h.Done())
		wantError(t, h.Err(), path, "no space left")
		h.kill()
	}
	wantStop(candidate)
	check(t, l.Verify()) // nobody has heard of the term that was not stored
	candidate.start().awaitJournal("a")
	wantStop(asked)
	asked.start().awaitJournal("a")
}
