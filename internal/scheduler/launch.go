package scheduler

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/state"
)

// The ports on which gangs meet. They lie below the kernel's ephemeral ones.
const firstPort, ports = 20_000, 10_000

// launch starts a need's parts on their nodes.
func (p *pass) launch(j *state.Job, e entry, nd *need, nodes []state.NodeID) {
	p.budget--
	p.started = true
	if j.Spec.Gang == nil {
		n := p.state.Node(nodes[0])
		start := pick(n, new(n.Taken), nd.total)
		start.Job, start.Position = j.ID, p.next(j, e)
		p.do(&start)
		return
	}
	gang, given := &state.StartGang{Job: j.ID, Port: p.freePort(j.ID, nodes[0])}, map[state.NodeID]*fit.Taken{}
	for i, part := range nd.parts {
		n := p.state.Node(nodes[i])
		if given[n.ID] == nil {
			given[n.ID] = new(n.Taken)
		}
		for position := part.first; position < part.first+part.count; position++ {
			member := pick(n, given[n.ID], j.RequestOf(position))
			member.Position = position
			gang.Members = append(gang.Members, member)
		}
	}
	p.do(gang)
	// The members that are left may be of a class that is not in line.
	p.rearranged = p.rearranged || p.state.Job(j.ID).HasPending()
}

// pick chooses a task's own CPUs and GPUs, and adds them to those that are given away.
func pick(n *state.Node, given *fit.Taken, request state.Resources) state.Start {
	grant, _ := n.Machine().Place(*given, fit.Request{CPUs: request.Owned(), GPUs: int64(request.GPUs), Mem: int64(request.Mem)})
	*given = given.With(grant)
	return state.Start{Node: n.ID, Grant: grant}
}

// MakesRoom is a [controller.MakesRoom].
func (sch *Scheduler) MakesRoom(api.JobID, state.TaskRef, bool) bool { return false }

// Measure takes what a node's tasks, scavengers aside, use.
func (sch *Scheduler) Measure(state.NodeID, state.Resources) {}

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
