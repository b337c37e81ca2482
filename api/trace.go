package api

import (
	"context"
	"time"
)

// TracePoint is what an attempt used and booked from Start to End. Its CPUs are means, and its memory is the highest.
type TracePoint struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Usage LoadUsage `json:"usage"`
	// Booked is zero for a scavenger.
	Booked Booking `json:"booked"`
}

// Trace returns an attempt's use over its whole run, oldest first, in up to 128 points.
// One that has run for less than three seconds may have none. Attempt 0 is the latest.
func (c *Client) Trace(ctx context.Context, id JobID, index, attempt int) ([]TracePoint, error) {
	p := Process{Job: id, Index: index, Attempt: attempt}
	return call[[]TracePoint](ctx, c, get(p.path("trace"), p.query()))
}
