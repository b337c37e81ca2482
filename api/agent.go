package api

import "time"

// Agent describes the agent that answers on a socket.
type Agent struct {
	Version string `json:"version"`
	Node    string `json:"node"`
	Pool    string `json:"pool"`
}

// AgentReplica describes one agent's copy of the pool's state. On a pool at rest, all voters' digests become equal.
type AgentReplica struct {
	// Voter is false where the agent keeps no copy up to date.
	Voter bool `json:"voter"`
	// Time is that of the last change, by the leader's clock.
	Time   time.Time `json:"time,omitzero"`
	Digest string    `json:"digest"`
}

// Revival is the outcome of a restore or a recovery, after which the node is the pool's one voter.
type Revival struct {
	Node string `json:"node,omitempty"`
	Pool string `json:"pool"`
	// Nodes names those that the pool had then.
	Nodes []string `json:"nodes"`
	// Time is that of the last change that the pool now knows of.
	Time time.Time `json:"time,omitzero"`
	// Unfinished is the number of jobs that had not ended then. Those that could start a task are held.
	Unfinished int `json:"unfinished"`
	// Workflows is the number of those. Each that has a schedule, or an instance that has not ended, is paused.
	Workflows int `json:"workflows,omitempty"`
	// Aside is the folder that holds what the node had stored before, if anything.
	Aside string `json:"aside,omitempty"`
}
