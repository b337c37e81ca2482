package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
)

func (f *getFlags) nodesView(s subject) (view, error) {
	return func(ctx context.Context, a *app) error {
		nodes, err := a.nodesNamed(ctx, s.names)
		if err != nil {
			return err
		}
		nodes = slices.DeleteFunc(nodes, func(n api.Node) bool { return !f.selection.Selector.Matches(n.Labels) })
		gpus := slices.ContainsFunc(nodes, func(n api.Node) bool { return len(n.Status.GPUs) > 0 })
		err = listing[api.Node]{items: all(nodes), columns: nodeColumns(gpus), single: len(s.names) == 1, none: "no node matches"}.print(a, *f.format)
		if err != nil || len(s.names) != 1 || len(nodes) == 0 || f.format.forPrograms() {
			return err
		}
		return printNodeRoom(a.stdout, nodes[0].Status)
	}, nil
}

// nodesNamed is every node where there are no names.
func (a *app) nodesNamed(ctx context.Context, names []string) ([]api.Node, error) {
	return fetchNamed(ctx, names, a.client().Nodes, func(ctx context.Context, arg string) (*api.Node, error) {
		name, err := parseNodeName(arg)
		if err != nil {
			return nil, err
		}
		return a.client().Node(ctx, name)
	})
}

func nodeColumns(gpus bool) []column[api.Node] {
	return []column[api.Node]{
		{"NAME", false, func(n api.Node) string { return n.Name }},
		{"STATE", false, func(n api.Node) string { return string(n.Status.State) }},
		{"ROLE", false, func(n api.Node) string { return string(n.Status.Role) }},
		{"CPUS", false, func(n api.Node) string { return fmt.Sprintf("%s/%s", n.Status.Booked.CPUs, n.Status.Capacity.CPUs) }},
		{"MEM", false, func(n api.Node) string { return n.Status.Booked.Mem.Rounded() + "/" + n.Status.Capacity.Mem.Rounded() }},
		{"GPUS", !gpus, func(n api.Node) string { return fmt.Sprintf("%s/%s", n.Status.Booked.GPUs, n.Status.Capacity.GPUs) }},
		{"TASKS", false, func(n api.Node) string { return strconv.Itoa(n.Status.Tasks) }},
		{"ADDRESS", true, func(n api.Node) string { return n.Status.Address }},
		{"VERSION", true, func(n api.Node) string { return n.Status.Version }},
		{"LABELS", true, func(n api.Node) string { return ownLabels(n.Labels) }},
		{"NOTES", false, func(n api.Node) string { return nodeNotes(n.Status) }},
	}
}

// ownLabels leaves out the label that repeats the node's name.
func ownLabels(labels api.Labels) string {
	var pairs []string
	for key, value := range labels {
		if key != api.NameLabel {
			pairs = append(pairs, key+"="+value)
		}
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

func nodeNotes(s *api.NodeStatus) string {
	var notes []string
	if s.Message != "" {
		notes = append(notes, s.Message)
	}
	if s.SubmitOnly {
		notes = append(notes, "submit-only")
	}
	if faulty := slices.DeleteFunc(slices.Clone(s.GPUs), func(g api.NodeGPU) bool { return g.Fault == "" }); len(faulty) == 1 {
		notes = append(notes, fmt.Sprintf("GPU %d is out: %s", faulty[0].Index, faulty[0].Fault))
	} else if len(faulty) > 1 {
		notes = append(notes, fmt.Sprintf("%d GPUs are out, the first because %s", len(faulty), faulty[0].Fault))
	}
	if len(s.StuckTasks) > 0 {
		notes = append(notes, "cannot kill "+firstFew(s.StuckTasks))
	}
	if len(s.UnknownTasks) > 0 {
		notes = append(notes, "runs tasks that the pool does not know: "+firstFew(s.UnknownTasks))
	}
	if len(s.Unenforced) > 0 {
		notes = append(notes, "cannot enforce "+strings.Join(s.Unenforced, ","))
	}
	if s.OnlyUser != "" {
		notes = append(notes, "runs tasks of "+s.OnlyUser+" only")
	}
	return strings.Join(notes, "; ")
}
