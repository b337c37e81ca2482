package keeper

import (
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
	"github.com/muster/muster/internal/wire"
)

// A lane is a [Lane] under way. Its methods do nothing on nil. None is open at an upgrade, since no agent is connected then.
type lane struct {
	keeper *keeper
	first  Spec
	// members are the processes that have had a turn. keeper.mu guards them.
	members []*process

	// mu is held while it is handed on, and is taken before keeper.mu.
	mu sync.Mutex
	Lane
	timer *time.Timer
}

// newLane takes the lane out of spec. It returns nil if there is none, or if there are no descriptors to spare.
func (k *keeper) newLane(spec *Spec) *lane {
	order := spec.Lane
	if spec.Lane = nil; order == nil || uint64(k.spoken.Load()) > k.descriptors/partForLanes || !k.speakFor(descriptorsPerLane) {
		return nil
	}
	l := &lane{keeper: k, first: *spec, Lane: *order}
	l.first.Files = slices.Clone(spec.Files) // A launch drops their contents.
	return l
}

// begin follows the admission of its first process.
func (l *lane) begin() {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.timer = time.AfterFunc(l.For, l.close)
	}
}

// close drops the turns that are left, and tells the agent of those that have been taken.
func (l *lane) close() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
	}
	l.Turns, l.first = nil, Spec{}
	k := l.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lanes[l] {
		delete(k.lanes, l)
		k.tell(l.members...)
	}
	l.members = nil
}

// end follows the end of its last process.
func (l *lane) end() {
	if l != nil {
		l.close()
		l.keeper.spoken.Add(-descriptorsPerLane)
	}
}

// closeLaneOf returns the process of that name, or nil.
func (k *keeper) closeLaneOf(name string) *process {
	p := k.find(name)
	if p != nil {
		p.lane.close()
	}
	return p
}

func (k *keeper) closeLanes() {
	k.mu.Lock()
	open := slices.Collect(maps.Keys(k.lanes))
	k.mu.Unlock()
	for _, l := range open {
		l.close()
	}
}

// handOn ends p and admits the process whose turn it is, unless it returns nil.
// The end is on record first, so a later keeper knows that the next may have started.
func (l *lane) handOn(p *process, end End, counted *cgroupfs.Usage) (next *process) {
	// Once cgroup.kill has been written, some kernels kill every process that is born into that cgroup.
	if l == nil || end.Cause != Exited || end.Code != 0 || counted == nil || p.child == nil || p.course.Killed != 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.keeper
	if len(l.Turns) == 0 || counted.Memory > l.Leftover || k.find(l.Turns[0].Name) != nil || !untouched(l.Scratch) {
		return nil
	}
	turn := l.Turns[0]
	if unix.Rename(l.Scratch, turn.Scratch) != nil {
		return nil
	}
	if end.Lane = wire.LanePassed; appendRecord(k.folder.record(p.name), record{End: &end}) != nil {
		k.complain("take back a scratch folder", unix.Rename(turn.Scratch, l.Scratch))
		return nil
	}
	next = k.newProcess(l.specOf(turn, p.spec.Plan.Dir == l.Scratch))
	next.lane, next.handle = l, p.handle
	next.status.Before = Usage{CPU: counted.CPU, PeakMemory: counted.PeakMemory, Read: counted.Read, Written: counted.Written}
	l.Turns, l.Scratch = l.Turns[1:], turn.Scratch
	k.admit(next)
	k.announce(p, func(s *Status) { s.End = &end })
	return next
}

func (l *lane) specOf(turn Turn, inScratch bool) Spec {
	spec := l.first
	spec.Name, spec.Label, spec.Output, spec.Plan.Output = turn.Name, turn.Label, turn.Output, turn.Redirect
	spec.Plan.Env = override(spec.Plan.Env, turn.Env)
	if inScratch {
		spec.Plan.Dir = turn.Scratch
	}
	spec.Files, spec.Plan.Args = slices.Clone(spec.Files), slices.Clone(spec.Plan.Args)
	for i, path := range turn.Files {
		if at := slices.Index(spec.Plan.Args, spec.Files[i].Path); at >= 0 {
			spec.Plan.Args[at] = path
		}
		spec.Files[i].Path = path
	}
	return spec
}

// untouched reports whether a folder is still empty, and its owner's alone.
func untouched(dir string) bool {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&0o777 != 0o700 {
		return false
	}
	var entries [1024]byte // "." and ".." leave room for any third
	n, err := unix.Getdents(fd, entries[:])
	_, others, _ := unix.ParseDirent(entries[:max(n, 0)], 1, nil)
	return err == nil && others == 0
}
