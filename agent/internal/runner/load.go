package runner

import "github.com/muster/muster/internal/wire"

// Load is what some attempts have booked, and have used in their latest samples. CPUs and GPUs are in thousandths.
type Load struct {
	Tasks, Stuck                      int
	BookedCPUs, BookedMem, BookedGPUs int64
	UsedCPUs, UsedMem, Demand         int64
}

// Loads sums up the attempts that have not ended, by queue. It measures nothing itself.
func (r *Runner) Loads() map[string]Load {
	loads := map[string]Load{}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.attempts {
		if !a.ended() {
			load := loads[a.terms.Queue]
			load.add(a)
			loads[a.terms.Queue] = load
		}
	}
	return loads
}

func (l *Load) add(a *attempt) {
	if l.Tasks++; a.stuck != "" {
		l.Stuck++
	}
	if room := a.record.Room; !isScavenger(room) {
		l.BookedCPUs, l.BookedMem = l.BookedCPUs+room.MilliCPUs, l.BookedMem+room.Mem
		if l.BookedGPUs += room.GPUShare; room.GPUShare == 0 {
			l.BookedGPUs += 1000 * int64(len(room.GPUs))
		}
	}
	g := &a.gauge
	if g.last != nil {
		l.UsedMem += g.last.mem
	}
	if !a.terms.Paused {
		l.UsedCPUs, l.Demand = l.UsedCPUs+g.cpus, l.Demand+g.demand
	}
}

// ReportedGPUs returns what [Runner.ReportGPUs] was last given, or nil.
func (r *Runner) ReportedGPUs() []wire.GPU {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.gpus
}
