package ebpf

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// tick is the unit of a thread's start time in procfs, on every architecture that Go supports.
const tick = 10 * time.Millisecond

type times struct{ cpu, wait time.Duration }

// within returns the part of t that cannot have been used in its first span.
func (t times) within(span time.Duration) times {
	switch sum := t.cpu + t.wait; {
	case span <= 0:
		return t
	case sum <= span:
		return times{}
	default:
		cpu := time.Duration(float64(t.cpu) * float64(sum-span) / float64(sum))
		return times{cpu, max(0, sum-span-cpu)}
	}
}

// A polledGroup is read through procfs. It adds up what each thread gained, so that a thread's end takes nothing away.
type polledGroup struct {
	Group
	total   times
	at      time.Duration // since boot: the last read, or the watch
	usage   time.Duration // the cgroup's CPU time then
	threads map[int]times // and each thread's figures
}

func probeProcfs() error {
	self, err := procfs.Self()
	if err == nil {
		_, err = self.Schedstat()
	}
	if err != nil {
		return fmt.Errorf("procfs needs a kernel with CONFIG_SCHED_INFO: %w", err)
	}
	return nil
}

func poll(group Group) (g *polledGroup, err error) {
	g = &polledGroup{Group: group, at: sinceBoot()}
	if g.PIDs == nil {
		g.PIDs = func() ([]int, error) { return cgroups.GetAllPids(group.Dir) }
	}
	if g.Dir != "" {
		g.usage, err = cpuUsage(g.Dir)
	}
	return g, err
}

func (g *polledGroup) read() (Counters, error) {
	now, usage := sinceBoot(), g.usage
	if g.Dir != "" {
		latest, err := cpuUsage(g.Dir)
		if err != nil && !isGone(err) {
			return Counters{}, err
		}
		usage = max(usage, latest)
	}
	threads, err := g.list()
	if err != nil {
		return Counters{}, fmt.Errorf("list the threads of a group: %w", err)
	}

	var gained times
	var active int
	seen := make(map[int]times, len(threads))
	for tid, thread := range threads {
		total, gain, runnable, err := g.look(thread)
		if isGone(err) {
			continue
		} else if err != nil {
			return Counters{}, err
		}
		seen[tid] = total
		gained = times{gained.cpu + gain.cpu, gained.wait + gain.wait}
		if runnable || gain != (times{}) {
			active++
		}
	}
	if g.Dir != "" {
		// The cgroup also counts the threads that came and went unseen, and its CPU time shows how many there were at least.
		if gained.cpu = usage - g.usage; gained.cpu > 0 {
			active = max(active, 1, int(math.Round(float64(gained.cpu)/float64(max(now-g.at, tick)))))
		}
	}
	g.total = times{g.total.cpu + gained.cpu, g.total.wait + gained.wait}
	g.at, g.usage, g.threads = now, usage, seen
	return Counters{CPU: g.total.cpu, Wait: g.total.wait, Threads: active, Source: SourceProcfs}, nil
}

// list returns the group's threads by id, and so each one once.
func (g *polledGroup) list() (map[int]procfs.Proc, error) {
	pids, err := g.PIDs()
	if err != nil && !isGone(err) {
		return nil, err
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	all := make(map[int]procfs.Proc, len(g.threads))
	for _, pid := range pids {
		threads, err := proc.AllThreads(pid)
		if err != nil && !isGone(err) {
			return nil, err
		}
		for _, thread := range threads {
			all[thread.PID] = thread
		}
	}
	return all, nil
}

// look returns a thread's figures, and what they gained since the last read.
func (g *polledGroup) look(thread procfs.Proc) (total, gain times, runnable bool, err error) {
	sched, err := thread.Schedstat()
	if err != nil {
		return total, gain, false, err
	}
	total = times{time.Duration(sched.RunningNanoseconds), time.Duration(sched.WaitingNanoseconds)}
	before, known := g.threads[thread.PID]
	known = known && total.cpu >= before.cpu && total.wait >= before.wait // If they fell, the id has passed to another thread.
	if known && total != before {
		return total, times{total.cpu - before.cpu, total.wait - before.wait}, true, nil
	}
	stat, err := thread.Stat()
	if err == nil && !known {
		gain = total.within(g.at - time.Duration(stat.Starttime)*tick)
	}
	return total, gain, stat.State == "R", err
}

func cpuUsage(dir string) (time.Duration, error) {
	path := filepath.Join(dir, "cpu.stat")
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	var micros time.Duration
	if _, err := fmt.Sscanf(string(text), "usage_usec %d", &micros); err != nil {
		return 0, fmt.Errorf("%s does not start with usage_usec: %w", path, err)
	}
	return micros * time.Microsecond, nil
}

// isGone reports whether err comes of a thread that has ended, or a cgroup that was removed.
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENODEV)
}

func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}
