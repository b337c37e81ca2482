package agent

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gpus"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/topology"
)

// errNewHardware ends a run that must begin again with the same settings.
var errNewHardware = errors.New("the hardware has changed")

// cards is the node's GPUs as they were at its start.
type cards struct {
	gpus []gpus.GPU
	// driver is nil where they are not watched.
	driver *gpus.Driver
}

// offerGPUs adds the GPUs, and their labels, to what the node offers.
func (a *agent) offerGPUs(ctx context.Context, s survey) (c cards) {
	switch {
	case a.cfg.SubmitOnly:
		return cards{gpus: gpus.Of(s.found)} // for any tasks from before
	case s.resources.gpus != nil:
		c.gpus = madeUpGPUs(*s.resources.gpus, a.host.CPUs)
	case len(s.found) > 0:
		var err error
		c.driver = gpus.NewDriver()
		if c.gpus, err = c.driver.Describe(ctx, s.found); err != nil {
			a.cfg.Logger.Warn("the GPUs are offered without their driver's word", "error", err)
		}
	}
	a.logFaults(nil, c.gpus)
	a.host.GPUs, a.host.Labels = offered(c.gpus), withLabels(a.cfg.Labels, c.gpus)
	return c
}

// madeUpGPUs spreads a rehearsal's GPUs evenly over the NUMA nodes that have CPUs.
func madeUpGPUs(n int, cpus []wire.CPU) []gpus.GPU {
	var nodes []int
	for _, c := range cpus {
		nodes = append(nodes, c.NUMA)
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	found := make([]topology.GPU, n)
	for i := range found {
		found[i].NUMA = nodes[i*len(nodes)/n]
	}
	return gpus.Of(found)
}

func offered(all []gpus.GPU) (list []wire.GPU) {
	for i, gpu := range all {
		list = append(list, wire.GPU{NUMA: gpu.NUMA, Fault: gpu.Fault, Model: gpu.Model, Mem: gpu.Mem})
		if len(all) <= leader.MaxRelated {
			list[i].Links = gpus.Closeness(all, i)
		}
	}
	return list
}

// withLabels adds the labels of some GPUs to the admin's, which win.
func withLabels(given api.Labels, all []gpus.GPU) api.Labels {
	labels := gpus.Labels(all)
	if maps.Copy(labels, given); len(labels) > limit.Labels {
		return given
	}
	return labels
}

func (c cards) devices() (paths [][]string) {
	for _, gpu := range c.gpus {
		paths = append(paths, gpu.Devices)
	}
	return paths
}

// watchGPUs tells the leader of each change of health, until ctx ends. Device nodes and labels are
// fixed for a run, so if they change, as when the driver is loaded after the agent, it asks for a new one.
func (a *agent) watchGPUs(ctx context.Context, c cards, startOver func()) {
	if c.driver == nil {
		return
	}
	before := c.gpus
	gpus.NewWatcher(c.driver, a.cfg.Logger).Watch(ctx, c.gpus, func(now []gpus.GPU) {
		a.logFaults(before, now)
		before = now
		if slices.EqualFunc(c.devices(), cards{gpus: now}.devices(), slices.Equal) && maps.Equal(a.host.Labels, withLabels(a.cfg.Labels, now)) {
			a.runner.ReportGPUs(offered(now))
			return
		}
		a.cfg.Logger.Info("the GPUs have other device nodes or names than at the start, so the node starts again; tasks go on")
		startOver()
	})
}

func (a *agent) logFaults(before, now []gpus.GPU) {
	for i, gpu := range now {
		if gpu.Fault != "" && (before == nil || before[i].Fault != gpu.Fault) {
			a.cfg.Logger.Warn("a GPU is at fault, and gets no tasks", "gpu", i, "pci", gpu.PCI, "why", gpu.Fault)
		}
	}
}
