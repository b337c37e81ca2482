package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/resize"
	"github.com/muster/muster/internal/state"
)

// maxShortages is how often a task may be evicted by a node that is short of memory before that is taken to go on for ever.
const maxShortages = 1000

// meters is what the nodes measure.
type meters struct {
	// sampling holds the attempts that have a sample to come, by its end.
	sampling *btree.BTreeG[*attempt]
	// stirred lists the nodes whose use has changed since the scheduler was told.
	stirred []*host
}

// A gauge is what the tasks of one node use.
type gauge struct {
	used, scavenged state.Resources
	// metered is set once it has had a task with a series. Until then the scheduler goes by what is booked there.
	metered, isStirred bool
}

// A meter follows one attempt through its series.
type meter struct {
	*Usage
	history resize.History
	// The sample at index holds from one time to another.
	index    int
	from, to state.Time
	// The sums reach up to the time summed.
	summed                  state.Time
	cpuSeconds, byteSeconds float64
	peak                    state.Resources
	peakDemand              api.CPUs
}

func newMeters() meters {
	return meters{sampling: btree.NewBTreeGOptions(func(a, b *attempt) bool {
		return cmp.Or(cmp.Compare(a.meter.to, b.meter.to), cmp.Compare(a.Job, b.Job), cmp.Compare(a.Position, b.Position)) < 0
	}, btree.Options{NoLocks: true})}
}

func (r *replay) startMeter(a *attempt, u *Usage) {
	a.meter, a.host.metered = &meter{Usage: u, summed: r.now}, true
	r.beginSample(a, time.Duration(u.Every))
}

// beginSample plans the end of an attempt's next sample, which its node must live to see.
func (r *replay) beginSample(a *attempt, span time.Duration) {
	if a.meter.from, a.meter.to = r.now, r.now.Add(span); a.host.upTo(a.meter.to+1) > a.meter.to {
		r.sampling.Set(a)
	}
}

func (r *replay) nextSample() state.Time {
	if a, ok := r.sampling.Min(); ok {
		return a.meter.to
	}
	return 0
}

// demand is what an attempt would use now, if it could.
func (a *attempt) demand() state.Resources {
	size := a.task.Size()
	if m := a.meter; m != nil {
		return state.Resources{CPUs: api.CPUs(sampleOf(m.CPUs, m.index, Demand(size.CPUs))), Mem: sampleOf(m.Mem, m.index, size.Mem)}
	}
	return state.Resources{CPUs: size.CPUs, Mem: size.Mem}
}

// takeSamples gives the resizer those that end now, and begins the next.
func (r *replay) takeSamples() {
	for a, ok := r.sampling.Min(); ok && a.meter.to <= r.now; a, ok = r.sampling.Min() {
		r.sampling.Delete(a)
		m, p := a.meter, r.state.ResizeOf(a.spec)
		if p != nil {
			r.offerSample(a, *p)
		}
		switch {
		case m.index+1 < m.samples():
			m.index++
			r.beginSample(a, time.Duration(m.Every))
			r.use(a)
		case p != nil && !m.history.Settled(*p): // the last sample goes on, and counts only when a booking is due
			r.beginSample(a, p.Interval-time.Duration(r.now-a.task.Started)%p.Interval)
		}
	}
}

// offerSample does what a node and the leader do with one that has ended.
func (r *replay) offerSample(a *attempt, p resize.Policy) {
	m, demand, booked := a.meter, a.demand(), a.task.Booked
	if len(m.CPUs) == 0 {
		p.CPU = 0
	}
	if len(m.Mem) == 0 {
		p.Mem = 0
	}
	m.history.Add(p, resize.Sample{End: time.Duration(r.now - a.task.Started), Span: time.Duration(r.now - m.from), Demand: int64(demand.CPUs), Mem: int64(demand.Mem)})
	want, due := m.history.Want(p, resize.Task{
		Booked: resize.Booking{CPUs: int64(booked.CPUs), Mem: int64(booked.Mem)}, Pinned: len(a.task.CPUs) > 0, Protected: !a.spec.Evictable(),
	})
	j := r.state.Job(a.Job)
	if t, _ := j.Task(a.Position); due && t.Stop == 0 {
		if c := r.state.WantWithin(j, t, want); c != nil {
			r.must(c)
		}
	}
}

// use follows a change of an attempt's demand or booking. Its cpuset or quota holds it to the CPUs that it books.
func (r *replay) use(a *attempt) {
	demand := a.demand()
	uses := state.Resources{CPUs: min(demand.CPUs, a.task.Size().CPUs), Mem: demand.Mem}
	if m := a.meter; m != nil {
		m.peak, m.peakDemand = m.peak.Max(uses), max(m.peakDemand, demand.CPUs)
	}
	r.setUse(a, uses)
}

func (r *replay) stopUsing(a *attempt) {
	if r.setUse(a, state.Resources{}); a.meter != nil {
		r.sampling.Delete(a)
	}
}

func (r *replay) setUse(a *attempt, uses state.Resources) {
	if m := a.meter; m != nil {
		m.cpuSeconds += cpuSeconds(a.uses.CPUs, m.summed, r.now)
		m.byteSeconds, m.summed = m.byteSeconds+float64(float64(a.uses.Mem)*seconds(r.now-m.summed)), r.now
	}
	h := a.host
	sum := &h.used
	if a.spec.Scavenges() {
		sum = &h.scavenged
	}
	if *sum, a.uses = sum.Minus(a.uses).Plus(uses), uses; h.metered && !h.isStirred {
		h.isStirred, r.stirred = true, append(r.stirred, h)
	}
}

// measurement is what an attempt that has stopped has used, or nil if it has no series.
func (a *attempt) measurement() *state.Measurement {
	m := a.meter
	if m == nil {
		return nil
	}
	return &state.Measurement{
		CPUTime: time.Duration(min(m.cpuSeconds, longestSeries.Seconds()) * float64(time.Second)), PeakCPUs: m.peak.CPUs, PeakDemand: m.peakDemand,
		PeakMem: m.peak.Mem, MeanMem: api.Size(math.Round(ratio(m.byteSeconds, seconds(m.summed-a.task.Started)))),
	}
}

// measure tells the scheduler what nodes use, and reports whether a task must first end for want of memory.
func (r *replay) measure() (ends bool) {
	stirred := r.stirred
	r.stirred = nil
	for _, h := range stirred {
		if h.isStirred = false; !r.connected(h.id) {
			continue
		}
		if r.relieve(h) {
			ends = true
		} else {
			r.scheduler.Measure(h.id, h.used.Min(r.state.Node(h.id).Capacity()))
		}
	}
	return ends
}

// relieve ends the tasks of a node that are beyond their limits or else, if it is short of memory, one that can best be blamed.
func (r *replay) relieve(h *host) (ends bool) {
	end := func(a *attempt, reason api.Reason, message string) {
		a.outcome, a.cancels, ends = &state.Outcome{Reason: reason, Message: message}, false, true
		r.plan(a, r.now)
	}
	mem := r.state.Node(h.id).Mem
	var above []*attempt
	for _, ref := range r.state.TasksOn(h.id) {
		if a := r.running.Get(ref.Job, ref.Position); a.uses.Mem > cmp.Or(a.task.Limit, mem) {
			end(a, api.ReasonOOM, "killed for going past its memory limit of "+cmp.Or(a.task.Limit, mem).Rounded())
		} else if a.uses.Mem > a.task.Booked.Mem {
			above = append(above, a)
		}
	}
	if ends || h.used.Mem+h.scavenged.Mem <= mem || len(above) == 0 {
		return ends
	}
	rank := func(a *attempt) int {
		switch {
		case a.spec.Scavenges():
			return 2
		case a.spec.Evictable():
			return 1
		}
		return 0
	}
	a := slices.MaxFunc(above, func(a, b *attempt) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.uses.Mem-a.task.Booked.Mem, b.uses.Mem-b.task.Booked.Mem))
	})
	if a.spec.Evictable() {
		end(a, api.ReasonEvicted, "its node ran short of memory")
	} else {
		end(a, api.ReasonOOM, "killed because its node ran out of memory")
	}
	return true
}

// thrashes is an error if an attempt that has ended by itself shows that its task will be evicted for ever.
func (r *replay) thrashes(a *attempt) error {
	if a.outcome.Reason != api.ReasonEvicted || a.task.Attempt < maxShortages || r.Until != nil && a.task.Started < r.now {
		return nil
	}
	return fmt.Errorf("the replay would never end, since job %s is evicted again and again by nodes that run short of memory: let it ask for more", a.spec.Name)
}
