package scheduler_test

import (
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// The pool is idle but for a stream of small jobs under a limit, or in a reservation. A job that needs all of that starts all the same.
func TestNoLargeJobStarvesUnderALimit(t *testing.T) {
	four := new(4 * api.CPU)
	for name, c := range map[string]struct {
		queue       api.Queue
		reservation string
	}{
		"perUser":           {queue: api.Queue{Name: "p/x", PerUser: api.PerUser{CPUs: four}}},
		"parent-perUser":    {queue: api.Queue{Name: "p", PerUser: api.PerUser{CPUs: four}}},
		"capability":        {queue: api.Queue{Name: "p/x", Capability: api.Bounds{CPUs: four}}},
		"parent-capability": {queue: api.Queue{Name: "p", Capability: api.Bounds{CPUs: four}}},
		"reservation":       {queue: api.Queue{Name: "p"}, reservation: "r"},
	} {
		t.Run(name, func(t *testing.T) {
			forSeeds(t, func(t *testing.T, seed uint64) {
				h := newHistory(t, seed)
				h.lead(state.New())
				h.tell(t)
				h.must(h.apply(node("n", 32, 64*api.GiB, nil)))
				h.must(h.setQueue(&api.Queue{Name: "p/x"}))
				h.must(h.setQueue(&api.Queue{Name: "p/y"}))
				c.queue.Order = pick(h, api.OrderFIFO, api.OrderFair, api.OrderFairTasks)
				h.must(h.setQueue(&c.queue))
				h.must(h.reserve(&api.Reservation{Name: "r", Resources: api.Resources{CPUs: *four}}))
				limits := pick(h, []time.Duration{0}, []time.Duration{time.Minute}, []time.Duration{0, time.Minute})
				h.outlastsStream(&api.Job{Queue: "p/x", Reservation: c.reservation, Resources: api.Resources{CPUs: *four}}, func() *api.Job {
					return &api.Job{Queue: pick(h, "p/x", "p/y"), User: pick(h, "ann", "bob"), Reservation: c.reservation, Time: api.Duration(pick(h, limits...))}
				})
			})
		})
	}
}

func (h *history) outlastsStream(job *api.Job, small func() *api.Job) {
	var large api.JobID
	for i := range 100 {
		for range 4 {
			if next := small(); h.state.Queue(next.Queue).Jobs < 12 {
				h.must(h.submit(next))
			}
		}
		if i == 10 {
			h.must(h.submit(job))
			large = h.state.LastJob
		}
		if h.settle(); large != 0 && h.state.Job(large).Started != 0 {
			return
		}
		h.tick(7 * time.Second)
		for _, task := range h.running() {
			if age := time.Duration(h.now - task.Task.Started); age > 50*time.Second || h.IntN(6) == 0 {
				h.must(h.end(h.state.Job(task.ID), task.Position, "", 0))
				h.settle()
			}
		}
	}
	h.t.Fatal("it starves: ", h.why(h.state.Job(large)))
}
