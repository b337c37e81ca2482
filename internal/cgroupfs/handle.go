package cgroupfs

import (
	"io/fs"
	"path/filepath"
	"sync"
	"time"
	"unsafe"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// A Handle starts processes in a group and reads its counters. It keeps the files that it has used open until
// [Handle.Close], after which it opens them again: for a short task, finding a file costs more than using it.
// It serves one goroutine at a time.
type Handle struct {
	group    Group
	entrance *Entrance
	files    Counters
}

// Handle opens nothing yet.
func (g Group) Handle() *Handle { return &Handle{group: g, files: Counters{open: map[file]int{}}} }

// Close closes the files, those of the [Entrance] too.
func (h *Handle) Close() {
	if e := h.entrance; e != nil {
		for _, fd := range append(e.Files, e.Dir) {
			if fd != 0 {
				unix.Close(fd)
			}
		}
	}
	for _, fd := range h.files.open {
		unix.Close(fd)
	}
	h.entrance = nil
	clear(h.files.open)
}

// An Entrance is the descriptors by which a new process gets into a group. Clone it into Dir with CLONE_INTO_CGROUP,
// unless that is 0, and have it write "0" to each of Files while it still has a single thread. Moving a
// process from outside instead waits for an RCU grace period, 10 ms or more on an idle host.
//
// Where clone3 cannot name a cgroup (before Linux 5.7, or under some seccomp
// filters), Dir is 0 and the unified tree is joined through a file too.
//
// Without root, only the keeper may have the right to start a process there.
type Entrance struct {
	Dir   int
	Files []int
	// Paths names each of Files.
	Paths []string
}

// Entrance returns descriptors that remain the handle's.
func (h *Handle) Entrance() (*Entrance, error) {
	if h.entrance != nil {
		return h.entrance, nil
	}
	h.entrance = &Entrance{}
	for _, dir := range h.group.Dirs() {
		path, mode := filepath.Join(dir, "tasks"), unix.O_WRONLY
		if h.group.IsV2(dir) && CanCloneInto() {
			path, mode = dir, unix.O_PATH
		} else if h.group.IsV2(dir) {
			path = filepath.Join(dir, cgroups.CgroupProcesses)
		}
		fd, err := unix.Open(path, mode|unix.O_CLOEXEC, 0)
		switch e := h.entrance; {
		case err != nil:
			h.Close()
			return nil, h.group.Fail("join", &fs.PathError{Op: "open", Path: path, Err: err})
		case path == dir:
			e.Dir = fd
		default:
			e.Files, e.Paths = append(e.Files, fd), append(e.Paths, path)
		}
	}
	return h.entrance, nil
}

// CanCloneInto offers clone3 a cgroup with flags that contradict each other, so
// no process is made. Only a kernel that knows the cgroup field gets as far as
// the flags; the others answer E2BIG or ENOSYS. Tests replace it.
var CanCloneInto = sync.OnceValue(func() bool {
	args := [11]uint64{0: unix.CLONE_INTO_CGROUP | unix.CLONE_SIGHAND, 10: 1} // struct clone_args
	_, _, errno := unix.RawSyscall(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&args)), unsafe.Sizeof(args), 0)
	return errno == unix.EINVAL
})

// Empty reports whether no live process is left in the group or in those nested in it.
func (h *Handle) Empty() (bool, error) {
	h.files.Err = nil
	empty := h.group.emptyAt(&h.files, h.group.Tracker())
	return empty, h.group.Fail("read", h.files.Err)
}

// Usage is what a group and those nested in it have used. What the kernel does
// not report is 0, as is everything once the group has been removed.
type Usage struct {
	CPU time.Duration
	// Memory is the bytes that are charged to the group, and PeakMemory the most that ever were. Both include the
	// page cache, with which any long read fills a group to its limit. On v2 the peak needs Linux 5.19.
	Memory, PeakMemory int64
	OOMKills           int
	// Read and Written are as from [Group.IO], if HasIO is set.
	Read, Written int64
	HasIO         bool
}

// Usage reads the group's counters.
func (h *Handle) Usage() (Usage, error) {
	g, r := h.group, &h.files
	r.Err = nil
	peak := "memory.max_usage_in_bytes"
	if g.IsV2(g.Memory) {
		peak = "memory.peak"
	}
	u := Usage{CPU: g.cpuTime(r), Memory: g.charged(r), PeakMemory: r.Single(g.Memory, peak), OOMKills: g.oomKills(r)}
	u.Read, u.Written, u.HasIO = g.io(r)
	return u, g.Fail("read", r.Err)
}

// Cache reads the bytes of page cache that are charged to the group, which takes as long as all of [Handle.Usage].
func (h *Handle) Cache() (int64, error) {
	h.files.Err = nil
	active, inactive := h.group.cache(&h.files)
	return active + inactive, h.group.Fail("read", h.files.Err)
}
