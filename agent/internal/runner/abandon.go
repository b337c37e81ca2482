package runner

import (
	"context"
	"time"
)

// Abandon kills every task, for a node that is no longer in any pool. It waits
// a little for them to go, so that Close can take the keeper and the cgroups along.
func (r *Runner) Abandon() {
	ctx, cancel := context.WithTimeout(r.ctx, 10*time.Second)
	defer cancel()
	var killed []*attempt
	r.mu.Lock()
	for _, a := range r.attempts {
		r.kill(a)
		killed = append(killed, a)
	}
	r.mu.Unlock()
	for _, a := range killed {
		r.complain("see a task end", await(ctx, a.cleared))
	}
}
