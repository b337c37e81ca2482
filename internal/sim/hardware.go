package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/state"
)

const maxOversell = 100

// live reports whether the node's size is that which a live pool has printed.
func (n *Node) live() bool { return n.Resources.IsZero() && n.Status != nil }

func (n *Node) size() api.Amounts {
	if n.live() {
		return n.Status.Capacity
	}
	return n.Resources
}

// printed has the NUMA nodes and GPUs of a live pool's node, unless its resources or numa overrule them.
func (n *Node) printed() *api.NodeStatus {
	if n.live() && n.NUMA == nil {
		return n.Status
	}
	return &api.NodeStatus{}
}

func (n *Node) submitOnly() bool {
	return n.Status != nil && n.Status.SubmitOnly && n.size().IsZero()
}

func (n *Node) count() int { return *cmp.Or(n.Count, new(1)) }

func (n *Node) numa() int { return *cmp.Or(n.NUMA, new(1)) }

func (n *Node) oversell() float64 {
	if n.Oversell == nil && n.Status != nil {
		return cmp.Or(n.Status.Oversell, 1)
	}
	return *cmp.Or(n.Oversell, new(1.0))
}

func (n *Node) numaPolicy() api.NUMAPolicy {
	return cmp.Or(n.NUMAPolicy, cmp.Or(n.Status, &api.NodeStatus{}).NUMAPolicy)
}

func (n *Node) validate() error {
	switch size := n.size(); {
	case n.count() < 1 || n.count() > maxNodes:
		return fmt.Errorf("count is %d; it must be from 1 to %d", n.count(), maxNodes)
	case n.submitOnly():
		return nil
	case size.CPUs == 0:
		return errors.New("a node needs CPUs: add resources: {cpus: 8}")
	case !size.CPUs.Whole() || size.CPUs > MaxNodeCPUs*api.CPU:
		return fmt.Errorf("resources.cpus is %s; a node has a whole number, up to %d", size.CPUs, MaxNodeCPUs)
	case size.GPUs%api.GPU != 0 || size.GPUs > maxNodeGPUs*api.GPU:
		return fmt.Errorf("resources.gpus is %s; a node has a whole number, up to %d", size.GPUs, maxNodeGPUs)
	case size.Scratch > limit.Count:
		return fmt.Errorf("resources.scratch is %s; the limit is %s, and left out it is unlimited", size.Scratch, api.Size(limit.Count))
	case n.numa() < 1 || n.numa() > maxNodeNUMA || int(size.CPUs/api.CPU)%n.numa() != 0:
		return fmt.Errorf("numa is %d; it must divide the node's %s CPUs evenly, and be at most %d", n.numa(), size.CPUs, maxNodeNUMA)
	case !(n.oversell() >= 1 && n.oversell() <= maxOversell):
		return fmt.Errorf("oversell is %v; it must be from 1 to %d", n.oversell(), maxOversell)
	case n.numaPolicy().Validate() != nil:
		return fmt.Errorf("numaPolicy: %w", n.numaPolicy().Validate())
	}
	return cmp.Or(n.size().Counted.Validate(), n.validatePrinted())
}

// validatePrinted catches a status whose capacity has been edited, and whose lists have not.
func (n *Node) validatePrinted() error {
	const advice = "to try another size, add resources to the node"
	printed, size := n.printed(), n.size()
	var cpus api.CPUs
	for i, part := range printed.NUMA {
		if i >= maxNodeNUMA || part.ID < 0 || part.CPUs < 0 || part.CPUs > MaxNodeCPUs || part.Mem > poolMem/maxNodeNUMA ||
			slices.ContainsFunc(printed.NUMA[:i], func(o api.NUMANode) bool { return o.ID == part.ID }) {
			return fmt.Errorf("status.numa[%d] is no NUMA node that a pool could print: %s", i, advice)
		}
		cpus += api.CPUs(part.CPUs) * api.CPU
	}
	var sound api.GPUs
	for _, gpu := range printed.GPUs {
		if gpu.Fault == "" {
			sound += api.GPU
		}
	}
	switch {
	case len(printed.NUMA) > 0 && cpus != size.CPUs:
		return fmt.Errorf("status.numa has %s CPUs, and status.capacity %s: %s", cpus, size.CPUs, advice)
	case len(printed.GPUs) > maxNodeGPUs || len(printed.GPUs) > 0 && sound != size.GPUs:
		return fmt.Errorf("status.gpus lists %d, of which %s work, and status.capacity has %s: %s", len(printed.GPUs), sound, size.GPUs, advice)
	}
	return nil
}

// numaNodes are those that were printed, or else equal ones.
func (n *Node) numaNodes() []api.NUMANode {
	if printed := n.printed().NUMA; len(printed) > 0 {
		return printed
	}
	size, parts := n.size(), make([]api.NUMANode, n.numa())
	for id := range parts {
		mem := size.Mem / api.Size(len(parts)-id)
		parts[id], size.Mem = api.NUMANode{ID: id, CPUs: int(size.CPUs/api.CPU) / len(parts), Mem: mem}, size.Mem-mem
	}
	return parts
}

// describe is what the host's agent would say of it. Each CPU is a core, and each NUMA node has one cache.
func (h *host) describe(unlimited api.Size) state.Host {
	described := state.Host{Name: h.name, Labels: h.Labels, SubmitOnly: h.submitOnly()}
	if h.submitOnly() {
		return described
	}
	size, parts := h.size(), h.numaNodes()
	if !h.live() {
		size.Scratch = cmp.Or(size.Scratch, unlimited)
	}
	described.Mem, described.Counted = cmp.Or(size.Mem, unlimited), state.NewCounts(size.Counted, size.Scratch)
	described.NUMAPolicy, described.Oversell = state.NUMAPolicyOf(h.numaPolicy()), api.CPUs(math.Round(h.oversell()*float64(api.CPU)))
	described.CPUs = make([]state.CPU, 0, size.CPUs/api.CPU)
	for _, part := range parts {
		for range part.CPUs {
			id := len(described.CPUs)
			described.CPUs = append(described.CPUs, state.CPU{ID: id, Core: id, Cache: part.ID, NUMA: part.ID})
		}
		if part.Mem > 0 {
			described.NUMA = append(described.NUMA, fit.Node{ID: part.ID, Mem: int64(part.Mem)})
		}
	}
	for _, gpu := range h.printed().GPUs {
		described.GPUs = append(described.GPUs, fit.GPU{NUMA: gpu.NUMA, Fault: gpu.Fault, Model: gpu.Model, Mem: int64(gpu.Mem)})
	}
	for gpus := int(size.GPUs / api.GPU); len(described.GPUs) < gpus; {
		described.GPUs = append(described.GPUs, fit.GPU{NUMA: parts[len(described.GPUs)*len(parts)/gpus].ID})
	}
	return described
}
