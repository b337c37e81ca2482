package leader

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/state"
)

// takeOver begins the epoch if it is a new one, and finishes removals that the last leader left half done.
// It restarts every node's clock of silence, since nobody can tell when the last leader last granted a lease.
func (l *Leader) takeOver() error {
	if epoch := l.Pool.Epoch(); epoch > l.head.Epoch {
		var age time.Duration
		if l.head.Now != 0 {
			age = time.Duration(l.round.Now - l.head.Now)
		}
		if err := l.apply(&state.NewEpoch{Epoch: epoch, Age: age}); err != nil {
			return err
		}
		l.log.Warn("the pool begins a new epoch; jobs that may already have run are held", "epoch", epoch, "nextJob", l.head.LastJob+1)
	}
	members := map[state.NodeID]bool{}
	for _, m := range l.Pool.Members() {
		if members[state.NodeID(m.ID)] = true; m.ID == l.Self {
			l.note(state.Event{Trail: state.NodeTrail, Action: "lead", Kind: "node", Name: m.Name, Message: "it has been elected"})
		}
	}
	for _, n := range slices.Collect(l.head.Nodes()) {
		if members[n.ID] || l.apply(&state.RemoveNode{ID: n.ID}) != nil {
			l.silence.begin(n.ID, time.Now())
		}
	}
	return nil
}
