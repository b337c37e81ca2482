package metrics

import (
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/agent/internal/runner"
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// Node is what an agent knows of itself, with or without a leader.
type Node struct {
	Host    wire.Host
	Loads   map[string]runner.Load
	Healthy bool
	// Term and CertificateExpiry are zero while they are not known, and Disk is nil.
	Term              uint64
	CertificateExpiry time.Time
	Disk              *Disk
}

// Disk is the file system of the data directory, in bytes.
type Disk struct{ Free, Size uint64 }

type node struct {
	Node
	leads            bool
	capacity, booked state.Resources
	gpusOut, stuck   int
}

func lookAtNode(seen Node, leads bool) *node {
	n := &node{Node: seen, leads: leads}
	for _, gpu := range n.Host.GPUs {
		if gpu.Fault != "" {
			n.gpusOut++
		}
	}
	n.capacity = state.Resources{CPUs: api.CPUs(len(n.Host.CPUs)) * api.CPU, Mem: api.Size(n.Host.Mem), GPUs: api.GPUs(len(n.Host.GPUs)-n.gpusOut) * api.GPU}
	for _, load := range n.Loads {
		n.booked, n.stuck = n.booked.Plus(bookedBy(load)), n.stuck+load.Stuck
	}
	return n
}

func bookedBy(l runner.Load) state.Resources {
	return state.Resources{CPUs: api.CPUs(l.BookedCPUs), Mem: api.Size(l.BookedMem), GPUs: api.GPUs(l.BookedGPUs)}
}

func eachLoad(read func(runner.Load, writer, string)) func(*node, writer) {
	return func(n *node, w writer) {
		for queue, load := range n.Loads {
			read(load, w, queue)
		}
	}
}

func nodeMetrics() []metric[*node] {
	return []metric[*node]{
		{gauge("build_info", labels{"version"}, "Always 1, with the agent's version."),
			func(n *node, w writer) { w.put(1, n.Host.Release) }},
		{gauge("node_healthy", nil, "1 while /healthz answers 200."),
			func(n *node, w writer) { w.flag(n.Healthy) }},
		{gauge("node_capacity", labels{"resource"}, "What the node offers, in CPUs, bytes and GPUs."),
			func(n *node, w writer) { w.amounts(n.capacity) }},
		{gauge("node_booked", labels{"resource"}, "What the node's tasks have booked, in CPUs, bytes and GPUs."),
			func(n *node, w writer) { w.amounts(n.booked) }},
		{counter("node_pressure_seconds_total", labels{"resource", "stalled"}, "Time in which some or all of the host's processes were stalled for a resource."),
			readPressure},
		{gauge("node_gpus_out", nil, "GPUs that are taken out for a fault."),
			func(n *node, w writer) { w.put(float64(n.gpusOut)) }},
		{gauge("node_stuck_tasks", nil, "Tasks whose processes have outlived SIGKILL."),
			func(n *node, w writer) { w.put(float64(n.stuck)) }},
		{gauge("node_disk_free_bytes", nil, "Free space on the file system of the data directory."),
			func(n *node, w writer) {
				if n.Disk != nil {
					w.put(float64(n.Disk.Free))
				}
			}},
		{gauge("node_disk_size_bytes", nil, "Size of the file system of the data directory."),
			func(n *node, w writer) {
				if n.Disk != nil {
					w.put(float64(n.Disk.Size))
				}
			}},
		{gauge("node_certificate_expiry_timestamp_seconds", nil, "When the node's certificate ends, unless it is renewed."),
			func(n *node, w writer) {
				if !n.CertificateExpiry.IsZero() {
					w.put(float64(n.CertificateExpiry.Unix()))
				}
			}},
		{gauge("raft_leader", nil, "1 if this node leads, and a quorum has confirmed that during the scrape."),
			func(n *node, w writer) { w.flag(n.leads) }},
		{gauge("raft_term", nil, "The term of the last leader that this node was linked to."),
			func(n *node, w writer) {
				if n.Term != 0 {
					w.put(float64(n.Term))
				}
			}},
		{gauge("tasks_running", labels{"queue"}, "A queue's tasks on this node."),
			eachLoad(func(l runner.Load, w writer, queue string) { w.put(float64(l.Tasks), queue) })},
		{gauge("tasks_booked", labels{"queue", "resource"}, "What a queue's tasks on this node have booked, in CPUs, bytes and GPUs."),
			eachLoad(func(l runner.Load, w writer, queue string) { w.amounts(bookedBy(l), queue) })},
		{gauge("tasks_used", labels{"queue", "resource"}, "What a queue's tasks on this node used in their latest samples, in CPUs and bytes."),
			eachLoad(func(l runner.Load, w writer, queue string) {
				used := state.Resources{CPUs: api.CPUs(l.UsedCPUs), Mem: api.Size(l.UsedMem)}
				w.amount(used, state.CPUs, queue)
				w.amount(used, state.Mem, queue)
			})},
		{gauge("tasks_demand", labels{"queue", "resource"}, "The CPUs that a queue's tasks on this node used or waited for in their latest samples."),
			eachLoad(func(l runner.Load, w writer, queue string) {
				w.amount(state.Resources{CPUs: api.CPUs(l.Demand)}, state.CPUs, queue)
			})},
	}
}

// readPressure gives no series on a kernel that keeps none.
func readPressure(_ *node, w writer) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return
	}
	for file, resource := range map[string]string{"cpu": state.CPUs.String(), "memory": state.Mem.String(), "io": "io"} {
		stats, _ := proc.PSIStatsForResource(file)
		for stalled, line := range map[string]*procfs.PSILine{"some": stats.Some, "full": stats.Full} {
			if line != nil {
				w.put(float64(line.Total)/1e6, resource, stalled)
			}
		}
	}
}
