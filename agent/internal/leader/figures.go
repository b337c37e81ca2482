package leader

import (
	"context"
	"maps"

	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// Figures is the pool as of one committed round.
type Figures struct {
	State  *state.State
	Shares []scheduler.Share
	Counts
	Voters, HealthyVoters int
}

// Figures holds the loop up only to copy a few numbers for each queue. It returns
// none unless a quorum then confirms this leader, and gives up when ctx ends.
func (l *Leader) Figures(ctx context.Context) (*Figures, error) {
	var f Figures
	done := make(chan error, 1)
	// Neither the loop nor Raft heeds ctx while its disk hangs.
	go func() {
		err := l.Inspect(ctx, func(_ *state.State, sch *scheduler.Scheduler) {
			f.State, f.Shares, f.Counts = l.Store.View(), sch.Shares(), l.counts
			f.Queues = maps.Clone(f.Queues)
		})
		if err == nil {
			f.Voters, f.HealthyVoters = l.Pool.CountVoters()
			err = l.Pool.Verify()
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, err
		}
		return &f, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
