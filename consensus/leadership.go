package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// pieceSize keeps log entries well under 512 KiB.
const pieceSize = 256 << 10

// Leadership is one spell of leading the pool. Its methods are safe for concurrent use.
type Leadership struct {
	*replica
	node  *Node
	reign reign
	began time.Time
	ctx   context.Context
	end   context.CancelFunc

	// appending keeps the pieces of a command together, and the entries of an ended Leadership before the barrier of
	// the next, which may be in the same term.
	appending sync.Mutex
	// seating is held across a change of voters.
	seating sync.Mutex
	// wake tells the steward to look at the members again.
	wake     chan struct{}
	accepted chan *Link
	// replaceAfter is a time.Duration.
	replaceAfter atomic.Int64

	mu          sync.Mutex
	links       map[string]*Link
	news        news
	newsChanged signal
}

// Lead waits until this node leads and its Machine holds every committed entry. It returns the same Leadership for as
// long as that lasts. On a worker it waits until ctx or the node ends.
func (n *Node) Lead(ctx context.Context) (*Leadership, error) {
	for {
		changed := n.changed.next()
		if l := n.leading(); l != nil {
			return l, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-n.ctx.Done():
			return nil, context.Cause(n.ctx)
		}
	}
}

func (n *Node) leading() *Leadership {
	if l := n.leadership.Load(); l != nil && l.ctx.Err() == nil {
		return l
	}
	return nil
}

func (n *Node) leadWhenElected() {
	for n.ctx.Err() == nil {
		changed := n.changed.next()
		if term := n.replica.raft.CurrentTerm(); n.replica.leadsIn(term) {
			if err := n.lead(term); err != nil {
				// During a handover Raft still leads, but takes no entries.
				n.log.Debug("cannot take up leadership", "term", term, "error", err)
				sleep(n.ctx, 10*time.Millisecond)
			}
			continue
		}
		select {
		case <-changed:
		case <-n.ctx.Done():
		}
	}
}

// lead runs one Leadership to its end. It returns an error only if that could not begin.
func (n *Node) lead(term uint64) error {
	l := &Leadership{
		replica: n.replica, node: n, reign: reign{Term: term}, began: time.Now(),
		wake: make(chan struct{}, 1), accepted: make(chan *Link), links: map[string]*Link{},
	}
	l.ctx, l.end = context.WithCancel(n.ctx)
	var tasks sync.WaitGroup
	defer func() {
		l.end()
		tasks.Wait()
		l.appending.Lock()
		defer l.appending.Unlock()
		n.leadership.Store(nil)
	}()
	tasks.Go(l.endWithTerm)
	if err := l.begin(); err != nil {
		return err
	}
	n.leadership.Store(l)
	n.changed.notify()
	tasks.Go(l.callAbsent)
	l.steward()
	return nil
}

func (l *Leadership) endWithTerm() {
	defer l.end()
	for changed := l.node.changed.next(); l.leadsIn(l.reign.Term); changed = l.node.changed.next() {
		select {
		case <-changed:
		case <-l.ctx.Done():
			return
		}
	}
}

// begin brings the state up to date, and the pool up to date with this node.
func (l *Leadership) begin() error {
	if err := l.await(l.raft.Barrier(0)); err != nil {
		return err
	}
	if !l.leadsIn(l.reign.Term) {
		return ErrNotLeader
	}
	l.fsm.view(func(s *state) { l.reign.Epoch = s.Epoch })
	if _, err := l.admit(holderOf(l.node.creds.own.Load().Leaf), l.node.profile()); err != nil {
		if r, ok := errors.AsType[*refusal](err); ok {
			return l.node.refused(r)
		}
		return err
	}
	if err := l.followMoves(); err != nil {
		return err
	}
	return l.publish()
}

// Context ends when the Leadership does. All of its links close then.
func (l *Leadership) Context() context.Context { return l.ctx }

// Commit returns once data is committed and applied to the Machine, which gets it whole whatever its size. The data
// takes effect in this Leadership's term or never. An error is ErrNotLeader, leaves open which of the two it was, and
// ends the Leadership; the next one's Machine has the answer.
func (l *Leadership) Commit(data []byte) error {
	var entries []entry
	for more := true; more; {
		size := min(len(data), pieceSize)
		more = size < len(data)
		entries = append(entries, entry{Piece: &piece{Data: data[:size], Index: len(entries), More: more}})
		data = data[size:]
	}
	return l.commit(entries...)
}

// commit appends entries back to back and waits for them. Any error but a *refusal ends the Leadership.
func (l *Leadership) commit(entries ...entry) error {
	level := l.Level()
	futures := make([]raft.ApplyFuture, 0, len(entries))
	l.appending.Lock()
	for _, e := range entries {
		if l.ctx.Err() != nil {
			l.appending.Unlock()
			return ErrNotLeader
		}
		e.Level, e.Term = max(e.Level, level), l.reign.Term
		futures = append(futures, l.raft.Apply(encode(e), 0))
	}
	l.appending.Unlock()

	for _, f := range futures {
		if err := l.await(f); err != nil {
			return err
		}
		switch outcome := f.Response().(type) {
		case *refusal:
			return outcome
		case error:
			return l.lost(outcome)
		}
	}
	return nil
}

// await waits for a future. Raft leaves some unanswered when it shuts down, hence the goroutine.
func await(ctx context.Context, f raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- f.Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await ends the Leadership if f fails.
func (l *Leadership) await(f raft.Future) error {
	if err := await(l.ctx, f); err != nil {
		return l.lost(err)
	}
	return nil
}

func (l *Leadership) lost(why error) error {
	l.end()
	if errors.Is(why, context.Canceled) {
		return ErrNotLeader
	}
	return fmt.Errorf("%w: %w", ErrNotLeader, why)
}

// Verify checks that a quorum has accepted this leader's term in answer to requests sent after the call, so no later
// leader had been elected when the call began. An error is ErrNotLeader and ends the Leadership.
func (l *Leadership) Verify() error {
	since := time.Now()
	for prompted := false; ; prompted = true {
		answered := l.transport.answered.next()
		voters := l.voters()
		if l.ctx.Err() != nil || !l.leadsIn(l.reign.Term) {
			return l.lost(context.Canceled)
		}
		quorum := len(voters)/2 + 1
		if len(slices.DeleteFunc(voters, func(v voter) bool { return !l.follows(v.ID, since) })) >= quorum {
			return nil
		}
		if !prompted {
			l.beatNow()
		}
		select {
		case <-answered:
		case <-l.ctx.Done():
		}
	}
}

// follows reports whether id has accepted this leader's term in answer to a request sent after since.
func (l *Leadership) follows(id string, since time.Time) bool {
	p := l.transport.progress(id)
	return id == l.node.id.ID || p.term == l.reign.Term && p.asked.After(since)
}

// beatNow has heartbeats sent at once. Raft's own verdict is of no use: it counts answers that were already on their way.
func (l *Leadership) beatNow() { l.raft.VerifyLeader() }

// Epoch returns the pool's epoch, which is 1 until a Restore or a Recover raises it.
func (l *Leadership) Epoch() uint64 { return l.reign.Epoch }

// ReplaceVotersAfter has a voter that is silent for d, within this Leadership, replaced by a live full member if there
// is one to spare. It stays a member. No voter is replaced before the first call, nor while d is not positive.
func (l *Leadership) ReplaceVotersAfter(d time.Duration) {
	if l.replaceAfter.Swap(int64(d)) != int64(d) {
		poke(l.wake)
	}
}

// Members lists the pool's members by name.
func (l *Leadership) Members() []Member {
	voters := l.voters()
	var members []Member
	l.fsm.view(func(s *state) {
		members = make([]Member, 0, len(s.Members))
		for _, r := range s.Members {
			members = append(members, r.member(hasVoter(voters, r.ID)))
		}
	})
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

// Level returns the pool's format level. Nothing newer may be committed.
func (l *Leadership) Level() (level int) {
	l.fsm.view(func(s *state) { level = s.Level })
	return level
}
