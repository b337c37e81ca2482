package scheduler

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// The ports on which gangs meet. They lie below the kernel's ephemeral ones.
const firstPort, ports = 20_000, 10_000

// seatsOf chooses the CPUs, memory and GPUs of a leaf's need that starts now on some nodes. It returns nil if it does not fit there.
// The list is that of [pass.briefSketch].
func (p *pass) seatsOf(leaf *queue, nd *need, nodes []state.NodeID, v view) []seat {
	sk := p.briefSketch(leaf, nd, v)
	sk.complete = true
	if !sk.seatAll(nd, nodes, nil) {
		return nil
	}
	slices.SortFunc(sk.seats, func(a, b seat) int { return cmp.Compare(a.position, b.position) })
	return sk.seats
}

// launch starts an entry's next task, or members of its gang, on their seats. The choice is that of the first one's node.
func (p *pass) launch(j *state.Job, e entry, seats []seat, choice *state.Choice) {
	p.budget--
	p.started = true
	if j.Spec.Gang == nil {
		p.do(&state.Start{Job: j.ID, Position: p.next(j, e), Node: seats[0].node.ID, Grant: seats[0].grant, Choice: choice})
		return
	}
	gang := &state.StartGang{Job: j.ID, Port: p.freePort(j.ID, seats[0].node.ID)}
	for _, s := range seats {
		gang.Members = append(gang.Members, state.Start{Position: s.position, Node: s.node.ID, Grant: s.grant})
	}
	gang.Members[0].Choice = choice
	p.do(gang)
	// The members that are left may be of a class that is not in line.
	p.rearranged = p.rearranged || p.state.Job(j.ID).HasPending()
}

// freePort returns one that no other gang on a node has.
func (p *pass) freePort(id api.JobID, node state.NodeID) int {
	taken := map[int]bool{}
	for _, r := range p.hosts[node].runs {
		if r.position == 0 {
			taken[p.state.Job(r.job).Gang.Port] = true
		}
	}
	offset := int(id % ports)
	for tries := 0; taken[firstPort+offset] && tries < ports; tries++ {
		offset = (offset + 1) % ports
	}
	return firstPort + offset
}
