// Package pack scores a node for a task by how few fragments the task would leave there.
//
// A fragment is GPU capacity that the work which the pool is asked for is unlikely to use: the rest of a shared GPU that the
// usual fractions do not fill, or GPUs whose node has too few CPUs or too little memory left for the usual shapes. A task's cost
// on a node is the growth of both, which may be negative, plus a little for each free GPU there, so that empty nodes stay whole
// for large tasks. Work without GPUs goes first to nodes that have none, then to those with none free, in both by best fit.
// Weighing fragments by the shapes asked for is the idea of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023).
//
// Every sum is of integers, so a score is the same on any machine, and for any order of the shapes.
package pack

const (
	whole = 1000      // one GPU, as tasks and nodes count
	one   = 1_000_000 // all of a share, and one GPU in a cost
)

// What a cost is made of. A whole GPU lost in the rests of shared GPUs counts as one.
const (
	// strandedDiscount divides the GPUs that are stranded. They are reckoned as if all later tasks had one shape, whereas a mix
	// makes up for most of a shortage.
	strandedDiscount = 10
	// freeGPUCost is charged for each free GPU of the node. More of it crowds tasks onto nodes that they do not suit; less
	// leaves no node whole.
	freeGPUCost = one / 500
	// slackDiscount makes the CPUs and memory left over settle only what the GPUs leave even.
	slackDiscount = 10_000
	// halfScoreCost is the cost that scores half as much as no cost.
	halfScoreCost = one / 40
)

// Shape is what one task asks for, or a node has: thousandths of CPUs, bytes, thousandths of GPUs. A task's GPUs are 0, a
// fraction of one GPU (under 1000), or whole.
type Shape struct{ CPUs, Mem, GPUs int64 }

// Asked is a shape and how many tasks have lately asked for it.
type Asked struct {
	Shape
	Tasks int64
}

// Node is a candidate. Size is its capacity; CPUs and Mem are what is free; GPUs is the free thousandths of each GPU, by
// number (0 for one that is taken out).
type Node struct {
	Size      Shape
	CPUs, Mem int64
	GPUs      []int64
}

// Judge scores nodes. It is for one goroutine.
type Judge struct {
	poolHasGPUs bool
	rests       rests
	demand      demand
}

// New returns a judge for a pool of that capacity. asked may be empty.
func New(asked []Asked, pool Shape) *Judge {
	return &Judge{pool.GPUs > 0, newRests(asked), newDemand(asked)}
}

// Score is above 0 and at most 100, higher is better, for a task that fits. gpu is the number of the GPU that a fraction
// should take, else -1.
func (j *Judge) Score(n *Node, task Shape) (score float64, gpu int) {
	var free int64
	for _, f := range n.GPUs {
		free += f
	}
	slack := slack(n, task)
	if task.GPUs == 0 && free == 0 {
		fit := one + 1 - slack
		switch {
		case len(n.GPUs) > 0: // its GPUs will come free one day, and want CPUs then
			return percent(one+1+fit, 3*(one+1)), -1
		case j.poolHasGPUs:
			return percent(2*(one+1)+fit, 3*(one+1)), -1
		default:
			return percent(fit, one+1), -1
		}
	}

	stranded := j.demand.stranded(Shape{n.CPUs - task.CPUs, n.Mem - task.Mem, free - task.GPUs}) -
		j.demand.stranded(Shape{n.CPUs, n.Mem, free})
	cost := stranded/strandedDiscount + free*freeGPUCost/whole + slack/slackDiscount
	if task.GPUs == 0 { // never a negative cost, so this is the lowest third
		return percent(halfScoreCost, 3*(halfScoreCost+cost)), -1
	}
	gpu = -1
	if task.GPUs < whole {
		var lost int64
		gpu, lost = j.rests.choose(n.GPUs, task.GPUs)
		cost += lost
	}
	// No cost scores 50. The curve is steepest there, where most candidates lie.
	if cost < 0 {
		return percent(halfScoreCost-2*cost, 2*(halfScoreCost-cost)), gpu
	}
	return percent(halfScoreCost, 2*(halfScoreCost+cost)), gpu
}

// slack is how much of the node's CPUs and memory the task would leave free, from 0 to one. A resource of which the task takes
// next to nothing is left out, or plenty of it would make every node look half empty.
func slack(n *Node, task Shape) int64 {
	cpus, mem := share(n.CPUs-task.CPUs, n.Size.CPUs), share(n.Mem-task.Mem, n.Size.Mem)
	switch takesCPUs, takesMem := share(task.CPUs, n.Size.CPUs) > 0, share(task.Mem, n.Size.Mem) > 0; {
	case takesCPUs && !takesMem:
		return cpus
	case takesMem && !takesCPUs:
		return mem
	}
	return (cpus + mem) / 2
}

// share is part ÷ all, from 0 to one. It divides floats because bytes times one would overflow.
func share(part, all int64) int64 {
	if part <= 0 || all <= 0 {
		return 0
	}
	return int64(float64(min(part, all)) / float64(all) * one)
}

func percent(part, all int64) float64 { return float64(100*part) / float64(all) }
