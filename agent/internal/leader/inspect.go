package leader

import (
	"context"

	"github.com/muster/muster/internal/scheduler"
	"github.com/muster/muster/internal/state"
)

// Inspect runs look in the loop, once a round has had its pass and is committed. It holds up the
// next round, so it is for what only the scheduler knows. look must change nothing, and keep neither argument.
func (l *Leader) Inspect(ctx context.Context, look func(*state.State, *scheduler.Scheduler)) error {
	return l.await(ctx, func() {
		l.round.looks = append(l.round.looks, func() { look(l.head, l.scheduler) })
	})
}
