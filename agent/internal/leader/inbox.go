package leader

import (
	"context"
	"runtime"
	"time"
)

// work is a step for the loop to take. done, if set, is closed once its round is committed.
type work struct {
	step func()
	done chan struct{}
}

// post hands the loop a step, and does not wait for it.
func (l *Leader) post(step func()) {
	select {
	case l.inbox <- work{step: step}:
	case <-l.Pool.Context().Done():
	}
}

// await hands the loop a step, and waits until its round is committed.
func (l *Leader) await(ctx context.Context, step func()) error {
	l.callers.Add(1)
	defer l.callers.Add(-1)
	w := work{step, make(chan struct{})}
	select {
	case l.inbox <- w:
	case <-ctx.Done():
		return ErrOver
	case <-l.Pool.Context().Done():
		return ErrOver
	}
	select {
	case <-w.done:
		return nil
	case <-l.Pool.Context().Done():
		return ErrOver
	}
}

func (l *Leader) take(w work) {
	if w.step(); w.done != nil {
		l.round.done = append(l.round.done, w.done)
	}
}

// A crowd is the callers who were waiting when the last round was committed. Most send again once they have their
// answer, and a commit costs every voter as much as a dozen requests. So the next round waits a moment for as many.
type crowd struct {
	callers int
	at      time.Time
}

const (
	// smallestCrowd keeps the wait out of the way of a few commands.
	smallestCrowd = 8
	// crowdPatience counts from the last commit, so no request after a lull waits at all.
	crowdPatience = 10 * time.Millisecond
)

// gather takes what else comes in for this round.
func (l *Leader) gather() {
	taken := 0
	if left := crowdPatience - time.Since(l.crowd.at); l.crowd.callers >= smallestCrowd && left > 0 {
		timer := time.NewTimer(left)
		defer timer.Stop()
		for ; len(l.round.done) < l.crowd.callers && taken < maxWork; taken++ {
			select {
			case w := <-l.inbox:
				l.take(w)
			case <-timer.C:
				l.crowd.callers = 0
			}
		}
	}
	// While more keeps coming, the senders get to run.
	for ; len(l.inbox) > 0 && taken < maxWork; runtime.Gosched() {
		for range min(len(l.inbox), maxWork-taken) {
			l.take(<-l.inbox)
			taken++
		}
	}
}
