package leader

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// nodeEvents says what is new of a node that registers. known is nil for one that never has.
func nodeEvents(known *state.Node, host state.Host) (events []state.Event) {
	add := func(holds bool, trail state.Trail, action, format string, args ...any) {
		if holds {
			events = append(events, state.Event{Trail: trail, Action: action, Kind: "node", Name: host.Name, Message: fmt.Sprintf(format, args...)})
		}
	}
	if known == nil {
		add(true, state.AdminTrail, "join", "from %s, with %s", cmp.Or(host.Address, "an unknown address"), describeOffer(&host))
		return events
	}
	restarted := known.BootID != host.BootID
	add(restarted, state.NodeTrail, "reboot", "its host has restarted; tasks given up: %d", known.Tasks)
	add(!restarted && known.Unreachable != 0, state.NodeTrail, "return", "it had been unreachable since %s", known.Unreachable)
	add(known.Release != host.Release, state.NodeTrail, "update", "version: %s -> %s", known.Release, host.Release)
	was, is := describeOffer(&known.Host), describeOffer(&host)
	add(was != is, state.NodeTrail, "update", "it offered %s, and now %s", was, is)
	add(known.Name != host.Name, state.NodeTrail, "update", "name: %s -> %s", known.Name, host.Name)
	add(known.Address != host.Address, state.NodeTrail, "update", "address: %s -> %s", known.Address, host.Address)
	labels := changedLabels(known.Host.Labels, host.Labels)
	add(len(labels) > 0, state.NodeTrail, "update", "in its agent's settings, %s", strings.Join(labels, ", "))
	for i, gpu := range host.GPUs[:min(len(host.GPUs), len(known.GPUs))] {
		add(gpu.Fault != "" && known.GPUs[i].Fault == "", state.NodeTrail, "update", "GPU %d is taken out: %s", i, gpu.Fault)
		add(gpu.Fault == "" && known.GPUs[i].Fault != "", state.NodeTrail, "update", "GPU %d is well again", i)
	}
	return events
}

// describeOffer says what a node has for tasks.
func describeOffer(h *state.Host) string {
	r := h.Installed()
	text := fmt.Sprintf("cpus=%s, mem=%s, gpus=%s", r.CPUs, r.Mem.Rounded(), r.GPUs)
	if h.Oversell > api.CPU {
		text += ", oversell=" + h.Oversell.String()
	}
	for _, c := range h.Counted {
		if c.Name != state.Scratch { // which is what is free, unless it is set, and so may differ at any start
			text += fmt.Sprintf(", %s=%d", c.Name, c.N)
		}
	}
	return text
}

// changedLabels words the changes as `node label` does.
func changedLabels(was, is api.Labels) (changes []string) {
	both := api.Labels{}
	maps.Copy(both, was)
	maps.Copy(both, is)
	shown := func(labels api.Labels, key string) string {
		if value, has := labels[key]; has {
			return cmp.Or(value, `""`)
		}
		return "none"
	}
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if from, to := shown(was, key), shown(is, key); from != to {
			changes = append(changes, fmt.Sprintf("labels.%s: %s -> %s", key, from, to))
		}
	}
	return changes
}
