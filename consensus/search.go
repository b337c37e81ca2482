package consensus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// attempt asks one address for the leader. It may pass further addresses to learn.
type attempt func(ctx context.Context, addr string, learn func(addrs []string)) error

// search makes attempts on every address at once, so that one that hangs holds up no other, and repeats them until
// one succeeds, one returns a *refusal, or ctx ends. It calls failed after every other error, and returns when all
// attempts have.
func search(ctx context.Context, addrs []string, try attempt, failed func(error)) error {
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	var (
		start    = time.Now()
		attempts sync.WaitGroup
		asking   sync.Map
		learn    func([]string)
	)
	ask := func(addr string) {
		for {
			err := try(ctx, addr, learn)
			if err == nil {
				err = errFound
			}
			if _, refused := errors.AsType[*refusal](err); refused || errors.Is(err, errFound) {
				finish(err)
			}
			if ctx.Err() != nil {
				return
			}
			failed(fmt.Errorf("%s: %w", addr, err))
			if !sleep(ctx, backoff(start)) {
				return
			}
		}
	}
	learn = func(addrs []string) {
		for _, addr := range addrs {
			if _, known := asking.LoadOrStore(addr, true); !known {
				attempts.Go(func() { ask(addr) })
			}
		}
	}
	learn(addrs)
	<-ctx.Done()
	attempts.Wait()
	if err := context.Cause(ctx); !errors.Is(err, errFound) {
		return err
	}
	return nil
}

var errFound = errors.New("the leader was found")
