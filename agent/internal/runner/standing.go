package runner

import (
	"errors"
	"sync/atomic"
)

// standing is what a runner needs in order to work. It takes no lock, so that a health check answers at once.
type standing struct {
	// attended is set while the control stream is open, and the leader has answered its Hello.
	attended   atomic.Bool
	keeperGone atomic.Bool
}

// Unfit says why the runner could not start a task now, or is nil.
func (r *Runner) Unfit() error {
	switch {
	case r.standing.keeperGone.Load():
		return errors.New("the keeper is gone, and no other has started yet: see the agent's log")
	case !r.standing.attended.Load():
		return errors.New("the leader has not taken this node in: if that lasts, see the log of the leader's agent")
	}
	return nil
}
