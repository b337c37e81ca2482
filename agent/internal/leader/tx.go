package leader

import (
	"context"

	"github.com/muster/muster/internal/state"
)

// Tx is one request's turn at the state. It takes effect whole or not at all.
type Tx struct {
	// State has the effect of every command so far. Change it only through Apply.
	State *state.State
	Now   state.Time

	leader    *Leader
	discarded bool
}

// Apply carries out a command. If it fails it has no effect, and the Tx may go on.
func (tx *Tx) Apply(c state.Command) error {
	c, err := state.AsLogged(c)
	if err != nil {
		return err
	}
	return tx.leader.apply(c)
}

// Discard makes the Tx a trial: its answer stands, and its commands are undone.
func (tx *Tx) Discard() { tx.discarded = true }

// Do runs a request in the loop, and returns its answer once its effect is
// committed. If key is not empty and has been answered before, by this leader
// or an earlier one, Do returns that answer instead.
func (l *Leader) Do(ctx context.Context, key string, request func(*Tx) ([]byte, error)) ([]byte, error) {
	var answer []byte
	var refusal error
	if err := l.await(ctx, func() { answer, refusal = l.transact(key, request) }); err != nil {
		return nil, err
	}
	return answer, refusal
}

func (l *Leader) transact(key string, request func(*Tx) ([]byte, error)) ([]byte, error) {
	if answer, known := l.head.Answer(key); known {
		return answer, nil
	}
	before, commands, events := l.head.Clone(), len(l.round.Commands), len(l.round.events)
	tx := &Tx{State: l.head, Now: l.round.Now, leader: l}
	l.round.inRequest = true
	answer, err := request(tx)
	l.round.inRequest = false
	if err == nil && key != "" && !tx.discarded {
		err = tx.Apply(&state.Receipt{Key: key, Answer: answer})
	}
	if err != nil || tx.discarded {
		// In place, since the scheduler holds the pointer. It has observed nothing of the Tx.
		*l.head, l.round.Commands, l.round.events = *before, l.round.Commands[:commands], l.round.events[:events]
	}
	return answer, err
}
