package agent

import (
	"context"
	"errors"
)

// A move changes what the data directory holds, between one membership and the next.
type move struct {
	// check may refuse while the membership still runs, or find that there is nothing to do.
	check func(*membership) (needed bool, refusal error)
	// change is given the membership that has just ended.
	change func(*membership) error
	answer chan error
}

func (a *agent) request(ctx context.Context, mv move) error {
	mv.answer = make(chan error, 1)
	select {
	case a.moves <- mv:
		return <-mv.answer
	case <-ctx.Done():
		return ctx.Err()
	}
}

// serve goes from one membership to the next, as joins, restores and new epochs call for.
func (a *agent) serve(ctx context.Context) error {
	m, err := a.firstMembership(ctx)
	if err == nil {
		defer a.reassureSystemd(ctx)()
	}
	for err == nil {
		select {
		case <-ctx.Done():
			return m.close()
		case <-m.ended:
			if err = m.close(); err == nil {
				m, err = a.open()
			}
		case mv := <-a.moves:
			needed, refusal := mv.check(m)
			if needed && refusal == nil {
				if err = m.close(); err == nil {
					refusal = mv.change(m)
					m, err = a.open()
				}
			}
			mv.answer <- errors.Join(refusal, err)
		}
	}
	return err
}
