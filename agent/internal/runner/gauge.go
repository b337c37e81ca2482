package runner

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/ebpf"
	"github.com/muster/muster/internal/cgroupfs"
	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/resize"
	"github.com/muster/muster/internal/wire"
)

// A gauge is what has been measured of an attempt. Runner.mu guards it.
type gauge struct {
	tally
	watch ebpf.ID
	// last is the reading from which the next sample counts, if there has been one since the agent started.
	last *reading
	// interrupted is set if the attempt has been paused since then.
	interrupted bool
	// cpus and demand are of the latest sample, if sampled is set.
	cpus, demand int64
	sampled      bool
	// told is what the leader has last been asked for on this stream.
	told  resize.Booking
	trace tracing
}

func milliCPUs(used, span time.Duration) int64 {
	return int64(math.Round(1000 * float64(max(used, 0)) / float64(max(span, 1))))
}

// rates returns the use of CPUs between two readings, and the demand for them.
func rates(from, to reading) (cpus, demand int64) {
	if from.demand.Source != ebpf.SourceEBPF || to.demand.Source != ebpf.SourceEBPF {
		cpus = milliCPUs(to.cpu-from.cpu, to.at.Sub(from.at)) // This has the processes that came and went between two reads of procfs.
	}
	if from.demand.Source == "" || to.demand.Source == "" {
		return cpus, cpus
	}
	span := to.demandAt.Sub(from.demandAt)
	cpus = max(cpus, milliCPUs(to.demand.CPU-from.demand.CPU, span))
	// However long neighbours keep it waiting, no thread can use more than one CPU.
	return cpus, max(cpus, min(cpus+milliCPUs(to.demand.Wait-from.demand.Wait, span), 1000*int64(to.demand.Threads)))
}

// sample takes in a reading of a running attempt. It needs r.mu.
func (r *Runner) sample(a *attempt, now reading) {
	g := &a.gauge
	last, interrupted := g.last, g.interrupted || a.terms.Paused
	span := now.at.Sub(time.Unix(0, cmp.Or(g.At, a.record.Started)))
	if last != nil {
		span = now.at.Sub(last.at) // which no change of the clock disturbs
	}
	g.last, g.interrupted, g.At, g.Started = &now, a.terms.Paused, now.at.UnixNano(), a.record.Started
	if interrupted {
		return
	}
	g.Ran, g.CPUTime, g.Source = g.Ran+max(span, 0), max(g.CPUTime, now.cpu), cmp.Or(now.demand.Source, g.Source)
	g.Samples++
	g.PeakMem, g.MeanMem = max(g.PeakMem, now.mem), g.MeanMem+(float64(now.mem)-g.MeanMem)/float64(g.Samples)
	if last == nil || last.watch == 0 && now.watch != 0 {
		return
	}
	g.cpus, g.demand = rates(*last, now)
	g.sampled, g.PeakCPUs, g.PeakDemand = true, max(g.PeakCPUs, g.cpus), max(g.PeakDemand, g.demand)
	a.addToTrace(span, now.mem)
	if a.terms.Resize != nil && a.evicted == nil {
		r.reconsider(a, resize.Sample{End: g.Ran, Span: span, Demand: g.demand, Mem: now.mem})
	}
}

// reconsider asks for the booking that an attempt should have, if its interval has come round. It needs r.mu.
func (r *Runner) reconsider(a *attempt, sample resize.Sample) {
	g, policy, room := &a.gauge, *a.terms.Resize, a.record.Room
	if g.History == nil {
		g.History = &resize.History{}
	}
	g.History.Add(policy, sample)
	booked := resize.Booking{CPUs: room.MilliCPUs, Mem: room.Mem}
	if want, due := g.History.Want(policy, resize.Task{Booked: booked, Pinned: len(room.CPUs) > 0, Protected: a.terms.Protected}); due {
		// To want no change is not repeated later: it would cancel a resize that has been asked for by hand since.
		if g.Asked = nil; want != booked {
			g.Asked = &want
		}
		if want != booked || want != g.told {
			r.report.Wants = slices.DeleteFunc(r.report.Wants, func(w wire.Want) bool { return w.Key == a.key })
			r.reportWant(a, want)
		}
	}
}

// repeatWant reports the latest want that no new room has answered, which a leader may have taken to its grave. It needs r.mu.
func (r *Runner) repeatWant(a *attempt) {
	if a.gauge.told = (resize.Booking{}); a.gauge.Asked != nil {
		r.reportWant(a, *a.gauge.Asked)
	}
}

// reportWant needs r.mu.
func (r *Runner) reportWant(a *attempt, want resize.Booking) {
	if !a.ended() && a.stamp.Pool == r.stamp.Pool {
		a.gauge.told = want
		r.report.Wants = append(r.report.Wants, wire.Want{Key: a.key, MilliCPUs: want.CPUs, Mem: want.Mem})
		r.announce()
	}
}

// summary is what is known of an attempt's whole run, given its CPU time up to an instant. It needs r.mu.
func (r *Runner) summary(a *attempt, cpu time.Duration, at int64) *wire.Usage {
	g := &a.gauge
	cpu = max(cpu, g.CPUTime)
	// The mean stands in for the peak of a task that is too young for a sample.
	mean := milliCPUs(cpu, time.Duration(at-a.record.Started))
	mean = min(mean, 1000*int64(len(r.cfg.CPUs)))
	source := g.Source
	if sampler := r.sampling.sampler.Load(); source == "" && a.group.Unified == "" {
		source = ebpf.SourceProcfs
	} else if source == "" && sampler != nil {
		source = sampler.Source()
	}
	return &wire.Usage{
		CPUTime: int64(cpu), PeakMem: g.PeakMem, MeanMem: int64(g.MeanMem), Source: string(source),
		PeakCPUs: cmp.Or(g.PeakCPUs, mean), PeakDemand: cmp.Or(g.PeakDemand, mean),
	}
}

// liveUsage returns nil if the attempt cannot be measured.
func (r *Runner) liveUsage(a *attempt, host *census) *wire.Usage {
	r.mu.Lock()
	f := a.family()
	r.mu.Unlock()
	cpu, mem, err := f.taken(host)
	if err != nil {
		return nil
	}
	read, written := f.io(host)
	pressure := cgroupfs.Group(f.group).Pressure()

	r.mu.Lock()
	defer r.mu.Unlock()
	g := &a.gauge
	g.PeakMem = max(g.PeakMem, mem)
	u := r.summary(a, cpu, time.Now().UnixNano())
	u.Mem, u.MeanMem, u.Read, u.Written, u.Pressure = mem, cmp.Or(u.MeanMem, mem), read, written, hundredths(pressure)
	switch {
	case a.terms.Paused:
	case g.sampled:
		u.CPUs, u.Demand = g.cpus, g.demand
	default:
		u.CPUs = min(milliCPUs(cpu, time.Since(time.Unix(0, a.record.Started))), u.PeakCPUs)
		u.Demand = u.CPUs
	}
	return u
}

// finalUsage joins the samples of an attempt that has just ended to what the keeper has counted, which may be nil. It needs r.mu.
func (r *Runner) finalUsage(a *attempt, counted *keeper.Usage) *wire.Usage {
	g := &a.gauge
	if a.record.Started == 0 || counted == nil && g.Samples == 0 {
		return nil
	}
	counted = cmp.Or(counted, &keeper.Usage{})
	u := r.summary(a, counted.CPU, a.record.Ended)
	switch {
	case g.Samples == 0 || a.record.Cause == wire.OutOfMemory: // No sample sees the rise that kills.
		u.PeakMem = max(u.PeakMem, counted.PeakMemory)
	case a.evicted == nil: // Nor a brief one. The cgroup's peak does, but may hold cache that has gone since, as it has on a node that is short.
		u.PeakMem = max(u.PeakMem, counted.PeakMemory-counted.Read-counted.Written)
	}
	if a.evicted != nil {
		u.PeakMem = max(u.PeakMem, a.evicted.Need)
	}
	u.MeanMem, u.Read, u.Written, u.Pressure = cmp.Or(u.MeanMem, u.PeakMem), counted.Read, counted.Written, hundredths(counted.Pressure)
	g.History, g.last = nil, nil
	return u
}

func hundredths(p *cgroupfs.Pressure) *wire.Pressure {
	if p == nil {
		return nil
	}
	of := func(percent float64) int { return int(math.Round(100 * percent)) }
	return &wire.Pressure{CPU: of(p.CPU), Mem: of(p.Memory), IO: of(p.IO)}
}
