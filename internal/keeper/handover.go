package keeper

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/keeper/output"
)

// handoverVersion rises when a keeper of the version before would misread a handover, or any type in it.
const handoverVersion = 1

// A handover is all that a keeper knows, for the binary that it is about to
// become. Descriptors stay open under their numbers, and 0 stands for none.
type handover struct {
	Version   int           `cbor:"1,keyasint"`
	Lock      int           `cbor:"2,keyasint"`
	Listener  int           `cbor:"3,keyasint"`
	Caller    int           `cbor:"4,keyasint"`
	Lease     time.Duration `cbor:"5,keyasint,omitempty"`
	Root      cgroup.Group  `cbor:"6,keyasint"`
	Processes []handed      `cbor:"7,keyasint,omitempty"`

	descriptors []int
}

// A handed process has ended, or has Orphan or Running set.
type handed struct {
	Spec       Spec           `cbor:"1,keyasint"`
	Status     Status         `cbor:"2,keyasint"`
	Exec       bool           `cbor:"3,keyasint,omitempty"`
	Unrecorded bool           `cbor:"4,keyasint,omitempty"`
	Orphan     *orphan        `cbor:"5,keyasint,omitempty"`
	Running    *handedRunning `cbor:"6,keyasint,omitempty"`
}

type handedRunning struct {
	Parent string  `cbor:"1,keyasint,omitempty"`
	Lost   *string `cbor:"2,keyasint,omitempty"`
	// Exit is set if the first process has been reaped.
	Exit   *unix.WaitStatus `cbor:"3,keyasint,omitempty"`
	Course course           `cbor:"4,keyasint"`
	// Stage is open until the start stage has said all of Failure.
	Stage   int           `cbor:"5,keyasint,omitempty"`
	Failure []byte        `cbor:"6,keyasint,omitempty"`
	Streams handedStreams `cbor:"7,keyasint"`
	// Init is the pid of an isolated task's init, unless that has been reaped.
	Init   int  `cbor:"8,keyasint,omitempty"`
	BornIn bool `cbor:"9,keyasint,omitempty"`
}

type handedStreams struct {
	Sources  []int           `cbor:"1,keyasint,omitempty"`
	Position output.Position `cbor:"2,keyasint"`
	Attached bool            `cbor:"3,keyasint,omitempty"`
	Read     int64           `cbor:"4,keyasint,omitempty"`
	Dropped  int64           `cbor:"5,keyasint,omitempty"`
	Trouble  string          `cbor:"6,keyasint,omitempty"`
	// Input is 0 on a terminal, which is the one source.
	Input   int   `cbor:"7,keyasint,omitempty"`
	Taken   int64 `cbor:"8,keyasint,omitempty"`
	MidLine bool  `cbor:"9,keyasint,omitempty"`
	Ended   bool  `cbor:"10,keyasint,omitempty"`
}

// keep returns the descriptor of file, or 0 if that has been closed.
func (h *handover) keep(file syscall.Conn) (kept int) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			kept, h.descriptors = int(fd), append(h.descriptors, int(fd))
		})
	}
	return kept
}

func (k *keeper) all() []*process {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.processes))
}

// suspend brings the keeper to a standstill, by taking every lock under which a process's
// state changes, and describes it. Output and exits wait in the kernel meanwhile. It needs k.serving.
func (k *keeper) suspend(caller syscall.Conn) (h *handover, resume func()) {
	// A long queue of starts is waited for first, since no deadline is enforced from the next lock on.
	for _, p := range k.all() {
		<-p.launched
	}
	k.steps.Lock()
	k.children.reaping.Lock()
	releases := []func(){k.steps.Unlock, k.children.reaping.Unlock}

	h = &handover{Version: handoverVersion, Lock: k.lock, descriptors: []int{k.lock}}
	h.Listener, h.Caller = h.keep(k.listener), h.keep(caller)
	for _, p := range k.all() {
		k.mu.Lock()
		entry := handed{Spec: p.spec, Status: p.status, Exec: p.isExec, Unrecorded: k.unrecorded[p.name]}
		k.mu.Unlock()
		entry.Spec.Want = *p.want.Load()
		switch {
		case entry.Status.End != nil:
			entry.Spec = Spec{Name: p.name}
		case p.orphan != nil:
			entry.Orphan = p.orphan
		default:
			releases = append(releases, p.hold())
			entry.Running = h.describe(p)
		}
		h.Processes = append(h.Processes, entry)
	}
	k.mu.Lock()
	h.Lease, h.Root = k.lease, k.root
	k.mu.Unlock()
	return h, func() {
		for _, release := range releases {
			release()
		}
	}
}

// hold stops what goes on beside a running process's supervisor.
func (p *process) hold() (release func()) {
	in := p.streams.input
	if in != nil {
		in.turn.enter() // A write that blocks is given up with the connection of the agent that has gone.
	}
	p.streams.spool.mu.Lock()
	p.outcome.mu.Lock()
	return func() {
		p.outcome.mu.Unlock()
		p.streams.spool.mu.Unlock()
		if in != nil {
			in.turn.leave()
		}
	}
}

func (h *handover) describe(p *process) *handedRunning {
	s := p.streams
	r := &handedRunning{
		Lost: p.lost.Load(), Exit: p.child.status(), Course: p.course, Stage: p.outcome.fd, Failure: p.outcome.message, BornIn: p.bornIn,
		Streams: handedStreams{
			Position: s.spool.writer.Position(), Attached: s.spool.attached, Read: s.spool.read,
			Dropped: s.spool.dropped, Trouble: s.spool.trouble,
		},
	}
	if p.parent != nil {
		r.Parent = p.parent.name
	} else {
		r.Init = p.initPID()
	}
	if r.Stage != 0 {
		h.descriptors = append(h.descriptors, r.Stage)
	}
	for _, source := range s.sources {
		r.Streams.Sources = append(r.Streams.Sources, h.keep(source))
	}
	if in := s.input; in != nil {
		r.Streams.Taken, r.Streams.MidLine, r.Streams.Ended = in.taken, in.midLine, in.ended
		if !in.terminal {
			r.Streams.Input = h.keep(in.file)
		}
	}
	return r
}
