// Package pack scores a node for a task by how few fragments the task would leave there.
package pack

import "slices"

const whole = 1000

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
	asked []Asked
	pool  Shape
}

// New returns a judge for a pool of that capacity. asked may be empty.
func New(asked []Asked, pool Shape) *Judge { return &Judge{slices.Clone(asked), pool} }

// Score is above 0 and at most 100, higher is better, for a task that fits. gpu is the number of the GPU that a fraction
// should take, else -1.
func (j *Judge) Score(n *Node, task Shape) (score float64, gpu int) {
	gpu = -1
	left := -task.GPUs
	for i, free := range n.GPUs {
		left += free
		if task.GPUs > 0 && task.GPUs < whole && free >= task.GPUs && (gpu < 0 || free < n.GPUs[gpu]) {
			gpu = i
		}
	}
	return 100 / (1 + float64(left)/whole), gpu
}
