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
	Message string   `json:"message,omitempty"`
	Role    NodeRole `json:"role"`
	ID      string   `json:"id"`
	Address string   `json:"address"`
	// HTTP is the address to which the port of its metrics and web page is bound, if it has one.
	HTTP     string  `json:"http,omitempty"`
	Version  string  `json:"version"`
	Capacity Amounts `json:"capacity"`
	Booked   Amounts `json:"booked"`
	// Tasks is the number that hold room there.
	Tasks int `json:"tasks"`
	// Oversell is how many CPUs of fractions it books on each CPU, if more than one.
	Oversell   float64    `json:"oversell,omitempty"`
	NUMAPolicy NUMAPolicy `json:"numaPolicy,omitempty"`
	NUMA       []NUMANode `json:"numa,omitempty"`
	GPUs       []NodeGPU  `json:"gpus,omitempty"`
	// Unenforced lists what the node books but cannot hold tasks to: cpuset, cpu, memory, pids, devices, freeze or kill.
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

// NUMANode is what a node offers, and has free, on one of its NUMA nodes.
type NUMANode struct {
	ID   int  `json:"id"`
	CPUs int  `json:"cpus"`
	Mem  Size `json:"mem"`
	GPUs GPUs `json:"gpus"`
	// FreeCPUs are those that nobody owns, and FreeCPUSet lists them. FreeMem is what no task that is bound there has booked.
	FreeCPUs   int    `json:"freeCpus"`
	FreeCPUSet string `json:"freeCpuset"`
	FreeMem    Size   `json:"freeMem"`
	FreeGPUs   GPUs   `json:"freeGpus"`
}

// NodeGPU is one of a node's GPUs.
type NodeGPU struct {
	Index int    `json:"index"`
	Model string `json:"model,omitempty"`
	Mem   Size   `json:"mem,omitzero"`
	// NUMA is the ID of the nearest NUMA node, or -1.
	NUMA   int  `json:"numa"`
	Booked GPUs `json:"booked"`
	// Fault says why it is taken out, if it is.
	Fault string `json:"fault,omitempty"`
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
