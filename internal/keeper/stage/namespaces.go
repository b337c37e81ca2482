package stage

// #include "stage.h"
import "C"

import (
	"errors"
	"fmt"
	"os"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/keeper/isolate"
)

// Namespaces are those of an isolated task.
type Namespaces struct {
	// Init is the pid that [Starter.StartInit] returned. It must not be reaped during [Starter.Start].
	Init int
	// Built is for the task's first process, which waits on it. Start others only once that one's status has ended.
	Built *os.File
}

// StartInit starts the first process of a new process namespace, which has the task's other namespaces built and then holds them.
// It stays outside the task's cgroup, so that it gets none of its signals and takes none of its memory. It ends with the caller,
// or when it is killed, and takes all processes of the task and all its mounts along. The caller reaps it, and closes built.
func (s *Starter) StartInit(spec *isolate.Spec, null int) (pid int, built *os.File, err error) {
	encoded, err := cbor.Marshal(spec)
	if err != nil {
		return 0, nil, err
	}
	specFile, err := memoryFile(encoded)
	if err != nil {
		return 0, nil, err
	}
	defer specFile.Close()
	// A signal on the parent's death would also come when an upgrade ends the thread that counts as the parent.
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return 0, nil, fmt.Errorf("cannot isolate the task, which takes Linux 5.12 or later: %w", err)
	}
	defer unix.Close(self)
	built, report, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer report.Close()
	r := request{plan: fmt.Appendf(nil, "%c%s\x00", C.TAG_HELPER, isolate.HelperName), fds: []int{int(specFile.Fd()), null, null, int(report.Fd())}}
	r.peer, r.is_init = r.add(self), flag(true)
	if pid, err = s.fork(r); err != nil {
		built.Close()
		if errors.Is(err, unix.EPERM) {
			err = fmt.Errorf("%w: the agent needs CAP_SYS_ADMIN", err)
		}
		return 0, nil, fmt.Errorf("cannot isolate the task: make a process namespace: %w", err)
	}
	return pid, built, nil
}

// forkIn starts a stage in the process namespace, if there is one.
func (s *Starter) forkIn(n Namespaces, r request) (pid int, err error) {
	if n.Init == 0 {
		return s.fork(r)
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/pid", n.Init))
	if err != nil {
		return 0, err
	}
	defer namespace.Close()
	if r.namespace = r.add(int(namespace.Fd())); n.Built != nil {
		r.peer = r.add(int(n.Built.Fd()))
	}
	return s.fork(r)
}

// memoryFile returns a file that is read from its start.
func memoryFile(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("isolation", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a file in memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), "isolation")
	if _, err := file.WriteAt(content, 0); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
