package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

func getTrace(c *call) error {
	const patience = 5 * time.Second
	index, err := c.index()
	p := wire.Process{Key: wire.Key{Index: index, Attempt: c.query.number("attempt", 31)}}
	if err = cmp.Or(err, c.query.finish()); err != nil {
		return err
	}
	at, err := c.locate(p, false)
	if err != nil {
		return err
	} else if at.node == nil {
		return at.away()
	}
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	answer, err := c.leader.Ask(ctx, at.node.ID, wire.Call{Trace: &at.process.Key})
	switch fault := answer.Fault; {
	case errors.Is(err, leader.ErrAway) && at.node.Unreachable != 0:
		return api.Conflict.Errorf("the trace of %s is on node %s, which is unreachable", at.name(), at.node.Name)
	case err != nil:
		return at.away()
	case fault != nil && fault.Kind != wire.Unknown: // which has no points, as one that is about to start
		return api.Internal.Errorf("node %s: %s", at.node.Name, fault.Message)
	}
	return reply(c, shownTrace(answer.Trace))
}

// shownTrace holds figures to what a client can read: their node may be a mere worker.
func shownTrace(points []wire.Point) []api.TracePoint {
	cpus := func(v int64) api.CPUs { return min(api.CPUs(max(v, 0)), leader.MaxCPUs*api.CPU) }
	size := func(v int64) api.Size { return min(api.Size(max(v, 0)), state.Unbounded) }
	shown := []api.TracePoint{}
	for _, p := range points[:min(len(points), wire.MaxTrace)] {
		shown = append(shown, api.TracePoint{
			Start: state.Time(p.Start).Time(), End: state.Time(p.End).Time(),
			Usage:  api.LoadUsage{CPUs: cpus(p.CPUs), CPUDemand: cpus(p.Demand), Mem: size(p.Mem)},
			Booked: api.Booking{CPUs: cpus(p.BookedCPUs), Mem: size(p.BookedMem)},
		})
	}
	return shown
}
