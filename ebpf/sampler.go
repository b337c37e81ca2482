package ebpf

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Source is where figures come from.
type Source string

// The sources.
const (
	SourceEBPF   Source = "ebpf"
	SourceProcfs Source = "procfs"
)

// A Group is a set of processes that are measured together. It needs at least one of its fields.
type Group struct {
	// Dir is its directory in the cgroup v2 tree; the cgroups beneath it count too.
	// A group without one is read through procfs, whatever the sampler's source.
	Dir string
	// PIDs lists its processes, for procfs; if nil, they are those in Dir. Read calls it.
	PIDs func() ([]int, error)
}

// An ID names a watched group within its sampler. It is never 0, and never used again.
type ID uint64

// Counters are what a group has used.
type Counters struct {
	// CPU and Wait are the time on a CPU and the time waiting for one, summed over
	// its threads since Watch. They never fall. The first read may fall short for
	// threads that are older than the watch; the differences between reads do not.
	CPU, Wait time.Duration
	// Threads is how many of its threads were runnable or ran since the previous Read.
	Threads int
	Source  Source
}

// A Sampler measures the groups that it watches. It is safe for concurrent use,
// and Watch and Unwatch do not wait for a Read.
type Sampler struct {
	program  *program // nil without eBPF
	fallback error

	reading sync.Mutex // Held by Read and Close, and taken before mu.

	mu     sync.Mutex
	closed bool
	last   ID
	traced map[ID]*tracedGroup
	polled map[ID]*polledGroup
}

var errClosed = errors.New("the sampler is closed")

// Open returns a sampler that uses eBPF if that loads, and procfs if not. It fails if neither works.
func Open() (*Sampler, error) {
	s := OpenProcfs()
	if s.program, s.fallback = load(); s.fallback != nil {
		if err := probeProcfs(); err != nil {
			return nil, fmt.Errorf("cannot measure CPU demand: %w; and %w", s.fallback, err)
		}
	}
	return s, nil
}

// OpenProcfs returns a sampler that uses only procfs.
func OpenProcfs() *Sampler {
	return &Sampler{traced: map[ID]*tracedGroup{}, polled: map[ID]*polledGroup{}}
}

// Source returns the best source that the sampler has. [Counters] name the one used for each group.
func (s *Sampler) Source() Source {
	if s.program != nil {
		return SourceEBPF
	}
	return SourceProcfs
}

// Fallback says why [Open] could not load eBPF. It is nil if it could, and after [OpenProcfs].
func (s *Sampler) Fallback() error { return s.fallback }

// Watch starts to measure a group, whose processes may be running already. Its Dir must exist.
func (s *Sampler) Watch(group Group) (ID, error) {
	var cgroup uint64
	var err error
	switch {
	case group.Dir != "":
		if cgroup, err = cgroupID(group.Dir); err != nil {
			return 0, fmt.Errorf("watch %s: %w", group.Dir, err)
		}
	case group.PIDs == nil:
		return 0, errors.New("cannot watch an empty Group: set Dir or PIDs")
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, errClosed
	}
	s.last++
	// The program refuses a cgroup that it has already, and any once it is full. Procfs takes those.
	if s.program != nil && group.Dir != "" && s.program.watch(cgroup, s.last) == nil {
		s.traced[s.last] = &tracedGroup{cgroup: cgroup}
		return s.last, nil
	}
	polled, err := poll(group)
	if err != nil {
		return 0, fmt.Errorf("watch %s: %w", group.Dir, err)
	}
	s.polled[s.last] = polled
	return s.last, nil
}

// cgroupID returns the number by which the kernel knows the cgroup at dir.
func cgroupID(dir string) (uint64, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return 0, err
	}
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return 0, err
	}
	if fs.Type != unix.CGROUP2_SUPER_MAGIC || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return 0, errors.New("not a directory of the cgroup v2 tree: leave Dir empty and set PIDs")
	}
	return stat.Ino, nil
}

// Unwatch forgets a group. An ID that is not watched is ignored.
func (s *Sampler) Unwatch(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.traced[id]; g != nil {
		s.program.unwatch(g.cgroup)
	}
	delete(s.traced, id)
	delete(s.polled, id)
}

// Read returns the counters of every watched group. One whose processes or directory are gone
// keeps its totals. A group that cannot be read is left out, and the rest come with the error.
func (s *Sampler) Read() (map[ID]Counters, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.mu.Lock()
	closed, traced, polled := s.closed, maps.Clone(s.traced), maps.Clone(s.polled)
	s.mu.Unlock()
	if closed {
		return nil, errClosed
	}

	all := make(map[ID]Counters, len(traced)+len(polled))
	var errs []error
	if len(traced) > 0 {
		errs = append(errs, s.program.read(traced, all))
	}
	for id, g := range polled {
		if counters, err := g.read(); err != nil {
			errs = append(errs, err)
		} else {
			all[id] = counters
		}
	}
	return all, errors.Join(errs...)
}

// Close forgets every group and takes the program out of the kernel.
func (s *Sampler) Close() error {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed, s.traced, s.polled = true, nil, nil
	if s.program == nil {
		return nil
	}
	return s.program.close()
}
