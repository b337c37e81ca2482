package runner

import (
	"slices"
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
)

// meterInterval is how often tasks are measured, and so the most often that the leader hears of it. Tests shorten it.
var meterInterval = 2 * time.Second

// The leader hears of a change from these on: thousandths of a CPU, and a part of the node's memory.
const (
	cpuStep  = 50
	memSteps = 100
)

// A meter measures what the tasks other than scavengers use. Runner.mu guards it.
type meter struct {
	timer *time.Timer // nil while no measurement is due
	// ended is the thousandths of a CPU that tasks have used which ended since the last measurement.
	ended      float64
	used, told wire.Used
	nodeMem    int64
}

// A count is how much of an attempt's CPU time had been measured, and when.
type count struct {
	cpu time.Duration
	at  time.Time
}

// countTo returns the thousandths of a CPU that the attempt has used since it was last counted.
// One that a new agent has taken over counts at first with the mean of its life.
func (a *attempt) countTo(cpu time.Duration, now time.Time) float64 {
	last := a.counted
	if cpu < last.cpu { // Its cgroup has just been removed.
		return 0
	}
	if last.at.IsZero() {
		last.at = time.Unix(0, a.record.Started)
	}
	a.counted = count{cpu, now}
	return 1000 * float64(cpu-last.cpu) / float64(max(now.Sub(last.at), meterInterval))
}

// canMeasure needs r.mu.
func (r *Runner) canMeasure() bool {
	e := r.enforcement
	return e.tree != nil && !slices.Contains(e.missing, cgroup.Memory) && (e.tree.Root().Unified != "" || e.tree.Root().CPUAcct != "")
}

// watchUse makes sure that a measurement is on its way. It needs r.mu.
func (r *Runner) watchUse() {
	if r.meter.timer != nil || !r.canMeasure() {
		return
	}
	r.meter.timer = time.AfterFunc(meterInterval, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.spawn(r.measure)
	})
}

// countEnd keeps tasks that are too short to be measured from looking like an idle node. It needs r.mu.
func (r *Runner) countEnd(a *attempt) {
	if usage := a.record.Usage; usage != nil && r.meter.timer != nil && !isScavenger(a.record.Room) {
		r.meter.ended += a.countTo(time.Duration(usage.CPUTime), time.Unix(0, a.record.Ended))
	}
}

// measure comes again only while there is something to measure.
func (r *Runner) measure() {
	type reading struct {
		attempt *attempt
		group   cgroup.Group
		count
		mem int64
	}
	measured := func(a *attempt) bool {
		return !a.ended() && a.group != (cgroup.Group{}) && !isScavenger(a.record.Room)
	}
	var readings []reading
	r.mu.Lock()
	for _, a := range r.attempts {
		if measured(a) && a.record.Started != 0 {
			readings = append(readings, reading{attempt: a, group: a.group})
		}
	}
	r.mu.Unlock()
	for i := range readings {
		var err error
		reading := &readings[i]
		reading.cpu, reading.mem, err = reading.group.Taken()
		reading.at = time.Now()
		r.complain("measure a task", err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	m := &r.meter
	milli, mem := m.ended, int64(0)
	for _, reading := range readings {
		if !reading.attempt.ended() {
			milli, mem = milli+reading.attempt.countTo(reading.cpu, reading.at), mem+reading.mem
		}
	}
	m.timer, m.ended = nil, 0
	if r.canMeasure() && m.note(wire.Used{MilliCPUs: int64(milli), Mem: mem}) {
		r.report.Used = new(m.used)
		r.announce()
	}
	again := m.used != wire.Used{}
	for _, a := range r.attempts {
		again = again || measured(a)
	}
	if again {
		r.watchUse()
	}
}

// note takes in a measurement, and says whether the leader is to be told. CPU use
// rises at once, and falls by half the way each time, so that a pause lets no scavenger in.
func (m *meter) note(now wire.Used) bool {
	if fall := m.used.MilliCPUs - now.MilliCPUs; fall >= cpuStep {
		now.MilliCPUs += fall / 2
	}
	m.used = now
	cpu, mem := now.MilliCPUs-m.told.MilliCPUs, now.Mem-m.told.Mem
	// The last step, to nothing, is told however small, or an idle node would never be whole again.
	if now == m.told || now != (wire.Used{}) && max(cpu, -cpu) < cpuStep && max(mem, -mem)*memSteps < max(m.nodeMem, 1) {
		return false
	}
	m.told = now
	return true
}

// usedForHello needs r.mu.
func (r *Runner) usedForHello(host wire.Host) *wire.Used {
	if !r.canMeasure() {
		return nil
	}
	r.meter.told, r.meter.nodeMem = r.meter.used, host.Mem
	return new(r.meter.used)
}
