package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gpus"
	"github.com/muster/muster/topology"
)

func (a *app) topologyCommand() *cobra.Command {
	var root string
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Describe this host's CPUs, caches, memory and GPUs; needs no agent",
		Long: `Draw this host as a tree: sockets, NUMA nodes, last-level caches, cores and GPUs.
-o wide gives each core a line. It needs no agent.`,
		Example: `  muster topology
  muster topology --root ./copy-of-n7 -o json`,
		Args: noArguments,
	}
	f := formatFlag(cmd)
	wordFlag(cmd.Flags(), &root, "root", "a `folder` that holds a copy of another host's proc/ and sys/")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		machine, err := topology.Discover(root)
		if err != nil {
			return err
		}
		h := hardware{machine, gpus.Of(machine.GPUs)}
		if root == "" || root == "/" {
			if h.GPUs, err = gpus.NewDriver().Describe(cmd.Context(), machine.GPUs); err != nil {
				a.noticef("%v", err)
			}
		}
		if f.forPrograms() {
			return printObject(a.stdout, *f, h)
		}
		_, err = io.WriteString(a.stdout, h.summary()+"\n"+h.draw(*f == formatWide))
		return err
	}
	return cmd
}

// hardware is a machine, with what their driver adds to its GPUs.
type hardware struct {
	*topology.Machine
	GPUs []gpus.GPU `json:"gpus"`
}

func (h hardware) summary() string {
	var b strings.Builder
	line := func(title, format string, args ...any) {
		fmt.Fprintf(&b, "%-9s %s\n", title, printable(fmt.Sprintf(format, args...)))
	}
	line("Model", "%s", cmp.Or(h.Model, "unknown"))
	line("CPUs", "%s, %s, %s", counted(h.Sockets, "socket"), counted(h.Cores, "core"), counted(h.Threads, "thread"))
	line("Memory", "%s in %s", api.Size(h.Mem).Rounded(), counted(len(h.NUMA), "NUMA node"))
	line("Caches", "%s", cmp.Or(summarizeCaches(h.Caches), "unknown"))
	if labels := ownLabels(gpus.Labels(h.GPUs)); labels != "" {
		line("GPUs", "%d, which label the node %s", len(h.GPUs), labels)
	} else if len(h.GPUs) > 0 {
		line("GPUs", "%d", len(h.GPUs))
	} else {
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
