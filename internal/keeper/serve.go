package keeper

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/wire"
)

// acceptPause is the wait for a descriptor to come free.
const acceptPause = 50 * time.Millisecond

func (k *keeper) accept() {
	for {
		stream, err := k.listener.AcceptUnix()
		switch {
		case err == nil:
			go k.serve(stream)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptPause)
		}
	}
}

func (k *keeper) serve(stream *net.UnixConn) {
	conn := wire.NewConn(stream)
	defer conn.Close()
	call, err := wire.Receive[request](conn)
	if err != nil {
		return
	}
	var refusal *Refusal
	switch {
	case call.Upgrade:
		k.serveUpgrade(stream, conn)
		return
	case call.Version != protocolVersion:
		refusal = refuse(Failed, "the running keeper (pid %d) speaks version %d, and this agent %d: "+
			"run the release that started it until its tasks have ended", os.Getpid(), protocolVersion, call.Version)
	case call.Agent:
		k.serveAgent(conn)
		return
	case call.Follow != nil:
		if refusal = k.serveFollower(conn, call.Follow); refusal == nil {
			return
		}
	case call.Input != nil:
		ctx, _ := listen(conn)
		refusal = k.feed(ctx, call.Input)
	case call.Exec != nil:
		refusal = k.exec(call.Exec)
	case call.Signal != nil:
		k.signal(call.Signal)
	default:
		refusal = refuse(Failed, "the keeper does not know this request")
	}
	_ = wire.Send(conn, reply{Refusal: refusal}) // The caller may have given up.
}

// listen passes on the offsets that a client sends, one at a time. The context ends with the connection.
func listen(conn *wire.Conn) (context.Context, <-chan int64) {
	ctx, cancel := context.WithCancel(context.Background())
	offsets := make(chan int64, 1)
	go func() {
		defer cancel()
		for {
			offset, err := wire.Receive[int64](conn)
			if err != nil || len(offsets) > 0 {
				return
			}
			offsets <- offset
		}
	}()
	return ctx, offsets
}

func (k *keeper) serveAgent(conn *wire.Conn) {
	k.serving.Lock()
	defer k.serving.Unlock()
	// Events wait in the outbox until the reply has gone.
	events := &outbox[event]{conn: conn, sending: true}
	welcome, ok := k.welcome(events)
	if !ok {
		return
	}
	err := wire.Send(conn, welcome)
	go events.send()
	for err == nil {
		var c command
		if c, err = wire.Receive[command](conn); err != nil || c.Leave {
			break
		}
		k.obey(c)
	}
	k.closeLanes()
	k.starter.Close() // The next agent may move this process to another cgroup.
	k.mu.Lock()
	k.agent = nil
	k.leaveIfIdle()
	leaving := k.leaving
	k.mu.Unlock()
	if leaving {
		// The connection closes with this process, which tells the agent that all is tidy.
		select {}
	}
}

func (k *keeper) welcome(events *outbox[event]) (reply, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.leaving {
		return reply{}, false
	}
	k.agent, k.expecting = events, false
	welcome := reply{PID: os.Getpid()}
	for _, p := range k.processes {
		if !p.isExec {
			welcome.Known = append(welcome.Known, p.status)
		}
	}
	return welcome, true
}

func (k *keeper) obey(c command) {
	switch {
	case c.Start != nil:
		p := k.newProcess(*c.Start)
		if p.lane = k.newLane(&p.spec); k.admit(p) {
			k.steps.RLock() // No upgrade comes between while an agent is served.
			p.checkLease()
			p.lane.begin()
			go func() { p.live(p.launch()) }()
		} else {
			p.lane.end()
		}
	case c.CloseLane != "":
		k.closeLaneOf(c.CloseLane)
	case c.Steer != nil:
		if p := k.closeLaneOf(c.Steer.Name); p != nil {
			p.steer(c.Steer.Want)
		}
	case c.Evict != nil:
		if p := k.closeLaneOf(c.Evict.Name); p != nil {
			p.eviction.Store(c.Evict)
			p.nudge()
		}
	case c.Lease != nil:
		k.renew(*c.Lease)
	case c.Relabel != nil:
		if p := k.closeLaneOf(c.Relabel.Name); p != nil {
			k.relabel(p, c.Relabel.Label)
		}
	case c.Root != nil:
		k.mu.Lock()
		k.root = *c.Root
		k.mu.Unlock()
	}
	for _, name := range c.Forget {
		k.forget(name)
	}
}

func (k *keeper) signal(call *Signal) {
	for _, name := range call.Names {
		p := k.find(name)
		if p == nil {
			continue
		}
		<-p.launched
		switch {
		case p.streams == nil:
		case call.All:
			p.signalAll(unix.Signal(call.Signal))
		default:
			p.signalSome(unix.Signal(call.Signal), call.Execs)
		}
	}
}

func (k *keeper) serveFollower(conn *wire.Conn, call *Follow) *Refusal {
	p := k.find(call.Name)
	if p == nil {
		return refuse(Unknown, "there is no such process")
	}
	<-p.launched
	if call.Attached {
		p.readers.add(1)
		defer p.readers.add(-1)
	}
	ctx, offsets := listen(conn)
	for offset, first := call.Offset, true; ; first = false {
		if call.Attached && p.streams != nil {
			p.streams.spool.readTo(offset)
		}
		progress := p.progress()
		if !first {
			progress = p.awaitProgress(ctx, offset)
		}
		if wire.Send(conn, reply{Progress: progress}) != nil {
			conn.Close()
		}
		select {
		case offset = <-offsets:
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *process) progress() Progress {
	progress := Progress{Status: p.keeper.statusOf(p)}
	if end := progress.Status.End; end != nil {
		progress.Written = end.Written
	} else if p.streams != nil {
		progress.Written = p.streams.spool.written.Load()
	}
	return progress
}

// awaitProgress waits until the output is past offset, or the process or ctx has ended.
func (p *process) awaitProgress(ctx context.Context, offset int64) Progress {
	for {
		changed := p.changed.next()
		progress := p.progress()
		if progress.Written > offset || progress.Status.End != nil || ctx.Err() != nil {
			return progress
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
