package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/muster/muster/api"
)

// printNodeRoom follows the row of one node with what is free on it, and where.
func printNodeRoom(w io.Writer, s *api.NodeStatus) error {
	if s.Capacity.CPUs == 0 {
		return nil
	}
	gpus := len(s.GPUs) > 0
	err := cmp.Or(
		printSection(w, s.NUMA, []column[api.NUMANode]{
			{"NUMA", false, func(n api.NUMANode) string { return strconv.Itoa(n.ID) }},
			{"FREE-CPUS", false, func(n api.NUMANode) string { return fmt.Sprintf("%d/%d", n.FreeCPUs, n.CPUs) }},
			{"FREE-MEM", false, func(n api.NUMANode) string { return n.FreeMem.Rounded() + "/" + n.Mem.Rounded() }},
			{"FREE-GPUS", !gpus, func(n api.NUMANode) string { return fmt.Sprintf("%s/%s", n.FreeGPUs, n.GPUs) }},
			{"FREE-CPUSET", false, func(n api.NUMANode) string { return n.FreeCPUSet }},
		}),
		printSection(w, s.GPUs, []column[api.NodeGPU]{
			{"GPU", false, func(g api.NodeGPU) string { return strconv.Itoa(g.Index) }},
			{"MODEL", false, func(g api.NodeGPU) string { return g.Model }},
			{"MEM", false, func(g api.NodeGPU) string { return ifKnown(g.Mem > 0, g.Mem.Rounded()) }},
			{"NUMA", false, func(g api.NodeGPU) string { return ifKnown(g.NUMA >= 0, strconv.Itoa(g.NUMA)) }},
			{"BOOKED", false, func(g api.NodeGPU) string { return g.Booked.String() }},
			{"FAULT", false, func(g api.NodeGPU) string { return g.Fault }},
		}),
		printSection(w, countedRows(s), []column[countedRow]{
			{"RESOURCE", false, func(r countedRow) string { return r.name }},
			{"BOOKED", false, func(r countedRow) string { return r.booked }},
		}),
	)
	if err == nil {
		_, err = fmt.Fprintf(w, "\nOversell %v, NUMA policy %s\n", cmp.Or(s.Oversell, 1), cmp.Or(s.NUMAPolicy, api.NUMANone))
	}
	return err
}

// printSection writes an empty line and a table, unless there are no items.
func printSection[T any](w io.Writer, items []T, columns []column[T]) (err error) {
	if len(items) > 0 {
		fmt.Fprintln(w)
		_, err = printTable(w, formatTable, columns, all(items))
	}
	return err
}

type countedRow struct{ name, booked string }

func countedRows(s *api.NodeStatus) (rows []countedRow) {
	if s.Capacity.Scratch > 0 {
		rows = append(rows, countedRow{"scratch", s.Booked.Scratch.Rounded() + "/" + s.Capacity.Scratch.Rounded()})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Capacity.Counted)) {
		rows = append(rows, countedRow{name, fmt.Sprintf("%d/%d", s.Booked.Counted[name], s.Capacity.Counted[name])})
	}
	return rows
}
