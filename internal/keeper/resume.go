package keeper

import (
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strconv"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/keeper/output"
	"github.com/muster/muster/internal/wire"
)

// inherited returns the file of a descriptor that was handed over. For 0 that is nil, which acts as a closed file.
func inherited(fd int) *os.File {
	if fd == 0 {
		return nil
	}
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "inherited")
}

func readHandover(descriptor string) (h handover, err error) {
	fd, err := strconv.Atoi(descriptor)
	if err != nil {
		return h, err
	}
	file := inherited(fd)
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return h, err
	}
	mode, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err == nil {
		err = mode.Unmarshal(data, &h)
	}
	if err == nil && h.Version != handoverVersion {
		err = fmt.Errorf("it has format %d, and this release knows %d", h.Version, handoverVersion)
	}
	return h, err
}

// resume goes on where the binary that this process ran before left off.
func (k *keeper) resume(descriptor string) error {
	h, err := readHandover(descriptor)
	if err != nil {
		return fmt.Errorf("read the handover: %w", err)
	}
	unix.CloseOnExec(h.Lock)
	k.lock, k.root = h.Lock, h.Root
	socket := inherited(h.Listener)
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return fmt.Errorf("take over the socket: %w", err)
	}
	k.listener = listener.(*net.UnixListener)

	// Nothing moves until every process is back, and knows its parent.
	k.steps.Lock()
	defer k.steps.Unlock()
	k.lease = h.Lease
	for _, entry := range h.Processes {
		k.restore(entry)
	}
	for _, entry := range h.Processes {
		if r := entry.Running; r != nil && r.Parent != "" {
			p := k.find(entry.Spec.Name)
			p.parent = k.find(r.Parent)
			p.parent.execs[p] = true
		}
	}
	k.renew(h.Lease)
	caller := inherited(h.Caller)
	defer caller.Close()
	_ = wire.Send(wire.NewConn(caller), upgradeReply{Upgraded: true}) // The caller may have given up.
	return nil
}

func (k *keeper) restore(entry handed) {
	p := k.newProcess(entry.Spec)
	p.isExec, p.orphan, p.status = entry.Exec, entry.Orphan, entry.Status
	defer close(p.launched)
	k.admit(p)
	switch r := entry.Running; {
	case entry.Status.End != nil:
		k.mu.Lock()
		if k.live--; entry.Unrecorded {
			k.unrecorded[p.name] = true
		}
		k.mu.Unlock()
		p.linger()
	case r == nil:
		go p.killOrphans()
	default:
		p.lost.Store(r.Lost)
		p.child, p.course = k.children.adopt(p.status.PID, r.Exit), r.Course
		if r.Init != 0 {
			p.init = k.children.adopt(r.Init, nil)
		}
		p.paused, p.exited, p.bornIn = r.Course.Frozen, r.Exit != nil, r.BornIn
		if p.outcome = (&outcome{fd: r.Stage, message: r.Failure}); r.Stage != 0 {
			unix.CloseOnExec(r.Stage)
		}
		p.restoreStreams(r.Streams)
		go p.supervise()
	}
}

func (p *process) restoreStreams(from handedStreams) {
	p.keeper.spoken.Add(descriptorsPerProcess)
	s := &streams{process: p, spool: newSpool(&p.spec, &p.changed)}
	s.spool.writer = output.ResumeWriter(p.spec.Output, from.Position)
	s.spool.written.Store(from.Position.End)
	s.spool.attached, s.spool.read, s.spool.dropped, s.spool.trouble = from.Attached, from.Read, from.Dropped, from.Trouble
	for _, fd := range from.Sources {
		s.sources = append(s.sources, inherited(fd))
	}
	if attach := p.spec.Attach; attach != nil {
		if attach.Terminal != nil {
			s.terminal, s.input = s.sources[0], newInput(s.sources[0], true)
		} else {
			s.input = newInput(inherited(from.Input), false)
		}
		s.input.taken, s.input.midLine, s.input.ended = from.Taken, from.MidLine, from.Ended
	}
	p.streams = s
	s.begin()
}
