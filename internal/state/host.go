package state

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

// Host is what a node's agent says of it.
type Host struct {
	Name    string     `cbor:"1,keyasint"`
	Release string     `cbor:"2,keyasint,omitempty"`
	BootID  string     `cbor:"3,keyasint,omitempty"`
	CPUs    []CPU      `cbor:"4,keyasint,omitempty"`
	Mem     api.Size   `cbor:"5,keyasint"`
	Labels  api.Labels `cbor:"6,keyasint,omitempty"`
	// Unenforced lists what the node books but cannot hold tasks to.
	Unenforced []string `cbor:"7,keyasint,omitempty"`
	// OnlyUser is set where the agent is not root.
	OnlyUser *User `cbor:"8,keyasint,omitempty"`
	// SubmitOnly marks a login host, which offers nothing.
	SubmitOnly bool      `cbor:"9,keyasint,omitempty"`
	GPUs       []fit.GPU `cbor:"10,keyasint,omitempty"`
	// Address is the host of its advertised address.
	Address    string     `cbor:"11,keyasint,omitempty"`
	NUMA       []fit.Node `cbor:"12,keyasint,omitempty"`
	NUMAPolicy fit.Policy `cbor:"13,keyasint,omitempty"`
	// Oversell is what fractions may book of each CPU: 1 if zero.
	Oversell api.CPUs `cbor:"14,keyasint,omitempty"`
	Counted  Counts   `cbor:"15,keyasint,omitempty"`
	// HTTP is the IP address and port to which its HTTP port is bound, if it has one.
	HTTP string `cbor:"16,keyasint,omitempty"`
}

// CPU is one hardware thread, and what it shares with others.
type CPU struct {
	_                     struct{} `cbor:",toarray"`
	ID, Core, Cache, NUMA int
}

// Installed is all that the node has, GPUs that are taken out included.
func (h *Host) Installed() Resources {
	return Resources{api.CPUs(len(h.CPUs)) * api.CPU, h.Mem, api.GPUs(len(h.GPUs)) * api.GPU}
}

// Cost is what an amount takes of the node, if so many of its CPUs are owned. Costs count CPUs as fractions do, so an owned
// one costs the oversell factor. Their sum is then within the node's exactly while owned + ⌈fractions ÷ oversell⌉ is.
func (h *Host) Cost(amount Resources, owned int) Resources {
	amount.CPUs += api.CPUs(owned) * max(h.Oversell-api.CPU, 0)
	return amount
}

// Reserved is the cost of room that a reservation keeps: any of its CPUs may come to be owned.
func (h *Host) Reserved(amount Resources) Resources {
	amount.CPUs = amount.CPUs * cmp.Or(h.Oversell, api.CPU) / api.CPU
	return amount
}

// Amount is the inverse of [Host.Reserved].
func (h *Host) Amount(cost Resources) Resources {
	cost.CPUs = cost.CPUs * api.CPU / cmp.Or(h.Oversell, api.CPU)
	return cost
}

// Owned is the number of CPUs that a task with this request has for itself.
func (r Resources) Owned() int {
	if r.CPUs.Whole() {
		return int(r.CPUs / api.CPU)
	}
	return 0
}

// Capacity is all that the node offers.
func (n *Node) Capacity() Resources {
	return Resources{api.CPUs(len(n.CPUs)) * api.CPU, n.Mem, n.soundGPUs}
}

// Room is the cost that the idle node has room for.
func (n *Node) Room() Resources { return n.Cost(n.Capacity(), len(n.CPUs)) }

// Free is the cost that it has room for now.
func (n *Node) Free() Resources {
	free := n.Room().Minus(n.Cost(n.Booked, n.Taken.CPUs.Len()))
	for gpu, share := range n.Taken.GPUs {
		if gpu >= len(n.GPUs) || n.GPUs[gpu].Fault != "" { // it is not in the capacity either
			free.GPUs += api.GPUs(share)
		}
	}
	return free
}

// Machine is how the node's CPUs, memory and GPUs are arranged.
func (n *Node) Machine() *fit.Machine { return n.machine }

// Bursts reports whether the node takes only work that asks for burst nodes.
func (n *Node) Bursts() bool { return n.bursts }

func (n *Node) setLabels(labels api.Labels) {
	n.Labels, n.bursts = labels, labels[api.RoleLabel] == api.BurstRole
}

// An arrangement is a machine, and the host from which it was worked out.
type arrangement struct {
	Host
	machine *fit.Machine
}

// arrange lets nodes that are alike share one machine, which then stays in the processor's cache.
func (s *State) arrange(n *Node) {
	if a := &s.arranged; a.machine == nil || a.NUMAPolicy != n.NUMAPolicy || !slices.Equal(a.CPUs, n.CPUs) ||
		!reflect.DeepEqual(a.NUMA, n.NUMA) || !reflect.DeepEqual(a.GPUs, n.GPUs) {
		cpus := mapped(n.CPUs, func(c CPU) fit.CPU { return fit.CPU{ID: c.ID, Core: c.Core, Cache: c.Cache, NUMA: c.NUMA} })
		s.arranged = arrangement{n.Host, fit.NewMachine(cpus, n.NUMA, n.GPUs, n.NUMAPolicy)}
	}
	n.machine, n.soundGPUs = s.arranged.machine, 0
	for gpu := range n.GPUs {
		n.soundGPUs += api.GPUs(n.machine.FreeOf(fit.Taken{}, gpu))
	}
}

// grants reports whether what has been chosen for a request is all of it, and free.
func (n *Node) grants(g fit.Grant, request Resources) bool {
	owned := request.Owned()
	if g.CPUs.Len() != owned || g.CPUs.Common(n.machine.CPUs()) != owned || g.CPUs.Common(n.Taken.CPUs) > 0 {
		return false
	}
	for gpu := range g.GPUs.All() {
		if n.machine.FreeOf(n.Taken, gpu) < g.Share {
			return false
		}
	}
	return g.Share == int64(min(request.GPUs, api.GPU)) && int64(g.GPUs.Len())*g.Share == int64(request.GPUs)
}

func (n *Node) book(t *Task) {
	n.Booked, n.Taken, n.BookedCounts = n.Booked.Plus(t.Booked), n.Taken.With(t.Grant), n.BookedCounts.plus(t.Counted, 1)
	n.Tasks++
}

func (n *Node) release(t *Task) {
	n.Booked, n.Taken, n.BookedCounts = n.Booked.Minus(t.Booked), n.Taken.Without(t.Grant), n.BookedCounts.plus(t.Counted, -1)
	n.Tasks--
}
