package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/api"
)

func TestWaitersStayInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var line waiters
	var all []waiter
	const joins = 1000
	for step := 0; step < joins || len(all) > 0; step++ {
		if step < joins && (len(all) == 0 || random.IntN(4) > 0) {
			w := waiter{priority: random.IntN(3), job: api.JobID(step), shape: random.IntN(8)}
			line.add(w)
			at := slices.IndexFunc(append(all[:len(all):len(all)], w), func(o waiter) bool { return !o.before(w) })
			all = slices.Insert(all, at, w)
		} else {
			at := random.IntN(len(all))
			line.remove(all[at])
			all = slices.Delete(all, at, at+1)
		}
		among := bitset{random.Uint64()}
		want := slices.DeleteFunc(slices.Clone(all), func(w waiter) bool { return !among.has(w.shape) })
		var got []waiter
		line.walk(among, func(w waiter) bool {
			got = append(got, w)
			return true
		})
		if !slices.Equal(got, want) || line.empty() != (len(all) == 0) {
			t.Fatalf("step %d: the line is %v, not %v", step, got, want)
		}
	}
}
