package api

import "context"

// Check names something that the doctor looks at.
type Check string

// The checks of a host.
const (
	CheckAgent        Check = "agent"   // the local one answers
	CheckCgroups      Check = "cgroups" // tasks are held to their limits
	CheckBTF          Check = "btf"     // eBPF measures them
	CheckClock        Check = "clock"
	CheckDisk         Check = "disk"
	CheckCertificates Check = "certificates"
	CheckGPUs         Check = "gpus"
	CheckStuckTasks   Check = "stuck-tasks" // those that have outlived SIGKILL
	CheckHTTP         Check = "http"        // the port of the metrics and the web page
)

// The checks of a pool.
const (
	CheckQuorum       Check = "quorum"
	CheckNodes        Check = "nodes" // all are in touch
	CheckVersions     Check = "versions"
	CheckGuarantees   Check = "guarantees"
	CheckStuckQueues  Check = "stuck-queues"  // no work waits for ever
	CheckFailingNodes Check = "failing-nodes" // none fails every task
	CheckWorkflows    Check = "workflows"
)

// Severity says how bad a [Diagnosis] is.
type Severity string

// The severities.
const (
	SeverityOK      Severity = "ok"
	SeverityWarning Severity = "warning" // the pool works, but less well or less safely than it could
	SeverityFault   Severity = "fault"   // somebody has to act
)

// Diagnosis is one finding of a check. A check has one that is ok, or any number that are not.
type Diagnosis struct {
	Check    Check    `json:"check"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	// Remedy is a mere hint where the check is ok.
	Remedy string `json:"remedy,omitempty"`
	// Nodes names up to 100 of those that it is about, and MoreNodes counts the rest.
	Nodes     []string `json:"nodes,omitempty"`
	MoreNodes int      `json:"moreNodes,omitempty"`
}

// Doctor examines the pool, and the host of every node. Unlike other calls it does not wait long for a leader.
func (c *Client) Doctor(ctx context.Context) ([]Diagnosis, error) {
	r := get("/doctor", nil)
	r.patience = 0
	return call[[]Diagnosis](ctx, c, r)
}

// AgentDoctor examines the local agent's host. It needs no leader, and has a finding of [CheckQuorum] only if there is none.
func (c *Client) AgentDoctor(ctx context.Context) ([]Diagnosis, error) {
	r := get("/agent/doctor", nil)
	r.patience = startPatience
	return call[[]Diagnosis](ctx, c, r)
}
