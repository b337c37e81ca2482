package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

const shapes = 10

// fullPool has every CPU booked, and jobs of a few shapes waiting.
func fullPool(t failer, nodes, waiting int) *pool {
	p := newPool(t)
	for i := range nodes {
		p.must(p.apply(node(fmt.Sprint("n", i), 4, 64*api.GiB, nil)))
	}
	for i := range 4*nodes + waiting {
		p.must(p.submit(&api.Job{Resources: api.Resources{Mem: api.Size(1+i%shapes) * api.GiB}}))
	}
	p.settle()
	return p
}

// turnOver ends the oldest job, and lets the next one take its room.
func (p *pool) turnOver() {
	var oldest *state.Job
	for oldest = range p.state.Unfinished() {
		break
	}
	p.must(p.end(oldest, 0, "", 0))
	p.settle()
}

func TestAPassCostsWhatChanged(t *testing.T) {
	probes := func(nodes, waiting int) int {
		p := fullPool(t, nodes, waiting)
		before := p.scheduler.Probes
		for range 100 {
			p.turnOver()
		}
		return p.scheduler.Probes - before
	}
	small, large := probes(10, 200), probes(1000, 20_000)
	if small == 0 || large > small {
		t.Errorf("100 ends took %d probes in a small pool, and %d in one a hundred times the size", small, large)
	}
	p := fullPool(t, 10, 200)
	before := p.scheduler.Probes
	p.must(p.submit(&api.Job{Resources: api.Resources{Mem: api.GiB}}))
	if p.settle(); p.scheduler.Probes != before {
		t.Errorf("a job of a parked shape took %d probes", p.scheduler.Probes-before)
	}
}

func BenchmarkTurnOver(b *testing.B) {
	for _, nodes := range []int{100, 10_000} {
		b.Run(fmt.Sprint(nodes, "nodes"), func(b *testing.B) {
			p := fullPool(b, nodes, 10*nodes)
			for b.Loop() {
				p.must(p.submit(&api.Job{Resources: api.Resources{Mem: api.GiB}}))
				p.turnOver()
			}
		})
	}
}

// contendedPool is a full one in which jobs may be evicted, with a second queue that has none yet.
func contendedPool(t failer, nodes int) *pool {
	p := fullPool(t, nodes, 0)
	p.must(p.setQueue(&api.Queue{Name: "other"}))
	p.must(p.apply(new(state.NewPolicy(&api.Policy{Preempt: true, Reclaim: true}))))
	p.settle()
	return p
}

func BenchmarkReclaim(b *testing.B) {
	array, _ := api.ParseArray("1-1000")
	for name, job := range map[string]api.Job{"gang": {Queue: "other", Tasks: 1000}, "array": {Queue: "other", Array: array}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				p := contendedPool(b, 1000)
				b.StartTimer()
				p.must(p.submit(&job))
				if p.settle(); p.reap() != 1000 {
					b.Fatal("not one task was evicted for each")
				}
			}
		})
	}
}

// BenchmarkBacklog has 1,000,000 tasks waiting in 100,000 jobs, of 1,000 shapes in 100 queues, on 10,000 nodes that are full.
func BenchmarkBacklog(b *testing.B) {
	p, random := newPool(b), rand.New(rand.NewPCG(1, 0))
	for i := range 10_000 {
		p.must(p.apply(node(fmt.Sprint("n", i), 16, 64*api.GiB, nil)))
	}
	for i := range 100 {
		p.must(p.setQueue(&api.Queue{Name: fmt.Sprint("q", i)}))
	}
	array, _ := api.ParseArray("1-10")
	for range 104_000 {
		asks := api.Resources{CPUs: api.CPUs(1+random.IntN(8)) * api.CPU, Mem: api.Size(1+random.IntN(125)) * 64 * api.MiB}
		p.must(p.submit(&api.Job{Queue: fmt.Sprint("q", random.IntN(100)), Array: array, Resources: asks}))
	}
	p.settle()
	b.Run("lead", func(b *testing.B) {
		for b.Loop() {
			p.lead(p.state)
			p.settle()
		}
	})
	b.Run("why", func(b *testing.B) {
		for id := p.state.LastJob; b.Loop(); id-- {
			p.why(p.state.Job(id))
		}
	})
}
