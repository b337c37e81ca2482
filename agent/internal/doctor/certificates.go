package doctor

import (
	"fmt"
	"time"

	"github.com/muster/muster/api"
)

// certificates judges each by the clock of whoever asked: that a node's own is wrong is another check's to say.
func (r *report) certificates(hosts []Host) {
	var soonest time.Time
	for _, h := range hosts {
		c := h.Certificate
		if c == nil {
			continue
		}
		now, due, expires := h.Answered, time.Unix(c.Due, 0), time.Unix(c.Expires, 0)
		life, left := expires.Sub(time.Unix(c.Issued, 0)), expires.Sub(now)
		const remedy = "it renews by itself once the node reaches the leader and its clock is right; the agent's log says what is in the way"
		overdue := fmt.Sprintf("its certificate was due for renewal %s ago, and expires in %s", span(now.Sub(due)), span(left))
		switch {
		case left <= 0:
			r.add(api.CheckCertificates, fault, "expired", h.Name, fmt.Sprintf("its certificate expired at %s, so it can make no new link", date(expires)), remedy)
		case left < life/12:
			r.add(api.CheckCertificates, fault, "overdue", h.Name, overdue, remedy)
		case now.Sub(due) > min(life/10, time.Hour):
			r.add(api.CheckCertificates, warning, "overdue", h.Name, overdue, remedy)
		case soonest.IsZero() || expires.Before(soonest):
			soonest = expires
			r.ok(api.CheckCertificates, "the first to expire has "+span(left)+" left, and renews by itself")
		}
		r.authority(h.Name, time.Unix(c.AuthorityExpires, 0), now)
	}
}

func (r *report) authority(node string, expires, now time.Time) {
	const (
		notice = 90 * 24 * time.Hour
		remedy = "it cannot be renewed: if the clock is right, found a new pool and join the nodes to it"
	)
	if left := expires.Sub(now); left <= 0 {
		r.add(api.CheckCertificates, fault, "authority", node, "the pool's authority expired at "+date(expires), remedy)
	} else if left < notice {
		r.add(api.CheckCertificates, warning, "authority", node, "the pool's authority expires at "+date(expires), remedy)
	}
}
