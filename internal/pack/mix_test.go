package pack

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type scorer func(n *Node, task Shape) (score float64, gpu int)

// bestFit takes the node with the fewest GPUs and CPUs left, and its fullest GPU.
func bestFit([]Asked) scorer {
	return func(n *Node, task Shape) (score float64, gpu int) {
		gpu, left := -1, n.CPUs/16
		for i, free := range n.GPUs {
			left += free
			if task.GPUs > 0 && task.GPUs < whole && free >= task.GPUs && (gpu < 0 || free < n.GPUs[gpu]) {
				gpu = i
			}
		}
		return -float64(left), gpu
	}
}

func fits(n *Node, task Shape) bool {
	var untouched int64
	for _, free := range n.GPUs {
		if free == whole {
			untouched += whole
		}
	}
	return n.CPUs >= task.CPUs && n.Mem >= task.Mem && max(untouched, slices.Max(n.GPUs)) >= task.GPUs
}

func take(n *Node, task Shape, gpu int) {
	n.CPUs -= task.CPUs
	n.Mem -= task.Mem
	if gpu >= 0 {
		n.GPUs[gpu] -= task.GPUs
		return
	}
	for range task.GPUs / whole {
		n.GPUs[slices.Index(n.GPUs, whole)] = 0
	}
}

// fill offers a pool tasks drawn from mix until they have asked for 130% of its GPUs, and returns the percentage allocated.
// The policy knows only the tasks offered so far.
func fill(mix []Shape, seed uint64, policy func([]Asked) scorer) float64 {
	var nodes []Node
	var all, offered, allocated int64
	for range 20 {
		for _, size := range []Shape{shape(96, 384, 8*whole), shape(32, 256, 4*whole), shape(64, 128, 2*whole)} {
			nodes = append(nodes, Node{size, size.CPUs, size.Mem, slices.Repeat([]int64{whole}, int(size.GPUs/whole))})
			all += size.GPUs
		}
	}
	random, asked := rand.New(rand.NewPCG(seed, 0)), make([]Asked, len(mix))
	for offered < all*13/10 {
		kind := random.IntN(len(mix))
		task := mix[kind]
		asked[kind] = Asked{task, asked[kind].Tasks + 1}
		offered += task.GPUs
		score := policy(asked)
		var best *Node
		var bestScore float64
		var bestGPU int
		for i := range nodes {
			if n := &nodes[i]; fits(n, task) {
				if s, gpu := score(n, task); best == nil || s > bestScore {
					best, bestScore, bestGPU = n, s, gpu
				}
			}
		}
		if best != nil {
			take(best, task, bestGPU)
			allocated += task.GPUs
		}
	}
	return percent(allocated, all)
}

func TestAllocatesMoreThanBestFit(t *testing.T) {
	const seeds = 5
	for name, mix := range map[string][]Shape{
		"fractions":         {shape(2, 8, 250), shape(4, 8, 400), shape(4, 16, 600), shape(6, 32, 700), shape(8, 32, whole), shape(8, 16, 0)},
		"short of CPUs":     {shape(4, 16, whole), shape(16, 32, whole), shape(8, 16, 500), shape(16, 64, 2*whole), shape(12, 16, 0)},
		"short of memory":   {shape(4, 16, whole), shape(8, 96, whole), shape(2, 24, 500), shape(4, 32, 0)},
		"many GPUs at once": {shape(4, 16, whole), shape(20, 32, whole), shape(24, 96, 2*whole), shape(32, 192, 4*whole), shape(16, 32, 0)},
	} {
		var packed, fitted float64
		for seed := range uint64(seeds) {
			packed += fill(mix, seed, func(asked []Asked) scorer { return New(asked, gpuPool).Score }) / seeds
			fitted += fill(mix, seed, bestFit) / seeds
		}
		t.Logf("%s: %.1f%% of the GPUs; best fit %.1f%%", name, packed, fitted)
		if packed < fitted+1 {
			t.Errorf("%s: not a point better than best fit", name)
		}
	}
}
