package metrics

import (
	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/controller"
	"github.com/muster/muster/internal/state"
)

// pool is the leader's figures, and what has been worked out from them outside its loop.
type pool struct {
	*leader.Figures
	now              state.Time
	nodes            map[api.NodeState]int
	capacity, booked state.Resources
	backlogs         map[string]*backlog
}

func lookAtPool(figures *leader.Figures, now state.Time) *pool {
	p := &pool{Figures: figures, now: now, nodes: map[api.NodeState]int{}, backlogs: backlogsOf(figures.State, now)}
	for n := range p.State.Nodes() {
		if p.nodes[n.State()]++; n.State() == api.NodeReady {
			p.capacity, p.booked = p.capacity.Plus(n.Capacity()), p.booked.Plus(n.Booked)
		}
	}
	return p
}

// The leader's series name another node by "name": Prometheus gives all series of a target that target's "node".
func poolMetrics() []metric[*pool] {
	return []metric[*pool]{
		{gauge("pool_nodes", labels{"state"}, "Nodes, by state."),
			func(p *pool, w writer) {
				for _, in := range []api.NodeState{api.NodeReady, api.NodeDraining, api.NodeDrained, api.NodeUnreachable} {
					w.put(float64(p.nodes[in]), string(in))
				}
			}},
		{gauge("pool_node_unready", labels{"name", "state"}, "Always 1, for each node that takes no work."),
			func(p *pool, w writer) {
				for n := range p.State.Nodes() {
					if n.State() != api.NodeReady {
						w.put(1, n.Name, string(n.State()))
					}
				}
			}},
		{gauge("pool_node_failures", labels{"name"}, "Attempts that have failed in a row, for each node that is to blame for that, until it is drained."),
			func(p *pool, w writer) {
				for _, suspect := range p.State.Suspects(p.now) {
					if suspect.Proven() && suspect.Node.Drain == nil { // a drain is the remedy
						w.put(float64(suspect.Node.Streak.Count), suspect.Node.Name)
					}
				}
			}},
		{gauge("pool_capacity", labels{"resource"}, "What the ready nodes offer, in CPUs, bytes and GPUs."),
			func(p *pool, w writer) { w.amounts(p.capacity) }},
		{gauge("pool_booked", labels{"resource"}, "What is booked on the ready nodes, in CPUs, bytes and GPUs."),
			func(p *pool, w writer) { w.amounts(p.booked) }},
		{gauge("raft_voters", nil, "Voters, the leader included."),
			func(p *pool, w writer) { w.put(float64(p.Voters)) }},
		{gauge("raft_healthy_voters", nil, "Voters that answer the leader, which is one of them."),
			func(p *pool, w writer) { w.put(float64(p.HealthyVoters)) }},
		{histogram("raft_commit_duration_seconds", nil, "Time from proposing a round's entry until a quorum has it and the leader has applied it."),
			func(p *pool, w writer) { w.histogram(p.Commits, &leader.LatencyBounds) }},
		{histogram("scheduler_pass_duration_seconds", nil, "Time that a pass of the scheduler takes, in the rounds that change something."),
			func(p *pool, w writer) { w.histogram(p.Passes, &leader.LatencyBounds) }},
	}
}

func serviceMetrics() []metric[*pool] {
	return []metric[*pool]{
		{gauge("service_wanted_replicas", labels{"service"}, "Replicas that a service should have."),
			func(p *pool, w writer) {
				for v := range p.State.Services() {
					w.put(float64(v.Replicas), v.Name)
				}
			}},
		{gauge("service_ready_replicas", labels{"service"}, "Replicas of a service that are ready."),
			func(p *pool, w writer) {
				for v := range p.State.Services() {
					status, _ := controller.Describe(p.State, v, p.now)
					w.put(float64(status.Ready), v.Name)
				}
			}},
	}
}
