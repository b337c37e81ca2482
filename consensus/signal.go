package consensus

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// signal wakes every waiter. Take the channel before looking at what it guards, or a change may be missed.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// poke wakes the one reader of a channel that has room for one value.
func poke(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// backoff is the pause before another try at what was first tried at start: a small part of the time spent so far,
// with jitter, so that a short outage ends promptly and a long one costs little.
func backoff(start time.Time) time.Duration {
	d := min(max(time.Since(start)/10, 20*time.Millisecond), 3*time.Second)
	return d/2 + rand.N(d/2)
}
