package runner

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/ebpf"
	"github.com/muster/muster/internal/wire"
)

// sampleInterval is how often running tasks are sampled. Tests shorten it.
var sampleInterval = time.Second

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
			readings = append(readings, reading{
				attempt: a, family: a.family(), latency: isLatency(a.record.Room),
				sampled: a.gauge.Samples > 0 || a.record.Started <= grown, watch: a.gauge.watch,
			})
		}
	}
	r.mu.Unlock()

	s.read(readings, func(err error) { r.complainOnce("measure a task", unlessGone(err)) })

	r.mu.Lock()
	for _, now := range readings {
		a := now.attempt
		if a.gauge.watch = now.watch; a.ended() {
			r.unwatch(a)
		} else if now.sampled {
			s.opening.Do(func() { r.spawn(r.openSampler) })
			r.sample(a, now)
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
	if !again || time.Since(s.storedAt) >= storeEvery*sampleInterval {
		r.storeTallies()
	}
}

// read fills in readings. It needs s.round.
func (s *sampling) read(readings []reading, complain func(error)) {
	s.host = census{}
	sampler, watching := s.sampler.Load(), false
	for i := range readings {
		var err error
		now := &readings[i]
		now.cpu, now.mem, err = now.taken(&s.host)
		now.at, now.sampled = time.Now(), now.sampled && err == nil
		if err == nil && now.latency {
			now.shielded, err = now.group.Shielded()
		}
		if f := now.family; err == nil && now.sampled && now.watch == 0 && sampler != nil {
			now.watch, err = sampler.Watch(ebpf.Group{Dir: f.group.Unified, PIDs: func() ([]int, error) { return f.processes(&s.host) }})
		}
		watching = watching || now.watch != 0
		complain(err)
	}
	if !watching {
		return
	}
	at := time.Now()
	counters, err := sampler.Read()
	complain(err)
	for i, now := range readings {
		readings[i].demand, readings[i].demandAt = counters[now.watch], at
	}
}
