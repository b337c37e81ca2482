package pack

// rests holds, by the free thousandths of a GPU, how much of it is likely to stay unused. An untouched GPU loses nothing.
type rests [whole + 1]int64

// patience is how many tasks with GPUs a rest waits for, on average. With no bound, one rare tiny fraction would make every
// rest look useful.
const patience = 10

// newRests works out what remains of each rest if fractions are drawn at random, as often as they are asked for, and put
// there if they fit.
func newRests(asked []Asked) (r rests) {
	var tasks [whole + 1]int64
	var all int64
	for _, a := range asked {
		if a.GPUs > 0 && a.Tasks > 0 {
			tasks[min(a.GPUs, whole)] += a.Tasks
			all += a.Tasks
		}
	}
	type fraction struct{ size, odds int64 }
	var fitting []fraction
	for free := int64(1); free < whole; free++ {
		if tasks[free] > 0 {
			fitting = append(fitting, fraction{free, share(tasks[free], all)})
		}
		odds := int64(one / patience)
		lost := odds * free * (one / whole)
		for _, f := range fitting {
			odds += f.odds
			lost += f.odds * r[free-f.size]
		}
		r[free] = lost / odds
	}
	return r
}

// choose returns the GPU on which a fraction adds least to the loss, the fullest of equals, and what it adds.
func (r *rests) choose(gpus []int64, fraction int64) (gpu int, lost int64) {
	gpu = -1
	for i, free := range gpus {
		if free < fraction {
			continue
		}
		if l := r[free-fraction] - r[free]; gpu < 0 || l < lost || l == lost && free < gpus[gpu] {
			gpu, lost = i, l
		}
	}
	return gpu, lost
}

// demand is the shapes with GPUs that the pool is asked for.
type demand []appetite

type appetite struct {
	weight          int64   // the shape's share of all the GPUs asked for
	perCPU, perByte float64 // how much GPU it puts to work with a thousandth of a CPU, and with a byte
}

func newDemand(asked []Asked) (d demand) {
	var all int64
	for _, a := range asked {
		if a.GPUs > 0 && a.Tasks > 0 {
			all += a.Tasks * a.GPUs
		}
	}
	for _, a := range asked {
		if a.GPUs > 0 && a.Tasks > 0 {
			d = append(d, appetite{share(a.Tasks*a.GPUs, all), per(a.GPUs, a.CPUs), per(a.GPUs, a.Mem)})
		}
	}
	return d
}

func per(gpus, amount int64) float64 {
	if amount <= 0 {
		return 1 << 62 // it is never short of what it does not ask for
	}
	return float64(gpus*(one/whole)) / float64(amount)
}

// stranded is how many of the free GPUs would stay idle, for want of CPUs or memory, if tasks of one shape filled the node: a mean
// over the shapes.
func (d demand) stranded(free Shape) int64 {
	if free.GPUs <= 0 {
		return 0
	}
	gpus := free.GPUs * (one / whole)
	// At least 1, so that a shape which asks for none of a resource is not stopped where none is left.
	cpus, mem, enough := float64(max(free.CPUs, 1)), float64(max(free.Mem, 1)), float64(gpus)
	var sum int64
	for _, a := range d {
		sum += a.weight * (gpus - int64(min(cpus*a.perCPU, mem*a.perByte, enough)))
	}
	return sum / one
}
