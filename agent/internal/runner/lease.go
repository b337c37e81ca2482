package runner

import (
	"math"
	"slices"
	"time"

	"github.com/muster/muster/internal/keeper"
	"github.com/muster/muster/internal/wire"
)

const (
	// asksPerLease leaves several chances to renew a lease before it runs out.
	asksPerLease = 5
	// firstAskInterval applies until a leader has said how long a lease lasts.
	firstAskInterval = 2 * time.Second
	// mostAsks bounds the unanswered requests that are remembered. The answer to an older one has long run out.
	mostAsks = 10 * asksPerLease
)

// A lease is the node's leave to run fenced attempts. Its instants are those of [keeper.SinceBoot].
type lease struct {
	until, length time.Duration
	// asked lists the requests of this stream that the leader may still answer, oldest first.
	asked []int64
}

func (l *lease) live() bool { return keeper.SinceBoot() < l.until }

// ask notes a request, and returns its [wire.Report.AskLease].
func (l *lease) ask() int64 {
	now := int64(keeper.SinceBoot())
	l.asked = append(l.asked[max(len(l.asked)-mostAsks, 0):], now)
	return now
}

// untilNextAsk is not positive when a request is due.
func (l *lease) untilNextAsk() time.Duration {
	interval := firstAskInterval
	if l.length > 0 {
		interval = l.length / asksPerLease
	}
	return time.Duration(l.asked[len(l.asked)-1]) + interval - keeper.SinceBoot()
}

// grant hands a lease to the keeper. It needs r.mu.
func (r *Runner) grant(granted wire.Lease) {
	i := slices.Index(r.lease.asked, granted.Asked)
	if i < 0 {
		r.log.Warn("ignored a lease that answers no open request of this node", "asked", time.Duration(granted.Asked))
		return
	}
	if !r.lease.live() {
		// The pool may have replaced these. The keeper sees to those that it has.
		for _, a := range r.attempts {
			a.lapsed = a.lapsed || a.fenced
		}
	}
	length := time.Duration(granted.For)
	if length != r.lease.length {
		r.announce()
	}
	asked := time.Duration(granted.Asked)
	r.lease = lease{until: asked + min(length, math.MaxInt64-asked), length: length, asked: r.lease.asked[i:]}
	r.keeper.Renew(r.lease.until)
}

// unleased reports whether the attempt must not start for want of a lease. It needs r.mu.
func (r *Runner) unleased(a *attempt) bool {
	a.lapsed = a.lapsed || a.fenced && !r.lease.live()
	return a.lapsed
}
