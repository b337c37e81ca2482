package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/muster/muster/api"
)

// printDot draws workflows for Graphviz. Each is an ellipse that leads to its first steps, and a dashed arrow is a dependency.
func printDot(w io.Writer, workflows []api.Workflow) error {
	out := bufio.NewWriter(w)
	fmt.Fprint(out, "digraph workflows {\n  rankdir=LR;\n  node [shape=box];\n")
	head := func(name string) string { return dotText("workflow " + name) }
	drawn := map[string]bool{}
	for _, flow := range workflows {
		step := func(name string) string { return dotText(ifKnown(len(workflows) > 1, flow.Name+"/") + name) }
		label := []string{flow.Name}
		if s := flow.Schedule; s != nil {
			label = append(label, s.Cron, cmp.Or(s.TimeZone, "UTC"))
		}
		drawn[flow.Name] = true
		fmt.Fprintf(out, "  subgraph %s {\n    %s [shape=ellipse, label=%s];\n", dotText("cluster_"+flow.Name), head(flow.Name), dotText(label...))
		for _, s := range flow.Steps {
			label := []string{s.Name}
			if s.OnFailure != api.StepFail {
				label = append(label, "onFailure: "+string(s.OnFailure))
			}
			if fmt.Fprintf(out, "    %s [label=%s];\n", step(s.Name), dotText(label...)); len(s.Needs) == 0 {
				fmt.Fprintf(out, "    %s -> %s;\n", head(flow.Name), step(s.Name))
			}
			for _, needed := range s.Needs {
				fmt.Fprintf(out, "    %s -> %s;\n", step(needed), step(s.Name))
			}
		}
		fmt.Fprintln(out, "  }")
	}
	for _, flow := range workflows {
		for _, d := range flow.DependsOn {
			if !drawn[d.Workflow] {
				drawn[d.Workflow] = true
				fmt.Fprintf(out, "  %s [shape=ellipse, style=dashed, label=%s];\n", head(d.Workflow), dotText(d.Workflow))
			}
			fmt.Fprintf(out, "  %s -> %s [style=dashed, label=%s];\n", head(d.Workflow), head(flow.Name), dotText(describeSelection(d)))
		}
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}

// dotText quotes lines of text, in which Graphviz would otherwise read escapes and entities.
func dotText(lines ...string) string {
	escape, quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;"), make([]string, len(lines))
	for i, line := range lines {
		quoted[i] = escape.Replace(printable(line))
	}
	return `"` + strings.Join(quoted, `\n`) + `"`
}
