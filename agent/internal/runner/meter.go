package runner

import (
	"slices"
	"time"

	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/wire"
)

// meterEvery is how many samples make one measurement of the node, and so the most often that the leader hears of that.
const meterEvery = 2

// The leader hears of a change from these on: thousandths of a CPU, and a part of the node's memory.
const (
	cpuStep  = 50
	memSteps = 100
)

// A meter measures what the tasks other than scavengers use. Runner.mu guards it.
type meter struct {
	// skip is the number of samples before the next measurement.
	skip int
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
	return 1000 * float64(cpu-last.cpu) / float64(max(now.Sub(last.at), meterEvery*sampleInterval))
}

// canMeasure needs r.mu.
func (r *Runner) canMeasure() bool {
	e := r.enforcement
	return e.tree != nil && !slices.Contains(e.missing, cgroup.Memory) && (e.tree.Root().Unified != "" || e.tree.Root().CPUAcct != "")
}

// countEnd keeps tasks that are too short to be measured from looking like an idle node. It needs r.mu.
func (r *Runner) countEnd(a *attempt) {
	if usage := a.record.Usage; usage != nil && r.sampling.timer != nil && r.canMeasure() && !isScavenger(a.record.Room) {
		r.meter.ended += a.countTo(time.Duration(usage.CPUTime), time.Unix(0, a.record.Ended))
	}
}

// meterNode adds up a round of readings. It needs r.mu.
func (r *Runner) meterNode(readings []reading) {
	m := &r.meter
	if m.skip--; m.skip >= 0 || !r.canMeasure() {
		return
	}
	milli, mem := m.ended, int64(0)
	for _, now := range readings {
		if a := now.attempt; !a.ended() && !isScavenger(a.record.Room) {
			milli, mem = milli+a.countTo(now.cpu, now.at), mem+max(now.mem, now.shielded)
		}
	}
	m.skip, m.ended = meterEvery-1, 0
	if m.note(wire.Used{MilliCPUs: int64(milli), Mem: mem}) {
		r.report.Used = new(m.used)
		r.announce()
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
