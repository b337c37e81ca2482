package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/wire"
)

const addMembers = "muster token, and on each new host muster join TOKEN"

func names(voters []wire.Voter) (names []string) {
	for _, v := range voters {
		names = append(names, v.Name)
	}
	return names
}

func failedCall(v wire.Voter) string {
	return fmt.Sprintf("at %s (%s)", v.Addr, clip(strings.TrimPrefix(v.Fault, "dial tcp "+v.Addr+": "), mostText))
}

// silence says what came of each call that failed.
func silence(voters []wire.Voter) string {
	var calls []string
	for _, v := range voters {
		if v.Fault != "" {
			calls = append(calls, v.Name+" "+failedCall(v))
		}
	}
	return strings.Join(calls, ", ")
}

// noLeader is the quorum as a node sees it that has found none.
func (r *report) noLeader(h Host) {
	up := answering(h.Voters)
	message := fmt.Sprintf("%s has no leader, so only this host is checked; a leader needs %d of %s", h.Name, len(h.Voters)/2+1, count(len(h.Voters), "voter"))
	if len(up) > 0 {
		message += ". Within reach: " + strings.Join(names(up), ", ")
	}
	if len(up) < len(h.Voters) {
		message += ". Out of reach: " + silence(h.Voters)
	}
	remedy := "start the agents of those voters, or mend the network between; if a majority is gone for good, run muster recover on a voter that is left, or else muster restore"
	switch {
	case slices.ContainsFunc(h.Voters, func(v wire.Voter) bool { return v.Untimely }):
		remedy = "set the clocks right: the voters may well be up"
	case MayElect(h.Voters):
		remedy = "try again in a few seconds; if it stays so, the voters cannot reach each other or do not take this node in: see their logs with journalctl -u muster"
	}
	r.add(api.CheckQuorum, fault, "", "", message, remedy)
}

func (r *report) quorum(p Pool) {
	up, needed := answering(p.Voters), len(p.Voters)/2+1
	sound := 0
	for _, v := range up {
		if v.Behind == 0 {
			sound++
		}
	}
	severity, margin := warning, fmt.Sprintf("; %d of %d voters keep up, and the pool needs %d", sound, len(p.Voters), needed)
	if sound <= needed {
		severity, margin = fault, margin+", so it stops if one more fails"
	}
	for _, v := range p.Voters {
		if v.Fault != "" {
			r.add(api.CheckQuorum, severity, "silent", v.Name, "the leader cannot reach this voter "+failedCall(v)+margin,
				fmt.Sprintf("start its agent, or mend the network. A spare full member takes its vote after %s, or at once after muster node remove %s",
					api.Duration(p.State.Policy.LostAfter), word(v.Name)))
		} else if v.Behind > 0 {
			r.add(api.CheckQuorum, warning, "behind", v.Name, fmt.Sprintf("this voter is behind, and lacks %d of the log's entries%s", v.Behind, margin),
				"wait, if it has just come back; else see whether its disk or its network is slow")
		}
	}
	r.seats(p)
	if len(p.Voters) == 1 {
		r.ok(api.CheckQuorum, p.Leader+" is the one node, and leads")
	} else {
		r.ok(api.CheckQuorum, fmt.Sprintf("%s leads %d voters, of which the pool can spare %d", p.Leader, len(p.Voters), len(p.Voters)-needed))
	}
}

// seats finds a pool that one host, or one zone, can stop.
func (r *report) seats(p Pool) {
	full, zones, voting := 0, map[string]bool{}, map[string]bool{}
	for _, m := range p.Members {
		if zones[m.Zone] = true; !m.Worker {
			full++
		}
		if m.Voter {
			voting[m.Zone] = true
		}
	}
	delete(zones, "")
	alone := fmt.Sprintf("the pool has %d nodes but one voter, %s, and stops when that does", len(p.Members), p.Leader)
	switch {
	case len(p.Members) == 1:
	case len(p.Voters) == 1 && full < 3:
		r.add(api.CheckQuorum, warning, "one", "", alone, fmt.Sprintf("three full members make three voters, so add %d: %s", 3-full, addMembers))
	case len(p.Voters) == 1:
		r.add(api.CheckQuorum, warning, "one", "", fmt.Sprintf("%s, although %d are full members", alone, full),
			"wait, if they have just joined; else see that the leader can reach the addresses in muster get nodes -o wide, which --advertise sets")
	case len(voting) == 1 && len(zones) > 1 && !voting[""]:
		zone := slices.Collect(maps.Keys(voting))[0]
		r.add(api.CheckQuorum, warning, "zone", "", fmt.Sprintf("all %d voters are in zone %s, one of %d, so the pool stops when that zone does", len(p.Voters), zone, len(zones)),
			"join full members in the other zones, and the votes spread by themselves: "+addMembers)
	}
}
