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

	leader *Leader
	// before is what undoes the Tx. It is taken ahead of the first command.
	before            *state.State
	single, discarded bool
}

// Apply carries out a command. If it fails it has no effect, and the Tx may go on.
func (tx *Tx) Apply(c state.Command) error {
	c, err := state.AsLogged(c)
	if err != nil {
		return err
	}
	if tx.before == nil && !tx.single {
		tx.before = tx.State.Clone()
	}
	return tx.leader.apply(c)
}

// Single promises that the Tx will neither fail nor be discarded once a command has succeeded. It
// then needs no copy of the state to go back to, which makes its commands several times cheaper.
func (tx *Tx) Single() { tx.single = true }

// Discard makes the Tx a trial: its answer stands, and its commands are undone.
func (tx *Tx) Discard() { tx.discarded = true }

// Do runs a request in the loop, and returns its answer once its effect is
// committed. If key is not zero and has been answered before, by this leader
// or an earlier one, Do returns that answer instead.
func (l *Leader) Do(ctx context.Context, key state.RequestKey, request func(*Tx) ([]byte, error)) ([]byte, error) {
	var answer []byte
	var refusal error
	if err := l.await(ctx, func() { answer, refusal = l.transact(key, request) }); err != nil {
		return nil, err
	}
	return answer, refusal
}

func (l *Leader) transact(key state.RequestKey, request func(*Tx) ([]byte, error)) ([]byte, error) {
	if answer, known := l.head.Answer(key); known {
		return answer, nil
	}
	commands, events := len(l.round.Commands), len(l.round.events)
	tx := &Tx{State: l.head, Now: l.round.Now, leader: l}
	l.round.inRequest = true
	answer, err := request(tx)
	l.round.inRequest = false
	if err == nil && !tx.discarded {
		if key != (state.RequestKey{}) {
			l.applyChecked(&state.Receipt{Key: key, Answer: answer})
		}
		return answer, nil
	}
	if l.round.events = l.round.events[:events]; tx.before != nil {
		// In place, since the scheduler holds the pointer. It has observed nothing of the Tx.
		*l.head, l.round.Commands = *tx.before, l.round.Commands[:commands]
	}
	return answer, err
}
