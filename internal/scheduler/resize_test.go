package scheduler_test

import (
	"bytes"
	"cmp"
	"fmt"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/resize"
	"github.com/muster/muster/internal/state"
)

// want asks for a booking by hand or, with measured, as a node does.
func (p *pool) want(j *state.Job, t state.Task, cpus api.CPUs, mem api.Size, measured bool) error {
	c := &state.Want{Job: j.ID, Position: t.Position, Attempt: t.Attempt, Node: t.Node, CPUs: cpus, Mem: mem}
	if measured {
		c = p.state.WantWithin(j, t, resize.Booking{CPUs: int64(cmp.Or(cpus, t.Booked.CPUs)), Mem: int64(cmp.Or(mem, t.Booked.Mem))})
	}
	if c == nil {
		return nil
	}
	return p.apply(c)
}

// resizeJob gives a job of one running task another size of memory, as muster resize does.
func (p *pool) resizeJob(j *state.Job, mem api.Size) error {
	spec := new(*j.Spec)
	spec.Mem = mem
	p.must(p.apply(&state.Update{Job: j.ID, Spec: spec, SameProgram: true, Resized: true}))
	t, _ := j.Task(0)
	return p.want(j, t, 0, mem, false)
}

func (s *story) tellResize(c *state.Resize) {
	j := s.state.Job(c.Job)
	t, _ := j.Task(c.Position)
	text := fmt.Sprintf("resize %d.%d: CPUs %s, %s", j.ID, j.Spec.Array.Index(t.Position), cmp.Or(t.CPUs.String(), t.Booked.CPUs.String()+" shared"), t.Booked.Mem.Rounded())
	for _, p := range t.Bound {
		text += fmt.Sprintf(", %s on NUMA %d", api.Size(p.Mem).Rounded(), p.NUMA)
	}
	if t.Limit != 0 {
		text += ", limit " + t.Limit.Rounded()
	}
	s.say("%s", text)
}

func (h *history) wantAnother() {
	if tasks := h.running(); len(tasks) > 0 {
		t := pick(h, tasks...)
		_ = h.want(t.Job, t.Task, pick[api.CPUs](h, 0, 200, 1000, 1700, 2000, 3000, 9000), pick(h, 0, 10*api.MiB, 700*api.MiB, 3*api.GiB, 9*api.GiB), h.IntN(2) == 0)
	}
}

func (h *history) letQueuesResize() {
	for q := range h.state.Clone().Queues() {
		m, modes := q.Manifest(), []api.ResizeMode{api.ResizeIncDec, api.ResizeIncDec, api.ResizeInc, api.ResizeDec, api.ResizeNone}
		m.Resize = &api.ResizePolicy{CPU: pick(h, modes...), Mem: pick(h, modes...), Max: pick(h, api.Booking{}, api.Booking{CPUs: 2000, Mem: 2 * api.GiB})}
		h.must(h.setQueue(m))
	}
}

// judgeResize holds what a resize leaves against what was there before.
func (r *referee) judgeResize(c *state.Resize) {
	j, n, after := r.state.Job(c.Job), r.state.Node(c.Node), r.state.Clone()
	r.must(after.Apply(r.now, c))
	was, _ := j.Task(c.Position)
	is, _ := after.Job(c.Job).Task(c.Position)
	r.require(is.Attempt == was.Attempt && is.State == api.Running && is.Stop == 0, "job %d does not run on", j.ID)
	r.require(was.Limit == 0 == (is.Limit == 0) && is.Limit >= was.Limit && (is.Limit == 0 || is.Limit >= is.Booked.Mem), "the limit of job %d goes from %s to %s", j.ID, was.Limit, is.Limit)
	r.require(j.Spec.Evictable() || is.Booked.Mem >= was.Booked.Mem, "job %d may not be evicted, and loses memory", j.ID)
	r.require(was.Booked.Max(was.Goal()).Covers(is.Booked) && is.Booked.Covers(was.Booked.Min(was.Goal())), "job %d wants %s, and gets %s", j.ID, was.Goal(), is.Booked)
	r.require(is.CPUs.Common(was.CPUs) == min(is.CPUs.Len(), was.CPUs.Len()), "job %d moves from CPUs %s to %s", j.ID, was.CPUs, is.CPUs)
	r.judgeNUMA(j, n, c.Grant)
	if more := is.Booked.Beyond(was.Booked); more != (state.Resources{}) {
		limit := refusal(r.models(), j, more, true)
		r.require(limit == "", "job %d grows by %s, beyond %s", j.ID, more, limit)
	}
	bound := map[int]int64{}
	for _, t := range r.running() {
		if t.ID == j.ID && t.Position == c.Position {
			t.Task = is
		}
		for _, p := range t.Bound {
			if t.Node == n.ID {
				bound[p.NUMA] += p.Mem
			}
		}
	}
	for _, numa := range n.NUMA {
		r.require(bound[numa.ID] <= numa.Mem, "NUMA node %d of %s is overbooked", numa.ID, n.ID)
	}
}

func TestRandomResizesKeepTheRules(t *testing.T) {
	grown, shrunk, pinned := 0, 0, 0
	forSeeds(t, func(t *testing.T, seed uint64) {
		h := beginHistory(t, seed, seed%4 > 0)
		r := &referee{pool: h.pool, rich: h.rich}
		h.resizes = true
		h.tell(t)
		h.proposed = func(c state.Command) {
			r.judge(c)
			if c, is := c.(*state.Resize); is {
				j := h.state.Job(c.Job)
				if was, _ := j.Task(c.Position); was.Booked.Covers(c.Booked) {
					shrunk++
				} else if grown++; len(was.CPUs) > 0 && max(j.Spec.Placing.NUMA, h.state.Node(was.Node).NUMAPolicy) >= fit.Restricted {
					pinned++
				}
			}
		}
		for i := range 200 {
			if h.step(); i%40 == 0 {
				h.letQueuesResize()
			}
			h.settle()
			r.check()
			if r.checkFixedPoint(); i%10 == 9 {
				h.evictionsEnd()
			}
		}
		h.everythingFinishes(r)
	})
	if grown == 0 || shrunk == 0 || pinned == 0 {
		t.Errorf("%d tasks grew, %d of them under a NUMA policy, and %d shrank", grown, pinned, shrunk)
	}
}

func TestReplayGivesTheSameBookings(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		begin := func() *history {
			h := newRichHistory(t, seed)
			h.resizes = true
			h.letQueuesResize()
			return h
		}
		if !bytes.Equal(replay(begin(), 0), replay(begin(), 1+int(seed%7))) {
			t.Error("a change of leader changed the result")
		}
	})
}
