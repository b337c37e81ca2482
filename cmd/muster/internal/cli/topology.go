package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/topology"
)

func (a *app) topologyCommand() *cobra.Command {
	var root string
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Describe this host's CPUs, caches, memory and GPUs; needs no agent",
		Example: `  muster topology
  muster topology --root ./copy-of-n7 -o json`,
		Args: noArguments,
	}
	f := formatFlag(cmd)
	wordFlag(cmd.Flags(), &root, "root", "a `folder` that holds a copy of another host's proc/ and sys/")
	cmd.RunE = func(*cobra.Command, []string) error {
		machine, err := topology.Discover(root)
		if err != nil {
			return err
		}
		if f.forPrograms() {
			return printObject(a.stdout, *f, machine)
		}
		_, err = io.WriteString(a.stdout, summarize(machine))
		return err
	}
	return cmd
}

func summarize(m *topology.Machine) string {
	var b strings.Builder
	line := func(title, format string, args ...any) {
		fmt.Fprintf(&b, "%-9s %s\n", title, printable(fmt.Sprintf(format, args...)))
	}
	line("Model", "%s", cmp.Or(m.Model, "unknown"))
	line("CPUs", "%s, %s, %s", counted(m.Sockets, "socket"), counted(m.Cores, "core"), counted(m.Threads, "thread"))
	line("Memory", "%s", api.Size(m.Mem).Rounded())
	line("Caches", "%s", cmp.Or(summarizeCaches(m.Caches), "unknown"))
	for _, n := range m.NUMA {
		cpus := "no CPUs"
		if n.CPUs > 0 {
			cpus = fmt.Sprintf("%s (%s)", counted(n.CPUs, "CPU"), n.CPUSet)
		}
		line(fmt.Sprint("NUMA ", n.ID), "%s, %s", cpus, api.Size(n.Mem).Rounded())
	}
	for i, gpu := range m.GPUs {
		near := ""
		if gpu.NUMA >= 0 {
			near = fmt.Sprint(", NUMA ", gpu.NUMA)
		}
		line(fmt.Sprint("GPU ", i), "%s %s at %s%s", gpu.Vendor, gpu.Model, gpu.PCI, near)
	}
	if len(m.GPUs) == 0 {
		line("GPUs", "none")
	}
	return b.String()
}

// summarizeCaches counts the caches that are alike: "8 x 32K L1 data, 1 x 32M L3".
func summarizeCaches(caches []topology.Cache) string {
	var sorts []string
	counts := map[string]int{}
	for _, c := range caches {
		sort := strings.TrimSuffix(fmt.Sprintf("L%d %s", c.Level, c.Type), " unified")
		if c.Size > 0 {
			sort = api.Size(c.Size).Rounded() + " " + sort
		}
		if counts[sort]++; !slices.Contains(sorts, sort) {
			sorts = append(sorts, sort)
		}
	}
	for i, sort := range sorts {
		sorts[i] = fmt.Sprintf("%d x %s", counts[sort], sort)
	}
	return strings.Join(sorts, ", ")
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
