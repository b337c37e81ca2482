// Package doctor turns facts about a pool and its hosts into findings, each with
// its remedy. It gathers nothing and reads no clock: the agent and the server do that.
package doctor

import (
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// Checks are in the order in which findings are listed.
var Checks = []api.Check{
	api.CheckAgent, api.CheckCgroups, api.CheckBTF, api.CheckClock, api.CheckDisk, api.CheckCertificates, api.CheckGPUs, api.CheckStuckTasks, api.CheckHTTP,
	api.CheckQuorum, api.CheckNodes, api.CheckVersions, api.CheckGuarantees, api.CheckStuckQueues, api.CheckFailingNodes, api.CheckWorkflows,
}

// Host is a node's checkup.
type Host struct {
	Name string
	wire.Checkup
	// Asked and Answered are by the clock of whoever asked.
	Asked, Answered time.Time
}

// Pool is what the leader has gathered.
type Pool struct {
	State *state.State
	Now   time.Time
	// Leader is a name, and Level the pool's format level.
	Leader  string
	Level   int
	Members []consensus.Member
	Voters  []wire.Voter
	// Hosts are those that have answered, by name.
	Hosts []Host
	// Mute holds, by id, what has come from each node that is connected and has sent no checkup.
	Mute    map[state.NodeID]string
	Backlog Backlog
}

// Examine makes every check but that of the local agent.
func Examine(p Pool) []api.Diagnosis {
	r := newReport()
	r.hosts(p.Hosts)
	r.clocks(p)
	r.ports(p.Hosts, spansHosts(p.State))
	r.quorum(p)
	r.nodes(p)
	r.versions(p)
	r.guarantees(p.State)
	r.stuckQueues(p.State, p.Backlog)
	r.failingNodes(p)
	r.workflows(p.State)
	return r.findings()
}

// Local makes the checks that one agent can make alone.
func Local(h Host, agent api.Agent) []api.Diagnosis {
	r := newReport()
	if h.Certificate == nil {
		r.add(api.CheckAgent, fault, "", "", "the agent of "+h.Name+" is still starting, or cannot join the pool of its token",
			"see what it waits for in its log: journalctl -u muster")
	} else {
		r.ok(api.CheckAgent, "node "+h.Name+" answers, and runs "+agent.Version)
		r.ports([]Host{h}, false)
	}
	r.hosts([]Host{h})
	if h.Voters != nil {
		r.ownClock(h)
		r.noLeader(h)
	}
	return r.findings()
}

// Stopped makes the checks that need no agent.
func Stopped(h Host) []api.Diagnosis {
	r := newReport()
	r.hosts([]Host{h})
	return r.findings()
}

// Voters puts the calls of voters in the form of a checkup.
func Voters(contacts []consensus.Contact) []wire.Voter {
	voters := make([]wire.Voter, len(contacts))
	for i, c := range contacts {
		if voters[i] = (wire.Voter{Name: c.Name, Addr: c.Addr, Untimely: c.Untimely, Behind: c.Behind}); c.Err != nil {
			voters[i].Fault = c.Err.Error()
		}
	}
	return voters
}

// MayElect reports whether a majority of the voters has answered.
func MayElect(voters []wire.Voter) bool { return 2*len(answering(voters)) > len(voters) }

func answering(voters []wire.Voter) []wire.Voter {
	return slices.DeleteFunc(slices.Clone(voters), func(v wire.Voter) bool { return v.Fault != "" })
}
