package consensus

import (
	"cmp"
	"slices"
)

// seatsFor says how many voters a pool should have, given its full members and the number so far. The number falls
// only when there are too few members to fill it.
func seatsFor(full, seats int) int {
	switch {
	case full >= 7:
		return 5
	case full >= 5:
		return max(seats, 3)
	case full >= 3:
		return 3
	}
	return 1
}

type role int

const (
	roleOutsider role = iota // holds no log
	roleLearner              // receives the log, but has no vote
	roleVoter
)

// candidate is a full member, as the choice of voters sees it.
type candidate struct {
	id, zone string
	role     role
	leader   bool
	// ready says that it can be reached.
	ready    bool
	caughtUp bool
	// lost marks a voter that has been silent for long enough to be replaced.
	lost bool
}

// move gives a member another role.
type move struct {
	id string
	to role
}

// nextMove returns the next step towards the given number of voters, spread over zones, if a step is due.
func nextMove(seats int, members []candidate) (move, bool) {
	var voters, others []candidate
	zones := map[string]int{}
	for _, c := range members {
		if c.role == roleVoter {
			voters = append(voters, c)
			if !c.lost {
				zones[c.zone]++
			}
		} else {
			others = append(others, c)
		}
	}
	if len(voters) > seats {
		return move{leastNeeded(voters, zones).id, roleOutsider}, true
	}
	vacancies := seats - len(voters)
	anyLost := slices.ContainsFunc(voters, func(c candidate) bool { return c.lost })
	if vacancies == 0 && (anyLost || couldSpread(voters, others, zones)) {
		vacancies = 1 // one too many for a moment; the rule above then drops the lost one, or thins out the crowded zone
	}
	picks := pick(vacancies, others, zones)
	for _, c := range others {
		if c.role == roleLearner && !slices.Contains(picks, c) {
			return move{c.id, roleOutsider}, true
		}
	}
	var promotable []candidate
	for _, c := range picks {
		if c.role == roleOutsider {
			return move{c.id, roleLearner}, true
		}
		if c.caughtUp {
			promotable = append(promotable, c)
		}
	}
	// An even number of voters bears no more failures than one fewer, so growth waits until it can pass through.
	needed := 1
	if len(voters)%2 == 1 && vacancies > 1 {
		needed = 2
	}
	if len(promotable) < needed {
		return move{}, false
	}
	return move{promotable[0].id, roleVoter}, true
}

// leastNeeded is the voter to do without: a lost or silent one, else one of the most crowded zone, and never the leader.
func leastNeeded(voters []candidate, zones map[string]int) candidate {
	return slices.MinFunc(voters, func(a, b candidate) int {
		return cmp.Or(falseFirst(a.leader, b.leader), falseFirst(b.lost, a.lost), falseFirst(a.ready, b.ready),
			zones[b.zone]-zones[a.zone], cmp.Compare(a.id, b.id))
	})
}

// couldSpread reports whether exchanging one voter would even out the zones. It is not tried while a voter is silent.
func couldSpread(voters, others []candidate, zones map[string]int) bool {
	crowded := 0
	for _, c := range voters {
		if !c.ready {
			return false
		}
		crowded = max(crowded, zones[c.zone])
	}
	return slices.ContainsFunc(others, func(c candidate) bool { return c.ready && zones[c.zone]+1 < crowded })
}

// pick chooses up to count ready members, each from the zone with the fewest so far, and adds them to zones.
func pick(count int, from []candidate, zones map[string]int) []candidate {
	from = slices.DeleteFunc(slices.Clone(from), func(c candidate) bool { return !c.ready })
	var picks []candidate
	for len(picks) < count && len(from) > 0 {
		best := slices.MinFunc(from, func(a, b candidate) int {
			return cmp.Or(zones[a.zone]-zones[b.zone], cmp.Compare(b.role, a.role), cmp.Compare(a.id, b.id))
		})
		picks = append(picks, best)
		zones[best.zone]++
		from = slices.DeleteFunc(from, func(c candidate) bool { return c.id == best.id })
	}
	return picks
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
