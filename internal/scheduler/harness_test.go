package scheduler_test

import (
	"cmp"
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
	// A thrifty pool resumes every pass that it may.
	thrifty bool
	// proposed sees each command before it is applied, and logged each that has taken effect.
	proposed, logged func(state.Command)
}

func newPool(t failer) *pool {
	p := &pool{t: t, now: epoch, away: map[state.NodeID]bool{}, proposed: func(state.Command) {}, logged: func(state.Command) {}}
	p.lead(state.New())
	return p
}

func (p *pool) connected(id state.NodeID) bool { return !p.away[id] }

// lead starts over from a state, as a new leader does.
func (p *pool) lead(s *state.State) {
	p.state, p.scheduler = s, scheduler.New(s, p.connected)
	p.controller = controller.New(s, p.scheduler.MakeWay)
}

func (p *pool) apply(c state.Command) error {
	p.proposed(c)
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
	p.next = p.now
	for passes := 0; p.next != 0 && p.next <= p.now; passes++ {
		if passes > 1000+int(p.state.LastJob) {
			p.t.Fatal("the passes never end")
		}
		p.observe()
		due, nextDue := p.controller.Due(p.now)
		for _, c := range due {
			p.must(p.apply(c))
		}
		if p.observe(); p.thrifty {
			p.scheduler.Impoverish()
		}
		nextPass, err := p.scheduler.Pass(p.now, 3, p.apply)
		p.must(err)
		p.reportReplicas()
		p.observe()
		p.next = state.Sooner(state.Sooner(nextDue, nextPass), p.controller.NextReplicaTurn())
	}
}

// reportReplicas does what nodes do once they have started some.
func (p *pool) reportReplicas() {
	for v := range p.state.Services() {
		for _, r := range controller.Replicas(p.state, v, p.now) {
			if r.State == api.Running && r.Up == 0 {
				p.must(p.apply(&state.ReplicaUp{Job: r.Job.ID, Index: r.Position, Attempt: r.Attempt, Node: r.Node}))
			}
		}
	}
}

// tick moves the clock, and wakes the core only when it asked to be woken.
func (p *pool) tick(d time.Duration) {
	end := p.now.Add(d)
	for p.next != 0 && p.next <= end {
		p.now = max(p.now, p.next)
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

// people holds those who submit jobs. One that names nobody is ann's.
var people = map[string]scheduler.Submitter{
	"":     {User: state.User{Name: "ann", UID: 1}},
	"ann":  {User: state.User{Name: "ann", UID: 1}},
	"bob":  {User: state.User{Name: "bob", UID: 2}, Groups: []string{"eng"}},
	"cat":  {User: state.User{Name: "cat", UID: 3}},
	"root": {User: state.User{Name: "root"}, Admin: true},
}

func (p *pool) submit(job *api.Job) error {
	job.Command = []string{"work"}
	if err := job.Validate(); err != nil {
		return err
	}
	spec, env, err := scheduler.Admit(p.state, job, people[job.User], nil)
	if err != nil {
		return err
	}
	return p.apply(&state.Submit{Spec: spec, Env: p.state.NewEnv(spec, env), Owner: people[job.User].User, Held: job.Hold})
}

func (p *pool) setService(m *api.Service) error {
	if err := m.Validate(); err != nil {
		return err
	}
	set, err := scheduler.AdmitService(p.state, m, people[m.User])
	if err != nil {
		return err
	}
	return p.apply(set)
}

// update changes a job in the name of the user that the manifest then has.
func (p *pool) update(j *state.Job, change func(*api.Job)) error {
	job := p.state.Manifest(j, true)
	change(job)
	spec, env, err := scheduler.Admit(p.state, job, people[job.User], j.Spec)
	if err == nil {
		err = scheduler.CheckExtension(p.state, j, spec, p.now)
	}
	if err != nil {
		return err
	}
	return p.apply(&state.Update{Job: j.ID, Spec: spec, Env: p.state.NewEnv(spec, env)})
}

func (p *pool) pause(j *state.Job, on bool) error {
	if err := scheduler.CheckPause(p.state, j, p.now); err != nil && on {
		return err
	}
	return p.apply(&state.Pause{Job: j.ID, On: on})
}

func (p *pool) setQueue(q *api.Queue) error {
	if err := q.Validate(); err != nil {
		return err
	}
	set, trial := &state.SetQueue{Name: q.Name, Rules: state.NewRules(q)}, p.state.Clone()
	if err := cmp.Or(trial.Apply(p.now, set), trial.CheckGuarantees()); err != nil {
		return err
	}
	return p.apply(set)
}

func (p *pool) reserve(r *api.Reservation) error {
	if err := r.Validate(); err != nil {
		return err
	}
	booked, err := scheduler.Book(p.state, r, p.now)
	if err != nil {
		return err
	}
	return p.apply(booked)
}

func (p *pool) end(j *state.Job, position int, reason api.Reason, code int) error {
	t, _ := j.Task(position)
	how := state.Outcome{Reason: reason, Message: string(reason), ExitCode: &code}
	return p.apply(&state.End{Job: j.ID, Position: position, Attempt: t.Attempt, Node: t.Node, Outcome: how, Stopped: t.Stop != 0})
}

type task struct {
	*state.Job
	state.Task
}

// running lists the tasks that hold room, by job and position.
func (p *pool) running() (tasks []task) {
	for j := range p.state.Unfinished() {
		for t := range j.Tasks(api.Running) {
			tasks = append(tasks, task{j, t})
		}
	}
	return tasks
}

// reap ends the tasks that have been told to stop, and counts them.
func (p *pool) reap() (n int) {
	for _, t := range p.running() {
		if t.Stop != 0 {
			p.must(p.end(p.state.Job(t.ID), t.Position, api.ReasonSignal, 143))
			n++
		}
	}
	return n
}

func (p *pool) why(j *state.Job) api.Why {
	why, err := p.scheduler.Explainer().Why(j.ID, true)
	p.must(err)
	return why
}
