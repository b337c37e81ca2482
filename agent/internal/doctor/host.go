package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cgroup"
	"github.com/muster/muster/internal/state"
	"github.com/muster/muster/internal/wire"
)

// hosts makes the checks that compare a host with nothing else.
func (r *report) hosts(hosts []Host) {
	confined, measured, gpus := 0, 0, 0
	for _, h := range hosts {
		if c := h.Confinement; c != nil {
			r.cgroups(h.Name, c)
			r.btf(h.Name, c)
			if confined++; !c.Probing {
				measured++
			}
		}
		gpus += len(h.GPUFaults)
		r.gpus(h)
		r.stuckTasks(h)
	}
	if confined > 0 {
		r.ok(api.CheckCgroups, "every limit can be enforced on "+count(confined, "node"))
		r.ok(api.CheckBTF, "eBPF can measure tasks on "+count(measured, "node"))
	}
	if slices.ContainsFunc(hosts, func(h Host) bool { return h.Certificate != nil }) { // else no agent runs
		r.ok(api.CheckGPUs, noneOf(gpus, "GPU", "taken out"))
		r.ok(api.CheckStuckTasks, "no task has outlived SIGKILL")
	}
	r.disks(hosts)
	r.certificates(hosts)
}

func (r *report) cgroups(node string, c *wire.Confinement) {
	add := func(severity api.Severity, kind, message, remedy string) {
		r.add(api.CheckCgroups, severity, kind, node, message, remedy)
	}
	lacks := "tasks are booked, but not held to " + strings.Join(c.Unenforced, ", ")
	vital := slices.ContainsFunc(c.Unenforced, func(name string) bool {
		return slices.Contains([]cgroup.Feature{cgroup.CPUSet, cgroup.CPUQuota, cgroup.Memory}, cgroup.Feature(name))
	})
	const mend = "mount the cgroups writable, with those controllers, and restart the agent: systemctl restart muster"
	switch {
	case c.Broken != "":
		add(fault, "broken", "tasks cannot start, since the agent has lost its cgroups: "+c.Broken, "mount them again, writable; or restart the agent, which then does without")
	case c.Off:
		add(warning, "off", `tasks are booked but not confined, since enforce is "none"`, "unless this is a rehearsal, start the agent without --enforce none")
	case len(c.Unenforced) == 0:
	case c.OnlyUser != "":
		add(warning, "undelegated", lacks+": "+c.Why, "run the agent as root, or have systemd delegate those controllers to its user")
	case c.ReadOnly: // somebody has chosen that, and "auto" is to make do
		add(warning, "read-only", lacks+", since the cgroups are mounted read-only, as in a container", "to confine them, "+mend)
	case vital:
		add(fault, "lacks", lacks+": "+c.Why, mend+"; to do without, give it --enforce none")
	default:
		add(warning, "lacks", lacks+": "+c.Why, mend)
	}
	if c.OnlyUser != "" {
		add(warning, "user", "the agent is not root, so it runs only the jobs of "+c.OnlyUser, "if others are to use the node, run the agent as root")
	}
}

func (r *report) btf(node string, c *wire.Confinement) {
	const procfs = "CPU demand is read from procfs, which costs more and misses short threads"
	switch {
	case c.NoBTF && (c.NoEBPF != "" || c.Probing):
		r.add(api.CheckBTF, warning, "btf", node, "the kernel has no BTF at /sys/kernel/btf/vmlinux, so "+procfs,
			"boot a kernel built with CONFIG_DEBUG_INFO_BTF; in a container, mount /sys/kernel/btf")
	case c.Probing:
		r.add(api.CheckBTF, note, "probing", node, "the kernel has BTF, and is still verifying the eBPF program", "")
	case c.NoEBPF == "":
	case c.Off:
		r.add(api.CheckBTF, note, "off", node, `the kernel has BTF; eBPF is not used, since enforce is "none"`, "")
	case c.OnlyUser != "":
		r.add(api.CheckBTF, warning, "user", node, "eBPF needs root, so "+procfs, "run the agent as root")
	default:
		r.add(api.CheckBTF, warning, "load", node, procfs+": "+c.NoEBPF,
			"use Linux 5.14 or later with cgroup v2 mounted, let the agent have CAP_BPF and CAP_PERFMON, and restart it")
	}
}

func (r *report) gpus(h Host) {
	var out []string
	for i, why := range h.GPUFaults {
		if why != "" {
			out = append(out, fmt.Sprintf("GPU %d (%s)", i, why))
		}
	}
	if len(out) > 0 {
		r.add(api.CheckGPUs, warning, "", h.Name, fmt.Sprintf("%d of %s taken out: %s", len(out), count(len(h.GPUFaults), "GPU"), list(out)),
			"see dmesg and nvidia-smi -q on the node, and reset or replace the GPU; one that is well again comes back by itself")
	}
}

func (r *report) stuckTasks(h Host) {
	if len(h.Stuck) == 0 {
		return
	}
	first := h.Stuck[0]
	message := fmt.Sprintf("task %d.%d has outlived SIGKILL, and keeps its room: %s", first.Key.Job, first.Key.Index, first.Message)
	if h.StuckCount > 1 {
		message += fmt.Sprintf(" (the first of %d)", h.StuckCount)
	}
	r.add(api.CheckStuckTasks, fault, "", h.Name, message, "free what it waits for, such as a hung mount or device, or reboot the node; the room comes back by itself")
}

const usualPort = 7412

// ports finds nothing worse than notes: a pool works without any.
func (r *report) ports(hosts []Host, severalHosts bool) {
	open, only := 0, ""
	// Only the first kind of note is shown, so the one that may surprise comes first.
	var hidden []string
	for _, h := range hosts {
		bound, err := netip.ParseAddrPort(h.HTTP)
		if err != nil {
			continue
		}
		if open, only = open+1, h.HTTP; !h.HTTPChosen && bound.Port() != usualPort {
			r.add(api.CheckHTTP, note, "taken", h.Name, fmt.Sprintf("port %d was taken, so the agent listens at %s until it restarts", usualPort, h.HTTP),
				"for an address that lasts, give the agent --http")
		} else if severalHosts && bound.Addr().IsLoopback() {
			hidden = append(hidden, h.Name)
		}
	}
	for _, node := range hidden {
		r.add(api.CheckHTTP, note, "loopback", node, "the port is on loopback, where a Prometheus on another host cannot reach it",
			fmt.Sprintf("to open it, give the agent --http :%d", usualPort))
	}
	if len(hosts) == 1 && open == 1 {
		r.ok(api.CheckHTTP, "metrics and the web page are at "+only)
	} else {
		r.ok(api.CheckHTTP, fmt.Sprintf("the port is open on %d of %s", open, count(len(hosts), "node")))
	}
}

func spansHosts(s *state.State) bool {
	var first *state.Node
	for n := range s.Nodes() {
		if first == nil {
			first = n
		} else if n.Address != first.Address || n.BootID != first.BootID {
			return true
		}
	}
	return false
}
