package runner

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/ebpf"
	"github.com/muster/muster/internal/cgroupfs"
	"github.com/muster/muster/internal/wire"
)

// sampleInterval is how often running tasks are sampled. Tests shorten it.
var sampleInterval = time.Second

// The cgroup of a task that sleeps is read for settleRounds more, since the kernel's counts lag by up to 2s, and then once in rereadEvery.
const settleRounds, rereadEvery = 3, 10

// sampling is what the rounds of samples share.
type sampling struct {
	// sampler is nil until a task has lasted long enough to need it.
	sampler atomic.Pointer[ebpf.Sampler]
	opening sync.Once

	// round is held for each, before Runner.mu, and guards the fields below it.
	round    sync.Mutex
	host     census
	storedAt time.Time
	// stored is set if there may be a file of tallies.
	stored bool

	// savingTrace keeps an older trace from replacing a newer. It is taken after round, and before Runner.mu.
	savingTrace sync.Mutex

	// Runner.mu guards these.
	timer *time.Timer // nil while no round is due
	// saved holds the last agent's tallies, until its tasks have been taken over.
	saved map[string]tally
}

// openSampler runs in the background, since nothing need wait for the kernel to verify a program.
func (r *Runner) openSampler() {
	r.mu.Lock()
	tree := r.enforcement.tree
	r.mu.Unlock()
	sampler, why := ebpf.OpenProcfs(), errors.New("it needs the tasks to be in cgroups of the v2 tree")
	if tree != nil && tree.Root().Unified != "" {
		var best *ebpf.Sampler
		if best, why = ebpf.Open(); why == nil {
			sampler, why = best, best.Fallback()
		}
	}
	if why != nil && r.cfg.Enforce != EnforceNone {
		r.log.Info("this node measures tasks through procfs, since it cannot use eBPF", "why", why)
	}
	r.sampling.sampler.Store(sampler)
}

func (r *Runner) closeSampler() {
	r.sampling.round.Lock()
	defer r.sampling.round.Unlock()
	r.storeTallies()
	r.mu.Lock()
	attempts := slices.Collect(maps.Values(r.attempts))
	r.mu.Unlock()
	r.saveTraces(attempts)
	if sampler := r.sampling.sampler.Load(); sampler != nil {
		r.complain("unload the eBPF program", sampler.Close())
	}
}

// watchUse makes sure that a round is on its way. It needs r.mu.
func (r *Runner) watchUse() {
	if r.sampling.timer == nil {
		r.sampling.timer = r.later(sampleInterval, r.measure)
	}
}

// unwatch needs r.mu.
func (r *Runner) unwatch(a *attempt) {
	if id := a.gauge.watch; id != 0 {
		a.gauge.watch = 0
		r.sampling.sampler.Load().Unwatch(id)
	}
}

// A reading is what a round has found of one attempt.
type reading struct {
	attempt *attempt
	family
	latency bool
	// sampled is false for one that is too young: most short tasks end without costing the sampler anything.
	sampled bool
	watch   ebpf.ID

	count
	mem, shielded int64
	// demand has no source if the sampler could not tell.
	demand   ebpf.Counters
	demandAt time.Time
	// asleep counts the rounds in a row in which eBPF has not seen it run.
	asleep int
}

// measure makes a round, and comes again only while there is something to measure.
func (r *Runner) measure() {
	s := &r.sampling
	s.round.Lock()
	defer s.round.Unlock()
	var readings []reading
	r.mu.Lock()
	grown := time.Now().Add(-sampleInterval * 9 / 10).UnixNano()
	for _, a := range r.attempts {
		if a.running() {
			var now reading
			if a.gauge.last != nil {
				now = *a.gauge.last
			}
			now.attempt, now.family, now.latency = a, a.family(), isLatency(a.record.Room)
			now.sampled, now.watch = a.gauge.Samples > 0 || a.record.Started <= grown, a.gauge.watch
			readings = append(readings, now)
		}
	}
	r.mu.Unlock()

	s.read(readings, func(err error) { r.complainOnce("measure a task", unlessGone(err)) })

	var traced []*attempt
	r.mu.Lock()
	for _, now := range readings {
		a := now.attempt
		if a.gauge.watch = now.watch; a.ended() {
			r.unwatch(a)
		} else if now.sampled {
			s.opening.Do(func() { r.spawn(r.openSampler) })
			if r.sample(a, now); a.gauge.trace.due() {
				traced = append(traced, a)
			}
		}
	}
	r.meterNode(readings)
	s.timer = nil
	again := r.meter.used != wire.Used{} || r.meter.ended > 0
	for _, a := range r.attempts {
		again = again || !a.ended() && a.abort == nil
	}
	if again {
		r.watchUse()
	}
	r.mu.Unlock()
	r.saveTraces(traced)
	if !again || time.Since(s.storedAt) >= storeEvery*sampleInterval {
		r.storeTallies()
	}
}

// read fills in readings. It needs s.round.
func (s *sampling) read(readings []reading, complain func(error)) {
	s.host = census{}
	counters, at := s.readDemand(readings, complain)
	for i := range readings {
		now := &readings[i]
		before := now.demand
		now.demand, now.demandAt, now.at = counters[now.watch], at, time.Now()
		if now.asleep++; now.demand.Source != ebpf.SourceEBPF || before.Source != ebpf.SourceEBPF || now.demand.CPU != before.CPU {
			now.asleep = 0
		}
		if now.asleep > settleRounds && now.asleep%rereadEvery != 0 {
			continue
		}
		var err error
		now.cpu, now.mem, err = now.taken(&s.host)
		if now.sampled = now.sampled && err == nil; err == nil && now.latency {
			now.shielded, err = cgroupfs.Group(now.group).Shielded()
		}
		complain(err)
	}
}

// readDemand watches those that are to be sampled, and reads them all at once.
func (s *sampling) readDemand(readings []reading, complain func(error)) (counters map[ebpf.ID]ebpf.Counters, at time.Time) {
	sampler, watching := s.sampler.Load(), false
	for i := range readings {
		now := &readings[i]
		if f := now.family; now.sampled && now.watch == 0 && sampler != nil {
			var err error
			now.watch, err = sampler.Watch(ebpf.Group{Dir: f.group.Unified, PIDs: func() ([]int, error) { return f.processes(&s.host) }})
			complain(err)
		}
		watching = watching || now.watch != 0
	}
	if !watching {
		return nil, at
	}
	at = time.Now()
	counters, err := sampler.Read()
	complain(err)
	return counters, at
}
