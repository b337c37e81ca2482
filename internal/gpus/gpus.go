// Package gpus adds what NVIDIA's driver says of a host's GPUs to what the kernel's files do, and watches their health.
//
// The driver's library can hang, and a function that it lacks kills the caller. So it is only ever called in a
// probe: this binary run again, which works only in a program whose main hands [Command] on to package probe.
package gpus

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/muster/muster/topology"
)

// GPU is one of a host's GPUs, which are numbered from 0 by PCI address.
type GPU struct {
	topology.GPU
	// NVLinks is the number of links to each GPU, direct or through switches. It is nil if there are none.
	NVLinks []int `json:"nvlinks,omitempty"`
}

// Of is some GPUs as the kernel's files describe them.
func Of(found []topology.GPU) []GPU { return merge(found, nil) }

// merge adds the driver's readings, which are by address.
func merge(found []topology.GPU, readings map[string]Reading) []GPU {
	gpus := make([]GPU, len(found))
	for i, gpu := range found {
		r := readings[gpu.PCI]
		gpu.Model, gpu.Mem, gpu.Fault = cmp.Or(r.Model, gpu.Model), cmp.Or(r.Mem, gpu.Mem), cmp.Or(gpu.Fault, r.Fault)
		if r.Minor != nil {
			if path := "/dev/nvidia" + strconv.Itoa(*r.Minor); !slices.Contains(gpu.Devices, path) {
				gpu.Devices = append([]string{path}, gpu.Devices...)
			}
		}
		links := make([]int, len(found))
		for j, other := range found {
			if o := readings[other.PCI]; j != i {
				links[j] = min(r.Peers[other.PCI], o.Peers[gpu.PCI]) + min(r.Switched, o.Switched)
			}
		}
		if gpus[i].GPU = gpu; slices.Max(links) > 0 {
			gpus[i].NVLinks = links
		}
	}
	return gpus
}

// Way is the nearest thing that two GPUs share on PCIe. A higher one is closer.
type Way int

// The ways.
const (
	Apart Way = iota
	SameNUMA
	SameHostBridge
	SameRootPort // through several switches
	SameSwitch
)

// WayTo is how g reaches another GPU over PCIe.
func (g GPU) WayTo(o GPU) Way {
	shared := 0
	for shared < min(len(g.Bridges), len(o.Bridges)) && g.Bridges[shared] == o.Bridges[shared] {
		shared++
	}
	switch {
	case g.NUMA != o.NUMA && min(g.NUMA, o.NUMA) >= 0:
		return Apart // a virtual machine may show one host bridge for all
	case shared >= 2 && max(len(g.Bridges), len(o.Bridges)) <= shared+1:
		return SameSwitch // only the switch's own downstream ports differ
	case shared >= 2:
		return SameRootPort
	case shared == 1:
		return SameHostBridge
	case g.NUMA == o.NUMA && g.NUMA >= 0:
		return SameNUMA
	}
	return Apart
}

// Closeness ranks each GPU as a partner of the one numbered i, which itself gets 0. One NVLink outweighs any [Way].
func Closeness(gpus []GPU, i int) []int {
	const perNVLink = 10
	ranks := make([]int, len(gpus))
	for j, other := range gpus {
		if j != i {
			ranks[j] = int(gpus[i].WayTo(other))
		}
	}
	for j, links := range gpus[i].NVLinks {
		ranks[j] += perNVLink * links
	}
	return ranks
}
