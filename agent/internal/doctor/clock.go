package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

const (
	// Leases need no clocks to agree. Schedules, tokens and the times that users see do.
	skewWarning, skewFault = 2 * time.Second, 30 * time.Second
	setClock               = "set the clock, and keep it set: timedatectl set-ntp true"
	// century bounds an offset, so that no sum of two overflows.
	century = 100 * 365 * 24 * time.Hour
)

// An offset is how far a clock is ahead of the leader's: least and most allow for all of the round trip.
type offset struct{ least, most time.Duration }

func offsetOf(h Host) offset {
	between := func(theirs int64, ours time.Time) time.Duration {
		return min(max(time.Unix(0, theirs).Sub(ours), -century), century)
	}
	a, b := between(h.Ended, h.Answered), between(h.Began, h.Asked)
	return offset{min(a, b), max(a, b)}
}

func (o offset) middle() time.Duration { return (o.least + o.most) / 2 }

// from is how far it is from another for certain.
func (o offset) from(other offset) time.Duration {
	return max(o.least-other.most, other.least-o.most, 0)
}

// clocks compares each with the leader's, unless most agree with each other and not with that.
func (r *report) clocks(p Pool) {
	offsets := make([]offset, len(p.Hosts))
	for i, h := range p.Hosts {
		if h.Name != p.Leader {
			offsets[i] = offsetOf(h)
		}
	}
	right, whose := offset{}, "that of the leader, "+p.Leader
	if common, found := majority(offsets); found && common.from(right) >= skewWarning {
		right, whose = common, "those of most nodes"
	}
	var widest time.Duration
	for i, h := range p.Hosts {
		o, severity := offsets[i], warning
		switch skew := o.from(right); {
		case skew < skewWarning:
			widest = max(widest, o.most-right.least, right.most-o.least)
			continue
		case skew >= skewFault:
			severity = fault
		}
		skew, way := o.middle()-right.middle(), "ahead of"
		if skew < 0 {
			way = "behind"
		}
		message := fmt.Sprintf("its clock is %s %s %s", span(skew.Abs()), way, whose)
		if h.Name == p.Leader {
			message += "; it leads, so schedules and tokens go by it"
		}
		r.add(api.CheckClock, severity, "", h.Name, message, setClock)
	}
	if len(p.Hosts) > 1 {
		r.ok(api.CheckClock, fmt.Sprintf("%s are within %s of %s", count(len(p.Hosts), "clock"), span(max(widest, time.Millisecond)), whose))
	} else {
		r.ok(api.CheckClock, "there is no other node's to compare with")
	}
}

// majority returns the median, if more than half agree with it.
func majority(offsets []offset) (median offset, found bool) {
	if len(offsets) == 0 {
		return median, false
	}
	sorted := slices.SortedFunc(slices.Values(offsets), func(a, b offset) int { return cmp.Compare(a.middle(), b.middle()) })
	median = sorted[len(sorted)/2]
	agree := slices.DeleteFunc(sorted, func(o offset) bool { return o.from(median) >= skewWarning })
	return median, 2*len(agree) > len(offsets)
}

// ownClock is for a node without a leader, to which only certificates tell the time.
func (r *report) ownClock(h Host) {
	now := time.Unix(0, h.Ended)
	if early := time.Unix(h.Certificate.Issued, 0).Sub(now); early >= skewFault {
		r.add(api.CheckClock, fault, "", h.Name, fmt.Sprintf("its clock says %s, which is %s before its certificate was issued; past a day, nodes refuse each other",
			date(now), span(early)), setClock)
	} else if i := slices.IndexFunc(h.Voters, func(v wire.Voter) bool { return v.Untimely }); i >= 0 {
		r.add(api.CheckClock, fault, "", h.Name, fmt.Sprintf("its clock says %s, by which the certificate of voter %s is not valid", date(now), h.Voters[i].Name),
			"compare `date -u` on the two; on the one that is wrong, "+setClock)
	}
}
