package scheduler

import (
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/pack"
	"github.com/muster/muster/internal/state"
)

// packer is the judge of pack, for the requests as they were published, and a pool with or without GPUs.
type packer struct {
	judge     *pack.Judge
	published int64
	withGPUs  bool
	// candidate spares each score an allocation.
	candidate pack.Node
}

func packShape(r state.Resources) pack.Shape {
	return pack.Shape{CPUs: int64(r.CPUs), Mem: int64(r.Mem), GPUs: int64(r.GPUs)}
}

// packScore scores a cost on a node. It also returns the GPU, from 0, that a fraction should share.
func (sch *Scheduler) packScore(h *host, taken fit.Taken, cost state.Resources) (score float64, gpu int) {
	if requests := &sch.state.Requests; sch.judge == nil || sch.published != requests.Published || sch.withGPUs != (sch.capacity.GPUs > 0) {
		asked := make([]pack.Asked, len(requests.Common))
		for i, a := range requests.Common {
			asked[i] = pack.Asked{Shape: packShape(a.Amount), Tasks: a.Tasks}
		}
		sch.judge, sch.published, sch.withGPUs = pack.New(asked, packShape(sch.capacity)), requests.Published, sch.capacity.GPUs > 0
	}
	n := &sch.candidate
	n.Size, n.CPUs, n.Mem, n.GPUs = packShape(h.size), int64(h.free.CPUs), int64(h.free.Mem), n.GPUs[:0]
	for gpu := range h.node.GPUs {
		n.GPUs = append(n.GPUs, h.node.Machine().FreeOf(taken, gpu))
	}
	if cost.GPUs > fit.Whole { // the fractions of a gang's members
		cost.GPUs -= cost.GPUs % fit.Whole
	}
	return sch.judge.Score(n, packShape(cost))
}

// fitScore is the policy's score of a part on a node, from 0 to 100. A burst node has none, so it is the last resort.
func (sch *Scheduler) fitScore(h *host, p part) float64 {
	switch {
	case h.node.Bursts():
		return 0
	case sch.balances():
		return 100 * max(fraction(h.free, h.size), 0)
	}
	score, _ := sch.packScore(h, h.node.Taken, p.costOn(&h.node))
	return score
}

// gpuFor is the GPU, from 1, that a fraction had best share, or 0 for the fullest.
func (sch *Scheduler) gpuFor(n *state.Node, taken fit.Taken, amount state.Resources) int {
	if sch.balances() {
		return 0
	}
	_, gpu := sch.packScore(sch.hosts[n.ID], taken, n.Cost(amount, amount.Owned()))
	return gpu + 1
}
