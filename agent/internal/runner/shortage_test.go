package runner

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/wire"
)

func TestShortageOfDescriptorsFailsOnlyTasks(t *testing.T) {
	if !isolated(t, "ulimit -n 512", nil) {
		return
	}
	const count, most = 5000, (512 - 128) / 4
	n := newNode(t, EnforceAuto)
	keeperPID, array := n.keeperPID(), n.shell("echo up; echo up >&2; exec sleep 1000")
	array.Attach = &wire.Attach{} // It takes the most descriptors.
	orders := wire.Orders{Programs: []wire.Program{array.Program}}
	for array.Key.Index = range count {
		orders.Run = append(orders.Run, array.Assignment)
	}
	n.order(orders)
	n.awaitReport("each has started or failed", func() bool { return len(n.started)+len(n.ends) == count })
	equal(t, "tasks that run", len(n.started), most)
	n.upgrade(otherBinary(t))

	var keys []wire.Key
	for i := range orders.Run {
		orders.Run[i].Stop, keys = int(syscall.SIGTERM), append(keys, orders.Run[i].Key)
	}
	n.order(orders)
	n.awaitReport("all have ended", func() bool { return len(n.ends) == count })
	for _, end := range n.ends {
		if end.Started == 0 {
			contains(t, end.Message, "too many open files: the node's limit of 512 allows 96 tasks")
		} else if end.ExitCode != 143 || end.Message != "" {
			t.Errorf("a task that ran ended as %+v", end)
		}
	}
	n.order(wire.Orders{Acknowledge: keys})
	n.command("true").run()
	equal(t, "the keeper", n.keeperPID(), keeperPID)
	equal(t, "the agent's complaints", n.logged.count("WARN"), 0)
}

// smallDisk mounts a tmpfs, and returns how to fill it and how to make room again.
func smallDisk(t *testing.T) (dir string, fill, free func()) {
	dir = t.TempDir()
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	ballast, err := os.Create(filepath.Join(dir, "ballast"))
	must(t, err)
	t.Cleanup(func() { ballast.Close() })
	fill = func() {
		if _, err := ballast.Write(make([]byte, 2<<20)); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
	}
	return dir, fill, func() {
		must(t, ballast.Truncate(0))
		_, err := ballast.Seek(0, 0)
		must(t, err)
	}
}

func ownMounts(t *testing.T) bool {
	needRoot(t)
	return isolated(t, ":", &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS})
}

func TestFullDisk(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	dir, fill, free := smallDisk(t)
	n := newNodeIn(t, EnforceAuto, dir)
	n.complains = true
	const flood = "head -c 3000000 /dev/zero"
	goesOn, ends := n.shell("echo before; read a; %s; read a; echo after", flood), n.shell("read a; %s; exit 4", flood)
	goesOn.Attach, ends.Attach = &wire.Attach{}, &wire.Attach{}
	goesOn.start().follow().line()
	follower := ends.start().follow()
	fill()

	n.do(goesOn.input(wire.InputCall{Data: []byte("\n")}))
	n.do(ends.input(wire.InputCall{Data: []byte("\n")}))
	contains(t, ends.endsWith(wire.Exited, 4).Message, "3000000 bytes of its output were dropped: the disk of the node's data directory is full")
	equal(t, "bytes that a follower is told of", follower.toEnd().dropped, 3000000)
	eventually(t, "reading says what was dropped", func() bool {
		s := goesOn.read()
		return s.dropped+int64(s.stdout.Len()) == 3000007
	})
	refused := n.command("touch", "ran").send()
	message := refused.endsWith(wire.StartFailed, 125).Message
	contains(t, message, "is full")
	contains(t, message, dir)
	equal(t, "whether it ran", exists(filepath.Join(n.work, "ran")), false)

	// A new agent and leader manage, and so does an upgrade.
	n.link.Term++
	n.upgrade(otherBinary(t))
	ends.endsWith(wire.Exited, 4)
	saved, err := n.readStamp()
	must(t, err)
	equal(t, "the term that is saved", saved.Term, 1)
	refused.acknowledge()
	equal(t, "an end that waits for room", refused.record().Message, message)

	free()
	ends.acknowledge()
	eventually(t, "the history has the end", func() bool {
		history, err := n.store(n.link.Pool).Attempts(refused.Job, 0, 0)
		return err == nil && history.Damage == nil && len(history.Entries) == 1
	})
	saved, err = n.readStamp()
	must(t, err)
	equal(t, "the stamp that is saved", saved, n.link)
	equal(t, "bytes dropped by the task that has ended", ends.read().dropped, 3000000)
	n.do(goesOn.input(wire.InputCall{Offset: 1, Data: []byte("\n")}))
	s := goesOn.follow().toEnd()
	equal(t, "what is kept", strings.ReplaceAll(s.all(), "\x00", ""), "before\nafter\n")
	equal(t, "bytes kept and dropped", s.dropped+int64(s.stdout.Len()), 3000013)
	equal(t, "a new task's output", n.command("echo", "hi").run(), "hi\n")

	// With no task left, the keeper starts afresh too.
	goesOn.end()
	n.shutDown()
	fill()
	n.open()
	n.control()
	goesOn.endsWith(wire.Exited, 0)
	fill() // The agent may have deleted its tallies.
	_, err = Open(Config{Dir: filepath.Join(dir, "new")})
	contains(t, err.Error(), "no space left on device")
}

// A record that ends at the end of a page needs another for its exit.
func TestExitThatCannotBeRecordedKeepsTheKeeper(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	dir, fill, free := smallDisk(t)
	n := newNodeIn(t, EnforceNone, dir)
	n.complains = true
	tk := n.command("sleep", "1000").start()
	pid, keeperPID := tk.record().PID, n.keeperPID()
	path := filepath.Join(string(n.folder), "records", attemptName(n.link.Pool, tk.Key))
	info, err := os.Stat(path)
	must(t, err)
	must(t, os.Truncate(path, int64(os.Getpagesize())))
	fill()
	must(t, syscall.Kill(pid, syscall.SIGTERM))
	tk.end()
	n.restart()
	equal(t, "the keeper", n.keeperPID(), keeperPID)
	n.shutDown()

	must(t, os.Truncate(path, info.Size()))
	free()
	eventually(t, "the keeper has recorded the exit, and gone", func() bool { return !alive(keeperPID) })
	n.open()
	n.control()
	tk.endsWith(wire.Signalled, 143)
}

func TestDamagedRecordsAfterADeadKeeper(t *testing.T) {
	n := confinedNode(t)
	n.complains = true
	done := n.shell("exit 3").send()
	done.end()
	garbled, deleted := n.shell("echo $$; exec sleep 1000"), n.shell("echo $$; exec sleep 1000")
	pids := []int{garbled.start().follow().pid(), deleted.start().follow().pid()}
	keeperPID := n.keeperPID()
	n.shutDown()
	must(t, syscall.Kill(keeperPID, syscall.SIGKILL))
	records := filepath.Join(string(n.folder), "records")
	for _, name := range []string{attemptName(n.link.Pool, garbled.Key), "stranger"} {
		must(t, os.WriteFile(filepath.Join(records, name), []byte("nonsense"), 0o600))
	}
	must(t, os.Remove(filepath.Join(records, attemptName(n.link.Pool, deleted.Key))))
	n.open()
	n.control()
	contains(t, garbled.send().endsWith(wire.Lost, 0).Message, "is damaged from byte 0 on")
	contains(t, deleted.send().endsWith(wire.Lost, 0).Message, "record of the task is gone")
	equal(t, "whether either lives", alive(pids[0]) || alive(pids[1]), false)
	done.endsWith(wire.Exited, 3)

	done.acknowledge()
	history := filepath.Join(filepath.Dir(n.store(n.link.Pool).Output(done.Key)), "history")
	must(t, os.Truncate(history, 20))
	contains(t, n.ask(wire.Call{Output: &wire.OutputCall{Process: done.process()}}).Fault.Message, "history is damaged")
}
