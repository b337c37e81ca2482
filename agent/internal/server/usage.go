package server

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

func getUsage(c *call) error {
	q := api.UsageQuery{By: api.UsageBy(c.query.text("by"))}
	c.query.parse("from", &q.From)
	c.query.parse("to", &q.To)
	if err := c.query.finish(); err != nil {
		return err
	}
	if err := q.Validate(); err != nil {
		return api.Invalid.Errorf("%v", err)
	}
	return reply(c, usage(c.leader.Store.View(), q, state.At(time.Now())))
}

// hours is an amount of each resource, in the units of [api.Hours].
type hours [state.Kinds]float64

func (h *hours) add(use state.Use) {
	perUnit := [state.Kinds]float64{state.CPUs: float64(api.CPU), state.Mem: float64(api.GiB / api.MiB), state.GPUs: float64(api.GPU)}
	for k := range h {
		h[k] += float64(use[k]) / perUnit[k] / float64(time.Hour.Milliseconds())
	}
}

// rounded keeps what a second of a small task comes to.
func (h *hours) rounded(k state.Resource) float64 { return math.Round(h[k]*1e8) / 1e8 }

func (h *hours) withoutGPUs() api.Hours {
	return api.Hours{CPUs: h.rounded(state.CPUs), Mem: h.rounded(state.Mem)}
}

// usage adds up the ledger, and what running tasks have booked so far.
func usage(s *state.State, q api.UsageQuery, now state.Time) []api.UsageRow {
	type key struct{ user, queue string }
	type sum struct{ booked, measured, used hours }
	sums := map[key]*sum{}
	sumOf := func(user, queue string) *sum {
		k := key{user, queue}
		switch q.By {
		case api.ByUser:
			k.queue = ""
		case api.ByQueue:
			k.user = ""
		}
		if sums[k] == nil {
			sums[k] = new(sum)
		}
		return sums[k]
	}
	first, end := q.Days()
	from, to := state.At(first), cmp.Or(state.At(end), math.MaxInt64)
	for total := range s.Totals(from, to) {
		sum := sumOf(total.User, total.Queue)
		sum.booked.add(total.Booked)
		sum.measured.add(total.Measured)
		sum.used.add(total.Used)
	}
	for n := range s.Nodes() {
		for _, ref := range s.TasksOn(n.ID) {
			j := s.Job(ref.Job)
			t, _ := j.Task(ref.Position)
			for at, until := max(t.Started, from), min(now, to); at < until; at += state.Day {
				sumOf(j.Owner.Name, j.Spec.Queue).booked.add(state.UseOf(t.MeanBooked(now), time.Duration(min(until-at, state.Day))))
			}
		}
	}
	rows := []api.UsageRow{}
	for _, k := range slices.SortedFunc(maps.Keys(sums), func(a, b key) int { return cmp.Or(cmp.Compare(a.user, b.user), cmp.Compare(a.queue, b.queue)) }) {
		sum := sums[k]
		row := api.UsageRow{User: k.user, Queue: k.queue, Booked: sum.booked.withoutGPUs(), Measured: sum.measured.withoutGPUs(), Used: sum.used.withoutGPUs()}
		row.Booked.GPUs = new(sum.booked.rounded(state.GPUs))
		rows = append(rows, row)
	}
	return rows
}
