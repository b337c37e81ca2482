package api

import (
	"cmp"
	"fmt"
)

// NameLabel is the label that holds a node's name. Every node has it.
const NameLabel = "node"

// Node is one host of the pool. Applying it replaces its labels.
type Node struct {
	Kind   string      `json:"kind"`
	Name   string      `json:"name"`
	Labels Labels      `json:"labels,omitempty"`
	Status *NodeStatus `json:"status,omitempty"`
}

func (*Node) kind() string { return KindNode }

// Validate checks what can be checked without a pool.
func (n *Node) Validate() error {
	if n.Name == "" || len(n.Name) > maxLabel || !validValue().MatchString(n.Name) {
		return fmt.Errorf("node name %s must be up to %d letters and digits, with . _ or - between them", quote(n.Name), maxLabel)
	}
	if value, has := n.Labels[NameLabel]; has && value != n.Name {
		return fmt.Errorf("the label %s is always the node's name, %s, and cannot be %s", NameLabel, n.Name, quote(value))
	}
	return cmp.Or(checkKind(n.Kind, KindNode), n.Labels.Validate())
}

// NodeState says whether a node takes work.
type NodeState string

// The states of a node. Only a ready one takes work.
const (
	NodeReady       NodeState = "ready"
	NodeDraining    NodeState = "draining"
	NodeDrained     NodeState = "drained"
	NodeUnreachable NodeState = "unreachable"
)

// NodeRole is a node's part in running the pool.
type NodeRole string

// The roles. All but workers are full members, which may become voters.
const (
	RoleLeader NodeRole = "leader"
	RoleVoter  NodeRole = "voter"
	RoleMember NodeRole = "member"
	RoleWorker NodeRole = "worker"
)

// NodeStatus is what the pool says of a node.
type NodeStatus struct {
	State NodeState `json:"state"`
	// Message is the reason given for a drain, or says that the node is out of touch.
	Message  string   `json:"message,omitempty"`
	Role     NodeRole `json:"role"`
	ID       string   `json:"id"`
	Address  string   `json:"address"`
	Version  string   `json:"version"`
	Capacity Amounts  `json:"capacity"`
	Booked   Amounts  `json:"booked"`
	// Tasks is the number that hold room there.
	Tasks int `json:"tasks"`
	// Unenforced lists what the node books but cannot hold tasks to: cpuset, cpu, memory, pids, freeze or kill.
	Unenforced []string `json:"unenforced,omitempty"`
	// OnlyUser is set where the agent is not root, and so runs one user's tasks.
	OnlyUser string `json:"onlyUser,omitempty"`
	// SubmitOnly is set on a login host, which takes no tasks.
	SubmitOnly bool `json:"submitOnly,omitempty"`
	// StuckTasks lists, as JOB.INDEX, the first few tasks whose processes have outlived SIGKILL.
	StuckTasks []string `json:"stuckTasks,omitempty"`
	// UnknownTasks lists likewise those that run there without the pool's knowledge, as they may after a restore.
	UnknownTasks []string `json:"unknownTasks,omitempty"`
}

// Drain asks a node to take no more work.
type Drain struct {
	Reason string `json:"reason,omitempty"`
	// Deadline, if set, is how long running tasks may go on before they are evicted.
	Deadline *Duration `json:"deadline,omitempty"`
}

// Validate checks what can be checked without a pool.
func (d Drain) Validate() error { return checkLine("the reason", d.Reason) }

// Relabel changes some of a node's labels.
type Relabel struct {
	Set    Labels   `json:"set,omitempty"`
	Remove []string `json:"remove,omitempty"`
}

// TokenRequest asks for a token with which nodes join the pool.
type TokenRequest struct {
	Worker bool `json:"worker,omitempty"`
	// Users are those for whom a worker may speak.
	Users []string `json:"users,omitempty"`
	// TTL is an hour if zero.
	TTL Duration `json:"ttl,omitzero"`
}

// Token lets a node join.
type Token struct {
	Token string `json:"token"`
	// TTL is how long it was valid for when it was made. Joining does not read it.
	TTL Duration `json:"ttl,omitzero"`
}
