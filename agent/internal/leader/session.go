package leader

import (
	"fmt"
	"net"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// A session is a node's control stream.
type session struct {
	node state.NodeID
	link *consensus.Link
	conn *wire.Conn

	// These belong to the loop. owed is what this round will tell the node.
	owed    *owed
	request leaseRequest

	// The loop queues orders and never waits for a slow node.
	mu     sync.Mutex
	queue  []wire.Orders
	queued chan struct{}
	// unknown holds the attempts that ran at the node's hello, and that the state does not have there.
	unknown map[wire.Key]bool
	// recalls lists the jobs that a restore has held, and of which the node has records. It is fixed at the hello.
	recalls []api.JobID
}

// Attend takes a node's control stream, and returns once the node is
// registered. It goes on serving the stream, and closes the link when that ends.
func (l *Leader) Attend(link *consensus.Link, stream net.Conn) error {
	s := &session{node: state.NodeID(link.Peer().ID), link: link, conn: wire.NewConn(stream), queued: make(chan struct{}, 1)}
	hello, err := wire.Receive[wire.Hello](s.conn)
	if err != nil {
		return err
	}
	// A release only adds to the messages of the one before, so neighbours understand each other.
	if hello.Version < wire.Version-1 || hello.Version > wire.Version+1 {
		return fmt.Errorf("it speaks version %d of the node protocol, and this leader version %d: upgrade the older one", hello.Version, wire.Version)
	}
	host, err := hostOf(link.Peer(), hello)
	if err != nil {
		return err
	}
	if err := l.await(l.Pool.Context(), func() { l.welcome(s, host, hello) }); err != nil {
		return err
	}
	go s.write()
	go l.read(s)
	return nil
}

func (l *Leader) welcome(s *session, host state.Host, hello wire.Hello) {
	select {
	case <-s.link.Done(): // perhaps removed since, and not to be brought back
		return
	default:
	}
	// Ends first: after a restart of the host, whatever has not ended is lost.
	l.record(s, hello.Report)
	if n := l.head.Node(s.node); n == nil || n.Unreachable != 0 {
		l.log.Info("node is ready", "node", host.Name)
	}
	// Logged even if nothing has changed: the commit proves that this node still leads before it tells another what to kill.
	if err := l.apply(&state.RegisterNode{ID: s.node, Host: host}); err != nil {
		l.log.Error("cannot register node", "node", host.Name, "error", err)
		s.link.Close()
		return
	}
	l.recordUse(l.head.Node(s.node), hello.Report.Used)
	s.unknown = map[wire.Key]bool{}
	for _, key := range hello.Report.Started {
		if _, _, current := l.attempt(s, key); !current {
			s.unknown[key] = true
		}
	}
	for _, id := range hello.Jobs {
		if j := l.head.Job(api.JobID(id)); j != nil && j.HeldByRestore {
			s.recalls = append(s.recalls, j.ID)
		}
	}
	l.mu.Lock()
	l.sessions[s.node] = s
	l.mu.Unlock()
	delete(l.silence.since, s.node)

	owed := l.owe(s)
	owed.complete, owed.tasks = true, l.head.TasksOn(s.node)
	for _, id := range hello.Jobs {
		// The output of a job that a restore has lost may be all that is left of it.
		if l.head.Job(api.JobID(id)) == nil && l.head.Skipped(api.JobID(id)).Add(l.head.Policy.HistoryAge) < l.round.Now {
			owed.forget = append(owed.forget, id)
		}
	}
}

func (l *Leader) read(s *session) {
	for {
		report, err := wire.Receive[wire.Report](s.conn)
		if err != nil {
			break
		}
		l.post(func() { l.record(s, report) })
	}
	s.link.Close()
	l.post(func() {
		if l.sessions[s.node] != s {
			return
		}
		l.mu.Lock()
		delete(l.sessions, s.node)
		l.mu.Unlock()
		l.silence.begin(s.node, s.link.Heard())
		l.scheduler.Observe(state.Changes{Nodes: []state.NodeID{s.node}})
	})
}

func (s *session) send(orders wire.Orders) {
	s.mu.Lock()
	s.queue = append(s.queue, orders)
	s.mu.Unlock()
	select {
	case s.queued <- struct{}{}:
	default:
	}
}

func (s *session) write() {
	defer s.link.Close()
	for {
		select {
		case <-s.link.Done():
			return
		case <-s.queued:
		}
		s.mu.Lock()
		queue := s.queue
		s.queue = nil
		s.mu.Unlock()
		for _, orders := range queue {
			if wire.Send(s.conn, orders) != nil {
				return
			}
		}
	}
}

func (l *Leader) session(id state.NodeID) *session {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.sessions[id]
}

// Connected reports whether a node has a session.
func (l *Leader) Connected(id state.NodeID) bool { return l.session(id) != nil }
