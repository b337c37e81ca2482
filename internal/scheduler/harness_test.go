package scheduler_test

import (
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

var epoch = state.At(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))

type failer interface {
	Fatal(args ...any)
}

// pool is the core on a virtual clock, driven as the leader drives it.
type pool struct {
	t          failer
	state      *state.State
	scheduler  *scheduler.Scheduler
	controller *controller.Controller
	now, next  state.Time
	away       map[state.NodeID]bool
	// logged sees each command that has taken effect.
	logged func(state.Command)
}

func newPool(t failer) *pool {
	p := &pool{t: t, now: epoch, away: map[state.NodeID]bool{}, logged: func(state.Command) {}}
	p.lead(state.New())
	return p
}

func (p *pool) connected(id state.NodeID) bool { return !p.away[id] }

// lead starts over from a state, as a new leader does.
func (p *pool) lead(s *state.State) {
	p.state, p.scheduler, p.controller = s, scheduler.New(s, p.connected), controller.New(s)
}

func (p *pool) apply(c state.Command) error {
	err := p.state.Apply(p.now, c)
	if err == nil {
		p.logged(c)
	}
	return err
}

func (p *pool) must(err error) {
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *pool) observe() {
	changes := p.state.TakeChanges()
	p.scheduler.Observe(changes)
	p.controller.Observe(changes)
}

// settle does all that is due now, in small passes.
func (p *pool) settle() {
	for p.next = p.now; p.next != 0 && p.next <= p.now; {
		p.observe()
		due, nextDue := p.controller.Due(p.now)
		for _, c := range due {
			p.must(p.apply(c))
		}
		p.observe()
		nextPass, err := p.scheduler.Pass(p.now, 3, p.apply)
		p.must(err)
		p.next = state.Sooner(nextDue, nextPass)
	}
}

// tick moves the clock, and wakes the core only when it asked to be woken.
func (p *pool) tick(d time.Duration) {
	end := p.now.Add(d)
	for p.next != 0 && p.next <= end {
		p.now = p.next
		p.settle()
	}
	p.now = end
}

func (p *pool) setAway(id state.NodeID, away bool) {
	p.away[id] = away
	p.observe()
	p.scheduler.Observe(state.Changes{Nodes: []state.NodeID{id}})
}

func node(name string, cpus int, mem api.Size, labels api.Labels) *state.RegisterNode {
	host := state.Host{Name: name, Mem: mem, Labels: labels}
	for id := range cpus {
		host.CPUs = append(host.CPUs, state.CPU{ID: id, Core: id})
	}
	return &state.RegisterNode{ID: state.NodeID(name), Host: host}
}

func (p *pool) submit(job *api.Job) error {
	job.Command = []string{"work"}
	if err := job.Validate(); err != nil {
		return err
	}
	spec, env := state.NewSpec(job)
	owner := state.User{Name: "ann", UID: 1}
	if err := scheduler.Admit(p.state, spec, owner); err != nil && !job.Hold {
		return err
	}
	return p.apply(&state.Submit{Spec: spec, Env: p.state.NewEnv(spec, env), Owner: owner, Held: job.Hold})
}

func (p *pool) end(j *state.Job, position int, reason api.Reason, code int) error {
	t, _ := j.Task(position)
	how := state.Outcome{Reason: reason, Message: string(reason), ExitCode: &code}
	return p.apply(&state.End{Job: j.ID, Position: position, Attempt: t.Attempt, Node: t.Node, Outcome: how, Stopped: t.Stop != 0})
}

func (p *pool) why(j *state.Job) api.Why {
	return scheduler.NewExplainer(p.state, p.now, p.connected).Why(j)
}
