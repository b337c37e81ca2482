package runner

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/agent/internal/logs"
	"github.com/muster/muster/internal/wire"
)

// traceEvery is the fewest samples between two writes of a running attempt's trace.
const traceEvery = 60

// A tracing is an attempt's trace, and how far the disk is behind it. Runner.mu guards it.
type tracing struct {
	logs.Trace
	// unsaved counts samples, and grown is set if one of those began a point.
	unsaved int
	grown   bool
}

// due is rare for a long task, whose points are long too.
func (t *tracing) due() bool { return t.grown && t.unsaved >= traceEvery }

// addToTrace needs r.mu.
func (a *attempt) addToTrace(span time.Duration, mem int64) {
	g, room := &a.gauge, a.record.Room
	point := wire.Point{Start: g.At - int64(span), End: g.At, CPUs: g.cpus, Demand: g.demand, Mem: mem}
	if !isScavenger(room) {
		point.BookedCPUs, point.BookedMem = room.MilliCPUs, room.Mem
	}
	t := &g.trace
	t.Started, t.grown = a.record.Started, t.Add(point) || t.grown
	t.unsaved++
}

// resumeTrace goes on from what the last agent has saved. It needs r.mu.
func (r *Runner) resumeTrace(a *attempt, started int64) {
	var err error
	a.gauge.trace.Trace, err = r.store(a.stamp.Pool).Trace(a.key, started)
	r.complain("read a task's use over time", err)
}

// saveTraces writes those that have changed.
func (r *Runner) saveTraces(attempts []*attempt) {
	for _, a := range attempts {
		r.saveTrace(a)
	}
}

func (r *Runner) saveTrace(a *attempt) {
	r.sampling.savingTrace.Lock()
	defer r.sampling.savingTrace.Unlock()
	r.mu.Lock()
	t, pool, forgotten := a.gauge.trace, a.stamp.Pool, a.forgotten
	t.Spans = slices.Clone(t.Spans)
	a.gauge.trace.unsaved, a.gauge.trace.grown = 0, false
	r.mu.Unlock()
	if t.unsaved > 0 && !forgotten {
		r.complainOnce("save a task's use over time", r.store(pool).SaveTrace(a.key, t.Trace))
	}
}

func (r *Runner) traceOf(ctx context.Context, key wire.Key) ([]wire.Point, error) {
	a, pool, err := r.find(ctx, key, false)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	points, started := a.gauge.trace.Points(), a.record.Started
	r.mu.Unlock()
	if len(points) > 0 {
		return points, nil
	}
	saved, err := r.store(pool).Trace(key, started)
	return saved.Points(), err
}
