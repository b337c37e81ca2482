package resize

// mostOverMean keeps a burst, such as that of a start, from setting the advice. With so many
// times the CPUs that it used on average, a task can do all of its work in that part of its run.
const mostOverMean = 10

// leastAdvisedMem leaves room for what counts toward a limit and is in no peak, such as the pages of the program itself.
const leastAdvisedMem = 16 * mib

// Advise is the request to make next time, for a task whose demand and memory had these peaks, and that used meanCPUs on average.
func Advise(peak Booking, meanCPUs int64, pinned bool) Booking {
	cpus, mem := min(max(peak.CPUs, 0), scale(max(meanCPUs, 0), mostOverMean, 1)), min(max(peak.Mem, 0), mostUse)
	// A task that names its memory is killed beyond it, so that gets more to spare than CPUs do.
	next := Booking{CPUs: roundish(scale(cpus, 11, 10), wholeCPU/20), Mem: roundMem(max(scale(mem, 12, 10), leastAdvisedMem))}
	if pinned {
		next.CPUs = max(cpus+wholeCPU/2, wholeCPU) / wholeCPU * wholeCPU
	} else if next.CPUs%wholeCPU == 0 { // a whole number would ask for CPUs of its own
		next.CPUs += wholeCPU / 10
	}
	return next
}

// roundish rounds up to two digits, and to at least one step.
func roundish(n, step int64) int64 {
	for digit := int64(1); digit*100 < n; digit *= 10 {
		step = max(step, digit*10)
	}
	return roundUp(max(n, 1), step)
}

// roundMem rounds up to what is short to write: 38M, 420M, 1536M, 12G.
func roundMem(n int64) int64 {
	const gib = 1 << 30
	switch {
	case n > 4*gib:
		return roundish(roundUp(n, gib)/gib, 1) * gib
	case n > 1000*mib:
		return roundUp(n, gib/4)
	}
	return roundish(roundUp(n, mib)/mib, 1) * mib
}
