package scheduler_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

var seeds = flag.Uint64("seeds", 20, "the number of random histories in each test")

func forSeeds(t *testing.T, test func(t *testing.T, seed uint64)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { test(t, seed) })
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

// tell logs every command under -v.
func (h *history) tell(t *testing.T) {
	if testing.Verbose() {
		h.logged = func(c state.Command) {
			text, _ := json.Marshal(c)
			t.Logf("%s job %d %T %s", h.now, h.state.LastJob, c, text)
		}
	}
}

func TestRandomHistoriesKeepTheRules(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) { keepTheRules(t, newHistory(t, seed)) })
}

func keepTheRules(t *testing.T, h *history) {
	r := &referee{pool: h.pool, rich: h.rich}
	h.tell(t)
	h.proposed = r.judge
	for i := range 200 {
		for range 1 + h.IntN(2) {
			h.step()
		}
		h.settle()
		r.check()
		if !h.thrifty { // whose promises stand where a new leader would make others
			r.checkFixedPoint()
		}
		if i%10 == 9 {
			h.evictionsEnd()
		}
	}
	h.everythingFinishes(r)
}

// evictionsEnd lets nothing happen but that victims stop.
func (h *history) evictionsEnd() {
	for rounds := 0; h.reap() > 0; rounds++ {
		if h.settle(); rounds == 50 {
			h.t.Fatal("the evictions never end", h.describe())
		}
	}
}

// everythingFinishes removes every obstacle that is not another job, and runs what is left to its end.
func (h *history) everythingFinishes(r *referee) {
	for _, name := range []string{"x1", "x2", "y1", "y2"} {
		big := node(name, 16, 64*api.GiB, api.Labels{"zone": name[:1]})
		big.Host.GPUs = make([]fit.GPU, 4)
		big.Host.Counted = state.NewCounts(api.Counted{"ip": 8}, 0)
		h.must(h.apply(big))
	}
	for q := range h.state.Clone().Queues() {
		h.must(h.setQueue(&api.Queue{Name: q.Name, Order: q.Rules.Order}))
	}
	for booking := range h.state.Clone().Reservations() {
		h.must(h.apply(&state.DeleteReservation{Name: booking.Name}))
	}
	for v := range h.state.Clone().Services() {
		h.must(h.apply(&state.DeleteService{Name: v.Name}))
	}
	for j := range h.state.Clone().Unfinished() { // what these wait for may never be there
		if placing := j.Spec.Placing; len(placing.Near) > 0 || placing.Exclusive || j.Spec.Gang != nil && len(placing.Spread)+len(placing.Apart)+len(j.Spec.Counted) > 0 {
			_ = h.apply(&state.Cancel{Job: j.ID})
		}
	}
	for range 200 {
		unfinished := slices.Collect(h.state.Clone().Unfinished())
		if len(unfinished) == 0 {
			return
		}
		for _, j := range unfinished {
			_, _ = h.apply(&state.Hold{Job: j.ID}), h.apply(&state.Pause{Job: j.ID})
		}
		for _, t := range h.running() {
			h.must(h.end(h.state.Job(t.ID), t.Position, "", 0))
		}
		h.settle()
		r.check()
		h.elapse(time.Minute)
	}
	h.t.Fatal("some jobs never end")
}

// Each history runs twice: once plainly, and once with a new leader now and
// then, restored from a snapshot. A replica follows by the log alone. All three must agree.
func TestReplayGivesTheSameState(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		if !bytes.Equal(replay(newHistory(t, seed), 0), replay(newHistory(t, seed), 1+int(seed%7))) {
			t.Error("a change of leader changed the result")
		}
	})
}

func replay(h *history, restartEvery int) []byte {
	replica := h.restored(h.state)
	h.logged = func(c state.Command) {
		entry, err := state.Batch{Now: h.now, Commands: []state.Command{c}}.Encode()
		h.must(err)
		batch, err := state.DecodeBatch(entry)
		h.must(err)
		h.must(replica.ApplyBatch(batch))
	}
	var clone *state.State
	var cloned []byte
	for i := range 200 {
		for range 1 + h.IntN(2) {
			h.step()
		}
		h.settle()
		// A new controller looks at once at the updates that wait for room, which an old one puts off.
		h.controller = controller.New(h.state, h.scheduler.MakeWay)
		if h.settle(); restartEvery == 0 {
			continue
		}
		for j := range h.state.Unfinished() { // which must change nothing
			h.why(j)
		}
		if i%restartEvery == 0 {
			h.lead(h.restored(h.state))
			h.settle()
		}
		if i%20 == 0 {
			if clone != nil && !bytes.Equal(h.snapshot(clone), cloned) {
				h.t.Fatal("a clone changed with its original")
			}
			clone = h.state.Clone()
			cloned = h.snapshot(clone)
		}
	}
	h.must(h.apply(&state.NewEpoch{Epoch: 2}))
	if h.settle(); !bytes.Equal(h.snapshot(h.state), h.snapshot(replica)) {
		h.t.Fatal("the replica differs from the leader")
	}
	return h.snapshot(h.state)
}

// Jobs of one priority keep coming to one queue, and end at or before their limits. Nothing is more urgent than a promise then.
func TestPromisedStartsAreKept(t *testing.T) { promisesAreKept(t, newHistory) }

func promisesAreKept(t *testing.T, begin beginning) {
	kept := 0
	forSeeds(t, func(t *testing.T, seed uint64) {
		h := begin(t, 2*seed)
		h.lead(state.New())
		h.must(h.apply(new(state.NewPolicy(&api.Policy{Resources: api.Counted{"licence": 3}}))))
		h.tell(t)
		h.leaves = []string{api.DefaultQueue}
		h.must(h.setQueue(&api.Queue{Name: api.DefaultQueue, Order: pick(h, api.OrderFIFO, api.OrderFair, api.OrderFairTasks)}))
		h.must(h.setQueue(&api.Queue{Name: "idle", Guarantee: api.Resources{CPUs: pick[api.CPUs](h, 0, 2000)}}))
		for _, name := range []string{"a", "b", "c"} {
			h.must(h.apply(h.node(name)))
		}
		promised := map[api.JobID]state.Time{}
		for range 200 {
			job := h.randomJob()
			job.Array, job.MinTasks, job.Priority, job.Retries, job.Time = api.Array{}, 0, 0, 0, api.Duration(time.Duration(1+h.IntN(10))*time.Minute)
			job.Near, job.Class, job.RunAll = nil, "", false // what it is to be near may end, and a scavenger takes time to
			switch tasks := h.running(); {
			case h.IntN(3) == 0:
				_ = h.submit(job)
			case h.IntN(4) == 0 && len(tasks) > 0:
				h.must(h.end(tasks[0].Job, tasks[0].Position, "", 0))
			default:
				h.elapse(time.Duration(h.IntN(120)) * time.Second)
			}
			h.reap()
			h.settle()
			for j := range h.state.Unfinished() {
				if at := promised[j.ID]; at != 0 && cmp.Or(j.Started, h.now+1) > at {
					t.Fatalf("job %d was promised %s, and at %s waits: %s", j.ID, at, h.now, h.describe())
				}
				promised[j.ID] = state.Sooner(promised[j.ID], state.At(h.why(j).ExpectedStart))
			}
		}
		kept += len(slices.DeleteFunc(slices.Collect(maps.Values(promised)), func(at state.Time) bool { return at == 0 }))
	})
	if kept == 0 {
		t.Error("nothing was promised")
	}
}

// Every queue has an endless stream of small jobs, with or without limits. A large job starts all the same.
func TestNoLargeJobStarves(t *testing.T) { noLargeJobStarves(t, newHistory) }

func noLargeJobStarves(t *testing.T, begin beginning) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		h := begin(t, 2*seed)
		h.tell(t)
		h.must(h.apply(new(state.NewPolicy(&api.Policy{Backfill: pick(h, api.BackfillSafe, api.BackfillNone)}))))
		for q := range h.state.Clone().Queues() {
			h.must(h.setQueue(&api.Queue{Name: q.Name, Weight: &q.Rules.Weight, Order: pick(h, api.OrderFIFO, api.OrderFair, api.OrderFairTasks)}))
		}
		var large api.JobID
		limit := api.Duration(pick(h, 0, time.Minute))
		for i := range 150 {
			for _, leaf := range h.leaves {
				if h.state.Queue(leaf).Jobs < 8 {
					h.must(h.submit(&api.Job{Queue: leaf, User: pick(h, "ann", "bob"), Time: limit}))
				}
			}
			if i == 20 {
				h.must(h.submit(pick(h, &api.Job{Queue: h.leaves[0], Tasks: 6}, &api.Job{Queue: h.leaves[0], Resources: api.Resources{CPUs: 6000}})))
				large = h.state.LastJob
			}
			h.settle()
			h.tick(7 * time.Second)
			for _, task := range h.running() {
				if age := time.Duration(h.now - task.Task.Started); age > 50*time.Second || h.IntN(6) == 0 {
					h.must(h.end(h.state.Job(task.ID), task.Position, "", 0))
				}
			}
			if large != 0 && h.state.Job(large).Started != 0 {
				return
			}
		}
		h.settle()
		t.Fatalf("job %d starves: %s", large, h.describe())
	})
}
