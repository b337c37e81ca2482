package scheduler_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// thrifty begins histories in which every pass is resumed that may be.
func thrifty(begin beginning) beginning {
	return func(t failer, seed uint64) *history {
		h := begin(t, seed)
		h.thrifty = true
		h.changePolicy()
		return h
	}
}

func TestResumedPassesKeepTheRules(t *testing.T) {
	resumed := 0
	forSeeds(t, func(t *testing.T, seed uint64) {
		h := thrifty(plainOrRich)(t, seed)
		keepTheRules(t, h)
		resumed += h.scheduler.Resumptions()
	})
	if resumed == 0 {
		t.Error("no pass was resumed")
	}
}

func plainOrRich(t failer, seed uint64) *history { return beginHistory(t, seed, seed/2%2 == 1) }

func TestResumedPassesKeepPromises(t *testing.T) { promisesAreKept(t, thrifty(plainOrRich)) }

func TestResumedPassesStarveNoJob(t *testing.T) {
	t.Run("large", func(t *testing.T) { noLargeJobStarves(t, thrifty(newHistory)) })
	t.Run("intricate", func(t *testing.T) { noIntricateJobStarves(t, thrifty(newRichHistory)) })
}

// Time limits tell each promise where the next room comes free. Were it always to get that, the queues would take turns whatever their weights.
func TestResumedPassesKeepTheShares(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		h := thrifty(newHistory)(t, seed)
		h.lead(state.New())
		for i := range 10 {
			h.must(h.apply(node(fmt.Sprint("n", i), 4, 64*api.GiB, nil)))
		}
		weights := map[string]int{"p": 1, "q": 3}
		for _, name := range []string{"p", "q"} {
			h.must(h.setQueue(&api.Queue{Name: name, Weight: new(weights[name])}))
			for range 150 {
				h.must(h.submit(&api.Job{Queue: name, Time: api.Duration(time.Duration(100+h.IntN(200)) * time.Second)}))
			}
		}
		h.settle()
		h.elapse(10 * time.Minute)
		for _, q := range h.scheduler.Queues() {
			if booked := float64(q.Status.Booked.CPUs / api.CPU); math.Abs(booked-float64(10*weights[q.Name])) > 1 {
				t.Errorf("queue %s, of weight %d, has %v of 40 CPUs", q.Name, weights[q.Name], booked)
			}
		}
	})
}
