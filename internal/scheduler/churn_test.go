package scheduler_test

import (
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// The scheduler looks one start ahead, so a chain of starts can still expose the first to reclaim. That must stay rare.
func TestTasksAreSeldomReclaimedAsTheyStart(t *testing.T) {
	workloads, churned := 10**seeds, uint64(0)
	for seed := range workloads {
		if newHistory(t, 2*seed).reclaimsATaskAsItStarts() {
			churned++
		}
	}
	if t.Logf("%d of %d workloads", churned, workloads); churned > workloads/25 {
		t.Error("too many evict a task in the instant in which it starts")
	}
}

// reclaimsATaskAsItStarts overloads a small pool. Jobs come in bursts and end one by one, and victims stop at once.
func (h *history) reclaimsATaskAsItStarts() (did bool) {
	h.lead(state.New())
	for _, leaf := range h.leaves {
		h.must(h.setQueue(&api.Queue{Name: leaf, Weight: new(1 + h.IntN(3))}))
	}
	for _, name := range []string{"a", "b"}[:1+h.IntN(2)] {
		h.must(h.apply(node(name, 4+h.IntN(5), 64*api.GiB, nil)))
	}
	h.must(h.apply(new(state.NewPolicy(&api.Policy{Reclaim: true}))))
	h.proposed = func(c state.Command) {
		if evict, ok := c.(*state.Evict); ok {
			task, _ := h.state.Job(evict.Job).Task(evict.Position)
			did = did || task.Started == h.now
		}
	}
	for range 30 {
		if tasks := h.running(); len(tasks) > 0 && h.IntN(2) == 0 {
			task := pick(h, tasks...)
			h.must(h.end(task.Job, task.Position, "", 0))
		} else {
			for range 1 + h.IntN(4) {
				h.must(h.submit(&api.Job{Queue: pick(h, h.leaves...), Resources: api.Resources{CPUs: api.CPUs(1+h.IntN(4)) * api.CPU}}))
			}
		}
		h.settle()
		h.evictionsEnd()
		h.tick(time.Second)
	}
	return did
}
