package leader

import (
	"time"

	"github.com/muster/muster/internal/wire"
)

// A lease never outlasts lostAfter from the time that this leader last heard
// its node, nor from the time that a later leader takes over. The first holds
// because it counts from the node's request; the second, because the round that
// grants it is confirmed by a quorum before anything is sent.

// leaseRequest is the latest that a node has made.
type leaseRequest struct {
	asked    int64 // by the node's clock
	received time.Time
}

// grant answers a session's latest request in this round.
func (l *Leader) grant(s *session) {
	// What has been heard since counts too, or a shorter lease could be over before it arrives.
	extra := max(0, s.link.Heard().Sub(s.request.received))
	l.owe(s).lease = &wire.Lease{Asked: s.request.asked, For: int64(extra + l.head.Policy.LostAfter)}
	l.round.grants = true
}

// followPolicy passes a changed lostAfter on. Leases go out ahead of the
// round's orders, so a task placed from now on runs only under the new length.
func (l *Leader) followPolicy() {
	if l.lostAfter == l.head.Policy.LostAfter {
		return
	}
	l.lostAfter = l.head.Policy.LostAfter
	l.Pool.ReplaceVotersAfter(l.lostAfter)
	l.silence.lookAt(time.Now())
	for _, s := range l.sessions {
		l.grant(s)
	}
}
