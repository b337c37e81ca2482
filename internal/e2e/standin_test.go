package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// standIns are workers that have a real link to the leader, and no processes. Each has 64 CPUs and 8 GPUs on two NUMA
// nodes.
type standIns struct {
	t          testing.TB
	dir, token string
	count      int
	serving    sync.WaitGroup
	// welcomed counts the hellos that a leader has answered, and ended the ends that it has acknowledged.
	welcomed, ended atomic.Int64
	// calling bounds those that look for the leader at once: they share an address, from which a voter takes only so many strangers.
	calling chan struct{}
	// answer may be replaced before any has joined.
	answer func(wire.Orders) []wire.Report
}

func newStandIns(c client) *standIns {
	s := &standIns{t: c.t, dir: c.t.TempDir(), token: c.ok("token", "--worker"), calling: make(chan struct{}, 16), answer: runAtOnce}
	c.t.Cleanup(s.serving.Wait)
	return s
}

// growTo returns once the leader has taken so many in.
func (s *standIns) growTo(count int) *standIns {
	var joining errgroup.Group
	joining.SetLimit(cap(s.calling))
	for ; s.count < count; s.count++ {
		name, host := fmt.Sprintf("n%04d", s.count), standInHost(s.count)
		joining.Go(func() error {
			cfg := consensus.Config{Dir: filepath.Join(s.dir, name), Name: name, Listen: "127.0.0.1:0", UID: os.Geteuid(), Level: state.Format, Machine: noLog{}}
			if err := consensus.Join(s.t.Context(), cfg, s.token); err != nil {
				return err
			}
			member, err := consensus.Open(cfg)
			if err == nil {
				s.serving.Go(func() { s.follow(s.t.Context(), member, wire.Hello{Version: wire.Version, Host: host, BootID: name}) })
			}
			return err
		})
	}
	must(s.t, joining.Wait())
	eventually(s.t, "the stand-ins are taken in", func() bool { return s.welcomed.Load() >= int64(count) })
	return s
}

// noLog is a worker's state machine, which is never called.
type noLog struct{ consensus.StateMachine }

func standInHost(i int) wire.Host {
	host := wire.Host{
		Mem: 512 << 30, Labels: map[string]string{"zone": fmt.Sprint("z", i/260), "rack": fmt.Sprint("r", i/20)},
		NUMA: []wire.NUMANode{{ID: 0, Mem: 256 << 30, Distances: []int{10, 20}}, {ID: 1, Mem: 256 << 30, Distances: []int{20, 10}}},
	}
	for id := range 64 {
		if host.CPUs = append(host.CPUs, wire.CPU{ID: id, Core: id, Cache: id / 32, NUMA: id / 32}); id%8 == 0 {
			host.GPUs = append(host.GPUs, wire.GPU{NUMA: id / 32})
		}
	}
	return host
}

func (s *standIns) follow(ctx context.Context, member *consensus.Node, hello wire.Hello) {
	defer member.Close()
	for {
		s.calling <- struct{}{}
		link, err := member.Connect(ctx)
		if <-s.calling; err != nil {
			return
		}
		keep := context.AfterFunc(ctx, func() { link.Close() })
		go answerCalls(link)
		if stream, err := link.Open(); err == nil {
			s.obey(wire.NewConn(stream), hello)
		}
		keep()
		link.Close()
	}
}

func answerCalls(link *consensus.Link) {
	for stream, err := link.Accept(); err == nil; stream, err = link.Accept() {
		call := wire.NewConn(stream)
		if _, err := wire.Receive[wire.Call](call); err == nil {
			_ = wire.Send(call, wire.Reply{}) // the leader may have given up
		}
		stream.Close()
	}
}

func (s *standIns) obey(control *wire.Conn, hello wire.Hello) {
	for err := wire.Send(control, hello); err == nil; {
		var orders wire.Orders
		if orders, err = wire.Receive[wire.Orders](control); orders.Complete {
			s.welcomed.Add(1)
		}
		s.ended.Add(int64(len(orders.Acknowledge)))
		for _, report := range s.answer(orders) {
			err = cmp.Or(err, wire.Send(control, report))
		}
	}
}

// runAtOnce reports that a task has started and then, unless it has a time limit, that it has ended. No end is brief, so it gets no lanes.
func runAtOnce(orders wire.Orders) []wire.Report {
	if len(orders.Run) == 0 {
		return nil
	}
	var starts, ends wire.Report
	for _, task := range orders.Run {
		if starts.Started = append(starts.Started, task.Key); task.TimeLimit == 0 || task.Stop != 0 {
			ends.Ended = append(ends.Ended, endOf(task))
		}
	}
	return []wire.Report{starts, ends}
}

func endOf(task wire.Assignment) wire.Attempt {
	now, usage := time.Now().UnixNano(), &wire.Usage{CPUTime: 1e6, PeakMem: 1 << 20, MeanMem: 1 << 20}
	return wire.Attempt{Key: task.Key, PID: 1, Started: now, Ended: now, Room: task.Room, Usage: usage, Stopped: task.Stop != 0}
}
