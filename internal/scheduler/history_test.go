package scheduler_test

import (
	"math/rand/v2"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// history makes random things happen to a pool.
type history struct {
	*pool
	*rand.Rand
	leaves []string
	// A calm history has no faults, dependencies or steering, so that more of it is contention.
	calm bool
	// A rich one has NUMA nodes, fractions of GPUs, counted resources, rules, scavengers and services too.
	rich bool
	// With resizes, a running task wants another booking at each step.
	resizes bool
}

func pick[T any](h *history, choices ...T) T { return choices[h.IntN(len(choices))] }

// A beginning makes the pool with which a history starts.
type beginning func(t failer, seed uint64) *history

func newHistory(t failer, seed uint64) *history     { return beginHistory(t, seed, false) }
func newRichHistory(t failer, seed uint64) *history { return beginHistory(t, seed, true) }

func beginHistory(t failer, seed uint64, rich bool) *history {
	h := &history{pool: newPool(t), Rand: rand.New(rand.NewPCG(seed, 0)), calm: seed%2 == 0, rich: rich}
	h.leaves = pick(h, []string{"default"}, []string{"p", "q"}, []string{"p", "q", "r"}, []string{"p/x", "p/y", "q"}, []string{"p/x", "p/y/u", "p/y/v", "q/x", "q/y"})
	for _, leaf := range h.leaves {
		h.must(h.setQueue(&api.Queue{Name: leaf}))
	}
	for range h.IntN(2 * len(h.leaves)) {
		h.changeQueue()
	}
	for _, name := range []string{"a", "b", "c"}[:1+h.IntN(3)] {
		h.must(h.apply(h.node(name)))
	}
	h.changePolicy()
	return h
}

func (h *history) node(name string) *state.RegisterNode {
	register := node(name, map[string]int{"a": 6, "b": 4, "c": 3}[name], 4*api.GiB, api.Labels{"zone": pick(h, "x", "y")})
	register.Host.GPUs = make([]fit.GPU, map[string]int{"a": 2, "c": 1}[name])
	if h.rich {
		h.equip(&register.Host)
	}
	return register
}

func (h *history) selector() api.Selector {
	selector, err := api.ParseSelector(pick(h, "", "", "", "", "zone=x", "zone!=x"))
	h.must(err)
	return selector
}

// sometimes returns nil, or now and then one of the choices.
func sometimes[T any](h *history, choices ...T) *T {
	if h.IntN(5) > 0 {
		return nil
	}
	return new(pick(h, choices...))
}

func (h *history) changeQueue() {
	name := pick(h, h.leaves...)
	if parent := state.ParentOf(name); parent != "" && h.IntN(3) == 0 {
		name = parent
	}
	_ = h.setQueue(&api.Queue{
		Name: name, Weight: new(1 + h.IntN(3)), Order: pick(h, "", api.OrderFIFO, api.OrderFair, api.OrderFairTasks, api.OrderShortFirst),
		Guarantee:  api.Resources{CPUs: pick[api.CPUs](h, 0, 0, 0, 1000, 3000), GPUs: pick(h, 0, 0, 0, 0, api.GPU)},
		Capability: api.Bounds{CPUs: sometimes[api.CPUs](h, 3000, 5000), GPUs: sometimes(h, api.GPU)},
		Deserved:   api.Bounds{CPUs: sometimes[api.CPUs](h, 1000, 4000, 9000)}, PerUser: api.PerUser{CPUs: sometimes[api.CPUs](h, 2000, 4000)},
		Reclaimable: sometimes(h, false), Require: pick(h, api.Selector{}, h.selector()),
	})
}

func (h *history) changePolicy() {
	policy := &api.Policy{
		Preempt: h.IntN(3) > 0, Reclaim: h.IntN(3) > 0, Backfill: pick(h, api.BackfillSafe, api.BackfillSafe, api.BackfillGreedy, api.BackfillNone),
		History: api.History{Jobs: 1 + h.IntN(6)}, LostAfter: pick(h, 0, api.Duration(time.Minute)),
	}
	if h.thrifty && h.IntN(4) > 0 {
		policy.Preempt, policy.Reclaim = false, false
	}
	if h.rich {
		policy.Placement, policy.Resources = pick(h, api.PlacePack, api.PlaceBalance), api.Counted{"licence": 3}
	}
	h.must(h.apply(new(state.NewPolicy(policy))))
}

func (h *history) changeReservation() {
	r := &api.Reservation{Name: pick(h, "r1", "r2", "r3")}
	if h.state.Reservation(r.Name) != nil {
		h.must(h.apply(&state.DeleteReservation{Name: r.Name}))
		return
	}
	if h.thrifty && h.IntN(4) > 0 {
		return
	}
	minute := h.now.Time().Truncate(time.Minute) // so that some follow one another
	r.Start, r.Duration = pick(h, time.Time{}, minute.Add(2*time.Minute), minute.Add(4*time.Minute)), api.Duration(pick(h, 0, 2*time.Minute, 2*time.Minute))
	if r.Count = 1 + h.IntN(2); h.IntN(4) == 0 {
		r.Nodes, _ = api.ParseSelector("zone=x")
		r.Count--
	} else {
		r.Resources, r.Buffer = api.Resources{CPUs: pick[api.CPUs](h, 1000, 2000), GPUs: pick(h, 0, 0, 0, api.GPU)}, h.IntN(4) == 0
	}
	_ = h.reserve(r)
}

func (h *history) randomJob() *api.Job {
	job := &api.Job{
		Queue: pick(h, h.leaves...), User: pick(h, "ann", "bob", "cat"), Require: h.selector(), Priority: pick(h, 0, 0, 1, 2), Retries: h.IntN(3),
		Resources: api.Resources{CPUs: pick[api.CPUs](h, 300, 1000, 1000, 1500, 2000, 4000), Mem: pick(h, 0, 0, 300*api.MiB, api.GiB), GPUs: pick(h, 0, 0, 0, 0, api.GPU)},
		Time:      api.Duration(pick(h, 0, time.Minute, 5*time.Minute)), Preemptible: sometimes(h, false), OnEvict: pick(h, "", "", "", api.EvictFail),
	}
	switch h.IntN(8) {
	case 0, 1:
		h.must(job.Array.UnmarshalText([]byte(pick(h, "1-4", "1-4%2", "2-3"))))
	case 2:
		job.Tasks, job.Nodes, job.Launch = 2+h.IntN(3), pick(h, 0, 0, 2), pick(h, "", "", api.LaunchFirst)
		job.MinTasks = h.IntN(job.Tasks)
	case 3:
		job.Roles = []api.Role{{Name: "head", Resources: api.Resources{CPUs: pick[api.CPUs](h, 500, 3000)}}, {Name: "hand", Tasks: 2}}
		job.MinTasks, job.Nodes = h.IntN(3), pick(h, 0, 0, 2)
	}
	job.RunAll = job.MinTasks == 1 && job.Launch == ""
	if name := pick(h, "r1", "r2", "r3", "", ""); h.state.Reservation(name) != nil {
		job.Reservation = name
	}
	if h.rich {
		h.place(job)
	}
	if h.calm {
		return job
	}
	job.Hold, job.Fence, job.Env, job.Begin = h.IntN(10) == 0, h.IntN(3) == 0, map[string]string{"A": pick(h, "1", "2")}, pick(h, 0, 0, h.now.Add(time.Minute)).Time()
	if job.Retries > 0 && job.Resources.Mem > 0 {
		job.OOMGrowth = 1.5
	}
	if h.IntN(8) == 0 {
		job.Notify = &api.Notify{Command: []string{"page"}}
	}
	for range h.IntN(3) {
		when := pick(h, api.AfterSuccess, api.AfterFailure, api.AfterAny, api.AfterStart, api.AfterEach, api.AfterEach)
		job.After = append(job.After, api.After{Job: api.JobRef{ID: h.recentJob()}, When: when})
		if when != api.AfterStart && when != api.AfterEach && h.IntN(3) == 0 {
			job.After[len(job.After)-1].Task = new(h.IntN(2))
		}
	}
	return job
}

func (h *history) recentJob() api.JobID { return api.JobID(max(1, int(h.state.LastJob)-h.IntN(6))) }

// elapse lets time pass, in which tasks that reach their limit end as their nodes would end them.
func (p *pool) elapse(d time.Duration) {
	for end := p.now.Add(d); p.now < end; p.settle() {
		next := end
		for _, t := range p.running() {
			next = state.Sooner(next, t.Deadline(&t.Task))
		}
		p.settle()
		p.tick(time.Duration(max(next-p.now, 0)))
		for _, t := range p.running() {
			if deadline := t.Deadline(&t.Task); deadline != 0 && deadline <= p.now {
				p.must(p.end(p.state.Job(t.ID), t.Position, api.ReasonTimeout, 143))
			}
		}
	}
}

// step does one thing. Many are refused, which is part of the test.
func (h *history) step() {
	if h.resizes {
		h.wantAnother()
	}
	switch n := h.IntN(100); {
	case n < 25:
		_ = h.submit(h.randomJob())
	case n < 55:
		if tasks := h.running(); len(tasks) > 0 {
			t := pick(h, tasks...)
			h.must(h.end(t.Job, t.Position, pick(h, "", "", "", "", "", "", api.ReasonExit, api.ReasonOOM, api.ReasonEvicted), 0))
		}
	case n < 62:
		h.reap()
	case n < 72:
		h.elapse(time.Duration(h.IntN(60)) * time.Second)
	case n < 74:
		h.changeReservation()
	case n < 76:
		pick(h, h.changeQueue, h.changePolicy)()
	case n < 79 && h.rich:
		h.changeService()
	case !h.calm:
		h.disturb()
	}
}

func (h *history) disturb() {
	job, name := h.recentJob(), pick(h, "a", "b", "c")
	id := state.NodeID(name)
	switch j, n := h.state.Job(job), h.IntN(10); {
	case n == 0:
		h.setAway(id, h.IntN(3) == 0)
	case n == 1 && j != nil:
		_ = h.update(j, func(m *api.Job) {
			m.Priority, m.Resources.Mem, m.Queue = h.IntN(3), pick(h, m.Resources.Mem, 400*api.MiB), pick(h, m.Queue, pick(h, h.leaves...))
			m.Time = pick(h, m.Time, api.Duration(10*time.Minute))
		})
	case n == 2 && j != nil && h.IntN(3) == 0:
		_ = h.pause(j, true)
	default:
		var some state.Array
		h.must(some.UnmarshalText([]byte(pick(h, "", "2", "3-4"))))
		register := h.node(name)
		register.Host.BootID = pick(h, "", "", "", "another")
		_ = h.apply(pick[state.Command](h, register, register, register, &state.LabelNode{ID: id, Labels: register.Host.Labels},
			&state.DrainNode{ID: id, Drain: pick(h, nil, nil, &state.Drain{Deadline: h.now.Add(time.Second)})},
			pick[state.Command](h, &state.MarkSilent{ID: id}, &state.MarkSilent{ID: id, Lost: true}, &state.RemoveNode{ID: id}),
			&state.Cancel{Job: job, Tasks: some}, &state.Hold{Job: job, On: h.IntN(3) == 0}, &state.Pause{Job: job},
			&state.Retry{Job: job}, &state.Requeue{Job: job, Tasks: some, Ended: h.IntN(2) == 0}, &state.Delete{Job: job}, &state.Began{Job: job}, &state.Receipt{Key: state.RequestKey{uint64(h.IntN(50))}},
			&state.CloseQueue{Name: pick(h, h.leaves...), Closed: h.IntN(8) == 0},
		))
	}
}
