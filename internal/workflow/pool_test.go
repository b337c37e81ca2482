package workflow

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// monday is when most tests begin.
var monday = time.Date(2027, 3, 1, 0, 0, 30, 0, time.UTC)

// pool plays the leader's loop, a voter that reads its log, and a node, on a virtual clock.
type pool struct {
	t               testing.TB
	now, next       state.Time
	state, follower *state.State
	engine          *Engine
	scheduler       *scheduler.Scheduler
	controller      *controller.Controller
	round           []state.Command

	// fate says how long a task runs, where 0 is until it is told to stop, and whether it then fails.
	fate func(*state.Job) (lasts time.Duration, fails bool)
	// exits is in the order of time.
	exits []exit
	// committed sees each command once the follower has applied it, and what that has changed.
	committed func(state.Command, state.Changes)
}

type exit struct {
	at    state.Time
	task  state.TaskRef
	try   int
	fails bool
}

func newPool(t testing.TB, start time.Time, cpus int) *pool {
	p := &pool{t: t, now: state.At(start), follower: state.New(), committed: func(state.Command, state.Changes) {}}
	p.fate = func(*state.Job) (time.Duration, bool) { return time.Second, false }
	p.elect()
	host := state.Host{Name: "n", Mem: api.TiB}
	for id := range cpus {
		host.CPUs = append(host.CPUs, state.CPU{ID: id, Core: id})
	}
	p.must(p.apply(&state.RegisterNode{ID: "n", Host: host}))
	p.settle()
	return p
}

func (p *pool) must(err error) {
	if err != nil {
		p.t.Helper()
		p.t.Fatal(err)
	}
}

// elect has the follower lead. What the last leader had not committed is lost.
func (p *pool) elect() {
	p.state, p.round, p.next = p.follower.Clone(), nil, p.now
	p.scheduler = scheduler.New(p.state, func(state.NodeID) bool { return true })
	p.controller = controller.New(p.state, p.scheduler.MakeWay)
	p.engine = NewEngine(p.state, func(c state.Command) error {
		defer p.observe()
		return p.apply(c)
	})
}

// restart has the follower read its own snapshot, which must be the leader's, and lead.
func (p *pool) restart() {
	stored := p.snapshot(p.follower)
	if len(p.round) == 0 && !bytes.Equal(stored, p.snapshot(p.state)) {
		p.t.Fatal("the follower's state is not the leader's")
	}
	var err error
	p.follower, err = state.Read(bytes.NewReader(stored))
	p.must(err)
	p.elect()
}

func (p *pool) snapshot(s *state.State) []byte {
	var b bytes.Buffer
	_, err := s.WriteTo(&b)
	p.must(err)
	return b.Bytes()
}

func (p *pool) apply(c state.Command) error {
	err := p.state.Apply(p.now, c)
	if err == nil {
		p.round = append(p.round, c)
	}
	return err
}

func (p *pool) observe() {
	changes := p.state.TakeChanges()
	p.scheduler.Observe(changes)
	p.controller.Observe(changes)
	p.engine.Observe(changes)
}

// decide is one round, up to its commit.
func (p *pool) decide() {
	p.observe()
	due, nextDue := p.controller.Due(p.now)
	for _, c := range due {
		p.must(p.apply(c))
	}
	p.observe()
	p.must(p.engine.Pass(p.now))
	nextPass, err := p.scheduler.Pass(p.now, 4096, p.apply)
	p.must(err)
	p.observe()
	p.next = state.Sooner(state.Sooner(nextDue, nextPass), p.engine.Next())
}

func (p *pool) commit() {
	entry, err := state.Batch{Now: p.now, Commands: p.round}.Encode()
	p.must(err)
	batch, err := state.DecodeBatch(entry)
	p.must(err)
	p.round = nil
	for _, c := range batch.Commands {
		p.must(p.follower.Apply(batch.Now, c))
		changes := p.follower.TakeChanges()
		p.committed(c, changes)
		for _, ref := range changes.Tasks {
			p.dispatch(ref)
		}
	}
}

// dispatch has the node start or stop a task.
func (p *pool) dispatch(ref state.TaskRef) {
	j := p.follower.Job(ref.Job)
	if j == nil {
		return
	}
	task, _ := j.Task(ref.Position)
	if task.State != api.Running {
		return
	}
	lasts, fails := time.Second, true
	if task.Stop == 0 {
		lasts, fails = p.fate(j)
	}
	if lasts > 0 {
		e := exit{p.now.Add(lasts), ref, task.Attempt, fails}
		at, _ := slices.BinarySearchFunc(p.exits, e.at+1, func(e exit, t state.Time) int { return int(e.at - t) })
		p.exits = slices.Insert(p.exits, at, e)
	}
}

// end reports the end of an attempt, unless that has ended already.
func (p *pool) end(e exit) {
	j := p.state.Job(e.task.Job)
	if j == nil {
		return
	}
	if task, _ := j.Task(e.task.Position); task.State == api.Running && task.Attempt == e.try {
		how := state.Outcome{ExitCode: new(0)}
		if e.fails {
			how = state.Outcome{Reason: api.ReasonExit, Message: "exit code 1", ExitCode: new(1)}
		}
		p.must(p.apply(&state.End{Job: j.ID, Position: task.Position, Attempt: task.Attempt, Node: "n", Outcome: how, Stopped: task.Stop != 0}))
	}
}

// settle takes rounds until nothing is due.
func (p *pool) settle() {
	for ; len(p.exits) > 0 && p.exits[0].at <= p.now; p.exits = p.exits[1:] {
		p.end(p.exits[0])
	}
	for rounds := 0; rounds == 0 || p.next != 0 && p.next <= p.now; rounds++ {
		if rounds > 10_000 {
			p.t.Fatal("the rounds never end")
		}
		p.decide()
		p.commit()
	}
}

// tick lets time pass. The leader wakes only when it has asked to, or the node reports.
func (p *pool) tick(d time.Duration) {
	for until := p.now.Add(d); ; p.settle() {
		next := p.next
		if len(p.exits) > 0 {
			next = state.Sooner(next, p.exits[0].at)
		}
		if next == 0 || next > until {
			p.now = until
			return
		}
		p.now = max(p.now, next)
	}
}

// down has the whole pool be away for a time.
func (p *pool) down(d time.Duration) {
	p.now = p.now.Add(d)
	p.restart()
}

var (
	ann = scheduler.Submitter{User: state.User{Name: "ann", UID: 1}}
	bob = scheduler.Submitter{User: state.User{Name: "bob", UID: 2}}
)

// request has a user edit the state, whole or not at all.
func (p *pool) request(who scheduler.Submitter, edit func(*Editor) error) error {
	before, commands := p.state.Clone(), len(p.round)
	err := edit(NewEditor(p.state, p.now, p.apply, who.User.Name, func(w *state.Workflow) error {
		if !w.Wanted().Owner.Is(who.User) {
			return api.Forbidden.Errorf("%s is not %s's", w.Name, who.User.Name)
		}
		return nil
	}))
	if err != nil {
		*p.state, p.round = *before, p.round[:commands]
	}
	return err
}

func (p *pool) set(who scheduler.Submitter, workflows ...*api.Workflow) error {
	return p.request(who, func(e *Editor) error {
		for _, m := range workflows {
			if len(m.Steps) == 0 {
				m.Steps = []api.Step{{Job: api.Job{Name: "s"}}}
			}
			for at := range m.Steps {
				if step := &m.Steps[at]; len(step.Command) == 0 && step.Script == "" {
					step.Command = []string{"ok"}
				}
			}
			if err := m.Validate(); err != nil {
				return err
			} else if err := e.Set(m, who); err != nil {
				return err
			}
		}
		_, err := e.Check()
		return err
	})
}

func (p *pool) view() *View { return NewView(p.state, p.now) }
