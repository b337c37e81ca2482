package server

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// describeRoom says what a node offers, and what is booked of it.
func describeRoom(status *api.NodeStatus, n *state.Node) {
	// Its tasks may also have booked what the pool counts, which is not the node's to show.
	booked := slices.Clone(n.Counted)
	for i, c := range booked {
		booked[i].N, _ = n.BookedCounts.Of(c.Name)
	}
	status.Capacity, status.Booked, status.Tasks = n.Capacity().Amounts(n.Counted...), n.Booked.Amounts(booked...), n.Tasks
	status.NUMAPolicy, status.NUMA = state.NUMAName(n.NUMAPolicy), numaNodes(n)
	if n.Oversell > api.CPU {
		status.Oversell = float64(n.Oversell) / float64(api.CPU)
	}
	for i, gpu := range n.GPUs {
		status.GPUs = append(status.GPUs, api.NodeGPU{Index: i, Model: gpu.Model, Mem: api.Size(gpu.Mem), NUMA: gpu.NUMA, Fault: gpu.Fault})
		if i < len(n.Taken.GPUs) {
			status.GPUs[i].Booked = api.GPUs(n.Taken.GPUs[i])
		}
	}
}

func numaNodes(n *state.Node) (nodes []api.NUMANode) {
	at := func(id int) *api.NUMANode {
		i, listed := slices.BinarySearchFunc(nodes, id, func(node api.NUMANode, id int) int { return cmp.Compare(node.ID, id) })
		if !listed {
			nodes = slices.Insert(nodes, i, api.NUMANode{ID: id})
		}
		return &nodes[i]
	}
	for _, memory := range n.NUMA {
		node := at(memory.ID)
		node.Mem, node.FreeMem = api.Size(memory.Mem), max(min(api.Size(memory.Mem-n.Taken.BoundOn(memory.ID)), n.Free().Mem), 0)
	}
	free := map[int][]int{}
	for _, cpu := range n.CPUs {
		if at(cpu.NUMA).CPUs++; !n.Taken.CPUs.Has(cpu.ID) {
			free[cpu.NUMA] = append(free[cpu.NUMA], cpu.ID)
		}
	}
	for id, cpus := range free {
		node := at(id)
		node.FreeCPUs, node.FreeCPUSet = len(cpus), fit.NewCPUSet(cpus...).String()
	}
	for i, gpu := range n.GPUs {
		if gpu.NUMA >= 0 && gpu.Fault == "" {
			node := at(gpu.NUMA)
			node.GPUs, node.FreeGPUs = node.GPUs+api.GPU, node.FreeGPUs+api.GPUs(n.Machine().FreeOf(n.Taken, i))
		}
	}
	return nodes
}
