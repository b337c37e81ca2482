// Package leader is the loop of the node that leads. Each round takes the
// requests and reports that have come in, schedules, commits all of it as one
// log entry, and only then answers and sends orders.
//
// A round works on a copy of the state, the head. So a refused request never
// reaches the log, and the end of one task and the start of the next share a
// commit. If a commit succeeds the store takes the head over; if it fails the
// leadership is over, and the head goes with it.
package leader

import (
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/workflow"
)

// Bounds on one round, so that neither requests nor starts can hold the other up for long.
const (
	maxWork   = 1024
	maxStarts = 4096
)

// ErrOver means that the leadership ended. A request may or may not have taken effect.
var ErrOver = api.Unavailable.Errorf("the pool is electing a new leader")

// Leader is one spell of leading.
type Leader struct {
	// Pool is the leadership itself, and Store the committed state.
	Pool  *consensus.Leadership
	Store *Store
	// Self is the id of this node.
	Self string

	poolID string
	log    *slog.Logger
	inbox  chan work
	// callers counts those who wait for a round.
	callers atomic.Int64

	mu       sync.RWMutex // for readers outside the loop, which alone writes
	sessions map[state.NodeID]*session

	// The rest belongs to the loop.
	head       *state.State
	scheduler  *scheduler.Scheduler
	controller *controller.Controller
	workflows  *workflow.Engine
	silence    silence
	paces      paces
	// lostAfter is what leases and silence have last been reckoned by.
	lostAfter time.Duration
	round     round
	crowd     crowd
	counts    Counts
}

type round struct {
	state.Batch
	// grants is set if the round grants a lease, which only a leader that still has its quorum may.
	grants    bool
	jobs      []api.JobID
	tasks     []state.TaskRef
	forgotten []*state.Job
	owed      []*session // those with something to be told
	looks     []func()   // at the scheduler, once the round is committed
	done      []chan struct{}
	trail
}

// New prepares to lead. The store must hold every committed entry.
func New(node *consensus.Node, pool *consensus.Leadership, store *Store, log *slog.Logger) *Leader {
	l := &Leader{
		Pool: pool, Store: store, Self: node.Self().ID, poolID: node.Pool(), log: log, inbox: make(chan work, maxWork),
		sessions: map[state.NodeID]*session{}, head: store.fork(), silence: silence{since: map[state.NodeID]time.Time{}},
		paces: paces{}, counts: Counts{Queues: map[string]QueueCounts{}},
	}
	l.scheduler = scheduler.New(l.head, l.Connected)
	l.controller = controller.New(l.head, l.scheduler.MakeWay)
	l.workflows = workflow.NewEngine(l.head, func(c state.Command) error { return l.applyAll([]state.Command{c}) })
	return l
}

// Run leads until the leadership ends. An error is a fault in muster itself, with nothing wrong committed.
func (l *Leader) Run() error {
	l.beginRound()
	if err := l.takeOver(); err != nil {
		return err
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		next, err := l.decide()
		if err != nil {
			return err
		}
		if committed, err := l.commit(); !committed {
			return err
		}
		if timer.Stop(); next != 0 {
			timer.Reset(time.Until(next.Time()))
		}
		select {
		case <-l.Pool.Context().Done():
			return nil
		case <-timer.C:
			l.beginRound()
		case w := <-l.inbox:
			l.beginRound()
			l.take(w)
		}
		l.gather()
	}
}

// beginRound never lets time go back, as a clock that is being set may: the scheduler has acted on the last round's.
func (l *Leader) beginRound() {
	l.round = round{Batch: state.Batch{Now: max(state.At(time.Now()), l.head.Now, l.round.Now)}}
}

// apply tries a command on the head, and keeps it for the log if it succeeds.
func (l *Leader) apply(c state.Command) error {
	if needed := state.LevelOf(c); needed > l.head.Level && needed > l.Pool.Level() {
		return l.notUpgraded(needed)
	}
	note := l.noteOn(c)
	err := l.head.Apply(l.round.Now, c)
	if err == nil {
		l.round.Commands = append(l.round.Commands, c)
		note()
	}
	return err
}

func (l *Leader) notUpgraded(level int) error {
	var behind []string
	for _, m := range l.Pool.Members() {
		if m.Voter && m.Level < level {
			behind = append(behind, m.Name)
		}
	}
	if len(behind) == 0 {
		return api.Unavailable.Errorf("the pool is about to reach format level %d", level)
	}
	return api.Conflict.Errorf("this needs format level %d, which the pool reaches once every voter has it: upgrade %s", level, strings.Join(behind, ", "))
}

func (l *Leader) applyAll(commands []state.Command) error {
	for _, c := range commands {
		if err := l.apply(c); err != nil {
			return err
		}
	}
	l.observe()
	return nil
}

func (l *Leader) observe() {
	changes := l.head.TakeChanges()
	l.scheduler.Observe(changes)
	l.controller.Observe(changes)
	l.workflows.Observe(changes)
	l.counts.observe(l.head, changes)
	l.round.jobs = append(l.round.jobs, changes.Jobs...)
	l.round.tasks = append(l.round.tasks, changes.Tasks...)
	for _, j := range changes.Forgotten {
		delete(l.paces, j.ID)
	}
	l.round.forgotten = append(l.round.forgotten, changes.Forgotten...)
}

// decide adds what the pool itself wants to the round, and returns when it next will.
func (l *Leader) decide() (state.Time, error) {
	l.followPolicy()
	silent, nextSilent := l.silentNodes()
	if err := l.applyAll(silent); err != nil {
		return 0, err
	}
	due, nextDue := l.controller.Due(l.round.Now)
	if err := l.applyAll(due); err != nil {
		return 0, err
	}
	if err := l.workflows.Pass(l.round.Now); err != nil {
		return 0, err
	}
	began, before := time.Now(), len(l.round.Commands)
	nextPass, err := l.scheduler.Pass(l.round.Now, maxStarts, l.apply)
	if err == nil {
		err = l.openLanes(l.round.Commands[before:])
	}
	if len(l.round.Commands) > 0 { // rounds that only grant a lease or take a look would hide the others
		l.counts.Passes.add(&LatencyBounds, time.Since(began))
	}
	l.observe()
	nextTurn := state.Sooner(l.controller.NextReplicaTurn(), l.workflows.Next())
	return state.Sooner(state.Sooner(nextSilent, nextTurn), state.Sooner(nextDue, nextPass)), err
}

func (l *Leader) commit() (committed bool, err error) {
	if err := l.recordEvents(); err != nil {
		return false, err
	}
	if len(l.round.Commands) > 0 {
		entry, err := l.round.Encode()
		if err != nil {
			return false, err
		}
		l.Store.expect(&outcome{entry, l.head.Clone(), l.round.jobs})
		began := time.Now()
		if l.Pool.Commit(entry) != nil {
			return false, nil //nolint:nilerr // the leadership is over, which is no fault
		}
		l.counts.Commits.add(&LatencyBounds, time.Since(began))
	} else if l.round.grants && l.Pool.Verify() != nil {
		return false, nil //nolint:nilerr // the leadership is over, which is no fault
	}
	l.dispatch()
	l.logEvents()
	for _, look := range l.round.looks {
		look()
	}
	l.crowd = crowd{int(l.callers.Load()), time.Now()}
	for _, done := range l.round.done {
		close(done)
	}
	return true, nil
}
