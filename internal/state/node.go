package state

import (
	"maps"
	"slices"
	"sort"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

// NodeID is random, and dies with the node's data directory.
type NodeID string

// Node is a host and what the pool has made of it.
type Node struct {
	ID   NodeID `cbor:"1,keyasint"`
	Host `cbor:"2,keyasint"`
	// Labels are the host's, as admins have changed them.
	Labels api.Labels `cbor:"3,keyasint"`
	// Unreachable is when the node was found silent, or 0.
	Unreachable Time   `cbor:"4,keyasint,omitempty"`
	Drain       *Drain `cbor:"5,keyasint,omitempty"`

	Booked Resources `cbor:"6,keyasint,omitzero"`
	Taken  fit.Taken `cbor:"7,keyasint"`
	Tasks  int       `cbor:"8,keyasint,omitempty"`
	// BookedCounts is what its tasks have, of its own counted resources and of the pool's.
	BookedCounts Counts `cbor:"9,keyasint,omitempty"`
	Streak       Streak `cbor:"10,keyasint,omitzero"`

	// running lists its tasks, in order.
	running   []placed
	machine   *fit.Machine
	soundGPUs api.GPUs
	bursts    bool
	writer    *byte
}

type placed struct {
	job      api.JobID
	position int
}

// find returns the place of a task in running.
func (n *Node) find(t placed) int {
	return sort.Search(len(n.running), func(i int) bool {
		o := n.running[i]
		return o.job > t.job || o.job == t.job && o.position >= t.position
	})
}

func (n *Node) enter(t placed) { n.running = slices.Insert(n.running, n.find(t), t) }

func (n *Node) leave(t placed) {
	i := n.find(t)
	n.running = slices.Delete(n.running, i, i+1)
}

// Drain keeps new work off a node.
type Drain struct {
	Reason string `cbor:"1,keyasint,omitempty"`
	// Deadline is when the tasks that are left are evicted, or 0.
	Deadline Time `cbor:"2,keyasint,omitempty"`
}

// State says whether the node takes work.
func (n *Node) State() api.NodeState {
	switch {
	case n.Unreachable != 0:
		return api.NodeUnreachable
	case n.Drain == nil:
		return api.NodeReady
	case n.Tasks > 0:
		return api.NodeDraining
	}
	return api.NodeDrained
}

// Accepts reports whether the node is one that a user's job may run on, whatever its size.
func (n *Node) Accepts(require api.Selector, uid uint32) bool {
	return (n.OnlyUser == nil || n.OnlyUser.UID == uid) && require.Matches(n.Labels)
}

// NodeNamed returns a node by its name.
func (s *State) NodeNamed(name string) (*Node, error) {
	for n := range s.Nodes() {
		if n.Name == name {
			return n, nil
		}
	}
	return nil, api.NotFound.Errorf("there is no node %q: `muster get nodes` lists them", name)
}

// changeNode applies a change that cannot fail to a node, if it exists.
func (s *State) changeNode(id NodeID, change func(*Node)) error {
	if s.Node(id) == nil {
		return api.NotFound.Errorf("there is no node with id %s", id)
	}
	change(s.editNode(id))
	return nil
}

// RegisterNode adds a node that has connected, or brings it up to date.
// If its host has restarted, the attempts that were on it are lost.
type RegisterNode struct {
	ID   NodeID `cbor:"1,keyasint"`
	Host Host   `cbor:"2,keyasint"`
}

func (c *RegisterNode) apply(s *State) error {
	if s.Node(c.ID) == nil {
		s.nodes.Set(c.ID, &Node{ID: c.ID})
	}
	n := s.editNode(c.ID)
	// Only what has changed in the agent's own labels overrules an admin.
	labels := api.Labels{}
	maps.Copy(labels, n.Labels)
	for key := range n.Host.Labels {
		if _, kept := c.Host.Labels[key]; !kept {
			delete(labels, key)
		}
	}
	for key, value := range c.Host.Labels {
		if old, had := n.Host.Labels[key]; !had || old != value {
			labels[key] = value
		}
	}
	labels[api.NameLabel] = c.Host.Name
	restarted := n.BootID != c.Host.BootID
	n.Host, n.Unreachable = c.Host, 0
	n.setLabels(labels)
	s.arrange(n)
	if restarted {
		s.loseTasks(n.ID, "node "+n.Name+" restarted", 0)
	}
	return nil
}

// MarkSilent says that a node has not been heard from. With Lost, its attempts are given up.
type MarkSilent struct {
	ID   NodeID `cbor:"1,keyasint"`
	Lost bool   `cbor:"2,keyasint,omitempty"`
}

func (c *MarkSilent) apply(s *State) error {
	return s.changeNode(c.ID, func(n *Node) {
		if n.Unreachable == 0 {
			n.Unreachable = s.Now
		}
		if c.Lost {
			s.loseTasks(n.ID, "node "+n.Name+" was silent for "+api.Duration(s.Policy.LostAfter).String(), s.Now)
		}
	})
}

// DrainNode starts a drain or, if Drain is nil, ends it. That is an admin's word that the node is well, so it ends its streak too.
type DrainNode struct {
	ID    NodeID `cbor:"1,keyasint"`
	Drain *Drain `cbor:"2,keyasint,omitempty"`
}

func (c *DrainNode) apply(s *State) error {
	return s.changeNode(c.ID, func(n *Node) {
		if n.Drain = c.Drain; c.Drain == nil {
			n.Streak = Streak{}
		}
		for _, ref := range s.TasksOn(n.ID) {
			if t, _ := s.Job(ref.Job).Task(ref.Position); t.Lane.Len() > 0 { // to hear of it again closes its lane
				s.changes.Tasks = append(s.changes.Tasks, ref)
			}
		}
	})
}

// LabelNode replaces a node's labels, but for its name.
type LabelNode struct {
	ID     NodeID     `cbor:"1,keyasint"`
	Labels api.Labels `cbor:"2,keyasint,omitempty"`
}

func (c *LabelNode) apply(s *State) error {
	return s.changeNode(c.ID, func(n *Node) {
		labels := api.Labels{}
		maps.Copy(labels, c.Labels)
		labels[api.NameLabel] = n.Name
		n.setLabels(labels)
	})
}

// RemoveNode forgets a node, and gives up its attempts.
type RemoveNode struct {
	ID NodeID `cbor:"1,keyasint"`
}

func (c *RemoveNode) apply(s *State) error {
	return s.changeNode(c.ID, func(n *Node) {
		s.loseTasks(n.ID, "node "+n.Name+" was removed", s.leaseEnd())
		s.nodes.Delete(n.ID)
		s.editedNode = nil
		s.recentNodes.put(hashOf(n.ID), n.ID, nil, 0)
	})
}
