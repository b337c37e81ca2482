package scheduler_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// history makes random things happen to a pool.
type history struct {
	*pool
	*rand.Rand
}

func pick[T any](h history, choices ...T) T { return choices[h.IntN(len(choices))] }

func (h history) randomJob() *api.Job {
	array := api.Array{}
	h.must(array.UnmarshalText([]byte(pick(h, "", "", "1-4", "1-4%2", "2-3"))))
	require, err := api.ParseSelector(pick(h, "", "", "zone=x", "zone!=x"))
	h.must(err)
	job := &api.Job{
		Resources: api.Resources{CPUs: pick[api.CPUs](h, 300, 1000, 1000, 1500, 2000), Mem: pick(h, 0, 300*api.MiB, api.GiB)},
		Array:     array, Require: require, Priority: h.IntN(3), Hold: h.IntN(10) == 0, Retries: h.IntN(3),
		Fence: h.IntN(3) == 0, Env: map[string]string{"A": pick(h, "1", "2")}, Begin: pick(h, 0, 0, h.now.Add(time.Minute)).Time(),
	}
	if job.Retries > 0 && job.Resources.Mem > 0 {
		job.OOMGrowth = 1.5
	}
	if h.IntN(8) == 0 {
		job.Notify = &api.Notify{Command: []string{"page"}}
	}
	for range h.IntN(3) {
		when := pick(h, api.AfterSuccess, api.AfterFailure, api.AfterAny, api.AfterStart, api.AfterEach, api.AfterEach)
		job.After = append(job.After, api.After{Job: api.JobRef{ID: h.recentJob()}, When: when})
	}
	return job
}

func (h history) recentJob() api.JobID { return api.JobID(max(1, int(h.state.LastJob)-h.IntN(6))) }

// step does one thing. Many are refused, which is part of the test.
func (h history) step() {
	job, name := h.recentJob(), pick(h, "a", "b", "c")
	id, zone := state.NodeID(name), api.Labels{"zone": pick(h, "x", "y")}
	switch n := h.IntN(100); {
	case n < 25:
		_ = h.submit(h.randomJob())
	case n < 60:
		if refs := h.state.TasksOn(id); len(refs) > 0 {
			ref := pick(h, refs...)
			h.must(h.end(h.state.Job(ref.Job), ref.Position, pick(h, "", "", "", api.ReasonExit, api.ReasonOOM), 0))
		}
	case n < 66:
		h.tick(time.Duration(h.IntN(40)) * time.Second)
	case n < 69:
		h.setAway(id, h.IntN(3) == 0)
	case n < 72:
		if j := h.state.Job(job); j != nil {
			_ = h.update(j, func(m *api.Job) { m.Priority, m.Resources.Mem = h.IntN(3), pick(h, m.Resources.Mem, 400*api.MiB) })
		}
	default:
		var some state.Array
		h.must(some.UnmarshalText([]byte(pick(h, "", "2", "3-4"))))
		register := node(name, 2+int(name[0]-'a'), 2*api.GiB, zone)
		register.Host.BootID = pick(h, "", "", "", "another")
		_ = h.apply(pick[state.Command](h, register, register, register, &state.LabelNode{ID: id, Labels: zone},
			&state.DrainNode{ID: id, Drain: pick(h, nil, nil, &state.Drain{Deadline: h.now.Add(time.Second)})},
			pick[state.Command](h, &state.MarkSilent{ID: id}, &state.MarkSilent{ID: id, Lost: true}, &state.RemoveNode{ID: id}),
			&state.Cancel{Job: job, Tasks: some}, &state.Hold{Job: job, On: h.IntN(3) == 0}, &state.Pause{Job: job, On: h.IntN(3) == 0},
			&state.Retry{Job: job}, &state.Delete{Job: job}, &state.Began{Job: job}, &state.Receipt{Key: fmt.Sprint(h.IntN(50))},
			new(state.NewPolicy(&api.Policy{History: api.History{Jobs: h.IntN(6)}, LostAfter: pick(h, 0, api.Duration(time.Minute))})),
		))
	}
}

func (p *pool) snapshot(s *state.State) []byte {
	var b bytes.Buffer
	_, err := s.WriteTo(&b)
	p.must(err)
	return b.Bytes()
}

func (p *pool) restored(s *state.State) *state.State {
	restored, err := state.Read(bytes.NewReader(p.snapshot(s)))
	p.must(err)
	return restored
}

// check recounts the state, and holds the scheduler against the obvious way to schedule.
func (p *pool) check() {
	booked, owned := map[state.NodeID]state.Resources{}, map[state.NodeID]fit.CPUSet{}
	for j := range p.state.EveryJob() {
		c := j.Counts()
		if c.Total() != j.Spec.Array.Len() || (j.Ended != 0) != (c.Ended() == c.Total()) || j.Spec.Array.Limit > 0 && j.Running > j.Spec.Array.Limit {
			p.t.Fatal(fmt.Sprintf("job %d of %d tasks, ended at %d, has %+v", j.ID, j.Spec.Array.Len(), j.Ended, c))
		}
		for t := range j.Tasks(api.Running) {
			if t.CPUs.Common(owned[t.Node]) > 0 {
				p.t.Fatal("a CPU is owned twice on ", t.Node)
			}
			owned[t.Node] = owned[t.Node].Union(t.CPUs)
			booked[t.Node] = state.Resources{CPUs: booked[t.Node].CPUs + t.Booked.CPUs, Mem: booked[t.Node].Mem + t.Booked.Mem}
		}
		if why := p.why(j); j.State() == api.Pending && (why.Reason == "" || strings.HasSuffix(why.Message, "waits for ")) {
			p.t.Fatal(fmt.Sprintf("job %d waits with no reason: %+v", j.ID, why))
		}
		if p.state.Policy.Backfill == api.BackfillGreedy {
			p.checkNothingFits(j)
		}
	}
	for n := range p.state.Nodes() {
		if n.Booked != booked[n.ID] || !slices.Equal(n.Owned, owned[n.ID]) || !n.Capacity().Covers(n.Booked) {
			p.t.Fatal(fmt.Sprintf("node %s has booked %s on %s, and its tasks %s on %s", n.ID, n.Booked, n.Owned, booked[n.ID], owned[n.ID]))
		}
	}
}

func (p *pool) checkNothingFits(j *state.Job) {
	var due []state.Resources
	if len(j.Waiting) > 0 {
		due = append(due, j.Spec.Request(0, 0))
	}
	for t := range j.Tasks(api.Pending) {
		if t.NotBefore <= p.now {
			due = append(due, j.Spec.Request(0, t.GrownMem))
		}
	}
	for n := range p.state.Nodes() {
		if j.Obstacle(p.now) == "" && n.State() == api.NodeReady && p.connected(n.ID) &&
			n.Accepts(j.Spec.Require.Selector, j.Owner.UID) && slices.ContainsFunc(due, n.Free().Covers) {
			p.t.Fatal(fmt.Sprintf("job %d waits, though it fits on %s", j.ID, n.ID))
		}
	}
}

// drain removes every obstacle that is not another job, and runs what is left to its end.
func (p *pool) drain() {
	for _, zone := range []string{"x", "y"} {
		p.must(p.apply(node("big"+zone, 8, 64*api.GiB, api.Labels{"zone": zone})))
	}
	for range 1000 {
		unfinished := slices.Collect(p.state.Clone().Unfinished())
		if len(unfinished) == 0 {
			return
		}
		for _, j := range unfinished {
			_, _ = p.apply(&state.Hold{Job: j.ID}), p.apply(&state.Pause{Job: j.ID})
			for t := range j.Tasks(api.Running) {
				p.must(p.end(j, t.Position, "", 0))
			}
		}
		p.settle()
		p.tick(time.Minute)
	}
	p.t.Fatal("some jobs never end")
}

// Each history runs twice: once plainly, and once with a new leader now and
// then, restored from a snapshot. A replica follows by the log alone. All three must agree.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			if !bytes.Equal(runHistory(t, seed, 0), runHistory(t, seed, 17)) {
				t.Error("a change of leader changed the result")
			}
		})
	}
}

func runHistory(t *testing.T, seed uint64, restartEvery int) []byte {
	h, replica := history{newPool(t), rand.New(rand.NewPCG(seed, 0))}, state.New()
	h.logged = func(c state.Command) {
		entry, err := state.Batch{Now: h.now, Commands: []state.Command{c}}.Encode()
		h.must(err)
		batch, err := state.DecodeBatch(entry)
		h.must(err)
		h.must(replica.ApplyBatch(batch))
	}
	var clone *state.State
	var cloned []byte
	for i := range 400 {
		for range 1 + h.IntN(2) {
			h.step()
		}
		h.settle()
		h.check()
		if restartEvery > 0 && i%restartEvery == 0 {
			if clone != nil && !bytes.Equal(h.snapshot(clone), cloned) {
				t.Fatal("a clone changed with its original")
			}
			h.lead(h.restored(h.state))
			h.settle()
			h.step()
			clone = h.state.Clone()
			cloned = h.snapshot(clone)
		} else if i%17 == 0 {
			h.step()
		}
	}
	h.must(h.apply(&state.NewEpoch{Epoch: 2}))
	h.settle()
	h.check()
	h.drain()
	if !bytes.Equal(h.snapshot(h.state), h.snapshot(replica)) {
		t.Fatal("the replica differs from the leader")
	}
	return h.snapshot(h.state)
}
