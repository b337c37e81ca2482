package scheduler_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

func (h *history) mustSelect(text string) api.Selector {
	selector, err := api.ParseSelector(text)
	h.must(err)
	return selector
}

// equip gives a node what placement looks at. Its size and policy stay the same each time that it registers.
func (h *history) equip(host *state.Host) {
	switch host.Name {
	case "a":
		host.GPUs[0].Fault = pick(h, "", "", "", "", "it is too hot")
		host.Counted = state.NewCounts(api.Counted{"ip": 2}, 0)
		splitNUMA(host, 2)
	case "b":
		host.NUMAPolicy, host.Counted = fit.Restricted, state.NewCounts(api.Counted{"ip": 1}, 0)
		splitNUMA(host, 2)
	case "c":
		host.Oversell, host.Labels["role"] = 2*api.CPU, pick(h, "", "", "burst")
	}
}

// place adds placement rules to a job.
func (h *history) place(job *api.Job) {
	app := func() string { return pick(h, "u", "v") }
	affinity := func() []api.Affinity {
		return []api.Affinity{{Selector: h.mustSelect("app=" + app()), Key: pick(h, "node", "zone")}}
	}
	job.Labels, job.Burst = pick(h, nil, api.Labels{"app": app()}), h.IntN(2) == 0
	job.Exclusive = h.IntN(12) == 0
	for range h.IntN(3) {
		switch h.IntN(9) {
		case 0, 1:
			job.Resources.GPUs = pick[api.GPUs](h, 300, 600, 1000)
		case 2:
			job.Resources.Counted = api.Counted{pick(h, "ip", "licence"): 1 + h.Int64N(2)}
		case 3:
			job.Spread = []api.Spread{{Key: pick(h, "node", "zone"), Max: pick(h, api.Cap{N: 1}, api.Cap{N: 2}, api.Cap{N: 50, Percent: true})}}
		case 4:
			job.Near = affinity()
		case 5:
			job.Apart = affinity()
		case 6, 7:
			job.NUMA, job.Resources.CPUs = pick(h, api.NUMABestEffort, api.NUMARestricted, api.NUMASingleNode), pick[api.CPUs](h, 1000, 2000, 3000)
		default:
			job.Class, job.Prefer = pick(h, api.ClassScavenger, api.ClassLatency), []api.Preference{{Selector: h.mustSelect("zone=x")}}
		}
	}
}

func (h *history) changeService() {
	name := pick(h, "web", "db")
	switch h.IntN(4) {
	case 0:
		_ = h.apply(&state.DeleteService{Name: name})
	case 1:
		_ = h.apply(&state.ScaleService{Name: name, Replicas: h.IntN(4)})
	default:
		m := &api.Service{Replicas: new(1 + h.IntN(3)), Job: api.Job{Name: name, Command: []string{"serve"}, Queue: pick(h, h.leaves...), Priority: h.IntN(2), Fence: h.IntN(4) == 0}}
		h.place(&m.Job)
		_ = h.setService(m)
	}
}

// breach names a rule of section 3 by which a task may not start on a node beside those that run, or is empty. It shares no code with the scheduler.
func (r *referee) breach(j *state.Job, position int, n *state.Node, others []task) string {
	placing := j.Spec.Placing
	others = slices.DeleteFunc(slices.Clone(others), func(t task) bool { return t.Spec.Scavenges() && !j.Spec.Scavenges() })
	beside := func(key string, is func(task) bool) (count int) {
		for _, t := range others {
			if is(t) && r.state.Node(t.Node).Labels[key] == n.Labels[key] {
				count++
			}
		}
		return count
	}
	for _, s := range placing.Spread {
		own := func(t task) bool { return t.ID == j.ID || j.Spec.Service != "" && t.Spec.Service == j.Spec.Service }
		if beside(s.Key, own) >= s.Cap().Of(r.state.TaskCount(j.Spec)) {
			return "spread"
		}
	}
	if j.Spec.Fence && j.Spec.Service != "" && beside("", func(t task) bool { return t.Spec.Service == j.Spec.Service }) >= r.state.TaskCount(j.Spec) {
		return "fence"
	}
	for _, a := range placing.Near {
		sought := func(t task) bool { return t.Stop == 0 && a.Selector.Matches(t.Spec.Labels) }
		if beside(a.Key, sought) == 0 && (!a.Selector.Matches(j.Spec.Labels) || slices.ContainsFunc(others, sought)) {
			return "near"
		}
	}
	for _, a := range placing.Apart {
		if beside(a.Key, func(t task) bool { return a.Selector.Matches(t.Spec.Labels) }) > 0 {
			return "apart"
		}
	}
	for _, o := range others {
		for _, a := range o.Spec.Placing.Apart {
			if (o.Owner.UID == j.Owner.UID || j.Spec.Scavenges() && !o.Spec.Scavenges()) && a.Selector.Matches(j.Spec.Labels) && r.state.Node(o.Node).Labels[a.Key] == n.Labels[a.Key] {
				return "another's apart"
			}
		}
	}
	for _, c := range j.Spec.CountedAt(position) {
		limit, pooled := r.state.Policy.Counted.Of(c.Name)
		if !pooled {
			limit, _ = n.Counted.Of(c.Name)
		}
		for _, t := range others {
			if has, _ := t.Counted.Of(c.Name); pooled || t.Node == n.ID {
				limit -= has
			}
		}
		if limit < c.N {
			return c.Name
		}
	}
	if n.Labels["role"] == "burst" && !placing.Burst {
		return "burst"
	}
	return ""
}

func (r *referee) judgePlacement(j *state.Job, members []state.Start) {
	others := r.running()
	for _, m := range members {
		n := r.state.Node(m.Node)
		r.require(r.breach(j, m.Position, n, others) == "", "job %d starts on %s against %s", j.ID, n.ID, r.breach(j, m.Position, n, others))
		others = append(others, task{j, state.Task{Node: n.ID, Counted: j.Spec.CountedAt(m.Position)}})
		r.judgeNUMA(j, n, m.Grant)
	}
}

func (r *referee) judgeNUMA(j *state.Job, n *state.Node, g fit.Grant) {
	spans := map[int]bool{}
	for cpu := range g.CPUs.All() {
		spans[n.CPUs[cpu].NUMA] = true
	}
	for gpu := range g.GPUs.All() {
		spans[n.GPUs[gpu].NUMA] = true
	}
	for _, p := range g.Bound {
		if p.Mem > 0 { // one that it has shrunk out of stays listed
			spans[p.NUMA] = true
		}
	}
	if policy := max(j.Spec.Placing.NUMA, n.NUMAPolicy); policy >= fit.Restricted && len(g.CPUs) > 0 && len(n.NUMA) > 0 {
		fewest := (g.CPUs.Len()*len(n.NUMA) + len(n.CPUs) - 1) / len(n.CPUs)
		r.require(len(spans) == fewest && (policy == fit.Restricted || fewest == 1), "job %d takes %d NUMA nodes of %s", j.ID, len(spans), n.ID)
	}
}

// fitsByRules is the obvious test of a task that is no gang's.
func (r *referee) fitsByRules(j *state.Job, request state.Resources, n *state.Node) bool {
	_, obstacle := n.Machine().Check(n.Taken, fit.Request{CPUs: request.Owned(), Mem: int64(request.Mem), GPUs: int64(request.GPUs), Policy: j.Spec.Placing.NUMA})
	return n.Free().Covers(n.Cost(request, request.Owned())) && n.Capacity().Covers(request) && obstacle == fit.Fits && r.breach(j, 0, n, r.running()) == ""
}

func (r *referee) checkServices() {
	for v := range r.state.Services() {
		live, alive, indexes := 0, 0, map[int]bool{}
		for _, x := range controller.Replicas(r.state, v, r.now) {
			r.require(!indexes[x.Position], "two replicas of %s have the index %d", v.Name, x.Position)
			if indexes[x.Position] = true; !x.Retiring() {
				live++
			}
			alive++
		}
		r.require(live >= v.Replicas || alive >= v.Replicas, "service %s wants %d replicas, and has %d", v.Name, v.Replicas, live)
		r.require(v.Replicas > 0 || live == 0, "service %s wants no replica, and has %d", v.Name, live)
	}
}

func TestRandomPlacementsKeepTheRules(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) { keepTheRules(t, newRichHistory(t, seed)) })
}

func TestReplayGivesTheSamePlacements(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		if !bytes.Equal(replay(newRichHistory(t, seed), 0), replay(newRichHistory(t, seed), 1+int(seed%7))) {
			t.Error("a change of leader changed the result")
		}
	})
}

func TestPromisedPlacementsAreKept(t *testing.T) { promisesAreKept(t, newRichHistory) }

// An endless stream of small jobs leaves amounts free, but in pieces. A job that needs them whole starts all the same.
func TestNoIntricateJobStarves(t *testing.T) { noIntricateJobStarves(t, newRichHistory) }

func noIntricateJobStarves(t *testing.T, begin beginning) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		h := begin(t, 2*seed)
		h.lead(state.New())
		h.tell(t)
		h.must(h.apply(new(state.NewPolicy(&api.Policy{Placement: pick(h, api.PlacePack, api.PlaceBalance), Resources: api.Counted{"licence": 4}}))))
		for i := range 1 + h.IntN(3) {
			n := node(fmt.Sprint("n", i), 8, 64*api.GiB, nil)
			n.Host.GPUs = make([]fit.GPU, 4)
			splitNUMA(&n.Host, 2)
			h.must(h.apply(n))
		}
		pair := pick(h,
			[2]api.Job{{NUMA: api.NUMASingleNode}, {NUMA: api.NUMASingleNode, Resources: api.Resources{CPUs: 4000}}},
			[2]api.Job{{Resources: api.Resources{CPUs: 100, GPUs: 600}}, {Resources: api.Resources{GPUs: 1000}}},
			[2]api.Job{{Resources: api.Resources{Counted: api.Counted{"licence": 1}}}, {Resources: api.Resources{Counted: api.Counted{"licence": 3}}}},
			[2]api.Job{{Labels: api.Labels{"app": "noisy"}, User: "bob"}, {Apart: []api.Affinity{{Selector: h.mustSelect("app=noisy")}}}},
		)
		pair[0].Time = api.Duration(pick(h, 0, time.Minute))
		var large api.JobID
		for i := range 100 {
			for h.state.Queue(api.DefaultQueue).Jobs < 30 {
				h.must(h.submit(new(pair[0])))
			}
			if i == 20 {
				h.must(h.setQueue(&api.Queue{Name: api.DefaultQueue, Order: api.OrderFIFO}))
				h.must(h.submit(&pair[1]))
				large = h.state.LastJob
			}
			h.settle()
			h.tick(7 * time.Second)
			// One at a time, so that each gap is offered to the stream.
			for _, task := range h.running() {
				if task.ID != large && (time.Duration(h.now-task.Task.Started) > 50*time.Second || h.IntN(6) == 0) {
					h.must(h.end(h.state.Job(task.ID), task.Position, "", 0))
					h.settle()
				}
			}
			if large != 0 && h.state.Job(large).Started != 0 {
				return
			}
		}
		t.Fatalf("it starves: %+v", h.why(h.state.Job(large)))
	})
}
